//! Remembers where the client wants each context's downloads, and writes files there.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use glovebox_api::FilePath;
use tempfile::NamedTempFile;

/// How many files of one name a folder can get.
const MAX_COPIES: usize = 10_000;

/// What the client has asked for.
#[derive(Clone, Debug, PartialEq)]
pub enum Behavior {
    /// Downloads are cancelled.
    Deny,
    /// Downloads go into this folder.
    Save(PathBuf, Naming),
}

/// How a file in the folder is named. Each way is what Chromium does for one kind of request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Naming {
    /// The file is named by its download's id.
    Guid,
    /// The file has the name that its page suggests, and replaces any other of that name.
    Suggested,
    /// The file has the name that its page suggests, with a number if that is taken.
    Numbered,
}

/// The behaviour of each context.
#[derive(Default)]
pub struct Folders {
    /// The behaviour that the profile's preferences give.
    pub preferred: Option<Behavior>,
    /// The default context has the empty id.
    by_context: HashMap<String, Behavior>,
}

impl Folders {
    pub fn set(&mut self, context: &str, behavior: Option<Behavior>) {
        match behavior {
            Some(behavior) => self.by_context.insert(context.into(), behavior),
            None => self.by_context.remove(context),
        };
    }

    pub fn get(&self, context: &str) -> Option<Behavior> {
        self.by_context.get(context).or(self.preferred.as_ref()).cloned()
    }

    /// Returns the behaviour for a download whose context is unknown, if all contexts agree on one.
    pub fn common(&self) -> Option<Behavior> {
        let mut all = self.by_context.values().cloned().chain(self.get(""));
        let first = all.next()?;
        all.all(|other| other == first).then_some(first)
    }
}

/// Returns the names that a file may get, the plainest first. None leads out of a folder on any system.
pub fn plain_names(suggested: &str) -> impl Iterator<Item = String> + use<> {
    let name = suggested.replace(['<', '>', ':', '"', '|', '?', '*'], "_");
    FilePath::for_download(&name).filter_map(|path| Some(path.as_str().rsplit_once('/')?.1.into()))
}

/// Writes all of `content` into `folder`, or nothing, and returns its path. `name` is the download's id
/// or what its page suggests.
pub fn save(
    folder: &Path,
    name: &str,
    naming: Naming,
    content: impl Read,
    size: u64,
) -> anyhow::Result<PathBuf> {
    fs::create_dir_all(folder)?;
    let mut file = unfinished_file(folder)?;
    let written = io::copy(&mut content.take(size), &mut file)?;
    ensure!(written == size, "it did not arrive whole");
    // A file gets its name by a rename, which replaces a link instead of following it.
    for name in plain_names(name).take(MAX_COPIES) {
        let path = folder.join(name);
        let named = match naming {
            Naming::Suggested => file.persist(&path),
            Naming::Guid | Naming::Numbered => file.persist_noclobber(&path),
        };
        match named {
            Ok(_) => return Ok(path),
            Err(taken)
                if naming == Naming::Numbered
                    && taken.error.kind() == io::ErrorKind::AlreadyExists =>
            {
                file = taken.file;
            }
            Err(failed) => return Err(failed.error.into()),
        }
    }
    bail!("the folder has too many files of its name")
}

/// Programs that watch the folder know to wait while a file has Chromium's `.crdownload` ending.
fn unfinished_file(folder: &Path) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    builder.prefix("Unconfirmed ").suffix(".crdownload").tempfile_in(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_leads_out_of_the_folder_and_a_short_file_leaves_nothing() {
        let outer = tempfile::tempdir().unwrap();
        let folder = outer.path().join("downloads");
        for name in ["../a", "/etc/a", "..", "C:\\a", ".bashrc", "", "../a"] {
            let path = save(&folder, name, Naming::Numbered, &b"abc"[..], 3).unwrap();
            assert_eq!(path.parent(), Some(&*folder), "{name}");
        }
        assert!(save(&folder, "short", Naming::Numbered, &b"abc"[..], 4).is_err());
        let count = |path| fs::read_dir(path).unwrap().count();
        assert_eq!([count(outer.path()), count(&folder)], [1, 7]);
    }
}
