//! What the agent does only in a virtual machine, where it is the guest's root.

use std::fs::{self, File};
use std::io::{self, Read};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, chown};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use glovebox_protocol::{EntropyAndTime, MachineInit, Reply, frame, layout};
use glovebox_sys::{Context, confine};
use nix::mount::{MsFlags, mount};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::time::{ClockId, clock_settime};
use nix::unistd::sethostname;

use crate::{boot, files, relay};

const WORKLOAD_CGROUP: &str = "/sys/fs/cgroup/workload";

/// The image's list of the files that a template reads ahead.
const PREFETCH_LIST: &str = "/etc/glovebox-prefetch";

/// What the workload may read and run.
const SYSTEM: [&str; 5] = ["/etc", "/opt", "/sys/devices/system/cpu", "/usr", "/var"];

pub struct Machine {
    egress: TcpListener,
    /// This file is opened early, because a thread with the workload's rights could not open it.
    cgroup: File,
    key: OnceLock<String>,
}

impl Machine {
    pub fn new() -> io::Result<Self> {
        fs::write("/sys/fs/cgroup/cgroup.subtree_control", "+memory +pids")?;
        fs::create_dir(WORKLOAD_CGROUP)?;
        let egress = TcpListener::bind(layout::PROXY)?;
        egress.set_nonblocking(true)?;
        let cgroup = File::options().write(true).open(format!("{WORKLOAD_CGROUP}/cgroup.procs"))?;
        Ok(Self { egress, cgroup, key: OnceLock::new() })
    }

    /// The key that every connection must bring, once the machine is initialized.
    pub fn key(&self) -> Option<&str> {
        self.key.get().map(String::as_str)
    }

    /// Reads the browser's files into the page cache, up to `budget` bytes.
    pub fn prefetch(&self, mut budget: u64) -> io::Result<()> {
        let mut buffer = vec![0; 1 << 20];
        for path in fs::read_to_string(PREFETCH_LIST)?.lines() {
            let mut file = File::open(path)?.take(budget);
            while file.read(&mut buffer)? > 0 {}
            budget = file.limit();
        }
        Ok(())
    }

    /// Makes this machine differ from every other clone of its template.
    pub fn initialize(&self, init: MachineInit) -> io::Result<()> {
        self.key.set(init.key).map_err(|_| io::Error::other("it is adopted already"))?;
        self.refresh(&init.entropy_and_time)?;
        fs::write(format!("{WORKLOAD_CGROUP}/pids.max"), init.processes.to_string())?;

        // All writable folders are parts of one file system, so that they share the disk limit.
        boot::mount_scratch(
            "/run",
            &format!("{},mode=700", layout::scratch_options(init.disk_mb)),
        )?;
        let bind = |part: &str, target: &str| {
            mount(Some(part), target, None::<&str>, MsFlags::MS_BIND, None::<&str>).context(target)
        };
        for (index, folder) in layout::WRITABLE.iter().enumerate() {
            let part = format!("/run/{index}");
            fs::create_dir(&part)?;
            chown(&part, Some(layout::UID), Some(layout::UID))?;
            bind(&part, folder)?;
        }
        fs::write("/run/machine-id", format!("{}\n", init.machine_id))?;
        bind("/run/machine-id", "/etc/machine-id")?;
        Ok(sethostname(format!("glovebox-{:.8}", init.machine_id))?)
    }

    pub fn refresh(
        &self,
        EntropyAndTime { entropy, unix_time_us }: &EntropyAndTime,
    ) -> io::Result<()> {
        glovebox_sys::machine::reseed(*entropy).context("reseeding")?;
        Ok(clock_settime(ClockId::CLOCK_REALTIME, Duration::from_micros(*unix_time_us).into())?)
    }

    /// Limits the workload to less memory than the machine has.
    pub fn limit_memory(&self, megabytes: u32) -> io::Result<()> {
        fs::write(format!("{WORKLOAD_CGROUP}/memory.max"), format!("{megabytes}M"))
    }

    /// Gives the calling thread, and the `command` that it starts, the confinement of a jail but
    /// for its seccomp filter.
    pub fn confine(&self, command: &mut Command) -> io::Result<()> {
        let cgroup = self.cgroup.try_clone()?;
        glovebox_sys::process::join_cgroup(command.uid(layout::UID).gid(layout::UID), cgroup);
        files::take_workloads_rights();
        let is_enforced = confine::restrict_files(&SYSTEM, &layout::WRITABLE)?;
        is_enforced
            .then_some(())
            .ok_or(io::Error::other("the guest's kernel does not enforce Landlock"))
    }

    /// Waits for the workload to connect to the proxy, and joins it to `host`.
    pub fn relay_egress(&self, host: &UnixStream) -> io::Result<()> {
        let (client, _) = relay::accept_for(host, self.egress.as_fd(), || self.egress.accept())?;
        client.set_nodelay(true)?;
        let SocketAddr::V4(address) = client.local_addr()? else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        frame::write(host, &Reply::Accepted(*address.ip()))?;
        relay::join(host, &UnixStream::from(std::os::fd::OwnedFd::from(client)));
        Ok(())
    }

    /// Tells `host` each time the kernel enforces a limit.
    pub fn watch_limits(&self, host: &UnixStream) -> io::Result<()> {
        let open = |name| File::open(format!("{WORKLOAD_CGROUP}/{name}.events"));
        let memory = open("memory")?;
        let processes = open("pids")?;
        loop {
            let hits = Reply::LimitHits {
                memory: count(&memory, "oom_kill ")?,
                processes: count(&processes, "max ")?,
            };
            frame::write(host, &hits)?;
            let mut files =
                [&memory, &processes].map(|f| PollFd::new(f.as_fd(), PollFlags::POLLPRI));
            poll(&mut files, PollTimeout::NONE)?;
        }
    }
}

fn count(events: &File, key: &str) -> io::Result<u64> {
    let mut text = [0; 512];
    let length = events.read_at(&mut text, 0)?;
    let text = String::from_utf8_lossy(&text[..length]);
    Ok(text.lines().find_map(|line| line.strip_prefix(key)?.parse().ok()).unwrap_or(0))
}
