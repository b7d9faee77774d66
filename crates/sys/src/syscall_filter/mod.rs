//! The seccomp allow list of untrusted code, whose denials are counted by name.

mod attributes;
mod list;
mod memory_file;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use libc::*;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout};

pub use self::list::AllowList;
pub use self::memory_file::unnamed_file;

/// Linux has fewer calls than this. Any higher number is counted as the last.
const NUMBERS: usize = 512;

/// How often each call was made.
#[derive(Default)]
pub struct CallCounts {
    /// The calls that were denied.
    pub denied: CountsByNumber,
    /// The calls that were allowed, if they are counted.
    pub allowed: CountsByNumber,
}

/// Counting takes no lock and no memory: a thread that waits in `fork` holds the allocator's locks.
pub struct CountsByNumber([AtomicU64; NUMBERS]);

impl Default for CountsByNumber {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; NUMBERS])
    }
}

impl CountsByNumber {
    /// The calls that were made, by name.
    pub fn named(&self) -> BTreeMap<String, u64> {
        let mut named = BTreeMap::new();
        for (number, count) in self
            .0
            .iter()
            .map(|count| count.load(Relaxed))
            .enumerate()
            .filter(|&(_, count)| count > 0)
        {
            *named
                .entry(syscalls::Sysno::new(number).map_or("unknown", |call| call.name()).into())
                .or_default() += count;
        }
        named
    }

    /// Sets every count to zero.
    pub fn clear(&self) {
        self.0.iter().for_each(|count| count.store(0, Relaxed));
    }

    fn add(&self, number: c_long) {
        self.0[(number as usize).min(NUMBERS - 1)].fetch_add(1, Relaxed);
    }
}

/// Puts the calling thread, and all that it starts, under `list`. A call that is not on it, or
/// with `count` any call, then waits for [`supervise`] on the descriptor that is returned. With
/// `replace_memfds`, so does `memfd_create`.
///
/// With `count`, the caller must hand that descriptor over without a system call.
pub fn restrict(list: AllowList, count: bool, replace_memfds: bool) -> io::Result<OwnedFd> {
    const PLACEHOLDER: u32 = SECCOMP_RET_TRACE;
    // The program is leaked, as freeing it could take a system call before a supervisor can answer.
    let program = list.compile(count, replace_memfds).map_err(io::Error::other)?.leak();
    // `seccompiler` has no action for notifying, so a placeholder is replaced.
    for instruction in
        program.iter_mut().filter(|i| u32::from(i.code) == BPF_RET && i.k == PLACEHOLDER)
    {
        instruction.k = SECCOMP_RET_USER_NOTIF;
    }
    let filter = sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr().cast() };
    nix::sys::prctl::set_no_new_privs()?;
    // SAFETY: `filter` points to `len` instructions, in the kernel's layout. The result is a new
    // descriptor that nothing else holds.
    unsafe {
        let flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let listener =
            Errno::result(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &raw const filter))?;
        Ok(OwnedFd::from_raw_fd(listener as c_int))
    }
}

/// Answers the calls that wait on `listener`, until every restricted process has gone. The calling
/// thread must not be restricted itself. With a `memfd_folder`, each memfd is a file in there.
pub fn supervise(
    listener: &OwnedFd,
    list: AllowList,
    memfd_folder: Option<&Path>,
    counts: &CallCounts,
) {
    loop {
        let mut waiting = [PollFd::new(listener.as_fd(), PollFlags::POLLIN)];
        let _ = nix::poll::poll(&mut waiting, PollTimeout::NONE);
        if waiting[0].revents() == Some(PollFlags::POLLHUP) {
            return;
        }
        // SAFETY: all zeroes is a valid `seccomp_notif`, and is what the kernel demands.
        let mut call: seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this request fills in one `seccomp_notif`.
        if unsafe { ioctl(listener.as_raw_fd(), SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) } != 0 {
            continue;
        }
        let number = c_long::from(call.data.nr);
        let arguments = call.data.args;
        let mut returned = 0;
        let done = match (list, memfd_folder) {
            (_, Some(folder)) if number == SYS_memfd_create => {
                let created = memory_file::create(listener, &call, folder);
                Some(created.map(|descriptor| returned = descriptor.into()))
            }
            (AllowList::HostNamespaces { home }, _) => {
                attributes::change(home, call.pid, number, arguments)
            }
            (AllowList::Namespaced, _) => None,
        };
        let verdict = done.unwrap_or_else(|| list.check(number, arguments));
        match verdict {
            Ok(()) => counts.allowed.add(number),
            Err(EPERM) => counts.denied.add(number),
            Err(_) => {}
        }
        // A call goes on only by its registers, which the caller cannot change while it waits.
        let continues = done.is_none() && verdict.is_ok();
        let flags = if continues { SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 } else { 0 };
        let answer = seccomp_notif_resp {
            id: call.id,
            val: returned,
            error: -verdict.err().unwrap_or(0),
            flags,
        };
        // SAFETY: this request reads one `seccomp_notif_resp`. It fails if the caller has died.
        unsafe { ioctl(listener.as_raw_fd(), SECCOMP_IOCTL_NOTIF_SEND, &raw const answer) };
    }
}
