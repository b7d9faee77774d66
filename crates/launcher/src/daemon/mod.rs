//! The launcher process: one thread that waits on the server, the leases and its children, and one
//! that [checks memory](crate::memory).

mod cleanup;
mod host_resources;
mod identity;
mod sandbox;

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use glovebox_protocol::layout::ProcessLayout;
use glovebox_sys::{Channel, Context, Packet, process};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::CloneFlags;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::waitpid;

use self::cleanup::{CleanupRecord, Leftovers};
use self::identity::Identities;
use self::sandbox::ManagedSandbox;
use crate::cgroup::Group;
use crate::codec::{decode, send};
use crate::memory::{SandboxLayout, SharedCounters, Watched, Watcher};
use crate::message::{Ready, SandboxKind, Setup, Spawn, Spawned};
use crate::{Root, image, jail, vmm};

/// The argument for which the executable must call [`run`].
pub const MODE: &CStr = c"internal-launcher";

/// Runs the launcher until the server has gone and every sandbox is reclaimed.
pub fn run() -> io::Result<()> {
    let control = Channel::from_stdin()?;
    // A terminal or a service manager signals the whole group, but sandboxes must outlast a drain.
    let held = [Signal::SIGCHLD, Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];
    SigSet::from_iter(held).thread_block()?;
    let _ = nix::unistd::setsid();
    let _ = nix::sys::prctl::set_name(c"glovebox-launch");

    match Daemon::new(decode(&control.receive()?)?) {
        Ok((mut daemon, ready)) => {
            let served = send(&control, &ready, &[daemon.memory.spare.as_fd()])
                .and_then(|()| daemon.serve(&control));
            daemon.finish().and(served)
        }
        Err(error) => send(&control, &Ready::Err(error.to_string()), &[]),
    }
}

struct Daemon {
    setup: Setup,
    cleanup: CleanupRecord,
    leftovers: Leftovers,
    group: Group,
    /// The common start of the paths of all sandboxes' folders.
    prefix: PathBuf,
    identities: Identities,
    memory: Watcher,
    children: SignalFd,
    sandboxes: Vec<ManagedSandbox>,
    spawned: u64,
}

/// What the server gets with a lease.
struct LeaseDescriptors {
    report: SharedCounters,
    channel: OwnedFd,
}

impl Daemon {
    fn new(setup: Setup) -> io::Result<(Self, Ready)> {
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let children = SignalFd::with_flags(&Signal::SIGCHLD.into(), flags)?;
        let cleanup = CleanupRecord::take_over(&setup.run_dir)?;
        let identities = Identities::of_this_host(setup.uid_base)?;
        nix::sys::prctl::set_child_subreaper(true)?;
        let name = cleanup::group_name()?;
        let (group, mut missing) = Group::for_server(&name, setup.cgroup_parent.as_deref());
        let prefix = setup.temporary.join(name);
        let sandboxes = Vec::new();
        let leftovers = cleanup.record(&group, &prefix)?;
        missing.extend(identities.missing_layer());
        let memory = Watcher::start(setup.memory, &group).context("checking memory")?;
        let daemon = Self {
            setup,
            cleanup,
            leftovers,
            group,
            prefix,
            identities,
            memory,
            children,
            sandboxes,
            spawned: 0,
        };
        Ok((daemon, Ok(missing)))
    }

    fn serve(&mut self, control: &Channel) -> io::Result<()> {
        loop {
            let requested = self.wait(control)?;
            self.reap();
            // Closing the lease tells the server that nothing is left.
            self.sandboxes.retain_mut(|sandbox| !sandbox.reclaim());
            if requested {
                match control.try_receive() {
                    Ok(Some(packet)) => self.handle_spawn(packet),
                    Ok(None) => return Ok(()),
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    Err(error) => return Err(error),
                }
            }
        }
    }

    /// Waits for any event and handles those on leases. Returns whether `control` is readable.
    fn wait(&mut self, control: &Channel) -> io::Result<bool> {
        let timeout = match self.sandboxes.iter().any(ManagedSandbox::is_dead) {
            true => PollTimeout::try_from(cleanup::RETRY_INTERVAL).map_err(io::Error::other)?,
            false => PollTimeout::NONE,
        };
        let leases = self.sandboxes.iter().filter(|sandbox| !sandbox.released);
        let mut watched: Vec<_> = [control.as_fd(), self.children.as_fd()]
            .into_iter()
            .chain(leases.map(|sandbox| sandbox.lease.as_fd()))
            .map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN))
            .collect();
        match poll(&mut watched, timeout) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        let woken: Vec<bool> = watched.iter().map(|entry| entry.any() != Some(false)).collect();
        let leases = self.sandboxes.iter_mut().filter(|sandbox| !sandbox.released);
        leases
            .zip(&woken[2..])
            .filter(|(_, woken)| **woken)
            .for_each(|(sandbox, _)| sandbox.handle_command());
        Ok(woken[0])
    }

    fn reap(&mut self) {
        while let Ok(Some(_)) = self.children.read_signal() {}
        while let Some((pid, status)) = process::reap_ended() {
            if let Some(sandbox) =
                self.sandboxes.iter_mut().find(|sandbox| sandbox.pid == Some(pid))
            {
                sandbox.pid = None;
                self.identities.free(pid);
                self.memory.forget(pid);
                let _ = send(&sandbox.lease, &process::describe_exit(status), &[]);
            }
        }
    }

    fn handle_spawn(&mut self, mut packet: Packet) {
        let Some(lease) = packet.descriptors.pop().map(Channel::from) else { return };
        let mut sandbox = ManagedSandbox::new(lease);
        let sent = match decode(&Some(packet)).and_then(|spawn| self.spawn(&spawn, &mut sandbox)) {
            Ok(LeaseDescriptors { report, channel }) => {
                let spawned = Spawned::Ok(sandbox.group.counters());
                send(&sandbox.lease, &spawned, &[report.as_fd(), channel.as_fd()])
            }
            Err(error) => {
                send(&sandbox.lease, &Spawned::Err(error.to_string()), &[]).and(Err(error))
            }
        };
        if sent.is_err() {
            sandbox.release();
        }
        self.sandboxes.push(sandbox);
    }

    /// Records each resource in `sandbox` as it is made, so that a failure half-way is reclaimed
    /// too.
    fn spawn(
        &mut self,
        spawn: &Spawn,
        sandbox: &mut ManagedSandbox,
    ) -> io::Result<LeaseDescriptors> {
        self.spawned += 1;
        let Spawn { kind, resources } = *spawn;
        let limits = match kind {
            SandboxKind::Jail { .. } | SandboxKind::Process => resources,
            SandboxKind::Vm(machine_spec) => {
                let with_snapshot =
                    vmm::MachineSpec { mode: vmm::StartMode::Template, ..machine_spec };
                sandbox.snapshot_limit_mb = Some(with_snapshot.host_resources(resources).memory_mb);
                machine_spec.host_resources(resources)
            }
        };
        sandbox.group = self.group.child(&format!("sandbox-{}", self.spawned), limits)?;
        let join_files = sandbox.group.join_files()?;
        let join_files: Vec<_> = join_files.iter().map(AsFd::as_fd).collect();
        let (channel, inside) = Channel::pair()?;
        let lacks_memory_cgroup = sandbox.group.memory().is_none();
        let mut start = |mode, namespaces: CloneFlags| {
            let doing =
                if namespaces.is_empty() { "making a process" } else { "making namespaces" };
            let pid = process::spawn_self(mode, namespaces, &inside).context(doing)?;
            io::Result::Ok(*sandbox.pid.insert(pid))
        };
        let folder = |id: image::Id| self.setup.images.join(id.to_string());
        let layout = match kind {
            SandboxKind::Jail { image, for_code } => {
                let own_uid = self.identities.map_into(start(jail::MODE, NAMESPACES)?)?;
                let of_image = |id| Root::for_image(&folder(id).join(image::TREE));
                let of_host =
                    || if for_code { Root::for_code() } else { self.setup.jail_root.clone() };
                let root = image.map_or_else(of_host, of_image);
                let spec = jail::Spec { root, resources, own_uid, for_code, lacks_memory_cgroup };
                send(&channel, &spec, &join_files)?;
                SandboxLayout::Jail
            }
            SandboxKind::Vm(machine_spec) => {
                // The jailer and device nodes need the host's own root.
                let uid = match nix::unistd::geteuid().is_root() {
                    true => self
                        .identities
                        .assign(start(vmm::MODE, NAMESPACES - CloneFlags::CLONE_NEWUSER)?)?,
                    false => {
                        self.identities.map_into(start(vmm::MODE, NAMESPACES)?).map(|_| None)?
                    }
                };
                let setup = self.setup.vm.clone();
                let image = folder(machine_spec.image);
                send(
                    &channel,
                    &vmm::Spec { setup, machine_spec, image, resources, uid },
                    &join_files,
                )?;
                SandboxLayout::Machine
            }
            SandboxKind::Process => {
                let agent = start(crate::process::MODE, CloneFlags::empty())?;
                let uid = self.identities.assign(agent)?;
                let home = sandbox.host_resources.create_home(agent, &self.prefix, uid)?;
                let process_layout = ProcessLayout {
                    home: home.clone(),
                    system: Root::paths_for_code(),
                    processes: resources.processes,
                    disk_mb: resources.disk_mb,
                };
                send(&channel, &crate::process::Spec { process_layout, uid }, &join_files)?;
                SandboxLayout::Process { home, uid }
            }
        };
        let report = SharedCounters::new()?;
        self.memory.watch(Watched {
            first: sandbox.pid.ok_or(io::ErrorKind::NotFound)?,
            layout,
            limit_bytes: u64::from(limits.memory_mb) << 20,
            group: sandbox.group.clone(),
            counters: report.try_clone()?,
        })?;
        Ok(LeaseDescriptors { report, channel: channel.into() })
    }

    fn finish(mut self) -> io::Result<()> {
        self.sandboxes.iter_mut().for_each(ManagedSandbox::release);
        for sandbox in &mut self.sandboxes {
            sandbox.pid.inspect(|&pid| _ = waitpid(pid, None));
            sandbox.host_resources.kill_orphans();
        }
        while process::reap().is_some() {}
        self.cleanup.clear(&self.leftovers)
    }
}

const NAMESPACES: CloneFlags = CloneFlags::CLONE_NEWUSER
    .union(CloneFlags::CLONE_NEWNS)
    .union(CloneFlags::CLONE_NEWPID)
    .union(CloneFlags::CLONE_NEWNET)
    .union(CloneFlags::CLONE_NEWIPC)
    .union(CloneFlags::CLONE_NEWUTS);
