//! Copies files between the host and the workload's home.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use glovebox_protocol::{Reply, frame, layout};
use glovebox_sys::Context;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::stat::Mode;
use nix::unistd::{Gid, Uid, setfsgid, setfsuid};

/// Sends a file to the host, and then removes it.
pub fn take(path: &str, mut host: &UnixStream) -> io::Result<()> {
    let path = as_workload(path);
    let file = open(&path, OFlag::O_RDONLY | OFlag::O_NONBLOCK, Mode::empty())?;
    let size = file.metadata()?.len();
    frame::write(host, &Reply::File { size })?;
    // From here on the host reads bytes, and must not be sent an error among them.
    let _ = io::copy(&mut file.take(size), &mut host);
    let _ = fs::remove_file(path);
    Ok(())
}

/// Receives a file, which appears whole or not at all.
pub fn put(path: &str, size: u64, host: &UnixStream) -> io::Result<()> {
    let path = as_workload(path);
    let partial = Path::new(layout::HOME).join(format!(".partial-{}", nix::unistd::gettid()));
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

/// The workload owns these folders, so the calling thread gives up any right that it lacks.
fn as_workload(path: &str) -> PathBuf {
    setfsgid(Gid::from_raw(layout::UID));
    setfsuid(Uid::from_raw(layout::UID));
    Path::new(layout::HOME).join(path)
}

fn open(path: &Path, flags: OFlag, mode: Mode) -> io::Result<File> {
    let how = OpenHow::new()
        .flags(flags | OFlag::O_CLOEXEC)
        .mode(mode)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    openat2(AT_FDCWD, path, how).map(File::from).context(path.display())
}
