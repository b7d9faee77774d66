//! The seccomp allow list of untrusted code, whose denials are heard of by name.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use libc::*;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

use crate::seccomp::{ALLOWED, ALLOWED_LEGACY, SOCKET_FAMILIES};

/// A browser needs these for its own sandbox, and code has no use for them.
const ONLY_FOR_BROWSERS: [c_long; 3] = [SYS_chroot, SYS_capset, SYS_setgroups];

/// What interpreters and ordinary tools need besides a browser's list.
#[rustfmt::skip]
const ALSO_ALLOWED: &[c_long] = &[
    SYS_getxattr, SYS_lgetxattr, SYS_fgetxattr, SYS_listxattr, SYS_llistxattr, SYS_flistxattr,
    SYS_setxattr, SYS_fsetxattr, SYS_mknodat, SYS_splice, SYS_tee, SYS_preadv2, SYS_pwritev2,
    SYS_sync_file_range, SYS_timer_create, SYS_timer_settime, SYS_timer_gettime, SYS_timer_delete,
    SYS_signalfd4, SYS_rt_sigqueueinfo, SYS_pidfd_open, SYS_pidfd_send_signal, SYS_execveat,
    SYS_setresuid, SYS_setresgid, SYS_get_robust_list, SYS_sched_rr_get_interval,
    #[cfg(target_arch = "x86_64")] SYS_chown,
    #[cfg(target_arch = "x86_64")] SYS_lchown,
    #[cfg(target_arch = "x86_64")] SYS_utime,
    #[cfg(target_arch = "x86_64")] SYS_utimes,
];

/// Libraries try these and do without. They fail as if the kernel lacked them, and are no news.
#[rustfmt::skip]
const PROBES: &[c_long] = &[
    SYS_clone3, SYS_io_uring_setup, SYS_mbind, SYS_get_mempolicy, SYS_set_mempolicy,
    FCHMODAT2,
];
const FCHMODAT2: c_long = 452;

const NAMESPACES: c_int = CLONE_NEWNS
    | CLONE_NEWCGROUP
    | CLONE_NEWIPC
    | CLONE_NEWUTS
    | CLONE_NEWUSER
    | CLONE_NEWPID
    | CLONE_NEWNET;

/// Linux has fewer calls than this. Any higher number is counted as the last.
const NUMBERS: usize = 512;

/// How often each call was made.
#[derive(Default)]
pub struct Tally {
    /// Those that were denied.
    pub denied: Counts,
    /// Those that were allowed, if they are counted.
    pub allowed: Counts,
}

/// Counting takes no lock and no memory: a thread that waits in `fork` holds the allocator's locks.
pub struct Counts([AtomicU64; NUMBERS]);

impl Default for Counts {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; NUMBERS])
    }
}

impl Counts {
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

    /// Starts again from nothing.
    pub fn clear(&self) {
        self.0.iter().for_each(|count| count.store(0, Relaxed));
    }

    fn add(&self, number: c_long) {
        self.0[(number as usize).min(NUMBERS - 1)].fetch_add(1, Relaxed);
    }
}

/// Puts the calling thread, and all that it starts, under the list. A call that is not on it, or
/// with `count` any call, then waits for [`supervise`] on the descriptor that is returned.
///
/// With `count`, the caller must hand that descriptor over without a system call.
pub fn restrict(count: bool) -> io::Result<OwnedFd> {
    const STAND_IN: u32 = SECCOMP_RET_TRACE;
    // The caller may be out of memory in the allocator, which takes a system call, so this is never freed.
    let program = compile(count).map_err(io::Error::other)?.leak();
    // The compiler has no word for notifying.
    for instruction in
        program.iter_mut().filter(|i| u32::from(i.code) == BPF_RET && i.k == STAND_IN)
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
/// thread must not be restricted itself.
pub fn supervise(listener: &OwnedFd, tally: &Tally) {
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
        let (number, first) = (c_long::from(call.data.nr), call.data.args[0] as c_int);
        let verdict = judge(number, first);
        match verdict {
            Ok(()) => tally.allowed.add(number),
            Err(EPERM) => tally.denied.add(number),
            Err(_) => {}
        }
        // The verdict rests on registers alone, which the caller cannot change while it waits.
        let flags = verdict.map_or(0, |()| SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
        let answer =
            seccomp_notif_resp { id: call.id, val: 0, error: -verdict.err().unwrap_or(0), flags };
        // SAFETY: this request reads one `seccomp_notif_resp`. It fails if the caller has died.
        unsafe { ioctl(listener.as_raw_fd(), SECCOMP_IOCTL_NOTIF_SEND, &raw const answer) };
    }
}

fn unconditional() -> impl Iterator<Item = c_long> {
    let all = ALLOWED.iter().chain(ALLOWED_LEGACY).chain(ALSO_ALLOWED).copied();
    all.filter(|call| !ONLY_FOR_BROWSERS.contains(call))
}

/// The same list as [`compile`] makes, and the error of a call that is not on it.
fn judge(number: c_long, first: c_int) -> Result<(), c_int> {
    let is_allowed = match number {
        _ if PROBES.contains(&number) => return Err(ENOSYS),
        // The C library asks this way which addresses the machine has, and does without.
        _ if number == SYS_socket && first == AF_NETLINK => return Err(EAFNOSUPPORT),
        _ if number == SYS_socket => SOCKET_FAMILIES.contains(&first),
        _ if number == SYS_socketpair => first == AF_UNIX,
        _ if number == SYS_clone => first & NAMESPACES == 0,
        _ => unconditional().any(|call| call == number),
    };
    is_allowed.then_some(()).ok_or(EPERM)
}

fn compile(count: bool) -> Result<BpfProgram, BackendError> {
    let first_argument = |comparison, value: c_int| {
        let condition = SeccompCondition::new(0, SeccompCmpArgLen::Dword, comparison, value as u64);
        SeccompRule::new(vec![condition?])
    };
    let mut rules: BTreeMap<_, _> = unconditional().map(|call| (call, Vec::new())).collect();
    rules.insert(SYS_clone, vec![first_argument(SeccompCmpOp::MaskedEq(NAMESPACES as u64), 0)?]);
    let families = SOCKET_FAMILIES.map(|family| first_argument(SeccompCmpOp::Eq, family));
    rules.insert(SYS_socket, families.into_iter().collect::<Result<_, _>>()?);
    rules.insert(SYS_socketpair, vec![first_argument(SeccompCmpOp::Eq, AF_UNIX)?]);
    // A thread cannot be kept waiting in the return from a signal handler.
    rules.retain(|&call, _| !count || call == SYS_rt_sigreturn);

    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(rules, SeccompAction::Trace(0), SeccompAction::Allow, architecture)?
        .try_into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_gets_no_namespace_no_vsock_and_no_other_process() {
        let denied = [
            (SYS_clone, CLONE_NEWUSER),
            (SYS_unshare, 0),
            (SYS_socket, AF_VSOCK),
            (SYS_ptrace, 0),
            (SYS_chroot, 0),
            (SYS_getpid | 0x4000_0000, 0),
        ];
        assert_eq!(denied.map(|(call, first)| judge(call, first)), [Err(EPERM); 6]);
        assert_eq!([judge(SYS_clone, CLONE_VM), judge(SYS_socket, AF_INET)], [Ok(()); 2]);
    }
}
