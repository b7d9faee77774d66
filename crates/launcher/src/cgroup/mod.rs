//! Limits on memory, processors and processes, in cgroup v1, v2 or a mix of the two.

mod counters;
mod hierarchy;
mod memory;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use glovebox_sys::Context;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub use self::counters::Counters;
pub use self::memory::MemoryCgroup;
use crate::{Layer, MissingLayer, ResourceLimits};

/// The scheduler period that the processor limit is a share of, in microseconds.
const CPU_PERIOD: u64 = 100_000;

/// In version 1, a process that is frozen does not die until it is thawed.
const FREEZER: &str = "freezer.state";

const REMEDY: &str = "start Glovebox as root, or under `systemd-run --user --scope -p Delegate=yes`; \
                      in a container, mount /sys/fs/cgroup writable";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Controller {
    Memory,
    Cpu,
    Pids,
    /// Counts processor time in version 1. In version 2 every cgroup does.
    CpuAccount,
    /// Freezes processes in version 1. In version 2 every cgroup can.
    Freezer,
}

impl Controller {
    const ALL: [Self; 5] = [Self::Memory, Self::Cpu, Self::Pids, Self::CpuAccount, Self::Freezer];

    fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Cpu => "cpu",
            Self::Pids => "pids",
            Self::CpuAccount => "cpuacct",
            Self::Freezer => "freezer",
        }
    }

    fn layer(self) -> Option<Layer> {
        match self {
            Self::Memory => Some(Layer::MemoryLimit),
            Self::Cpu => Some(Layer::CpuLimit),
            Self::Pids => Some(Layer::ProcessLimit),
            Self::CpuAccount | Self::Freezer => None,
        }
    }
}

/// One cgroup folder, and the controllers that act in it.
#[derive(Clone, Debug)]
struct Node {
    path: PathBuf,
    unified: bool,
    controllers: Vec<Controller>,
}

/// The same cgroup in each hierarchy that has one of our controllers.
#[derive(Clone, Debug, Default)]
pub struct Group(Vec<Node>);

impl Group {
    /// Makes the group that holds all of one server's sandboxes, and names the limits that this
    /// host cannot enforce. `parent` is the operator's choice of parent in cgroup v2.
    pub fn for_server(name: &str, parent: Option<&Path>) -> (Self, Vec<MissingLayer>) {
        let (nodes, failures) = hierarchy::create(name, parent);
        let missing = failures.into_iter().filter_map(|(controller, reason)| {
            let reason = match controller {
                Controller::Memory => format!("{reason}; memory is checked every 50 ms instead"),
                _ => reason,
            };
            Some(MissingLayer { layer: controller.layer()?, reason, remedy: REMEDY.into() })
        });
        (Self(nodes), missing.collect())
    }

    /// Makes a group below this one, limited to `resources`.
    pub fn child(&self, name: &str, resources: ResourceLimits) -> io::Result<Self> {
        let below = |node: &Node| Node { path: node.path.join(name), ..node.clone() };
        let child = Self(self.0.iter().map(below).collect());
        let made = child.0.iter().try_for_each(|node| {
            fs::create_dir(&node.path).context(node.path.display())?;
            node.limit(resources)
        });
        match made {
            Ok(()) => Ok(child),
            Err(error) => child.remove().and(Err(error)),
        }
    }

    /// Opens the files to which a single-threaded process writes `0` to join the group.
    pub fn join_files(&self) -> io::Result<Vec<File>> {
        // Moving one thread, which v1 allows, spares a wait for a host-wide lock.
        let open = |node: &Node| {
            let path = node.path.join(if node.unified { "cgroup.procs" } else { "tasks" });
            File::options().write(true).open(&path).context(path.display())
        };
        self.0.iter().map(open).collect()
    }

    /// Where the group's counters can be read.
    pub fn counters(&self) -> Counters {
        Counters::of(&self.0)
    }

    /// The group's memory cgroup, if the host gives it one.
    pub fn memory(&self) -> Option<MemoryCgroup> {
        let node = self.memory_node()?;
        Some(MemoryCgroup { path: node.path.clone(), unified: node.unified })
    }

    /// The enclosing cgroups, whose memory limits were not set by Glovebox.
    pub fn enclosing_memory(&self) -> Vec<MemoryCgroup> {
        match self.memory() {
            Some(own) => own.with_ancestors().into_iter().skip(1).collect(),
            None => hierarchy::own_memory().map(|own| own.with_ancestors()).unwrap_or_default(),
        }
    }

    /// Limits the memory of all groups below this one together, if the host can.
    pub fn limit_total_memory(&self, bytes: u64) -> io::Result<()> {
        let Some(node) = self.memory_node() else { return Ok(()) };
        node.set(if node.unified { "memory.max" } else { "memory.limit_in_bytes" }, bytes)
    }

    fn memory_node(&self) -> Option<&Node> {
        self.0.iter().find(|node| node.controllers.contains(&Controller::Memory))
    }

    /// Freezes or thaws all of the group's processes. Returns false if this host cannot.
    pub fn freeze(&self, is_frozen: bool) -> io::Result<bool> {
        let freezes =
            |node: &&Node| node.unified || node.controllers.contains(&Controller::Freezer);
        let Some(node) = self.0.iter().find(freezes) else { return Ok(false) };
        match node.unified {
            true => node.set("cgroup.freeze", u8::from(is_frozen))?,
            false => node.set(FREEZER, if is_frozen { "FROZEN" } else { "THAWED" })?,
        }
        Ok(true)
    }

    /// Raises the group's memory limit. Returns false if the group has none.
    pub fn raise_memory(&self, megabytes: u32) -> io::Result<bool> {
        let Some(node) = self.memory_node() else { return Ok(false) };
        // In version 1, the limit that includes swap may never be below the plain one.
        ["memory.memsw.limit_in_bytes", "memory.limit_in_bytes", "memory.max"]
            .iter()
            .try_for_each(|file| node.set_if_present(file, u64::from(megabytes) << 20))
            .map(|()| true)
    }

    /// The group's folders.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|node| node.path.as_path())
    }

    /// Kills the group's processes and removes the group. That can fail as busy while they die.
    pub fn remove(&self) -> io::Result<()> {
        let outcomes: Vec<_> = self.paths().map(remove_tree).collect();
        outcomes.into_iter().collect()
    }
}

impl Node {
    fn limit(&self, resources: ResourceLimits) -> io::Result<()> {
        let memory = u64::from(resources.memory_mb) << 20;
        let quota = u64::from(resources.cpus) * CPU_PERIOD;
        self.controllers.iter().try_for_each(|controller| match (controller, self.unified) {
            (Controller::Memory, true) => {
                self.set("memory.max", memory)?;
                self.set_if_present("memory.swap.max", 0)
            }
            (Controller::Memory, false) => {
                self.set("memory.limit_in_bytes", memory)?;
                self.set_if_present("memory.memsw.limit_in_bytes", memory)?;
                self.set_if_present("memory.swappiness", 0)
            }
            (Controller::Cpu, true) => self.set("cpu.max", format!("{quota} {CPU_PERIOD}")),
            (Controller::Cpu, false) => {
                self.set("cpu.cfs_period_us", CPU_PERIOD)?;
                match self.set("cpu.cfs_quota_us", quota) {
                    // Version 1 refuses a quota above an ancestor's, which is then the limit.
                    Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
                    outcome => outcome,
                }
            }
            (Controller::Pids, _) => self.set("pids.max", resources.processes),
            (Controller::CpuAccount | Controller::Freezer, _) => Ok(()),
        })
    }

    fn set(&self, file: &str, value: impl ToString) -> io::Result<()> {
        let path = self.path.join(file);
        fs::write(&path, value.to_string()).context(path.display())
    }

    fn set_if_present(&self, file: &str, value: u64) -> io::Result<()> {
        if self.path.join(file).exists() { self.set(file, value) } else { Ok(()) }
    }
}

/// Kills the processes of a cgroup and of those below it, and removes them all.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::remove_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {}
        outcome => return outcome.context(path.display()),
    }
    // Processes of other PID namespaces are listed as 0.
    for pid in members(path)?.into_iter().filter(|&pid| pid > 0) {
        let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
    }
    if path.join(FREEZER).exists() {
        fs::write(path.join(FREEZER), "THAWED").context(path.display())?;
    }
    for entry in fs::read_dir(path)?.flatten().filter(|entry| entry.path().is_dir()) {
        let _ = remove_tree(&entry.path());
    }
    fs::remove_dir(path).context(path.display())
}

fn members(cgroup: &Path) -> io::Result<Vec<i32>> {
    let list = fs::read_to_string(cgroup.join("cgroup.procs"))?;
    Ok(list.lines().filter_map(|line| line.parse().ok()).collect())
}
