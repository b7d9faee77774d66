//! Measures the folder of a sandbox without namespaces, which is memory if it is on a tmpfs.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sys::statfs::{TMPFS_MAGIC, statfs};

/// Bounds the time of one check. The sandbox's agent separately limits the number of files.
const MAX_ENTRIES: usize = 200_000;

pub fn is_in_memory(folder: &Path) -> bool {
    statfs(folder).is_ok_and(|found| found.filesystem_type() == TMPFS_MAGIC)
}

/// The space that the files below `folder` take. A file that has several names counts once.
pub fn bytes_below(folder: &Path) -> u64 {
    let mut folders = vec![folder.to_owned()];
    let mut bytes = 0;
    let mut entries_left = MAX_ENTRIES;
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(entries_left) {
            entries_left -= 1;
            let Ok(found) = entry.metadata() else { continue };
            if found.is_dir() {
                folders.push(entry.path());
            } else {
                bytes += found.blocks() * 512 / found.nlink().max(1);
            }
        }
    }
    bytes
}
