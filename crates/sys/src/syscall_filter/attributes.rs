//! Changes a file's mode or times for code that shares the host's files.
//!
//! Landlock does not check these calls, and a filter cannot read their paths. So the supervisor
//! opens the file itself, checks where it is, and changes it through that handle.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use libc::*;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::{getegid, geteuid};

/// The calls that [`change`] carries out.
#[rustfmt::skip]
pub const CALLS: &[c_long] = &[
    SYS_fchmod, SYS_fchmodat, SYS_fchown, SYS_fchownat, SYS_utimensat,
    #[cfg(target_arch = "x86_64")] SYS_chmod,
    #[cfg(target_arch = "x86_64")] SYS_chown,
    #[cfg(target_arch = "x86_64")] SYS_lchown,
];

enum Change {
    Mode(u64),
    Owner(u64, u64),
    /// The address of two `timespec`s, or 0 for now.
    Times(u64),
}

/// A file as a call names it.
struct Name {
    descriptor: c_int,
    /// The address of a path from there, or 0 for the descriptor's own file.
    path: u64,
    flags: c_int,
}

/// Carries out `call` for the thread `caller`, if its file is below `home`. For a call that is not
/// among [`CALLS`], it returns `None` and allocates nothing.
#[expect(non_upper_case_globals, reason = "the C library's names")]
pub fn change(
    home: &Path,
    caller: u32,
    call: c_long,
    [a, b, c, d, e, _]: [u64; 6],
) -> Option<Result<(), c_int>> {
    let name = |descriptor: u64, path, flags: u64| Name {
        descriptor: descriptor as c_int,
        path,
        flags: flags as c_int,
    };
    let (name, change) = match call {
        SYS_fchmod => (name(a, 0, 0), Change::Mode(b)),
        SYS_fchmodat => (name(a, b, 0), Change::Mode(c)),
        SYS_fchown => (name(a, 0, 0), Change::Owner(b, c)),
        SYS_fchownat => (name(a, b, e), Change::Owner(c, d)),
        SYS_utimensat => (name(a, b, d), Change::Times(c)),
        #[cfg(target_arch = "x86_64")]
        SYS_chmod => (name(AT_FDCWD as u64, a, 0), Change::Mode(b)),
        #[cfg(target_arch = "x86_64")]
        SYS_chown => (name(AT_FDCWD as u64, a, 0), Change::Owner(b, c)),
        #[cfg(target_arch = "x86_64")]
        SYS_lchown => (name(AT_FDCWD as u64, a, AT_SYMLINK_NOFOLLOW as u64), Change::Owner(b, c)),
        _ => return None,
    };
    let caller = PathBuf::from(format!("/proc/{caller}"));
    Some(
        apply(home, &caller, &name, change).map_err(|error| error.raw_os_error().unwrap_or(EFAULT)),
    )
}

fn apply(home: &Path, caller: &Path, name: &Name, change: Change) -> io::Result<()> {
    let file = open(caller, name)?;
    let handle = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
    if !handle.read_link()?.parent().is_some_and(|folder| folder.starts_with(home)) {
        return Err(io::Error::from_raw_os_error(EPERM));
    }
    let stays = |wanted: u64, own: u32| [own, u32::MAX].contains(&(wanted as u32));
    match change {
        Change::Mode(mode) => {
            fs::set_permissions(handle, Permissions::from_mode(mode as u32 & 0o1777))
        }
        Change::Owner(user, group)
            if stays(user, geteuid().as_raw()) && stays(group, getegid().as_raw()) =>
        {
            Ok(())
        }
        // A jail gives the same error, because no other user exists there.
        Change::Owner(..) => Err(io::Error::from_raw_os_error(EINVAL)),
        Change::Times(address) => {
            let [accessed, modified] = times(caller, address)?;
            let follow = UtimensatFlags::FollowSymlink;
            Ok(utimensat(nix::fcntl::AT_FDCWD, &handle, &accessed, &modified, follow)?)
        }
    }
}

fn open(caller: &Path, name: &Name) -> io::Result<File> {
    let mut bytes = [0; PATH_MAX as usize];
    if name.path != 0 {
        File::open(caller.join("mem"))?.read_at(&mut bytes, name.path)?;
    }
    let path = CStr::from_bytes_until_nul(&bytes);
    let path = path.map_err(|_| io::Error::from_raw_os_error(ENAMETOOLONG))?.to_bytes();
    let path = Path::new(OsStr::from_bytes(path));
    let start = match name.descriptor {
        AT_FDCWD => caller.join("cwd"),
        other => caller.join(format!("fd/{other}")),
    };
    let follow = if name.flags & AT_SYMLINK_NOFOLLOW == 0 { 0 } else { O_NOFOLLOW };
    let (path, follow) = match path.strip_prefix("/proc/self") {
        // The C library names an open file this way.
        Ok(rest) => (caller.join(rest), follow),
        Err(_) if !path.as_os_str().is_empty() => (start.join(path), follow),
        Err(_) if name.path == 0 || name.flags & AT_EMPTY_PATH != 0 => (start, 0),
        Err(_) => return Err(io::Error::from_raw_os_error(ENOENT)),
    };
    File::options().read(true).custom_flags(O_PATH | follow).open(path)
}

fn times(caller: &Path, address: u64) -> io::Result<[TimeSpec; 2]> {
    if address == 0 {
        return Ok([TimeSpec::UTIME_NOW; 2]);
    }
    let mut words = [[0; 8]; 4];
    File::open(caller.join("mem"))?.read_exact_at(words.as_flattened_mut(), address)?;
    let [a, b, c, d] = words.map(i64::from_ne_bytes);
    Ok([TimeSpec::new(a, b), TimeSpec::new(c, d)])
}
