//! Lists folders on the disk, and explains the disk's errors.

use std::io::{self, ErrorKind};
use std::path::Path;

use glovebox_api::{Error, FileEntry};
use nix::libc;

/// Lists the files below `folder`. A file that is deleted meanwhile is left out.
pub fn entries_in(folder: &Path, prefix: &str) -> io::Result<Vec<FileEntry>> {
    let mut entries = Vec::new();
    for entry in unless_absent(std::fs::read_dir(folder))?.into_iter().flatten() {
        let Some(entry) = unless_absent(entry)? else { continue };
        let path = format!("{prefix}{}", entry.file_name().to_string_lossy());
        match unless_absent(entry.metadata())? {
            Some(found) if found.is_dir() => {
                entries.extend(entries_in(&entry.path(), &format!("{path}/"))?)
            }
            Some(found) if found.is_file() => entries.push(FileEntry { path, size: found.len() }),
            _ => {}
        }
    }
    Ok(entries)
}

/// Turns "not found" into `None`. A path that runs through a file, or ends in a link, names nothing
/// either.
pub fn unless_absent<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome.as_ref().map_err(io::Error::raw_os_error) {
        Err(Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP)) => Ok(None),
        _ => outcome.map(Some),
    }
}

/// Words a failure to write for the client.
pub fn explain(error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::IsADirectory
        | ErrorKind::NotADirectory
        | ErrorKind::AlreadyExists
        | ErrorKind::DirectoryNotEmpty => {
            Error::Invalid("the path runs through a file, or is a folder; choose another".into())
        }
        ErrorKind::StorageFull => Error::DiskFull,
        _ => Error::internal(error),
    }
}
