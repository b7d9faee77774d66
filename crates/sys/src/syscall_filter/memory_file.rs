//! Replaces `memfd_create` where no cgroup counts a sandbox's memory.
//!
//! Code can keep a real memfd where nothing outside can measure it, such as in a socket's queue.
//! An unnamed file in a folder that the host measures works the same, but for seals.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use libc::*;
use nix::errno::Errno;

/// Makes a file in `folder` that has no name, and goes when it is closed.
pub fn unnamed_file(folder: &Path) -> io::Result<File> {
    File::options().read(true).write(true).mode(0o600).custom_flags(O_TMPFILE).open(folder)
}

/// Gives the caller of `call` such a file. Returns its descriptor there, or the error number.
pub(super) fn create(
    listener: &OwnedFd,
    call: &seccomp_notif,
    folder: &Path,
) -> Result<c_int, c_int> {
    let file = unnamed_file(folder).map_err(|error| error.raw_os_error().unwrap_or(ENOMEM))?;
    let closes_on_exec = call.data.args[1] & u64::from(MFD_CLOEXEC) != 0;
    let request = seccomp_notif_addfd {
        id: call.id,
        flags: 0,
        srcfd: file.as_raw_fd().cast_unsigned(),
        newfd: 0,
        newfd_flags: if closes_on_exec { O_CLOEXEC.cast_unsigned() } else { 0 },
    };
    // SAFETY: this request reads one `seccomp_notif_addfd`, whose descriptor is open.
    let added =
        unsafe { ioctl(listener.as_raw_fd(), SECCOMP_IOCTL_NOTIF_ADDFD, &raw const request) };
    Errno::result(added).map_err(|error| error as c_int)
}
