//! Which calls code may make. The filter and its supervisor both read this one table.

use std::collections::BTreeMap;
use std::path::Path;

use libc::*;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

use super::attributes;
use crate::seccomp::{ALLOWED, ALLOWED_LEGACY};

/// A browser needs these for its own sandbox, and code has no use for them.
const ONLY_FOR_BROWSERS: [c_long; 3] = [SYS_chroot, SYS_capset, SYS_setgroups];

/// What interpreters and ordinary tools need besides a browser's list.
#[rustfmt::skip]
const ALSO_ALLOWED: &[c_long] = &[
    SYS_getxattr, SYS_lgetxattr, SYS_fgetxattr, SYS_listxattr, SYS_llistxattr, SYS_flistxattr,
    SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
    SYS_mknodat, SYS_splice, SYS_tee, SYS_preadv2, SYS_pwritev2,
    SYS_sync_file_range, SYS_timer_create, SYS_timer_settime, SYS_timer_gettime, SYS_timer_delete,
    SYS_signalfd4, SYS_rt_sigqueueinfo, SYS_pidfd_open, SYS_pidfd_send_signal, SYS_execveat,
    SYS_setresuid, SYS_setresgid, SYS_get_robust_list, SYS_sched_rr_get_interval,
    #[cfg(target_arch = "x86_64")] SYS_chown,
    #[cfg(target_arch = "x86_64")] SYS_lchown,
    #[cfg(target_arch = "x86_64")] SYS_utime,
    #[cfg(target_arch = "x86_64")] SYS_utimes,
];

/// Libraries try these calls and do without. They fail as if the kernel lacked them, and are not
/// reported.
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

/// These calls would reach the host where there are no namespaces.
#[rustfmt::skip]
const ONLY_IN_NAMESPACES: &[c_long] = &[
    // The process group is how all of a sandbox is found and killed.
    SYS_setsid, SYS_setpgid,
    SYS_socket, SYS_bind, SYS_listen, SYS_accept, SYS_accept4, SYS_connect,
    // Landlock does not check watches.
    SYS_inotify_init1, SYS_inotify_add_watch,
    // Once its supervisor had died, code could become its own.
    SYS_seccomp,
    #[cfg(target_arch = "x86_64")] SYS_inotify_init,
    #[cfg(target_arch = "x86_64")] SYS_utime,
    #[cfg(target_arch = "x86_64")] SYS_utimes,
];

/// Without namespaces these are [`PROBES`] too. A filter cannot read the flags of `openat2`.
const HOST_NAMESPACE_PROBES: &[c_long] = &[SYS_openat2, SYS_pidfd_open];

/// Without namespaces these fail as on a file system that lacks them. Landlock does not check
/// extended attributes, and `fallocate` can take space beyond the limit on a file's size.
#[rustfmt::skip]
const UNSUPPORTED: &[c_long] = &[
    SYS_getxattr, SYS_lgetxattr, SYS_fgetxattr, SYS_listxattr, SYS_llistxattr, SYS_flistxattr,
    SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
    SYS_fallocate,
];

/// Holds if the low 32 bits of an argument, under `mask`, are `value`.
#[derive(Clone, Copy)]
struct Condition {
    argument: u8,
    mask: c_int,
    value: c_int,
}

/// A call is allowed if all the conditions of any one form hold.
type Forms = &'static [&'static [Condition]];

const fn masked(argument: u8, mask: c_int, value: c_int) -> Condition {
    Condition { argument, mask, value }
}

const fn is(argument: u8, value: c_int) -> Condition {
    masked(argument, !0, value)
}

const NEVER: Forms = &[];
const ALWAYS: Forms = &[&[]];
const NO_NAMESPACE: Forms = &[&[masked(0, NAMESPACES, 0)]];
const UNIX: Forms = &[&[is(0, AF_UNIX)]];
const UNIX_OR_IP: Forms = &[&[is(0, AF_UNIX)], &[is(0, AF_INET)], &[is(0, AF_INET6)]];
/// One of a pair of datagram sockets can send to any address.
const UNIX_CONNECTED: Forms = &[
    &[is(0, AF_UNIX), masked(1, 0xf, SOCK_STREAM)],
    &[is(0, AF_UNIX), masked(1, 0xf, SOCK_SEQPACKET)],
];
const ITSELF: Forms = &[&[is(0, 0)]];
const OWN_PRIORITY: Forms = &[&[is(0, PRIO_PROCESS as c_int), is(1, 0)]];
/// Landlock does not check the access mode 3, which neither reads nor writes.
const OPEN_AT: Forms = &[&[masked(2, O_WRONLY, 0)], &[masked(2, O_RDWR, 0)]];
#[cfg(target_arch = "x86_64")]
const OPEN: Forms = &[&[masked(1, O_WRONLY, 0)], &[masked(1, O_RDWR, 0)]];
/// Every option but `PR_SET_DUMPABLE`, which is 4. With that, code could hide its mappings and
/// descriptors from the checks of its memory and disk.
const STAYS_VISIBLE: Forms = &[
    &[masked(0, 4, 0)],
    &[masked(0, 1, 1)],
    &[masked(0, 2, 2)],
    &[masked(0, 8, 8)],
    &[masked(0, 16, 16)],
    &[masked(0, 32, 32)],
    &[masked(0, 64, 64)],
];
/// The host's file systems have many more requests, which Landlock does not check.
const PLAIN_REQUESTS: Forms = &[
    &[is(1, TCGETS as c_int)],
    &[is(1, FIONREAD as c_int)],
    &[is(1, FIONBIO as c_int)],
    &[is(1, FIOCLEX as c_int)],
    &[is(1, FIONCLEX as c_int)],
];

/// An allow list.
#[derive(Clone, Copy)]
pub enum AllowList<'a> {
    /// The list for code in a jail or a virtual machine.
    Namespaced,
    /// The list for code that shares the host's namespaces.
    HostNamespaces {
        /// The folder below which the code may change modes and times.
        home: &'a Path,
    },
}

#[expect(non_upper_case_globals, reason = "the C library's names")]
impl AllowList<'_> {
    fn forms(self, call: c_long) -> Forms {
        let excluded = [ONLY_IN_NAMESPACES, HOST_NAMESPACE_PROBES, UNSUPPORTED, attributes::CALLS];
        match (self, call) {
            (Self::HostNamespaces { .. }, _)
                if excluded.iter().any(|calls| calls.contains(&call)) =>
            {
                NEVER
            }
            (Self::HostNamespaces { .. }, SYS_socketpair) => UNIX_CONNECTED,
            (Self::HostNamespaces { .. }, SYS_ioctl) => PLAIN_REQUESTS,
            (Self::HostNamespaces { .. }, SYS_prctl) => STAYS_VISIBLE,
            (Self::HostNamespaces { .. }, SYS_openat) => OPEN_AT,
            #[cfg(target_arch = "x86_64")]
            (Self::HostNamespaces { .. }, SYS_open) => OPEN,
            (Self::HostNamespaces { .. }, SYS_setpriority) => OWN_PRIORITY,
            (
                Self::HostNamespaces { .. },
                SYS_prlimit64 | SYS_sched_setaffinity | SYS_sched_setattr | SYS_sched_setscheduler,
            ) => ITSELF,
            (_, SYS_clone) => NO_NAMESPACE,
            (_, SYS_socket) => UNIX_OR_IP,
            (_, SYS_socketpair) => UNIX,
            _ if ONLY_FOR_BROWSERS.contains(&call) => NEVER,
            _ if LISTED.iter().any(|calls| calls.contains(&call)) => ALWAYS,
            _ => NEVER,
        }
    }

    /// Returns the error of a call that is not allowed. Only `EPERM` is reported as a denial.
    pub(super) fn check(self, call: c_long, arguments: [u64; 6]) -> Result<(), c_int> {
        let holds = |c: &Condition| arguments[usize::from(c.argument)] as c_int & c.mask == c.value;
        if self.forms(call).iter().any(|form| form.iter().all(holds)) {
            return Ok(());
        }
        Err(match (self, call, arguments[0] as c_int) {
            _ if PROBES.contains(&call) => ENOSYS,
            // The C library asks this way which addresses the machine has, and does without.
            (_, SYS_socket, AF_NETLINK) => EAFNOSUPPORT,
            (Self::Namespaced, ..) => EPERM,
            // The C library looks this way for a cache of user names.
            (_, SYS_socket, AF_UNIX) => EAFNOSUPPORT,
            (_, SYS_ioctl, _) => ENOTTY,
            _ if HOST_NAMESPACE_PROBES.contains(&call) => ENOSYS,
            _ if UNSUPPORTED.contains(&call) => EOPNOTSUPP,
            _ => EPERM,
        })
    }

    /// A filter that traces each call that is not allowed, or with `count`, every call.
    pub(super) fn compile(
        self,
        count: bool,
        replace_memfds: bool,
    ) -> Result<BpfProgram, BackendError> {
        let condition = |&Condition { argument, mask, value }: &Condition| {
            let comparison = SeccompCmpOp::MaskedEq(mask.cast_unsigned().into());
            let value = value.cast_unsigned().into();
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)
        };
        let rule = |form: &&[Condition]| {
            SeccompRule::new(form.iter().map(condition).collect::<Result<_, _>>()?)
        };
        let mut rules = BTreeMap::new();
        // A thread cannot be kept waiting in the return from a signal handler.
        for call in LISTED.concat().into_iter().filter(|&call| !count || call == SYS_rt_sigreturn) {
            let forms = match self.forms(call) {
                [] => continue,
                [[]] => Vec::new(),
                forms => forms.iter().map(rule).collect::<Result<_, _>>()?,
            };
            rules.insert(call, forms);
        }
        if replace_memfds {
            rules.remove(&SYS_memfd_create);
        }
        let architecture = std::env::consts::ARCH.try_into()?;
        SeccompFilter::new(rules, SeccompAction::Trace(0), SeccompAction::Allow, architecture)?
            .try_into()
    }
}

/// Every call that some list allows in some form.
const LISTED: [&[c_long]; 4] =
    [ALLOWED, ALLOWED_LEGACY, ALSO_ALLOWED, &[SYS_clone, SYS_socket, SYS_socketpair]];

#[cfg(test)]
mod tests {
    use super::*;

    fn check(list: AllowList, call: c_long, [a, b, c]: [c_int; 3]) -> Result<(), c_int> {
        list.check(call, [a, b, c, 0, 0, 0].map(|argument| argument as u64))
    }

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
        for list in [AllowList::Namespaced, AllowList::HostNamespaces { home: Path::new("/home") }]
        {
            let verdicts = denied.map(|(call, first)| check(list, call, [first, 0, 0]));
            assert_eq!(verdicts, [Err(EPERM); 6]);
            assert_eq!(check(list, SYS_clone, [CLONE_VM, 0, 0]), Ok(()));
        }
    }

    #[test]
    fn the_list_for_host_namespaces_takes_away_what_only_namespaces_make_safe() {
        let on_host = AllowList::HostNamespaces { home: Path::new("/home") };
        let cases = [
            (SYS_socket, [AF_INET, 0, 0], Err(EPERM)),
            (SYS_socket, [AF_UNIX, 0, 0], Err(EAFNOSUPPORT)),
            (SYS_socketpair, [AF_UNIX, SOCK_DGRAM, 0], Err(EPERM)),
            (SYS_socketpair, [AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0], Ok(())),
            (SYS_setpgid, [0, 0, 0], Err(EPERM)),
            (SYS_seccomp, [1, 0, 0], Err(EPERM)),
            (SYS_prctl, [PR_SET_DUMPABLE, 0, 0], Err(EPERM)),
            (SYS_prctl, [PR_SET_NAME, 0, 0], Ok(())),
            (SYS_prlimit64, [7, 0, 0], Err(EPERM)),
            (SYS_prlimit64, [0, 0, 0], Ok(())),
            (SYS_setpriority, [PRIO_USER as c_int, 0, 0], Err(EPERM)),
            (SYS_openat, [0, 0, O_ACCMODE], Err(EPERM)),
            (SYS_openat, [0, 0, O_RDWR | O_CREAT], Ok(())),
            (SYS_ioctl, [0, FS_IOC_SETFLAGS as c_int, 0], Err(ENOTTY)),
            (SYS_fchmodat, [0, 0, 0], Err(EPERM)),
            (SYS_fallocate, [0, 0, 0], Err(EOPNOTSUPP)),
        ];
        for (call, arguments, verdict) in cases {
            assert_eq!(check(AllowList::Namespaced, call, arguments), Ok(()), "{call}");
            assert_eq!(check(on_host, call, arguments), verdict, "{call}");
        }
    }
}
