//! The `firecracker` and `qemu` backends: a kernel of its own for each sandbox, with no network
//! device, reached only over vsock.

mod console;
mod firecracker;
mod initramfs;
mod machine;
mod qemu;
mod setup;
mod supervisor;
mod template;

use std::ffi::CStr;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use glovebox_policy::Isolation;
use glovebox_protocol::{Adoption, Reply, Request};
use tokio::net::UnixStream;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

pub use self::initramfs::modules_archive;
use self::machine::Machine;
pub use self::setup::{FirecrackerSetup, QemuSetup, Setup, Vmm};
pub(crate) use self::setup::{Plan, Purpose};
pub(crate) use self::supervisor::Spec;
pub use self::supervisor::supervise;
use self::template::Templates;
use crate::image::{Image, Images};
use crate::launcher::Launcher;
use crate::{
    Backend, Description, Error, Layer, LimitHits, MissingLayer, Sandbox, Shape, Stream, Usage,
    guest,
};

/// The argument for which the executable must call [`supervise`].
pub const MODE: &CStr = c"internal-vmm";

/// The least time between two reports that are read from a guest.
const REPORT_PACE: Duration = Duration::from_millis(10);

/// The server's settings for virtual machines.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The deadline for a boot or a restore, up to the agent's first answer.
    pub boot_timeout: Duration,
    /// Where templates are kept; `None` boots every machine afresh.
    pub templates: Option<PathBuf>,
    /// Everything besides the image and the shape that a template depends on.
    pub fingerprint: String,
    /// What [`FirecrackerSetup::has_empty_filter`] says.
    pub has_empty_filter: bool,
    /// Accepts a Firecracker that has no seccomp filter.
    pub allow_unfiltered: bool,
    /// The kernel's command line.
    pub kernel_args: String,
}

/// Makes virtual machines.
pub struct VmBackend {
    factory: Arc<Factory>,
    images: Arc<Images>,
    templates: Option<Arc<Templates>>,
    description: Description,
}

/// What it takes to start a machine.
struct Factory {
    launcher: Arc<Launcher>,
    vmm: Vmm,
    settings: Settings,
}

impl VmBackend {
    /// The launcher must have been set up for `vmm`.
    pub fn new(launcher: Arc<Launcher>, images: Arc<Images>, vmm: Vmm, settings: Settings) -> Self {
        let description = Description {
            name: if vmm == Vmm::Firecracker { "firecracker" } else { "qemu" },
            isolation: Isolation::Microvm,
            emulated: vmm == Vmm::QemuEmulated || glovebox_sys::machine::is_emulated(),
            programs: Images::programs(),
        };
        let folder = settings.templates.clone().filter(|_| vmm == Vmm::Firecracker);
        let factory = Arc::new(Factory { launcher, vmm, settings });
        let templates = folder.map(|folder| Arc::new(Templates::new(folder, Arc::clone(&factory))));
        Self { factory, images, templates, description }
    }

    /// Boots one guest and destroys it, and says how long the boot took.
    pub async fn probe(&self, shape: Shape) -> Result<Duration, Error> {
        let (started, image) = (Instant::now(), self.images.current()?);
        let machine = self.factory.start(&image, shape, Purpose::Boot).await?;
        let took = started.elapsed();
        machine.destroy().await;
        Ok(took)
    }

    /// Restores from the template if there is a sound one, and boots otherwise.
    async fn machine(&self, image: &Arc<Image>, shape: Shape) -> Result<(Machine, &str), Error> {
        if let Some(templates) = &self.templates
            && let Some(id) = templates.ready(image, shape)
        {
            match self.factory.start(image, shape, Purpose::Restore(id)).await {
                Ok(machine) => return Ok((machine, "restore")),
                Err(error) => templates.discard(id, &error.to_string()),
            }
        }
        Ok((self.factory.start(image, shape, Purpose::Boot).await?, "boot"))
    }
}

#[async_trait]
impl Backend for VmBackend {
    fn describe(&self) -> &Description {
        &self.description
    }

    async fn prepare(&self, shape: Shape) {
        if let (Some(templates), Ok(image)) = (&self.templates, self.images.current()) {
            templates.prepare(&image, shape).await;
        }
    }

    fn leaked(&self) -> usize {
        self.factory.launcher.leaked()
    }

    async fn start(&self, shape: Shape) -> Result<Box<dyn Sandbox>, Error> {
        let (started, image) = (Instant::now(), self.images.current()?);
        let (mut machine, how) = self.machine(&image, shape).await?;
        machine.adopt(adoption(shape)?).await?;
        tracing::debug!(how, took_us = started.elapsed().as_micros() as u64, "sandbox started");

        let mut missing_layers = self.factory.launcher.missing_layers().to_vec();
        missing_layers.extend(machine.is_unfiltered().then(|| MissingLayer {
            layer: Layer::VmmSeccomp,
            reason: "this Firecracker was built without a seccomp filter".into(),
            remedy: "install an official release, or set firecracker.seccomp_filter".into(),
        }));
        let (_, reports) = machine.request(Request::WatchLimits).await?;
        let (latest, guest_hits) = watch::channel(LimitHits::default());
        let _watcher = AbortOnDropHandle::new(tokio::spawn(follow_limits(reports, latest)));
        let images = Arc::clone(&self.images);
        Ok(Box::new(Vm { machine, image, images, missing_layers, guest_hits, _watcher }))
    }
}

fn adoption(shape: Shape) -> io::Result<Adoption> {
    let random = || {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map(|()| bytes).map_err(io::Error::other)
    };
    let now = SystemTime::now().duration_since(UNIX_EPOCH).map_err(io::Error::other)?;
    Ok(Adoption {
        key: hex::encode(random()?),
        machine_id: hex::encode(&random()?[..16]),
        entropy: random()?,
        unix_time_us: now.as_micros() as u64,
        disk_mb: shape.disk_mb,
        processes: shape.processes,
    })
}

async fn follow_limits(mut reports: UnixStream, latest: watch::Sender<LimitHits>) {
    while let Ok(Reply::LimitHits { memory, processes }) = guest::read_reply(&mut reports).await {
        latest.send_replace(LimitHits { memory, processes });
        sleep(REPORT_PACE).await;
    }
}

struct Vm {
    machine: Machine,
    image: Arc<Image>,
    images: Arc<Images>,
    missing_layers: Vec<MissingLayer>,
    guest_hits: watch::Receiver<LimitHits>,
    _watcher: AbortOnDropHandle<()>,
}

#[async_trait]
impl Sandbox for Vm {
    fn missing_layers(&self) -> &[MissingLayer] {
        &self.missing_layers
    }

    fn image(&self) -> Option<&Image> {
        Some(&self.image)
    }

    async fn request(&self, request: Request) -> Result<(Reply, UnixStream), Error> {
        self.machine.request(request).await
    }

    /// The host opens this connection too, so it listens for nothing and a guest cannot fill a
    /// backlog.
    async fn accept_egress(&self) -> io::Result<Box<dyn Stream>> {
        match self.machine.request(Request::AcceptEgress).await {
            Ok((Reply::Done, stream)) => Ok(Box::new(stream)),
            Ok((Reply::Failed(why), _)) => Err(io::Error::other(guest::quote(&why))),
            Ok(_) => Err(io::ErrorKind::InvalidData.into()),
            Err(Error::Io(error)) => Err(error),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    fn limit_hits(&self) -> LimitHits {
        let (host, guest) = (self.machine.limit_hits(), *self.guest_hits.borrow());
        LimitHits {
            memory: host.memory.saturating_add(guest.memory),
            processes: host.processes.saturating_add(guest.processes),
        }
    }

    fn usage(&self) -> Usage {
        self.machine.usage()
    }

    fn console(&self) -> String {
        self.machine.console()
    }

    async fn died(&self) -> String {
        self.machine.died().await
    }

    async fn outdated(&self) {
        self.images.replaced(&self.image).await;
    }

    async fn destroy(&self) {
        self.machine.destroy().await;
    }
}
