//! Starts an interpreter, and carries its [`console`] to the host.

use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter, Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::thread;

use glovebox_protocol::console::{self, Report, Tag};
use glovebox_protocol::{Exit, Interpreter, Reply, frame, layout};
use glovebox_sys::Context;
use glovebox_sys::calls::{self, List, Tally};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::keeper::{self, Keeper, relocate};
use crate::machine::Machine;
use crate::pump::InParts;
use crate::sync::lock;
use crate::{files, usage, workload};

/// How often a run is reported on, in milliseconds.
const REPORT_EVERY: u8 = 100;

const CHUNK: usize = 64 << 10;

/// How much is read from an output before others get a turn, which is what the largest pipe holds.
const TURN: usize = 1 << 20;

/// The interpreter, from the agent's side.
struct Console<'a> {
    host: Mutex<&'a UnixStream>,
    tally: &'a Tally,
    /// While a run goes on: the processor time before it, and its most memory so far.
    run: Mutex<Option<(u64, u64)>>,
    exit: OnceLock<Exit>,
}

/// Serves until the interpreter and the host's connection have both ended.
pub fn serve(
    interpreter: &Interpreter,
    machine: Option<&Machine>,
    host_calls: &OnceLock<UnixListener>,
    host: &UnixStream,
) -> io::Result<()> {
    machine.map_or(Ok(()), |machine| machine.limit_memory(interpreter.memory_mb))?;
    fs::create_dir_all(files::as_workload(layout::FILES))?;
    let mut command = Command::new(&interpreter.launch.program);
    // A keeper's code has no sockets, and starts in the agent's own process group.
    if keeper::get().is_none() {
        let listener = UnixListener::bind(layout::HOST_SOCKET)?;
        listener.set_nonblocking(true)?;
        host_calls.get_or_init(|| listener);
        command.process_group(0);
    }
    workload::prepare(&mut command, &interpreter.launch)?;
    let measured_folder = keeper::get().map_or(Path::new(layout::MEMFDS), Keeper::home);
    let memfd_folder = interpreter.replace_memfds.then_some(measured_folder);
    // The code can write to its own standard input, so that must be counted like any other memfd.
    let stdin = match memfd_folder {
        Some(folder) => calls::unnamed_file(folder).context("making standard input")?,
        None => File::from(memfd_create("stdin", MFdFlags::MFD_CLOEXEC)?),
    };
    let [(stdout, out), (stderr, err), (events, said), (heard, orders), (has_ended, ending)] =
        [io::pipe()?, io::pipe()?, io::pipe()?, io::pipe()?, io::pipe()?];
    command
        .envs(interpreter.environment.iter().map(|(name, value)| (name, relocate(value))))
        .current_dir(relocate(layout::FILES));
    command.stdin(stdin.try_clone()?).stdout(out).stderr(err);
    glovebox_sys::process::pass_as_pipe(&mut command, [heard.into(), said.into()])?;

    let (tally, calls) = (Tally::default(), OnceLock::new());
    let (is_supervised, has_tried) = (OnceLock::new(), AtomicBool::new(false));
    let console = Console {
        host: Mutex::new(host),
        tally: &tally,
        run: Mutex::default(),
        exit: OnceLock::new(),
    };
    thread::scope(|scope| {
        // The starter cannot wake the supervisor, as that may be a call that waits for it.
        scope.spawn(|| {
            is_supervised.get_or_init(|| ());
            while calls.get().is_none() && !has_tried.load(Relaxed) {
                thread::yield_now();
            }
            calls
                .get()
                .inspect(|listener| calls::supervise(listener, list(), memfd_folder, &tally));
        });
        is_supervised.wait();
        // It gets a thread of its own, since the restrictions are the thread's for good.
        let started = scope.spawn(|| start(command, interpreter, machine, &calls)).join();
        has_tried.store(true, Relaxed);
        let pid = started.map_err(|_| io::ErrorKind::Other)??;
        let group = keeper::get().map_or(Ok(pid), Keeper::begin)?;
        frame::write(host, &Reply::Done)?;

        let console = &console;
        scope.spawn(move || console.obey(host, group, stdin, orders));
        scope.spawn(move || {
            console.exit.get_or_init(|| reap(pid));
            drop(ending);
        });
        // From here on the host reads pieces, and must not be sent an error among them.
        let _ = console.forward([stdout, stderr, events], &has_ended);
        Ok(())
    })
}

fn start(
    mut command: Command,
    interpreter: &Interpreter,
    machine: Option<&Machine>,
    calls: &OnceLock<OwnedFd>,
) -> io::Result<Pid> {
    machine.map_or(Ok(()), |machine| machine.confine(&mut command))?;
    keeper::get().map_or(Ok(()), |keeper| keeper.confine(&mut command))?;
    let listener = calls::restrict(list(), interpreter.count_calls, interpreter.replace_memfds)
        .context("installing the seccomp filter")?;
    calls.get_or_init(|| listener);
    let child = command.spawn().context(format_args!("starting {}", interpreter.launch.program))?;
    Ok(Pid::from_raw(child.id().cast_signed()))
}

fn list() -> List<'static> {
    keeper::get().map_or(List::Usual, |keeper| List::Narrow { home: keeper.home() })
}

/// Waits for the interpreter, and then until nothing that it has started is left.
fn reap(interpreter: Pid) -> Exit {
    let mut exit = Exit { code: None, signal: None, log: String::new() };
    while let Some((pid, status)) = glovebox_sys::process::reap() {
        if pid == interpreter {
            (exit.code, exit.signal) = (status.code(), status.signal());
            workload::signal_all(Signal::SIGKILL);
        }
    }
    exit
}

impl Console<'_> {
    fn obey(
        &self,
        mut host: &UnixStream,
        group: Pid,
        mut stdin: File,
        mut orders: PipeWriter,
    ) -> io::Result<()> {
        loop {
            let mut header = [0; 5];
            host.read_exact(&mut header)?;
            let (tag, length) = console::header(header)?;
            let mut bytes = vec![0; length];
            host.read_exact(&mut bytes)?;
            match tag {
                Tag::Begin => {
                    // The interpreter shares this file's position.
                    let stored = stdin
                        .set_len(0)
                        .and(stdin.rewind())
                        .and(stdin.write_all(&bytes))
                        .and(stdin.rewind());
                    self.tally.denied.clear();
                    self.tally.allowed.clear();
                    *lock(&self.run) = Some((usage::measure(keeper::pids()).cpu_ms, 0));
                    // The code must not run on a part of its input. The report names the full disk.
                    if stored.is_err() {
                        workload::signal_all(Signal::SIGKILL);
                    }
                }
                Tag::Order => drop(orders.write_all(&bytes)),
                Tag::Rest => *lock(&self.run) = None,
                Tag::Interrupt => drop(killpg(group, Signal::SIGINT)),
                _ => workload::signal_all(Signal::SIGKILL),
            }
        }
    }

    fn forward(&self, pipes: [PipeReader; 3], has_ended: &PipeReader) -> io::Result<()> {
        for pipe in &pipes {
            fcntl(pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        }
        let ([mut stdout, mut stderr, mut events], mut buffer) = (pipes.map(Some), vec![0; CHUNK]);
        let mut reported = std::time::Instant::now();
        loop {
            let open = [&stdout, &stderr, &events].into_iter().flatten().chain([has_ended]);
            let mut waiting: Vec<_> =
                open.map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
            poll(&mut waiting, REPORT_EVERY)?;

            // What was printed before an event or the exit is read after it, and sent before it.
            let (exit, mut said) = (self.exit.get().cloned(), Vec::new());
            drain(&mut events, &mut buffer, |bytes| said.write_all(bytes))?;
            drain(&mut stdout, &mut buffer, |bytes| self.send(Tag::Stdout, bytes))?;
            drain(&mut stderr, &mut buffer, |bytes| self.send(Tag::Stderr, bytes))?;
            if !said.is_empty() || reported.elapsed().as_millis() >= REPORT_EVERY.into() {
                reported = std::time::Instant::now();
                self.report(None)?;
            }
            if !said.is_empty() {
                self.send(Tag::Event, &said)?;
            }
            if exit.is_some() {
                return self.report(exit);
            }
        }
    }

    fn report(&self, exit: Option<Exit>) -> io::Result<()> {
        let killed_for = keeper::get().and_then(Keeper::killed_for);
        let mut report = Report { exit, killed_for, ..Report::default() };
        match &mut *lock(&self.run) {
            None if report.exit.is_none() => return Ok(()),
            None => {}
            Some((cpu_before, peak)) => {
                let usage = usage::measure(keeper::pids());
                *peak = usage.peak_kb.max(usage.memory_kb).max(*peak);
                report.cpu_ms = usage.cpu_ms.saturating_sub(*cpu_before);
                (report.memory_kb, report.peak_memory_kb) = (usage.memory_kb, *peak);
                report.is_disk_full = keeper::is_disk_full();
            }
        }
        (report.denied, report.calls) = (self.tally.denied.named(), self.tally.allowed.named());
        self.send(Tag::Report, &frame::encode(&report)?[4..])
    }

    fn send(&self, tag: Tag, bytes: &[u8]) -> io::Result<()> {
        InParts(*lock(&self.host)).write_all(&console::piece(tag, bytes))
    }
}

/// Passes on what waits in a pipe, and forgets the pipe at its end.
fn drain(
    pipe: &mut Option<PipeReader>,
    buffer: &mut [u8],
    mut pass: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut passed = 0;
    while let Some(open) = pipe.as_mut().filter(|_| passed < TURN) {
        match open.read(buffer) {
            Ok(0) => *pipe = None,
            Ok(length) => passed += pass(&buffer[..length]).map(|()| length)?,
            Err(_) => break,
        }
    }
    Ok(())
}
