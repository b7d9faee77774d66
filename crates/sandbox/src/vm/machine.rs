//! One virtual machine from the server's side: getting it to answer, and talking to it.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::time::Duration;

use glovebox_launcher::handle_path;
use glovebox_launcher::vmm::paths;
use glovebox_protocol::{Hello, MachineInit, Reply, Request, layout};
use nix::libc::{O_NOFOLLOW, O_NONBLOCK, O_PATH};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::console::Console;
use super::firecracker::Api;
use super::{MachineSpec, MachineStarter, SNAPSHOT_TIMEOUT_FACTOR, StartMode, Vmm};
use crate::channel::AsyncChannel;
use crate::image::Image;
use crate::launcher::{Lease, SandboxKind};
use crate::{Error, LimitHits, ResourceLimits, SnapshotRef, Usage, guest};

/// The pause between tries at a socket that a starting VMM has not made yet.
const RETRY_INTERVAL: Duration = Duration::from_millis(1);

/// How long a failed start waits for the rest of the VMM's console output.
const CONSOLE_GRACE: Duration = Duration::from_millis(200);

pub struct Machine {
    pub(super) lease: Lease,
    /// Closing this channel ends the machine even if the launcher is gone.
    _channel: AsyncChannel,
    shared: File,
    console: Console,
    pub(super) key: Option<String>,
    is_unfiltered: bool,
}

impl MachineStarter {
    /// Starts a machine, and waits for its agent's first answer.
    pub async fn start(
        &self,
        image: &Image,
        resources: ResourceLimits,
        mode: StartMode,
    ) -> Result<Machine, Error> {
        self.start_from(MachineSpec { vmm: self.vmm, image: image.id, mode }, resources, None).await
    }

    /// Starts a machine from its snapshot. The file is removed before the machine runs, so a
    /// snapshot runs only once.
    pub async fn resume_from_disk(
        &self,
        image: &Image,
        snapshot_ref: &SnapshotRef,
    ) -> Result<Machine, Error> {
        let machine_spec = MachineSpec { vmm: self.vmm, image: image.id, mode: StartMode::Resume };
        self.start_from(machine_spec, snapshot_ref.resources, Some(snapshot_ref)).await
    }

    async fn start_from(
        &self,
        machine_spec: MachineSpec,
        resources: ResourceLimits,
        stored: Option<&SnapshotRef>,
    ) -> Result<Machine, Error> {
        let limit = self.settings.boot_timeout * stored.map_or(1, |_| SNAPSHOT_TIMEOUT_FACTOR);
        let deadline = tokio::time::Instant::now() + limit;
        let spawned = tokio::time::timeout_at(deadline, self.spawn(machine_spec, resources)).await;
        let mut machine = spawned.map_err(|_| {
            Error::Start("its VMM did not start in time (vm.boot_timeout_s)".into())
        })??;
        machine.key = stored.and_then(|stored| stored.channel_key.clone());
        let outcome = tokio::select! {
            outcome = self.boot_or_restore(&machine, resources, machine_spec.mode, stored) => outcome.map_err(|error| error.to_string()),
            how = machine.died() => Err(how),
            () = tokio::time::sleep_until(deadline) => {
                Err(format!("the guest did not answer in {limit:?} (vm.boot_timeout_s)"))
            }
        };
        match outcome {
            Ok(is_filtered) if is_filtered || self.settings.allow_unfiltered => {
                machine.is_unfiltered = !is_filtered;
                Ok(machine)
            }
            Ok(_) => Err(Error::Start(
                "this Firecracker was built without a seccomp filter; install an official release, \
                 or set firecracker.seccomp_filter"
                    .into(),
            )),
            Err(problem) => {
                let _ = timeout(CONSOLE_GRACE, machine.console.ended()).await;
                machine.destroy().await;
                Err(Error::Start(guest::with_console(problem, &machine.console())))
            }
        }
    }

    async fn spawn(
        &self,
        machine_spec: MachineSpec,
        resources: ResourceLimits,
    ) -> Result<Machine, Error> {
        let (lease, channel) =
            self.launcher.spawn(SandboxKind::Vm(machine_spec), resources).await?;
        let ((), descriptors) = lease.started(&channel, "supervisor").await?;
        let [shared, console] =
            descriptors.try_into().map_err(|_| io::Error::other("out of descriptors"))?;
        let console = Console::new(console)?;
        Ok(Machine {
            lease,
            _channel: channel,
            shared: shared.into(),
            console,
            key: None,
            is_unfiltered: false,
        })
    }

    /// Boots or restores the guest. Returns whether the VMM runs under seccomp.
    async fn boot_or_restore(
        &self,
        machine: &Machine,
        resources: ResourceLimits,
        mode: StartMode,
        stored: Option<&SnapshotRef>,
    ) -> io::Result<bool> {
        let mut api = match self.vmm {
            Vmm::Firecracker => Some(machine.api().await?),
            Vmm::QemuKvm | Vmm::QemuEmulated => None,
        };
        match (&mut api, mode, stored) {
            (Some(api), _, Some(stored)) => self.load(machine, api, stored).await?,
            (Some(api), StartMode::Restore(_), _) => api.load(paths::TEMPLATE, true).await?,
            (Some(api), ..) => {
                api.boot(resources, &self.settings.kernel_args).await?;
                machine.console.agent_ready().await;
            }
            (None, ..) => machine.console.agent_ready().await,
        }
        // A restored guest resets its vsock, which can swallow a connection made at that moment.
        let ping_timeout = self.settings.boot_timeout / 20;
        while !matches!(timeout(ping_timeout, machine.request(Request::Ping)).await, Ok(Ok(_))) {
            sleep(RETRY_INTERVAL).await;
        }
        let Some(api) = api else { return Ok(true) };
        Ok(machine.lease.is_filtered(api.pid).await? && !self.settings.has_empty_filter)
    }

    /// The shared folder is in memory, so nothing decrypted reaches a disk.
    async fn load(&self, machine: &Machine, api: &mut Api, stored: &SnapshotRef) -> io::Result<()> {
        let snapshot = [machine.create(paths::STATE)?, machine.create(paths::MEMORY)?];
        let snapshots = self.settings.snapshots.clone();
        let stored_file = stored.stored_file.clone();
        spawn_blocking(move || snapshots.unpack(&stored_file, &snapshot)).await??;
        api.load(paths::SHARED, false).await?;
        let snapshots = self.settings.snapshots.clone();
        let stored_file = stored.stored_file.clone();
        spawn_blocking(move || snapshots.remove(&stored_file)).await??;
        api.resume().await
    }
}

impl Machine {
    pub async fn request(&self, request: Request) -> Result<(Reply, UnixStream), Error> {
        let mut stream = self.connect(paths::VSOCK).await?;
        open_port(&mut stream).await?;
        let hello = Hello { key: self.key.clone(), ..Hello::new(request) };
        Ok((guest::exchange(&mut stream, &hello).await?, stream))
    }

    /// Sends a request whose only reply is success.
    pub async fn request_done(&self, request: Request) -> Result<(), Error> {
        guest::opened(self.request(request).await?).map(drop)
    }

    pub async fn initialize(&mut self, init: MachineInit) -> Result<(), Error> {
        let key = init.key.clone();
        self.request_done(Request::Initialize(init)).await?;
        self.key = Some(key);
        Ok(())
    }

    /// Stops the machine for good, and returns its state and its memory.
    pub async fn snapshot(&self) -> io::Result<[File; 2]> {
        self.api().await?.snapshot().await?;
        Ok([self.open(paths::STATE, O_NONBLOCK)?, self.open(paths::MEMORY, O_NONBLOCK)?])
    }

    pub fn is_unfiltered(&self) -> bool {
        self.is_unfiltered
    }

    pub fn limit_hits(&self) -> LimitHits {
        self.lease.limit_hits()
    }

    pub fn usage(&self) -> Usage {
        self.lease.usage()
    }

    pub fn console(&self) -> String {
        self.console.text()
    }

    pub async fn died(&self) -> String {
        self.lease.exited().await;
        self.console.ended().await;
        "the virtual machine stopped".into()
    }

    pub async fn destroy(&self) {
        self.lease.release().await;
    }

    async fn api(&self) -> io::Result<Api> {
        loop {
            match self.connect(paths::API).await {
                Ok(socket) => return Api::new(socket).await,
                Err(_) => sleep(RETRY_INTERVAL).await,
            }
        }
    }

    async fn connect(&self, name: &str) -> io::Result<UnixStream> {
        let socket = self.open(name, O_PATH)?;
        if !socket.metadata()?.file_type().is_socket() {
            return Err(io::Error::other("the VMM has replaced its socket"));
        }
        UnixStream::connect(handle_path(&socket)).await
    }

    /// The VMM writes its next snapshot over this file. Nobody else can reach it.
    fn create(&self, name: &str) -> io::Result<File> {
        let file = File::create_new(handle_path(&self.shared).join(name))?;
        file.set_permissions(Permissions::from_mode(0o666)).map(|()| file)
    }

    /// The VMM can write to the shared folder, so a link there is never followed.
    fn open(&self, name: &str, flags: i32) -> io::Result<File> {
        File::options()
            .read(true)
            .custom_flags(flags | O_NOFOLLOW)
            .open(handle_path(&self.shared).join(name))
    }
}

/// Asks the VMM for the agent's port. The VMM answers with a line of `OK` and a number.
async fn open_port(stream: &mut UnixStream) -> io::Result<()> {
    stream.write_all(format!("CONNECT {}\n", layout::AGENT_PORT).as_bytes()).await?;
    // The agent never speaks first, so nothing after the line can be read by mistake.
    let mut line = [0; 32];
    let mut length = 0;
    while !line[..length].ends_with(b"\n") {
        match stream.read(&mut line[length..]).await? {
            0 => return Err(io::ErrorKind::ConnectionRefused.into()),
            more => length += more,
        }
    }
    line.starts_with(b"OK ").then_some(()).ok_or_else(|| io::ErrorKind::ConnectionRefused.into())
}
