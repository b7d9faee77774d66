//! Does for a sandbox without namespaces what mounts and a PID namespace do for the others.
//!
//! The code is in the process group that has the agent's id, and cannot leave it. The agent does
//! leave it, so both it and the launcher can kill all of the code with one signal.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;
use std::{fs, thread};

use glovebox_protocol::console::Limit;
use glovebox_protocol::layout::{self, ProcessLayout};
use glovebox_sys::{Context, confine, folder};
use nix::sys::signal::{Signal, killpg};
use nix::sys::statvfs::statvfs;
use nix::unistd::{Pid, getpgid, getpid, getppid, setpgid};

use crate::usage;

/// How often the limits are checked.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);

static SANDBOX: OnceLock<ProcessSandbox> = OnceLock::new();

pub struct ProcessSandbox {
    process_layout: ProcessLayout,
    /// The code's process group, once the agent is out of it.
    group: OnceLock<Pid>,
    killed_for: OnceLock<Limit>,
}

/// Returns `None` in a jail or a virtual machine.
pub fn get() -> Option<&'static ProcessSandbox> {
    SANDBOX.get()
}

/// Maps `text` to the sandbox's real home if it is a path below [`layout::HOME`].
pub fn resolve_home(text: &str) -> String {
    match get().zip(text.strip_prefix(layout::HOME)) {
        Some((sandbox, rest)) => format!("{}{rest}", sandbox.home().display()),
        None => text.into(),
    }
}

impl ProcessSandbox {
    /// Makes this process responsible for the sandbox that `process_layout` describes.
    pub fn install(process_layout: ProcessLayout) -> &'static Self {
        SANDBOX.get_or_init(|| Self {
            process_layout,
            group: OnceLock::new(),
            killed_for: OnceLock::new(),
        })
    }

    pub fn home(&self) -> &Path {
        &self.process_layout.home
    }

    pub fn killed_for(&self) -> Option<Limit> {
        self.killed_for.get().copied()
    }

    /// Restricts the calling thread further than the agent, which puts the agent out of the code's
    /// reach.
    pub fn confine(&self, command: &mut Command) -> io::Result<()> {
        let temporary = self.home().join("tmp");
        fs::create_dir(&temporary)?;
        // Node does not start if this file exists and cannot be read.
        command.env("TMPDIR", temporary).env("OPENSSL_CONF", "/dev/null");
        confine::restrict_to(&self.process_layout.system, &layout::DEVICES, self.home())
    }

    /// Leaves the process group to the interpreter that has just started in it, and watches its
    /// limits.
    pub fn begin(&'static self) -> io::Result<Pid> {
        setpgid(getpid(), getpgid(Some(getppid()))?).context("leaving the code's process group")?;
        let group = *self.group.get_or_init(getpid);
        thread::Builder::new().spawn(|| {
            loop {
                thread::sleep(CHECK_INTERVAL);
                if let Some(limit) = self.exceeded_limit() {
                    self.killed_for.get_or_init(|| limit);
                    return self.signal_all(Signal::SIGKILL);
                }
            }
        })?;
        Ok(group)
    }

    /// Whether `pid` is one of the code's processes.
    pub fn contains(&self, pid: u32) -> bool {
        let group_of = || getpgid(Some(Pid::from_raw(pid.cast_signed())));
        self.group.get().is_some_and(|&group| group_of() == Ok(group))
    }

    pub fn signal_all(&self, signal: Signal) {
        self.group.get().inspect(|&&group| _ = killpg(group, signal));
    }

    /// Leaves no process and no file, in case the launcher has gone with the server.
    pub fn finish(&self) -> io::Result<()> {
        self.signal_all(Signal::SIGKILL);
        while glovebox_sys::process::reap().is_some() {}
        folder::empty(self.home(), usize::MAX).map(drop)
    }

    /// A folder that cannot be measured could hide anything, so it counts as a full disk.
    pub fn is_disk_full(&self) -> bool {
        let limit = u64::from(self.process_layout.disk_mb) << 20;
        self.named_bytes().is_none_or(|bytes| bytes + unnamed_bytes() >= limit)
    }

    fn exceeded_limit(&self) -> Option<Limit> {
        if usage::measure(pids()).threads > u64::from(self.process_layout.processes) {
            Some(Limit::Processes)
        } else {
            self.is_disk_full().then_some(Limit::Disk)
        }
    }

    /// Measures the home. Returns `None` if it has too many files, or some cannot be seen.
    fn named_bytes(&self) -> Option<u64> {
        let mut files_left = u64::from(self.process_layout.disk_mb) * layout::FILES_PER_MB;
        let mut folders = vec![self.home().to_owned()];
        let mut bytes = 0;
        let has_gone = |error: &io::Error| {
            matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        };
        while let Some(folder) = folders.pop() {
            let entries = match fs::read_dir(folder) {
                Err(error) if has_gone(&error) => continue,
                entries => entries.ok()?,
            };
            for entry in entries.flatten() {
                files_left = files_left.checked_sub(1)?;
                let found = match entry.metadata() {
                    Err(error) if has_gone(&error) => continue,
                    found => found.ok()?,
                };
                bytes += found.blocks() * 512;
                folders.extend(found.is_dir().then(|| entry.path()));
            }
        }
        Some(bytes)
    }
}

/// The workload's processes.
pub fn pids() -> impl Iterator<Item = u32> {
    let names = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| get().map_or(pid != 1, |sandbox| sandbox.contains(pid)))
}

pub fn is_disk_full() -> bool {
    if let Some(sandbox) = get() {
        return sandbox.is_disk_full();
    }
    statvfs(layout::HOME)
        .is_ok_and(|disk| disk.blocks_available() == 0 || disk.files_available() == 0)
}

/// The space of the files that code has removed and still holds open.
fn unnamed_bytes() -> u64 {
    let descriptors = pids().filter_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).ok());
    let files = descriptors.flatten().filter_map(|entry| fs::metadata(entry.ok()?.path()).ok());
    let unnamed = files.filter(|file| file.is_file() && file.nlink() == 0);
    let distinct: std::collections::HashMap<_, _> =
        unnamed.map(|file| ((file.dev(), file.ino()), file.blocks() * 512)).collect();
    distinct.values().sum()
}
