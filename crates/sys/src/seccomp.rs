//! The seccomp allow list that a workload runs under.

use std::collections::BTreeMap;
use std::io;

use libc::*;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// These calls are allowed whatever their arguments. `chroot` and `capset` are here because
/// Chromium builds its own sandbox with them.
#[rustfmt::skip]
pub const ALLOWED: &[c_long] = &[
    // Files
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev,
    SYS_openat, SYS_openat2, SYS_close, SYS_close_range, SYS_lseek, SYS_fstat, SYS_newfstatat, SYS_statx,
    SYS_statfs, SYS_fstatfs, SYS_faccessat, SYS_faccessat2, SYS_readlinkat, SYS_getdents64,
    SYS_getcwd, SYS_chdir, SYS_fchdir, SYS_mkdirat, SYS_unlinkat, SYS_renameat, SYS_renameat2,
    SYS_symlinkat, SYS_linkat, SYS_fchmod, SYS_fchmodat, SYS_fchown, SYS_fchownat, SYS_utimensat,
    SYS_truncate, SYS_ftruncate, SYS_fallocate, SYS_fadvise64, SYS_readahead, SYS_fsync,
    SYS_fdatasync, SYS_flock, SYS_fcntl, SYS_ioctl, SYS_dup, SYS_dup3, SYS_pipe2, SYS_umask,
    SYS_sendfile, SYS_copy_file_range, SYS_inotify_init1, SYS_inotify_add_watch,
    SYS_inotify_rm_watch,
    // Memory
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_msync, SYS_mincore,
    SYS_mlock, SYS_munlock, SYS_memfd_create, SYS_membarrier, SYS_pkey_alloc, SYS_pkey_free,
    SYS_pkey_mprotect,
    // Waiting and time
    SYS_futex, SYS_ppoll, SYS_pselect6, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait,
    SYS_epoll_pwait2, SYS_eventfd2, SYS_timerfd_create, SYS_timerfd_settime, SYS_timerfd_gettime,
    SYS_nanosleep, SYS_clock_nanosleep, SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday,
    SYS_getitimer, SYS_setitimer, SYS_times, SYS_restart_syscall,
    // Processes and signals
    SYS_execve, SYS_exit, SYS_exit_group, SYS_wait4, SYS_waitid, SYS_kill, SYS_tgkill, SYS_tkill,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigtimedwait, SYS_rt_sigsuspend,
    SYS_rt_sigpending, SYS_rt_tgsigqueueinfo, SYS_sigaltstack, SYS_set_tid_address,
    SYS_set_robust_list, SYS_rseq, SYS_prctl, SYS_prlimit64, SYS_getrlimit, SYS_setrlimit,
    SYS_getrusage, SYS_getpid, SYS_getppid, SYS_gettid, SYS_getpgid, SYS_setpgid, SYS_getsid,
    SYS_setsid, SYS_getpriority, SYS_setpriority, SYS_sched_yield, SYS_sched_getaffinity,
    SYS_sched_setaffinity, SYS_sched_getattr, SYS_sched_setattr, SYS_sched_getparam,
    SYS_sched_getscheduler, SYS_sched_setscheduler, SYS_sched_get_priority_max,
    SYS_sched_get_priority_min, SYS_getcpu, SYS_uname, SYS_sysinfo, SYS_getrandom,
    // Identity and self-confinement
    SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getresuid, SYS_getresgid, SYS_getgroups,
    SYS_setuid, SYS_setgid, SYS_setgroups, SYS_capget, SYS_capset, SYS_chroot, SYS_seccomp,
    SYS_landlock_create_ruleset, SYS_landlock_add_rule, SYS_landlock_restrict_self,
    // Sockets
    SYS_bind, SYS_listen, SYS_accept, SYS_accept4, SYS_connect, SYS_shutdown, SYS_getsockname,
    SYS_getpeername, SYS_getsockopt, SYS_setsockopt, SYS_sendto, SYS_recvfrom, SYS_sendmsg,
    SYS_recvmsg, SYS_sendmmsg, SYS_recvmmsg,
];

/// Older forms of the calls above, which newer architectures never had.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
pub const ALLOWED_LEGACY: &[c_long] = &[
    SYS_open, SYS_creat, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_getdents, SYS_mkdir,
    SYS_rmdir, SYS_unlink, SYS_rename, SYS_symlink, SYS_link, SYS_chmod, SYS_dup2, SYS_pipe,
    SYS_poll, SYS_select, SYS_epoll_create, SYS_epoll_wait, SYS_inotify_init, SYS_time, SYS_alarm,
    SYS_pause, SYS_fork, SYS_vfork, SYS_getpgrp, SYS_arch_prctl,
];
#[cfg(not(target_arch = "x86_64"))]
pub const ALLOWED_LEGACY: &[c_long] = &[];

/// Chromium's sandbox needs user, PID and network namespaces, and no others.
const DENIED_NAMESPACES: c_int = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWUTS;

/// The list leaves out vsock and netlink. Without netlink, Chromium cannot list interfaces and so
/// assumes that it is online, which is what makes `navigator.onLine` true with only a loopback.
const SOCKET_FAMILIES: [c_int; 3] = [AF_UNIX, AF_INET, AF_INET6];

/// Makes every system call outside the allow list fail with `ENOSYS`, the error that libraries
/// fall back from. That includes `clone3`, whose flags seccomp cannot read.
pub fn restrict_system_calls() -> io::Result<()> {
    install(&[])
}

/// Like [`restrict_system_calls`], and also denies `memfd_create`, whose memory only a cgroup can
/// count. Chromium then keeps its shared memory in `/dev/shm`.
pub fn restrict_system_calls_and_memfds() -> io::Result<()> {
    install(&[SYS_memfd_create])
}

fn install(also_denied: &[c_long]) -> io::Result<()> {
    let program = compile(also_denied).map_err(io::Error::other)?;
    seccompiler::apply_filter(&program).map_err(io::Error::other)
}

fn compile(also_denied: &[c_long]) -> Result<BpfProgram, BackendError> {
    let first_argument = |comparison, value: c_int| {
        let condition = SeccompCondition::new(0, SeccompCmpArgLen::Dword, comparison, value as u64);
        SeccompRule::new(vec![condition?])
    };
    let mut rules: BTreeMap<_, _> =
        ALLOWED.iter().chain(ALLOWED_LEGACY).map(|&call| (call, Vec::new())).collect();
    for call in [SYS_clone, SYS_unshare] {
        let mask = SeccompCmpOp::MaskedEq(DENIED_NAMESPACES as u64);
        rules.insert(call, vec![first_argument(mask, 0)?]);
    }
    let families = SOCKET_FAMILIES.map(|family| first_argument(SeccompCmpOp::Eq, family));
    rules.insert(SYS_socket, families.into_iter().collect::<Result<_, _>>()?);
    rules.insert(SYS_socketpair, vec![first_argument(SeccompCmpOp::Eq, AF_UNIX)?]);
    rules.retain(|call, _| !also_denied.contains(call));

    let architecture = std::env::consts::ARCH.try_into()?;
    let deny = SeccompAction::Errno(ENOSYS as u32);
    SeccompFilter::new(rules, deny, SeccompAction::Allow, architecture)?.try_into()
}

#[cfg(test)]
mod tests {
    use nix::errno::Errno;
    use nix::sched::{CloneFlags, unshare};
    use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};

    #[test]
    fn calls_outside_the_list_fail_and_ordinary_ones_work() {
        let confined = std::thread::spawn(|| {
            super::restrict_system_calls().unwrap();
            let open = |family| socket(family, SockType::Datagram, SockFlag::empty(), None);
            assert!(open(AddressFamily::Unix).is_ok());
            assert_eq!(open(AddressFamily::Netlink).unwrap_err(), Errno::ENOSYS);
            assert_eq!(unshare(CloneFlags::CLONE_NEWNS).unwrap_err(), Errno::ENOSYS);
            assert_eq!(nix::mount::umount("/nowhere").unwrap_err(), Errno::ENOSYS);
            assert!(std::process::Command::new("true").status().unwrap().success());
        });
        confined.join().unwrap();
    }
}
