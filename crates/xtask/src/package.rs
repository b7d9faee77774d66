//! Makes the Debian package from a release build and the files in `deploy/`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use anyhow::{Context, ensure};
use serde_json::Value;

use crate::run::{Run, cargo, root, tool};
use crate::{build, packages};

/// Files of the repository, and their paths in the package. Those in `etc` are conffiles.
const FILES: [(&str, &str); 6] = [
    ("deploy/glovebox.toml", "etc/glovebox/glovebox.toml"),
    ("deploy/apparmor/glovebox", "etc/apparmor.d/glovebox"),
    ("deploy/systemd/glovebox.service", "usr/lib/systemd/system/glovebox.service"),
    ("deploy/debian/copyright", "usr/share/doc/glovebox/copyright"),
    ("deploy/debian/triggers", "DEBIAN/triggers"),
    ("README.md", "usr/share/doc/glovebox/README.md"),
];

const SCRIPTS: [&str; 3] = ["postinst", "prerm", "postrm"];

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "usr/share/bash-completion/completions/glovebox"),
    ("zsh", "usr/share/zsh/vendor-completions/_glovebox"),
    ("fish", "usr/share/fish/vendor_completions.d/glovebox.fish"),
];

const PROGRAM: &str = "usr/bin/glovebox";
const STAND_IN: &str = "usr/bin/glovebox-chromium";
const DOCS: &str = "usr/share/doc/glovebox";
const MANUAL: &str = "usr/share/man/man1";

/// Builds the package in `debian` in Cargo's target folder, and returns its path.
pub fn build() -> anyhow::Result<PathBuf> {
    ensure!(packages::find("dpkg-deb").is_some(), "a .deb is made on Debian or Ubuntu");
    packages::install(&[packages::PACKAGE])?;
    let server = build::server("release")?;
    let work = server.ancestors().nth(2).context("cargo has no target folder")?.join("debian");
    let _ = fs::remove_dir_all(&work);
    let tree = Tree(work.join("debian/glovebox"));

    // In Debian's order of versions, it is `~` that sorts before the release.
    let version = env!("CARGO_PKG_VERSION").replace('-', "~");
    let architecture = tool("dpkg --print-architecture").read()?.trim().to_owned();
    let time = source_time()?;
    let mut fields = vec![
        ("VERSION", version.clone()),
        ("ARCHITECTURE", architecture.clone()),
        ("MAINTAINER", maintainer()),
        ("DATE", tool(&format!("date --utc --rfc-email --date=@{time}")).read()?),
    ];

    tree.add_program(&server)?;
    tree.add_files()?;
    tree.write(&format!("{DOCS}/changelog"), fill("changelog", &fields)?)?;
    tree.write(&format!("{DOCS}/third-party-licenses"), third_party_licenses()?)?;
    tree.tool("gzip -9n --recursive")
        .args([MANUAL, &format!("{DOCS}/changelog"), &format!("{DOCS}/third-party-licenses")])
        .read()?;
    let size = tree.add_checksums()?;
    fields.extend([("SIZE", size.to_string()), ("LIBRARIES", libraries(&work, &tree)?)]);
    tree.write("DEBIAN/control", fill("control", &fields)?)?;
    tree.set_modes()?;

    let package = work.join(format!("glovebox_{version}_{architecture}.deb"));
    // Ubuntu's default is zstd, which older Debians cannot unpack.
    let mut pack = tree.tool("dpkg-deb --root-owner-group -Zxz --build .");
    pack.arg(&package).env("SOURCE_DATE_EPOCH", time.to_string()).read()?;
    fs::remove_dir_all(work.join("debian"))?;
    Ok(package)
}

/// The package's files, before they are packed.
struct Tree(PathBuf);

impl Tree {
    fn tool(&self, line: &str) -> Command {
        let mut command = tool(line);
        command.current_dir(&self.0);
        command
    }

    fn write(&self, target: &str, content: impl AsRef<[u8]>) -> io::Result<()> {
        let path = self.0.join(target);
        fs::create_dir_all(path.parent().unwrap_or(&self.0))?;
        fs::write(path, content)
    }

    fn copy(&self, source: impl AsRef<Path>, target: &str) -> anyhow::Result<()> {
        let source = root().join(source);
        Ok(self.write(target, fs::read(&source).with_context(|| source.display().to_string())?)?)
    }

    /// Adds the executables, and the completions and manual pages that the server generates.
    fn add_program(&self, server: &Path) -> anyhow::Result<()> {
        self.copy(server, PROGRAM)?;
        self.copy(server.with_file_name("glovebox-chromium"), STAND_IN)?;
        self.tool("strip --remove-section=.comment").args([PROGRAM, STAND_IN]).read()?;
        for (shell, target) in COMPLETIONS {
            self.write(target, Command::new(server).args(["completions", shell]).read()?)?;
        }
        Command::new(server).args(["man", "--out"]).arg(self.0.join(MANUAL)).read().map(drop)
    }

    fn add_files(&self) -> anyhow::Result<()> {
        FILES.iter().try_for_each(|(source, target)| self.copy(source, target))?;
        for name in SCRIPTS {
            self.copy(format!("deploy/debian/{name}"), &format!("DEBIAN/{name}"))?;
        }
        for guide in tool("find docs -type f").read()?.lines() {
            self.copy(guide, &format!("{DOCS}/{guide}"))?;
        }
        let settings = FILES.iter().filter(|(_, target)| target.starts_with("etc/"));
        let list: String = settings.map(|(_, target)| format!("/{target}\n")).collect();
        Ok(self.write("DEBIAN/conffiles", list)?)
    }

    /// Writes what `dpkg --verify` reads, and returns the installed size in KiB.
    fn add_checksums(&self) -> anyhow::Result<u64> {
        let listing = self.tool("find usr -type f").read()?;
        let files: BTreeSet<_> = listing.lines().collect();
        self.write("DEBIAN/md5sums", self.tool("md5sum").args(&files).read()?)?;
        let size = |file: &&str| Ok(self.0.join(file).metadata()?.len().div_ceil(1024));
        files.iter().map(size).sum()
    }

    /// Sets every file's mode, so that the builder's umask does not matter.
    fn set_modes(&self) -> anyhow::Result<()> {
        self.tool("chmod --recursive u=rwX,go=rX,a-s .").read()?;
        let scripts = SCRIPTS.map(|name| format!("DEBIAN/{name}"));
        for program in scripts.iter().map(String::as_str).chain([PROGRAM, STAND_IN]) {
            fs::set_permissions(self.0.join(program), Permissions::from_mode(0o755))?;
        }
        Ok(())
    }
}

/// A template in `deploy/debian`, with each `@NAME@` replaced.
fn fill(name: &str, fields: &[(&str, String)]) -> io::Result<String> {
    let template = fs::read_to_string(root().join("deploy/debian").join(name))?;
    let replace = |text: String, (name, value): &(_, String)| {
        text.replace(&format!("@{name}@"), value.trim())
    };
    Ok(fields.iter().fold(template, replace))
}

/// Names whoever builds the package, by the variables that Debian's own tools read.
fn maintainer() -> String {
    let or = |name, default: &str| {
        env::var(name).ok().filter(|value| !value.is_empty()).unwrap_or(default.into())
    };
    format!("{} <{}>", or("DEBFULLNAME", "Glovebox"), or("DEBEMAIL", "nobody@glovebox.invalid"))
}

/// The last commit's time, so that the same executable gives the same package.
fn source_time() -> anyhow::Result<u64> {
    let time = env::var("SOURCE_DATE_EPOCH")
        .or_else(|_| tool("git log -1 --no-show-signature --format=%ct").read())
        .or_else(|_| tool("date +%s").read())?;
    time.trim().parse().context("SOURCE_DATE_EPOCH is not a number of seconds")
}

/// The packages of the shared libraries, at the oldest versions that have the symbols in use.
fn libraries(work: &Path, tree: &Tree) -> anyhow::Result<String> {
    // The tool works only in what looks like a source package.
    fs::write(work.join("debian/control"), "Source: glovebox\n")?;
    let report = tool("dpkg-shlibdeps -O").arg(tree.0.join(PROGRAM)).current_dir(work).read()?;
    let found = report.lines().find_map(|line| line.strip_prefix("shlibs:Depends="));
    Ok(found.context("dpkg-shlibdeps found no library")?.into())
}

/// The crates in the executable, and their licences' texts, most of which must travel with it.
fn third_party_licenses() -> anyhow::Result<String> {
    let tree = cargo("tree --locked --package glovebox --edges normal,no-proc-macro --prefix none")
        .read()?;
    let linked: BTreeSet<_> =
        tree.lines().map(|line| line.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect();
    let metadata =
        cargo("metadata --locked --format-version 1 --filter-platform host-tuple").read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;

    let mut report = String::new();
    let mut holders = BTreeMap::<_, BTreeSet<_>>::new();
    for package in metadata["packages"].as_array().into_iter().flatten() {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        let name = format!("{} v{}", field("name"), field("version"));
        if package["source"].is_null() || !linked.contains(&name) {
            continue;
        }
        report += &format!("{name}: {}\n", field("license"));
        // A crate that bundles a C library has that one's licence a folder down.
        let mut find = tool("find . -maxdepth 2 -type f -regextype posix-extended -iregex");
        find.arg(r".*/(licen[cs]e|copying|notice)[^/]*");
        let folder = Path::new(field("manifest_path")).parent().context("a crate has no folder")?;
        for file in find.current_dir(folder).read()?.lines() {
            let text = String::from_utf8_lossy(&fs::read(folder.join(file))?).trim().to_owned();
            holders.entry(text).or_default().insert(name.clone());
        }
    }
    for (text, names) in holders {
        report += &format!("\n==== {}\n\n{text}\n", Vec::from_iter(names).join(", "));
    }
    Ok(report)
}
