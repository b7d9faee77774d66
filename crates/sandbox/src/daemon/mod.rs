//! The launcher process: one thread that waits on the server, the leases and its children, and one
//! that [checks memory](crate::memory).

mod identity;
mod remains;
mod tenant;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use glovebox_protocol::layout::Quarters;
use glovebox_sys::{Channel, Context, Packet, process};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::CloneFlags;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::waitpid;

use self::identity::Identities;
use self::remains::Remains;
use self::tenant::Tenant;
use crate::cgroup::Group;
use crate::channel::{decode, send};
use crate::launcher::message::{Kind, Ready, Setup, Spawn, Spawned};
use crate::memory::{Layout, SharedCounters, Watched, Watcher};
use crate::{Root, image, jail, vm};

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
    remains: Remains,
    group: Group,
    /// How the path of each sandbox's folder starts.
    prefix: PathBuf,
    identities: Identities,
    memory: Watcher,
    children: SignalFd,
    tenants: Vec<Tenant>,
    spawned: u64,
}

/// What the server gets with a lease.
struct Granted {
    report: SharedCounters,
    door: OwnedFd,
}

impl Daemon {
    fn new(setup: Setup) -> io::Result<(Self, Ready)> {
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let children = SignalFd::with_flags(&Signal::SIGCHLD.into(), flags)?;
        let remains = Remains::take_over(&setup.run_dir)?;
        let identities = Identities::of_this_host(setup.uid_base)?;
        nix::sys::prctl::set_child_subreaper(true)?;
        let name = remains::group_name()?;
        let (group, mut missing) = Group::for_server(&name, setup.cgroup_parent.as_deref());
        let (prefix, tenants) = (setup.temporary.join(name), Vec::new());
        remains.record(&group, &prefix)?;
        missing.extend(identities.missing_layer());
        let memory = Watcher::start(setup.memory, &group).context("checking memory")?;
        let daemon = Self {
            setup,
            remains,
            group,
            prefix,
            identities,
            memory,
            children,
            tenants,
            spawned: 0,
        };
        Ok((daemon, Ok(missing)))
    }

    fn serve(&mut self, control: &Channel) -> io::Result<()> {
        loop {
            let requested = self.wait(control)?;
            self.reap();
            // Closing the lease tells the server that nothing is left.
            self.tenants.retain_mut(|tenant| !tenant.reclaim());
            if requested {
                match control.try_receive() {
                    Ok(Some(packet)) => self.answer(packet),
                    Ok(None) => return Ok(()),
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    Err(error) => return Err(error),
                }
            }
        }
    }

    /// Waits for anything to happen, attends to the leases, and answers
    /// whether the server has spoken.
    fn wait(&mut self, control: &Channel) -> io::Result<bool> {
        let timeout = match self.tenants.iter().any(Tenant::is_dead) {
            true => PollTimeout::try_from(remains::RETRY).map_err(io::Error::other)?,
            false => PollTimeout::NONE,
        };
        let leases = self.tenants.iter().filter(|tenant| !tenant.released);
        let mut watched: Vec<_> = [control.as_fd(), self.children.as_fd()]
            .into_iter()
            .chain(leases.map(|tenant| tenant.lease.as_fd()))
            .map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN))
            .collect();
        match poll(&mut watched, timeout) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        let woken: Vec<bool> = watched.iter().map(|entry| entry.any() != Some(false)).collect();
        let leases = self.tenants.iter_mut().filter(|tenant| !tenant.released);
        leases.zip(&woken[2..]).filter(|(_, woken)| **woken).for_each(|(t, _)| t.listen());
        Ok(woken[0])
    }

    fn reap(&mut self) {
        while let Ok(Some(_)) = self.children.read_signal() {}
        while let Some((pid, status)) = process::reap_ended() {
            if let Some(tenant) = self.tenants.iter_mut().find(|tenant| tenant.pid == Some(pid)) {
                tenant.pid = None;
                self.identities.free(pid);
                self.memory.forget(pid);
                let _ = send(&tenant.lease, &process::fate(status), &[]);
            }
        }
    }

    fn answer(&mut self, mut packet: Packet) {
        let Some(lease) = packet.descriptors.pop().map(Channel::from) else { return };
        let mut tenant = Tenant::new(lease);
        let told = match decode(&Some(packet)).and_then(|spawn| self.spawn(&spawn, &mut tenant)) {
            Ok(Granted { report, door }) => {
                let spawned = Spawned::Ok(tenant.group.counters());
                send(&tenant.lease, &spawned, &[report.as_fd(), door.as_fd()])
            }
            Err(error) => {
                send(&tenant.lease, &Spawned::Err(error.to_string()), &[]).and(Err(error))
            }
        };
        if told.is_err() {
            tenant.release();
        }
        self.tenants.push(tenant);
    }

    /// Notes each thing made in `tenant` at once, so that a failure half-way is reclaimed too.
    fn spawn(&mut self, spawn: &Spawn, tenant: &mut Tenant) -> io::Result<Granted> {
        self.spawned += 1;
        let Spawn { kind, shape } = *spawn;
        let limits = match kind {
            Kind::Jail { .. } | Kind::Process => shape,
            Kind::Vm(plan) => {
                let with_snapshot = vm::Plan { purpose: vm::Purpose::Template, ..plan };
                tenant.snapshot_limit_mb = Some(with_snapshot.host_shape(shape).memory_mb);
                plan.host_shape(shape)
            }
        };
        tenant.group = self.group.child(&format!("sandbox-{}", self.spawned), limits)?;
        let entrances = tenant.group.entrances()?;
        let entrances: Vec<_> = entrances.iter().map(AsFd::as_fd).collect();
        let (door, inside) = Channel::pair()?;
        let lacks_memory_cgroup = tenant.group.memory().is_none();
        let mut start = |mode, namespaces: CloneFlags| {
            let doing =
                if namespaces.is_empty() { "making a process" } else { "making namespaces" };
            let pid = process::spawn_self(mode, namespaces, &inside).context(doing)?;
            io::Result::Ok(*tenant.pid.insert(pid))
        };
        let folder = |id: image::Id| self.setup.images.join(id.to_string());
        let layout = match kind {
            Kind::Jail { image, for_code } => {
                let own_uid = self.identities.map_into(start(jail::MODE, NAMESPACES)?)?;
                let of_image = |id| Root::for_image(&folder(id).join(image::TREE));
                let of_host =
                    || if for_code { Root::for_code() } else { self.setup.jail_root.clone() };
                let root = image.map_or_else(of_host, of_image);
                let spec = jail::Spec { root, shape, own_uid, for_code, lacks_memory_cgroup };
                send(&door, &spec, &entrances)?;
                Layout::Jail
            }
            Kind::Vm(plan) => {
                // The jailer and device nodes need the host's own root.
                let uid = match nix::unistd::geteuid().is_root() {
                    true => self
                        .identities
                        .assign(start(vm::MODE, NAMESPACES - CloneFlags::CLONE_NEWUSER)?)?,
                    false => {
                        self.identities.map_into(start(vm::MODE, NAMESPACES)?).map(|_| None)?
                    }
                };
                let (setup, image) = (self.setup.vm.clone(), folder(plan.image));
                send(&door, &vm::Spec { setup, plan, image, shape, uid }, &entrances)?;
                Layout::Machine
            }
            Kind::Process => {
                let agent = start(crate::process::MODE, CloneFlags::empty())?;
                let uid = self.identities.assign(agent)?;
                let home = tenant.holdings.furnish(agent, &self.prefix, uid)?;
                let quarters = Quarters {
                    home: home.clone(),
                    system: Root::paths_for_code(),
                    processes: shape.processes,
                    disk_mb: shape.disk_mb,
                };
                send(&door, &crate::process::Spec { quarters, uid }, &entrances)?;
                Layout::Process { home, uid }
            }
        };
        let report = SharedCounters::new()?;
        self.memory.watch(Watched {
            first: tenant.pid.ok_or(io::ErrorKind::NotFound)?,
            layout,
            limit_bytes: u64::from(limits.memory_mb) << 20,
            group: tenant.group.clone(),
            counters: report.try_clone()?,
        })?;
        Ok(Granted { report, door: door.into() })
    }

    fn finish(mut self) -> io::Result<()> {
        self.tenants.iter_mut().for_each(Tenant::release);
        for tenant in &mut self.tenants {
            tenant.pid.inspect(|&pid| _ = waitpid(pid, None));
            tenant.holdings.kill_orphans();
        }
        while process::reap().is_some() {}
        self.remains.clear()
    }
}

const NAMESPACES: CloneFlags = CloneFlags::CLONE_NEWUSER
    .union(CloneFlags::CLONE_NEWNS)
    .union(CloneFlags::CLONE_NEWPID)
    .union(CloneFlags::CLONE_NEWNET)
    .union(CloneFlags::CLONE_NEWIPC)
    .union(CloneFlags::CLONE_NEWUTS);
