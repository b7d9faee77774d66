//! Works out which of the host's files a confined program needs.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use glovebox_sys::Context;
use serde::{Deserialize, Serialize};

/// Data that Chromium reads, where the host has it.
const DATA: [&str; 8] = [
    // Without this locale, Chromium drops a file whose name is not ASCII.
    "/usr/lib/locale/C.utf8",
    "/etc/fonts",
    "/etc/ld.so.cache",
    "/usr/local/share/fonts",
    "/usr/share/fontconfig",
    "/usr/share/fonts",
    "/usr/lib/fontconfig/cache",
    "/var/cache/fontconfig",
];

/// Libraries that are loaded at run time, which `ldd` cannot see. They are looked for beside NSS.
const LOADED_LATER: [&str; 9] = [
    "libsoftokn3.so",
    "libfreebl3.so",
    "libfreeblpriv3.so",
    "libnssckbi.so",
    "nss/libsoftokn3.so",
    "nss/libfreebl3.so",
    "nss/libfreeblpriv3.so",
    "nss/libnssckbi.so",
    "libwayland-client.so.0",
];

/// What interpreters need from outside `/usr`, where the host has it. None of it is about the host.
const CODE_DATA: [&str; 8] = [
    "/etc/alternatives",
    "/etc/fonts",
    "/etc/ld.so.cache",
    "/etc/matplotlibrc",
    "/etc/mime.types",
    "/etc/ssl/certs",
    "/etc/pki/ca-trust/extracted",
    "/var/cache/fontconfig",
];

/// Files that replace the host's own lists of hosts, users and groups.
const CODE_TEXTS: [(&str, &str); 3] = [
    ("/etc/hosts", "127.0.0.1 localhost glovebox\n::1 localhost\n"),
    ("/etc/passwd", "agent:x:1000:1000::/home/agent:/bin/bash\n"),
    ("/etc/group", "agent:x:1000:\n"),
];

/// Where the two browsers are, if they are installed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Programs {
    /// The headless shell.
    pub headless: Option<String>,
    /// Full Chromium.
    pub full: Option<String>,
}

/// The read-only files of a jail, or of a virtual machine's VMM.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Root {
    /// Host paths, by their path in the jail.
    pub(super) binds: BTreeMap<PathBuf, PathBuf>,
    /// Symbolic links' targets, by their path in the jail.
    pub(super) links: BTreeMap<PathBuf, PathBuf>,
    /// Small files' contents, by their path in the jail.
    pub(super) texts: BTreeMap<PathBuf, String>,
}

impl Root {
    /// The root for the host's own browsers, and where they are in it.
    pub fn for_browsers(
        headless: Option<&Path>,
        full: Option<&Path>,
    ) -> io::Result<(Self, Programs)> {
        let mut root = Self::default();
        let mut add = |program: Option<&Path>, inner_path| {
            program
                .map(|path| root.add_browser(path, inner_path).context(path.display()))
                .transpose()
        };
        let programs = Programs {
            headless: add(headless, "/opt/headless-shell")?,
            full: add(full, "/opt/chromium")?,
        };
        for path in DATA.iter().map(Path::new).filter(|path| path.exists()) {
            root.binds.insert(path.into(), path.into());
        }
        Ok((root, programs))
    }

    /// The root for the host's own interpreters: its `/usr`, and little else.
    pub(crate) fn for_code() -> Self {
        let texts = CODE_TEXTS.map(|(inner_path, text)| (inner_path.into(), text.into())).into();
        let mut root = Self { texts, ..Self::default() };
        let system = ["/usr", "/bin", "/lib", "/lib64", "/sbin"].map(Path::new);
        for path in system.into_iter().chain(CODE_DATA.map(Path::new)).filter(|path| path.exists())
        {
            match path.read_link() {
                Ok(target) if system.contains(&path) => root.links.insert(path.into(), target),
                _ => root.binds.insert(path.into(), path.into()),
            };
        }
        root
    }

    /// The host paths of the files in [`Self::for_code`], for code that has no root of its own.
    pub(crate) fn paths_for_code() -> Vec<PathBuf> {
        // Debian's Python complains of a start-up file that exists and cannot be read.
        let settings = Path::new("/etc").read_dir().into_iter().flatten().flatten();
        let pythons = settings.filter(|e| e.file_name().as_encoded_bytes().starts_with(b"python3"));
        Self::for_code().binds.into_values().chain(pythons.map(|entry| entry.path())).collect()
    }

    /// The root of a jail that runs an image, whose files are in `tree`.
    pub(crate) fn for_image(tree: &Path) -> Self {
        let bind = |name: &str| (Path::new("/").join(name), tree.join(name));
        let link = |name: &str| (Path::new("/").join(name), Path::new("usr").join(name));
        Self {
            binds: ["etc", "opt", "usr", "var"].map(bind).into(),
            links: ["bin", "lib", "lib64", "sbin"].map(link).into(),
            texts: BTreeMap::new(),
        }
    }

    /// The root that has `programs` and their libraries, and those of `data` that exist.
    pub fn for_programs(programs: &[PathBuf], data: &[PathBuf]) -> io::Result<Self> {
        let data =
            data.iter().cloned().chain(["/etc/ld.so.cache".into()]).filter(|path| path.exists());
        let all: BTreeSet<_> =
            libraries(programs)?.into_iter().chain(programs.iter().cloned()).chain(data).collect();
        let is_covered = |path: &PathBuf| path.ancestors().skip(1).any(|above| all.contains(above));
        let binds =
            all.iter().filter(|path| !is_covered(path)).map(|path| (path.clone(), path.clone()));
        Ok(Self { binds: binds.collect(), ..Self::default() })
    }

    /// The folders directly below the root that hold its files.
    pub(super) fn top_folders(&self) -> Vec<&str> {
        let tops: BTreeSet<_> =
            self.binds.keys().filter_map(|path| path.iter().nth(1)?.to_str()).collect();
        tops.into_iter().collect()
    }

    fn add_browser(&mut self, program: &Path, inner_path: &str) -> io::Result<String> {
        let program = program.canonicalize()?;
        let Some(folder) = program.parent() else {
            return Err(io::ErrorKind::IsADirectory.into());
        };
        let Some(name) = program.file_name() else {
            return Err(io::ErrorKind::IsADirectory.into());
        };
        // The whole folder goes into the jail, so it must be Chromium's own.
        let is_pak = |path: PathBuf| path.extension().is_some_and(|ending| ending == "pak");
        if !folder.read_dir()?.flatten().any(|entry| is_pak(entry.path())) {
            return Err(io::Error::other(
                "no .pak file lies beside it; name the real Chromium, not a wrapper script",
            ));
        }
        let mut needed = libraries(std::slice::from_ref(&program))?;
        if needed.is_empty() {
            return Err(io::Error::other("it is not a program for this host"));
        }
        let nss = needed.iter().find(|path| path.ends_with("libnss3.so")).cloned();
        let beside_nss = |name| nss.as_ref().map(|nss| nss.with_file_name(name));
        let later: Vec<_> =
            LOADED_LATER.iter().filter_map(beside_nss).filter(|path| path.exists()).collect();
        needed.extend(libraries(&later)?);
        needed.extend(later);

        for library in needed.into_iter().filter(|library| !library.starts_with(folder)) {
            self.binds.insert(library.clone(), library);
        }
        self.binds.insert(inner_path.into(), folder.into());
        Ok(format!("{inner_path}/{}", name.to_string_lossy()))
    }
}

/// Lists the shared libraries that `programs` load at their start.
pub(crate) fn libraries(programs: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
    if programs.is_empty() {
        return Ok(Vec::new());
    }
    let mut ldd = Command::new("ldd");
    let output = ldd.args(programs).env_clear().env("PATH", "/usr/bin:/bin").output();
    parse_ldd(&String::from_utf8_lossy(&output.context("running ldd")?.stdout))
}

fn parse_ldd(listing: &str) -> io::Result<Vec<PathBuf>> {
    if let Some(name) = listing.lines().find_map(|line| line.trim().strip_suffix(" => not found")) {
        return Err(io::Error::other(format!("it needs {name}, which is not installed")));
    }
    let path = |line: &str| {
        let (path, _address) = line.rsplit("=> ").next()?.trim().rsplit_once(" (0x")?;
        path.starts_with('/').then(|| PathBuf::from(path))
    };
    Ok(listing.lines().filter_map(path).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ldd_gives_libraries_and_the_loader() {
        let listing = "/bin/x:\n\tlinux-vdso.so.1 (0x01)\n\tlibc.so.6 => /my lib/libc.so.6 (0x02)\n\
                       \t/lib64/ld.so (0x03)\n";
        assert_eq!(
            parse_ldd(listing).unwrap(),
            ["/my lib/libc.so.6", "/lib64/ld.so"].map(Path::new)
        );
    }

    #[test]
    fn a_missing_library_is_named() {
        let error = parse_ldd("\tlibnss3.so => not found\n").unwrap_err();
        assert!(error.to_string().contains("libnss3.so"), "{error}");
    }

    #[test]
    fn a_folder_that_is_not_chromiums_is_never_bound() {
        let error = Root::for_browsers(Some(Path::new("/bin/sh")), None).unwrap_err();
        assert!(error.to_string().contains("wrapper script"), "{error}");
    }
}
