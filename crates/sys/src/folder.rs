//! Empties a folder that hostile code has filled.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use libc::{O_DIRECTORY, O_NOFOLLOW, O_PATH};

/// Takes up to `steps` steps toward an empty `folder`, and returns whether it is empty.
///
/// Folders are moved up and not descended into, so any depth takes three handles and no stack. No
/// link is followed, even if the code still runs.
pub fn empty(folder: &Path, mut steps: usize) -> io::Result<bool> {
    let top = Handle::open(folder)?;
    let stamp = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let mut step = || steps.checked_sub(1).inspect(|&left| steps = left);
    loop {
        let mut entries = fs::read_dir(&top.path)?.peekable();
        if entries.peek().is_none() {
            return Ok(true);
        }
        for entry in entries {
            let entry = entry?;
            let Some(_) = step() else { return Ok(false) };
            let Some(below) = remove_or_open(&entry)? else { continue };
            for inner in fs::read_dir(&below.path)? {
                let inner = inner?;
                let Some(left) = step() else { return Ok(false) };
                if remove_or_open(&inner)?.is_some() {
                    fs::rename(inner.path(), top.path.join(format!("{stamp}-{left}")))?;
                }
            }
            fs::remove_dir(entry.path())?;
        }
    }
}

/// A folder that its owner may change, and a path that leads to it whatever is renamed.
struct Handle {
    _file: File,
    path: PathBuf,
}

impl Handle {
    fn open(path: &Path) -> io::Result<Self> {
        let flags = O_PATH | O_DIRECTORY | O_NOFOLLOW;
        let file = File::options().read(true).custom_flags(flags).open(path)?;
        let path = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        Ok(Self { _file: file, path })
    }
}

fn remove_or_open(entry: &fs::DirEntry) -> io::Result<Option<Handle>> {
    match entry.file_type()?.is_dir() {
        true => Handle::open(&entry.path()).map(Some),
        false => fs::remove_file(entry.path()).map(|()| None),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_tree_deeper_than_any_path_goes_in_steps_and_no_link_is_followed() {
        let folder = tempfile::tempdir().unwrap();
        let outside = tempfile::tempdir().unwrap();
        fs::write(outside.path().join("canary"), "canary").unwrap();
        let mut deepest = Handle::open(folder.path()).unwrap();
        for _ in 0..300 {
            let next = deepest.path.join("a-long-enough-name");
            fs::create_dir(&next).unwrap();
            symlink(outside.path(), deepest.path.join("link")).unwrap();
            deepest = Handle::open(&next).unwrap();
        }
        assert!(!empty(folder.path(), 100).unwrap());
        assert!((0..20).any(|_| empty(folder.path(), 100).unwrap()));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
        assert!(outside.path().join("canary").exists());
    }
}
