//! The `firecracker` and `qemu` backends: a kernel of its own for each sandbox, with no network
//! device, reached only over vsock.

mod blocks;
mod cellar;
mod console;
mod firecracker;
mod initramfs;
mod machine;
mod places;
mod qemu;
mod sandbox;
mod stranded;
mod supervisor;
mod template;
mod tether;

use std::ffi::CStr;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use glovebox_policy::Isolation;
use glovebox_protocol::{Adoption, Refreshment};
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

pub use self::cellar::Cellar;
pub use self::initramfs::modules_archive;
use self::machine::Machine;
use self::sandbox::{Life, Run, Vm};
pub(crate) use self::supervisor::Spec;
pub use self::supervisor::supervise;
use self::template::Templates;
use crate::image::{Image, Images};
use crate::keepsake::{Keepsake, NEEDS_FIRECRACKER};
use crate::launcher::Launcher;
pub use crate::monitor::{FirecrackerSetup, QemuSetup, Setup, Vmm};
pub(crate) use crate::monitor::{Plan, Purpose};
use crate::{Backend, Description, Error, Layer, MissingLayer, Sandbox, Shape};

/// The argument for which the executable must call [`supervise`].
pub const MODE: &CStr = c"internal-vmm";

/// Whatever moves all of a guest's memory gets this many boot deadlines.
const PATIENCE_FACTOR: u32 = 10;

/// The server's settings for virtual machines.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The deadline for a boot or a restore, up to the agent's first answer.
    pub boot_timeout: Duration,
    /// Where templates are kept; `None` boots every machine afresh.
    pub templates: Option<PathBuf>,
    /// Where paused machines are kept.
    pub cellar: Cellar,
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
    /// A snapshot is in the host's memory until it is encrypted, so one is taken at a time.
    pausing: Semaphore,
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
        let factory = Arc::new(Factory { launcher, vmm, settings, pausing: Semaphore::new(1) });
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

    fn sandbox(
        &self,
        (image, shape): (Arc<Image>, Shape),
        missing_layers: Vec<MissingLayer>,
        life: Life,
    ) -> Box<dyn Sandbox> {
        let (factory, images) = (Arc::clone(&self.factory), Arc::clone(&self.images));
        let (life, tether) = (watch::Sender::new(life), None.into());
        Box::new(Vm { factory, images, image, shape, missing_layers, life, tether })
    }

    /// Restores from the template if there is a sound one, and boots otherwise.
    async fn machine(&self, image: &Arc<Image>, shape: Shape) -> Result<(Machine, &str), Error> {
        if let Some(templates) = &self.templates
            && let Some(id) = templates.ready(image, shape)
        {
            match self.factory.start(image, shape, Purpose::Restore(id)).await {
                Ok(machine) => return Ok((machine, "restore")),
                Err(Error::OutOfMemory) => return Err(Error::OutOfMemory),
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

    fn spare_memory(&self) -> u64 {
        self.factory.launcher.spare_memory()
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
        let life = Life::Running(Run::begin(machine, 0).await?);
        Ok(self.sandbox((image, shape), missing_layers, life))
    }

    fn recall(&self, keepsake: Keepsake) -> Result<Box<dyn Sandbox>, Error> {
        let obstacles = [
            (self.factory.vmm != Vmm::Firecracker, NEEDS_FIRECRACKER),
            (
                keepsake.protocol != glovebox_protocol::VERSION,
                "it needs the version of Glovebox that has paused it",
            ),
            (!self.factory.settings.cellar.has(&keepsake.label), "its file is gone"),
        ];
        if let Some((_, why)) = obstacles.into_iter().find(|(stands, _)| *stands) {
            return Err(Error::Stranded(why.into()));
        }
        let (made_of, missing_layers) =
            ((self.images.get(keepsake.image)?, keepsake.shape), keepsake.missing_layers.clone());
        Ok(self.sandbox(made_of, missing_layers, Life::Stored(keepsake.into())))
    }
}

fn adoption(shape: Shape) -> io::Result<Adoption> {
    Ok(Adoption {
        key: hex::encode(random()?),
        machine_id: hex::encode(&random()?[..16]),
        refreshment: refreshment()?,
        disk_mb: shape.disk_mb,
        processes: shape.processes,
    })
}

fn refreshment() -> io::Result<Refreshment> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).map_err(io::Error::other)?;
    Ok(Refreshment { entropy: random()?, unix_time_us: now.as_micros() as u64 })
}

fn random() -> io::Result<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map(|()| bytes).map_err(io::Error::other)
}
