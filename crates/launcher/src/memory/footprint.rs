//! Adds up the memory of a sandbox that has no cgroup.
//!
//! The sum has its processes' anonymous memory and swap, its shared mappings, its tmpfs, and an
//! estimate of what the kernel holds for it. System V memory and memfds could not be counted from
//! outside, so its seccomp filter denies the first, and denies or replaces the second.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use glovebox_protocol::layout;
use nix::sys::statvfs::statvfs;
use nix::unistd::{Gid, Pid, Uid, setfsgid, setfsuid};

use super::folder;
use super::process::{OpenFiles, SharedObject, Status, processor_time};
use crate::kernel_text::field;

/// A process's mappings are read again once it has run for this long, which is too short to fill
/// much memory. That keeps idle browsers cheap to watch.
const REREAD_AFTER_CPU: Duration = Duration::from_millis(10);

/// The kernel can grow a process that does not run, by merging its pages into huge ones.
const REREAD_AFTER: Duration = Duration::from_secs(5);

/// How long a child may be taken to share its parent's memory, between `vfork` and `exec`.
const VFORK_GRACE: Duration = Duration::from_secs(1);

/// The slow reading of shared pages waits this many times its own duration before it is repeated.
const SLOW_READING_PAUSE: u32 = 4;

/// Each socket beyond the usual number counts as a full buffer of the default size.
const SOCKET_BYTES: u64 = 208 << 10;
const USUAL_SOCKETS: u64 = 512;

/// What the kernel holds for each file of a tmpfs, besides its content.
const INODE_BYTES: u64 = 1 << 10;

/// The kind of a sandbox, which decides where it can keep memory outside its processes.
pub enum SandboxLayout {
    /// A jail has a tmpfs and a network namespace of its own.
    Jail,
    /// A `process` sandbox has a folder on the host, which may be on a tmpfs, and may have its own
    /// user.
    Process { home: PathBuf, uid: Option<u32> },
    /// A virtual machine's memory is all mapped by its VMM.
    Machine,
}

pub struct Footprint {
    first: Pid,
    layout: SandboxLayout,
    processes: HashMap<Pid, Process>,
    /// The largest size that each shared object has been seen with, by its inode. Unmapping a part
    /// of an object frees none of it.
    objects: HashMap<u64, u64>,
    /// The tmpfs and the sockets, in bytes.
    outside_processes: u64,
    /// Until its workload starts, a jail's first process may still have the host's root.
    has_started: bool,
    /// By how many bytes the last slow reading was below the quick one.
    counted_twice: u64,
    next_slow_reading: Instant,
}

struct Process {
    pid: Pid,
    first_seen: Instant,
    status: Status,
    read_at: Instant,
    /// The processor time when `status` was read, and when the mappings and descriptors were.
    time_at_status: Duration,
    time_at_mappings: Option<Duration>,
    /// The shared objects are `None` if the process's mappings cannot be read.
    objects: Option<Vec<SharedObject>>,
    /// Open files are read only where no namespace counts the sandbox's sockets and files.
    open_files: OpenFiles,
    is_killed: bool,
}

impl Footprint {
    pub fn new(first: Pid, layout: SandboxLayout) -> Self {
        Self {
            first,
            layout,
            processes: HashMap::new(),
            objects: HashMap::new(),
            outside_processes: 0,
            has_started: false,
            counted_twice: 0,
            next_slow_reading: Instant::now(),
        }
    }

    /// Reads what has changed among `members`, which are all of the sandbox's processes.
    pub fn update(&mut self, members: &[Pid]) {
        let _user = self.act_as_its_user();
        let mut earlier = std::mem::take(&mut self.processes);
        let mut has_changed = false;
        for &pid in members {
            let Some(time) = processor_time(pid) else { continue };
            let process = match earlier.remove(&pid) {
                Some(idle)
                    if idle.time_at_status == time && idle.read_at.elapsed() < REREAD_AFTER =>
                {
                    idle
                }
                known => {
                    has_changed = true;
                    let Some(process) = self.read_process(pid, time, known) else { continue };
                    process
                }
            };
            self.processes.insert(pid, process);
        }
        self.has_started |= members.len() > 1;
        if has_changed || !earlier.is_empty() {
            self.update_objects();
            self.outside_processes = self.tmpfs_bytes() + self.socket_bytes();
        }
    }

    /// A quick figure that is never too low, as it counts a page for each process that shares it.
    pub fn upper_bound(&self) -> u64 {
        let own = |process: &Process| {
            let unlisted = if process.objects.is_none() { process.status.shared } else { 0 };
            process.status.anonymous + process.status.kernel + unlisted
        };
        let processes: u64 = self.counted().map(own).sum();
        processes + self.objects.values().sum::<u64>() + self.outside_processes
    }

    /// The best figure that takes no more reading.
    pub fn estimate(&self) -> u64 {
        self.upper_bound().saturating_sub(self.counted_twice)
    }

    /// Measures with each page counted once. Returns `None` if the last such reading was too
    /// recent.
    pub fn exact(&mut self) -> Option<u64> {
        let began = Instant::now();
        if began < self.next_slow_reading {
            return None;
        }
        let _user = self.act_as_its_user();
        // Unmapping takes little time, so a process may have freed memory without being read again.
        for process in self.processes.values_mut() {
            if process.time_at_mappings.is_some_and(|then| then != process.time_at_status) {
                process.read_mappings(&self.layout);
            }
        }
        self.update_objects();

        let mut shares = Vec::new();
        for process in self.counted() {
            let full = process.status.anonymous;
            let share = process.status.proportional_anonymous().unwrap_or(full);
            shares.push((process, share));
        }
        // A process that ends during the reading leaves its share to those that are read later. So
        // each is looked at once more, and counts for no more than it still has.
        let overcount = |(process, share): (&Process, u64)| {
            let remaining = Status::read(process.pid).map_or(0, |status| status.anonymous);
            process.status.anonymous.saturating_sub(share.min(remaining))
        };
        self.counted_twice = shares.into_iter().map(overcount).sum();
        self.next_slow_reading = Instant::now() + began.elapsed() * SLOW_READING_PAUSE;
        Some(self.estimate())
    }

    /// Picks the largest process other than the first, and leaves it out of later figures.
    pub fn take_largest(&mut self) -> Option<Pid> {
        let size = |process: &Process| {
            let mapped = process.shared_objects().map(|object| object.bytes).sum();
            process.status.anonymous + process.status.kernel + process.status.shared.max(mapped)
        };
        let candidates =
            self.processes.iter_mut().filter(|(pid, one)| **pid != self.first && !one.is_killed);
        let (&pid, largest) = candidates.max_by_key(|(_, process)| size(process))?;
        largest.is_killed = true;
        self.update_objects();
        Some(pid)
    }

    fn counted(&self) -> impl Iterator<Item = &Process> {
        self.processes.values().filter(|process| !process.is_killed && !self.is_vforked(process))
    }

    /// A child of `vfork` shows all of its parent's memory as its own, even in the slow reading.
    fn is_vforked(&self, process: &Process) -> bool {
        let parent = process.status.parent.and_then(|pid| self.processes.get(&pid));
        process.time_at_status < REREAD_AFTER_CPU
            && process.first_seen.elapsed() < VFORK_GRACE
            && parent.is_some_and(|one| one.status.address_space == process.status.address_space)
    }

    fn read_process(&self, pid: Pid, time: Duration, known: Option<Process>) -> Option<Process> {
        let mut process = known.unwrap_or_else(|| Process::new(pid));
        process.status = Status::read(pid)?;
        process.read_at = Instant::now();
        process.time_at_status = time;
        let is_due = process.time_at_mappings.is_none_or(|then| time >= then + REREAD_AFTER_CPU);
        // The first process is Glovebox's own, and maps nothing for the workload.
        if is_due && pid != self.first {
            process.read_mappings(&self.layout);
        }
        Some(process)
    }

    fn update_objects(&mut self) {
        let earlier = std::mem::take(&mut self.objects);
        let living = self.processes.values().filter(|process| !process.is_killed);
        for object in living.flat_map(Process::shared_objects) {
            let seen = earlier.get(&object.inode).copied().unwrap_or(0);
            let largest = self.objects.entry(object.inode).or_insert(seen);
            *largest = object.bytes.max(*largest);
        }
    }

    fn tmpfs_bytes(&self) -> u64 {
        match &self.layout {
            SandboxLayout::Jail if self.has_started => {
                self.jail_tmpfs_bytes(layout::HOME) + self.jail_tmpfs_bytes(layout::MEMFDS)
            }
            SandboxLayout::Process { home, .. } if folder::is_in_memory(home) => {
                folder::bytes_below(home)
            }
            _ => 0,
        }
    }

    /// Returns zero for a mount that the jail does not have.
    fn jail_tmpfs_bytes(&self, mount: &str) -> u64 {
        let path = format!("/proc/{}/root{mount}", self.first);
        statvfs(path.as_str()).map_or(0, |tmpfs| {
            let content = (tmpfs.blocks() - tmpfs.blocks_free()) * tmpfs.fragment_size();
            content + (tmpfs.files() - tmpfs.files_free()) * INODE_BYTES
        })
    }

    fn socket_bytes(&self) -> u64 {
        let count = match self.layout {
            SandboxLayout::Jail => {
                let counts = fs::read_to_string(format!("/proc/{}/net/sockstat", self.first));
                field(&counts.unwrap_or_default(), "sockets: used").unwrap_or(0)
            }
            _ => {
                let open = self.processes.values().flat_map(|process| &process.open_files.sockets);
                open.collect::<HashSet<_>>().len() as u64
            }
        };
        count.saturating_sub(USUAL_SOCKETS) * SOCKET_BYTES
    }

    /// In a container, root usually lacks the capability to read another user's mappings. A jail
    /// needs no such step, because the launcher owns its user namespace.
    fn act_as_its_user(&self) -> Option<FileSystemUser> {
        match self.layout {
            SandboxLayout::Process { uid: Some(id), .. } => Some(FileSystemUser::switch_to(id)),
            _ => None,
        }
    }
}

impl Process {
    fn new(pid: Pid) -> Self {
        Self {
            pid,
            first_seen: Instant::now(),
            status: Status::default(),
            read_at: Instant::now(),
            time_at_status: Duration::ZERO,
            time_at_mappings: None,
            objects: None,
            open_files: OpenFiles::default(),
            is_killed: false,
        }
    }

    fn read_mappings(&mut self, layout: &SandboxLayout) {
        self.time_at_mappings = Some(self.time_at_status);
        match layout {
            SandboxLayout::Jail => self.objects = self.status.shared_objects(None),
            SandboxLayout::Process { home, .. } => {
                let home_in_memory = folder::is_in_memory(home).then_some(home.as_path());
                self.objects = self.status.shared_objects(home_in_memory);
                self.open_files = self.status.open_files();
                if home_in_memory.is_none() {
                    self.open_files.unnamed.clear();
                }
            }
            SandboxLayout::Machine => {}
        }
    }

    fn shared_objects(&self) -> impl Iterator<Item = &SharedObject> {
        self.objects.iter().flatten().chain(&self.open_files.unnamed)
    }
}

/// Has the calling thread open files as another user, until this is dropped.
struct FileSystemUser {
    earlier_uid: Uid,
    earlier_gid: Gid,
}

impl FileSystemUser {
    fn switch_to(id: u32) -> Self {
        Self { earlier_gid: setfsgid(Gid::from_raw(id)), earlier_uid: setfsuid(Uid::from_raw(id)) }
    }
}

impl Drop for FileSystemUser {
    fn drop(&mut self) {
        setfsuid(self.earlier_uid);
        setfsgid(self.earlier_gid);
    }
}
