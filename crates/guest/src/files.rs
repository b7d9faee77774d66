//! Copies files between the host and the workload's home.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use glovebox_protocol::{ListedFile, Reply, frame, layout};
use glovebox_sys::Context;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::stat::Mode;
use nix::unistd::{Gid, Uid, setfsgid, setfsuid};

use crate::process_sandbox::resolve_home;
use crate::relay::ChunkedWriter;

/// A listing has at most as many files as a folder on the host may hold.
const MAX_LISTED: usize = 1000;

/// This prefix marks the runner's copy of a module, which must be beside the files that it imports.
const RUNNER_FILE_PREFIX: &[u8] = b".glovebox-main";

/// Sends a file to the host, and then removes it.
pub fn take(path: &str, host: &UnixStream) -> io::Result<()> {
    get(path, host).inspect(|()| drop(remove(path)))
}

/// Sends a file to the host.
pub fn get(path: &str, host: &UnixStream) -> io::Result<()> {
    let file = open(&as_workload(path), OFlag::O_RDONLY | OFlag::O_NONBLOCK, Mode::empty())?;
    let size = file.metadata()?.len();
    frame::write(host, &Reply::File { size })?;
    // From here on the host reads bytes, and must not be sent an error among them.
    let _ = io::copy(&mut file.take(size), &mut ChunkedWriter(host));
    Ok(())
}

/// The regular files of the working folder, as far as the host would take them.
pub fn list() -> Reply {
    let root = as_workload(layout::FILES);
    let mut files = Vec::new();
    let mut seen = 0;
    let relative = |path: &Path| -> String {
        path.strip_prefix(&root).unwrap_or(path).to_string_lossy().into()
    };
    let mut skipped = Vec::new();
    let mut folders = vec![root.clone()];
    while let Some(folder) = folders.pop() {
        let entries = match fs::read_dir(&folder) {
            Ok(entries) => entries,
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            Err(_) => {
                skipped.push(relative(&folder));
                continue;
            }
        };
        for entry in entries.flatten() {
            let path = entry.path();
            seen += 1;
            if files.len() == MAX_LISTED || skipped.len() >= MAX_LISTED || seen > 10 * MAX_LISTED {
                return Reply::Files { files, is_complete: false, skipped };
            }
            match entry.metadata() {
                Ok(found) if found.is_dir() => folders.push(path),
                Ok(_) if entry.file_name().as_encoded_bytes().starts_with(RUNNER_FILE_PREFIX) => {}
                Ok(found) if found.is_file() => {
                    let version = (found.ino(), found.ctime(), found.ctime_nsec());
                    files.push(ListedFile { path: relative(&path), size: found.len(), version });
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                _ => skipped.push(relative(&path)),
            }
        }
    }
    Reply::Files { files, is_complete: true, skipped }
}

/// Receives a file, which appears whole or not at all.
pub fn put(
    path: &str,
    size: u64,
    modified: Option<SystemTime>,
    host: &UnixStream,
) -> io::Result<()> {
    let path = as_workload(path);
    let partial = in_home(&format!(".partial-{}", nix::unistd::gettid()));
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = open(
        &partial,
        OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL,
        Mode::S_IRUSR | Mode::S_IWUSR,
    )?;
    let received = frame::write(host, &Reply::Done)
        .and_then(|()| io::copy(&mut host.take(size), &mut file))
        .and_then(|copied| {
            if copied == size {
                modified.map_or(Ok(()), |time| file.set_modified(time))?;
                fs::rename(&partial, path)
            } else {
                Err(io::ErrorKind::UnexpectedEof.into())
            }
        });
    received.inspect_err(|_| drop(fs::remove_file(partial)))?;
    frame::write(host, &Reply::Done)
}

pub fn remove(path: &str) -> io::Result<()> {
    fs::remove_file(as_workload(path))
}

/// Resolves `path`, and gives the calling thread the workload's rights, as the workload owns it.
pub fn as_workload(path: &str) -> PathBuf {
    take_workloads_rights();
    in_home(path)
}

/// Has the calling thread give up any right to files that the workload lacks.
pub fn take_workloads_rights() {
    setfsgid(Gid::from_raw(layout::UID));
    setfsuid(Uid::from_raw(layout::UID));
}

/// Resolves the host's `path`, which is absolute or relative to the home.
pub fn in_home(path: &str) -> PathBuf {
    Path::new(&resolve_home(layout::HOME)).join(resolve_home(path))
}

fn open(path: &Path, flags: OFlag, mode: Mode) -> io::Result<File> {
    let how = OpenHow::new()
        .flags(flags | OFlag::O_CLOEXEC)
        .mode(mode)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    openat2(AT_FDCWD, path, how).map(File::from).context(path.display())
}
