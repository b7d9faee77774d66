//! One virtual machine from the server's side: getting it to answer, and talking to it.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::time::Duration;

use glovebox_protocol::{Adoption, Hello, Reply, Request, layout};
use nix::libc::{O_NOFOLLOW, O_NONBLOCK, O_PATH};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::console::Console;
use super::firecracker::Api;
use super::places;
use super::{Factory, PATIENCE_FACTOR, Plan, Purpose, Vmm};
use crate::channel::AsyncChannel;
use crate::image::Image;
use crate::launcher::{Kind, Lease};
use crate::stage::handle_path;
use crate::{Error, Keepsake, LimitHits, Shape, Usage, guest};

/// The pause between tries at a socket that a starting monitor has not made yet.
const RETRY: Duration = Duration::from_millis(1);

/// How long a failed start waits for the monitor's last words.
const LAST_WORDS: Duration = Duration::from_millis(200);

pub struct Machine {
    pub(super) lease: Lease,
    /// Its closing ends the machine even if the launcher is gone.
    _door: AsyncChannel,
    shared: File,
    console: Console,
    pub(super) key: Option<String>,
    is_unfiltered: bool,
}

impl Factory {
    /// Starts a machine, and waits for its agent's first answer.
    pub async fn start(
        &self,
        image: &Image,
        shape: Shape,
        purpose: Purpose,
    ) -> Result<Machine, Error> {
        self.start_from(Plan { vmm: self.vmm, image: image.id, purpose }, shape, None).await
    }

    /// The same for one that is on disk. Its file is gone before it runs, so it runs only once.
    pub async fn revive(&self, image: &Image, keepsake: &Keepsake) -> Result<Machine, Error> {
        let plan = Plan { vmm: self.vmm, image: image.id, purpose: Purpose::Revive };
        self.start_from(plan, keepsake.shape, Some(keepsake)).await
    }

    async fn start_from(
        &self,
        plan: Plan,
        shape: Shape,
        stored: Option<&Keepsake>,
    ) -> Result<Machine, Error> {
        let limit = self.settings.boot_timeout * stored.map_or(1, |_| PATIENCE_FACTOR);
        let deadline = tokio::time::Instant::now() + limit;
        let spawned = tokio::time::timeout_at(deadline, self.spawn(plan, shape)).await;
        let mut machine = spawned.map_err(|_| {
            Error::Start("its monitor did not start in time (vm.boot_timeout_s)".into())
        })??;
        machine.key = stored.and_then(|stored| stored.channel_key.clone());
        let outcome = tokio::select! {
            outcome = self.bring_up(&machine, shape, plan.purpose, stored) => outcome.map_err(|error| error.to_string()),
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
                let _ = timeout(LAST_WORDS, machine.console.ended()).await;
                machine.destroy().await;
                Err(Error::Start(guest::with_console(problem, &machine.console())))
            }
        }
    }

    async fn spawn(&self, plan: Plan, shape: Shape) -> Result<Machine, Error> {
        let (lease, door) = self.launcher.spawn(Kind::Vm(plan), shape).await?;
        let ((), descriptors) = lease.started(&door, "supervisor").await?;
        let [shared, console] =
            descriptors.try_into().map_err(|_| io::Error::other("out of descriptors"))?;
        let console = Console::new(console)?;
        Ok(Machine {
            lease,
            _door: door,
            shared: shared.into(),
            console,
            key: None,
            is_unfiltered: false,
        })
    }

    /// Answers whether the monitor runs under seccomp.
    async fn bring_up(
        &self,
        machine: &Machine,
        shape: Shape,
        purpose: Purpose,
        stored: Option<&Keepsake>,
    ) -> io::Result<bool> {
        let mut api = match self.vmm {
            Vmm::Firecracker => Some(machine.api().await?),
            Vmm::QemuKvm | Vmm::QemuEmulated => None,
        };
        match (&mut api, purpose, stored) {
            (Some(api), _, Some(stored)) => self.load(machine, api, stored).await?,
            (Some(api), Purpose::Restore(_), _) => api.load(places::TEMPLATE, true).await?,
            (Some(api), ..) => {
                api.boot(shape, &self.settings.kernel_args, purpose == Purpose::Template).await?;
                machine.console.agent_ready().await;
            }
            (None, ..) => machine.console.agent_ready().await,
        }
        // A restored guest resets its vsock, which can swallow a connection made at that moment.
        let patience = self.settings.boot_timeout / 20;
        while !matches!(timeout(patience, machine.request(Request::Ping)).await, Ok(Ok(_))) {
            sleep(RETRY).await;
        }
        api.map_or(Ok(true), |api| Ok(api.is_filtered()? && !self.settings.has_empty_filter))
    }

    /// The shared folder is in memory, so nothing decrypted reaches a disk.
    async fn load(&self, machine: &Machine, api: &mut Api, stored: &Keepsake) -> io::Result<()> {
        let snapshot = [machine.create(places::STATE)?, machine.create(places::MEMORY)?];
        let parts = || (self.settings.cellar.clone(), stored.label.clone());
        let (cellar, label) = parts();
        spawn_blocking(move || cellar.unpack(&label, &snapshot)).await??;
        api.load(places::SHARED, false).await?;
        let (cellar, label) = parts();
        spawn_blocking(move || cellar.remove(&label)).await??;
        api.resume().await
    }
}

impl Machine {
    pub async fn request(&self, request: Request) -> Result<(Reply, UnixStream), Error> {
        let mut stream = self.connect(places::VSOCK).await?;
        open_port(&mut stream).await?;
        let hello = Hello { key: self.key.clone(), ..Hello::new(request) };
        Ok((guest::exchange(&mut stream, &hello).await?, stream))
    }

    /// Sends a request that has nothing to answer but success.
    pub async fn order(&self, request: Request) -> Result<(), Error> {
        guest::opened(self.request(request).await?).map(drop)
    }

    pub async fn adopt(&mut self, adoption: Adoption) -> Result<(), Error> {
        let key = adoption.key.clone();
        self.order(Request::Adopt(adoption)).await?;
        self.key = Some(key);
        Ok(())
    }

    /// Stops the machine for good, and returns its state and its memory.
    pub async fn snapshot(&self, kind: &str) -> io::Result<[File; 2]> {
        self.api().await?.snapshot(kind).await?;
        Ok([self.open(places::STATE, O_NONBLOCK)?, self.open(places::MEMORY, O_NONBLOCK)?])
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
            match self.connect(places::API).await {
                Ok(socket) => return Api::new(socket).await,
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    async fn connect(&self, name: &str) -> io::Result<UnixStream> {
        let socket = self.open(name, O_PATH)?;
        if !socket.metadata()?.file_type().is_socket() {
            return Err(io::Error::other("the monitor has replaced its socket"));
        }
        UnixStream::connect(handle_path(&socket)).await
    }

    /// The monitor writes its next snapshot over this file. Nobody else can reach it.
    fn create(&self, name: &str) -> io::Result<File> {
        let file = File::create_new(handle_path(&self.shared).join(name))?;
        file.set_permissions(Permissions::from_mode(0o666)).map(|()| file)
    }

    /// The monitor can write to the shared folder, so a link there is never followed.
    fn open(&self, name: &str, flags: i32) -> io::Result<File> {
        File::options()
            .read(true)
            .custom_flags(flags | O_NOFOLLOW)
            .open(handle_path(&self.shared).join(name))
    }
}

/// Asks the monitor for the agent's port. It answers a line, `OK` and a number.
async fn open_port(stream: &mut UnixStream) -> io::Result<()> {
    stream.write_all(format!("CONNECT {}\n", layout::AGENT_PORT).as_bytes()).await?;
    // The agent never speaks first, so nothing after the line can be read by mistake.
    let (mut line, mut length) = ([0; 32], 0);
    while !line[..length].ends_with(b"\n") {
        match stream.read(&mut line[length..]).await? {
            0 => return Err(io::ErrorKind::ConnectionRefused.into()),
            more => length += more,
        }
    }
    line.starts_with(b"OK ").then_some(()).ok_or_else(|| io::ErrorKind::ConnectionRefused.into())
}
