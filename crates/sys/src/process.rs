//! Starting and reaping processes in ways that `std::process` cannot.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::ptr;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sched::CloneFlags;
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::Channel;

/// Runs this executable again as `glovebox <mode>` in new `namespaces`, with no environment and no
/// descriptor but `channel`, which is its standard input.
///
/// In a new user namespace the child keeps its capabilities over that namespace, although it has
/// no user id there until the caller maps one.
pub fn spawn_self(mode: &CStr, namespaces: CloneFlags, channel: &Channel) -> io::Result<Pid> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    let flags = (namespaces.bits() | libc::SIGCHLD) as libc::c_ulong;
    // SAFETY: with no stack and no sharing flags this is `fork`, and the child runs only
    // `become_child`, which keeps to async-signal-safe calls and never returns.
    match Errno::result(unsafe { libc::syscall(libc::SYS_clone, flags, 0, 0, 0, 0) })? {
        0 => become_child(mode, namespaces, channel.as_raw_fd(), null.as_raw_fd()),
        pid => Ok(Pid::from_raw(pid as libc::pid_t)),
    }
}

fn become_child(mode: &CStr, namespaces: CloneFlags, channel: RawFd, null: RawFd) -> ! {
    let arguments = [c"glovebox".as_ptr(), mode.as_ptr(), ptr::null()];
    let environment = [ptr::null()];
    if namespaces.contains(CloneFlags::CLONE_NEWUSER) {
        keep_capabilities_across_exec();
    }
    // SAFETY: every pointer is to a live local or a C string, both lists end in null, and an
    // all-zero `sigset_t` is the empty set.
    unsafe {
        let no_signals: libc::sigset_t = std::mem::zeroed();
        let ready = libc::dup2(channel, 0) == 0
            && libc::dup2(null, 1) == 1
            && libc::dup2(null, 2) == 2
            && libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, 0) == 0
            && libc::sigprocmask(libc::SIG_SETMASK, &no_signals, ptr::null_mut()) == 0;
        if ready {
            libc::execve(c"/proc/self/exe".as_ptr(), arguments.as_ptr(), environment.as_ptr());
        }
        libc::_exit(127)
    }
}

/// Makes every permitted capability ambient. It uses raw calls because it must not allocate. If
/// it fails, the child's first privileged step reports that.
fn keep_capabilities_across_exec() {
    const VERSION_3: u32 = 0x2008_0522;
    let mut header = [VERSION_3, 0];
    let mut sets = [[0_u32; 3]; 2];
    // SAFETY: the arrays have the layout of `cap_user_header_t` and two `cap_user_data_t`.
    unsafe {
        libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr());
        for [_effective, permitted, inheritable] in &mut sets {
            *inheritable = *permitted;
        }
        libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr());
        let raise = libc::PR_CAP_AMBIENT_RAISE as libc::c_ulong;
        // A new user namespace permits them all, so the first to fail is past the kernel's last.
        for capability in 0..64_u64 {
            if libc::prctl(libc::PR_CAP_AMBIENT, raise, capability, 0_u64, 0_u64) != 0 {
                break;
            }
        }
    }
}

/// Waits for any child to end; `None` if there is none. Unlike nix's `wait`, it also tells of a death
/// by a real-time signal.
pub fn reap() -> Option<(Pid, ExitStatus)> {
    wait(0)
}

/// Like [`reap`], but does not wait for a child that is still running.
pub fn reap_ended() -> Option<(Pid, ExitStatus)> {
    wait(libc::WNOHANG)
}

fn wait(flags: libc::c_int) -> Option<(Pid, ExitStatus)> {
    loop {
        let mut status = 0;
        // SAFETY: `status` is a live local.
        match Errno::result(unsafe { libc::waitpid(-1, &mut status, flags) }) {
            Ok(pid @ 1..) => return Some((Pid::from_raw(pid), ExitStatus::from_raw(status))),
            Err(Errno::EINTR) => {}
            _ => return None,
        }
    }
}

/// Describes how a process has ended, as the rest of a sentence about it.
pub fn describe_exit(status: ExitStatus) -> String {
    match status.signal().map(|number| Signal::try_from(number).map_err(|_| number)) {
        Some(Ok(signal)) => format!("died of {signal}"),
        Some(Err(number)) => format!("died of signal {number}"),
        None => format!("exited with code {}", status.code().unwrap_or_default()),
    }
}

/// Has the child of `command` join the cgroup whose `cgroup.procs` is `join_file`.
pub fn join_cgroup(command: &mut Command, join_file: File) {
    let join = move || Ok(nix::unistd::write(&join_file, b"0").map(drop)?);
    // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(join) };
}

/// Gives the child of `command` the descriptors 3 and 4, which is where Chromium looks for its
/// DevTools pipe: one to read, and one to write.
pub fn pass_as_pipe(command: &mut Command, ends: [OwnedFd; 2]) -> io::Result<()> {
    // `dup2` onto itself would leave close-on-exec set, so a source must be neither 3 nor 4.
    let [input, output] = ends.map(|end| {
        let raw = fcntl(&end, FcntlArg::F_DUPFD_CLOEXEC(5))?;
        // SAFETY: `fcntl` has just made this descriptor, and nothing else holds it.
        io::Result::Ok(unsafe { <OwnedFd as std::os::fd::FromRawFd>::from_raw_fd(raw) })
    });
    let ends = [(input?, 3), (output?, 4)];
    let duplicate = move || {
        for (end, target) in &ends {
            // SAFETY: `dup2` is async-signal-safe, and the closure keeps `end` open.
            Errno::result(unsafe { libc::dup2(end.as_raw_fd(), *target) })?;
        }
        Ok(())
    };
    // SAFETY: the closure neither allocates nor takes a lock.
    unsafe { command.pre_exec(duplicate) };
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exit_is_described_even_if_its_signal_has_no_name() {
        let descriptions =
            [3 << 8, libc::SIGKILL, 40].map(|raw| describe_exit(ExitStatus::from_raw(raw)));
        assert_eq!(descriptions, ["exited with code 3", "died of SIGKILL", "died of signal 40"]);
    }
}
