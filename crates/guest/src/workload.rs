//! Starts the sandbox's one program, and does init's duty of reaping.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fs, thread};

use glovebox_protocol::{Exit, Launch, layout};
use glovebox_sys::Context;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;

use crate::files;
use crate::process_sandbox::{self, resolve_home};

/// How much of the end of standard error is kept, in bytes.
const LOG_TAIL: usize = 4096;

/// How long to wait for standard error to end after the workload has. Its helpers may hold it
/// open for longer.
const LOG_GRACE: Duration = Duration::from_millis(50);

/// A running program.
pub struct Workload {
    pid: Pid,
    log: Arc<Mutex<VecDeque<u8>>>,
    log_ended: mpsc::Receiver<()>,
}

impl Workload {
    /// Writes the launch's files and starts `command`, with `pipe` as descriptors 3 and 4.
    pub fn start(mut command: Command, launch: &Launch, pipe: OwnedFd) -> io::Result<Self> {
        fs::create_dir_all(layout::DOWNLOADS)?;
        prepare(&mut command, launch)?;
        let (stderr, stderr_writer) = io::pipe()?;
        command
            .current_dir(layout::HOME)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(stderr_writer);
        glovebox_sys::process::pass_as_pipe(&mut command, [pipe.try_clone()?, pipe])?;
        let child = command.spawn().context(format_args!("starting {}", launch.program))?;

        let log = Arc::new(Mutex::new(VecDeque::new()));
        let (ended, log_ended) = mpsc::channel();
        let tail = Arc::clone(&log);
        thread::Builder::new().spawn(move || {
            keep_tail(stderr, &tail);
            drop(ended);
        })?;
        Ok(Self { pid: Pid::from_raw(child.id().cast_signed()), log, log_ended })
    }

    /// Reaps children until there are none, and calls `exited` when the workload is among them.
    pub fn reap(self, mut exited: impl FnMut(Exit)) {
        while let Some((pid, status)) = glovebox_sys::process::reap() {
            if pid != self.pid {
                continue;
            }
            let _ = self.log_ended.recv_timeout(LOG_GRACE);
            let mut log = self.log.lock();
            let log = String::from_utf8_lossy(log.make_contiguous()).into_owned();
            exited(Exit { code: status.code(), signal: status.signal(), log });
        }
    }
}

/// Writes the launch's files, and gives `command` its arguments and the usual variables.
pub fn prepare(command: &mut Command, launch: &Launch) -> io::Result<()> {
    for file in &launch.files {
        let path = files::in_home(&file.path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(&path, &file.content).context(path.display())?;
    }
    let home = resolve_home(layout::HOME);
    let variables = [("HOME", &*home), ("LANG", "C.UTF-8"), ("PATH", "/usr/bin:/bin")];
    command.args(launch.args.iter().map(|word| resolve_home(word))).env_clear().envs(variables);
    Ok(())
}

/// Sends `signal` to every process of the sandbox but the agent.
pub fn signal_all(signal: Signal) {
    if let Some(sandbox) = process_sandbox::get() {
        sandbox.signal_all(signal);
    } else if std::process::id() == 1 {
        // From init, this reaches every other process of the sandbox. From any other process it
        // would reach far more.
        let _ = kill(Pid::from_raw(-1), signal);
    }
}

fn keep_tail(mut source: impl Read, tail: &Mutex<VecDeque<u8>>) {
    let mut buffer = [0; LOG_TAIL];
    while let Ok(length @ 1..) = source.read(&mut buffer) {
        let mut tail = tail.lock();
        tail.extend(&buffer[..length]);
        let excess = tail.len().saturating_sub(LOG_TAIL);
        tail.drain(..excess);
    }
}
