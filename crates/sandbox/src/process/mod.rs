//! The `process` backend: seccomp and Landlock alone, for code on a host without namespaces.

mod enter;
mod holdings;

use std::ffi::CStr;
use std::future::pending;
use std::sync::Arc;

use async_trait::async_trait;
use glovebox_policy::Isolation;
use glovebox_protocol::{Reply, Request};
use tokio::net::UnixStream;

pub(crate) use enter::Spec;
pub use enter::enter;
pub(crate) use holdings::{Holdings, remove_folders};

use crate::channel::AsyncChannel;
use crate::image::Image;
use crate::launcher::{Kind, Launcher, Lease};
use crate::{
    Backend, Description, Error, Keepsake, Layer, LimitHits, MissingLayer, Programs, Sandbox,
    Shape, Usage, guest,
};

/// The argument for which the executable must call [`enter`], and then serve as the guest agent.
pub const MODE: &CStr = c"internal-process";

/// Makes sandboxes for the host's own interpreters. They have no network and run no browser.
pub struct ProcessBackend {
    launcher: Arc<Launcher>,
    description: Description,
}

impl ProcessBackend {
    /// Whether this host can have one shows only when one is started.
    pub fn new(launcher: Arc<Launcher>) -> Self {
        let description = Description {
            name: "process",
            isolation: Isolation::Process,
            emulated: false,
            programs: Programs::default(),
        };
        Self { launcher, description }
    }

    fn missing_layers(&self) -> Vec<MissingLayer> {
        let own = [
            (Layer::Namespaces, "code can tell which of the host's files and processes exist"),
            (Layer::DiskLimit, "the space that code takes is checked every 100 ms, and not capped"),
        ];
        let own = own.map(|(layer, reason)| MissingLayer {
            layer,
            reason: reason.into(),
            remedy: "run code in a jail, which needs user namespaces".into(),
        });
        [&own, self.launcher.missing_layers()].concat()
    }
}

#[async_trait]
impl Backend for ProcessBackend {
    fn describe(&self) -> &Description {
        &self.description
    }

    fn leaked(&self) -> usize {
        self.launcher.leaked()
    }

    fn spare_memory(&self) -> u64 {
        self.launcher.spare_memory()
    }

    async fn start(&self, shape: Shape) -> Result<Box<dyn Sandbox>, Error> {
        let (lease, door) = self.launcher.spawn(Kind::Process, shape).await?;
        lease.started::<()>(&door, "agent").await?;
        Ok(Box::new(Process { lease, door, missing_layers: self.missing_layers() }))
    }
}

struct Process {
    lease: Lease,
    door: AsyncChannel,
    missing_layers: Vec<MissingLayer>,
}

#[async_trait]
impl Sandbox for Process {
    fn missing_layers(&self) -> &[MissingLayer] {
        &self.missing_layers
    }

    fn image(&self) -> Option<&Image> {
        None
    }

    async fn request(&self, request: Request) -> Result<(Reply, UnixStream), Error> {
        match request {
            // It has no seccomp filter until an interpreter brings its own.
            Request::Launch(_) => Err(Error::Start("this sandbox is only for interpreters".into())),
            // Its code has no socket to call with.
            Request::AcceptHostCall => pending().await,
            request => guest::through_door(&self.door, request).await,
        }
    }

    fn limit_hits(&self) -> LimitHits {
        self.lease.limit_hits()
    }

    fn usage(&self) -> Usage {
        self.lease.usage()
    }

    async fn died(&self) -> String {
        format!("the sandbox's agent {}", self.lease.exited().await)
    }

    async fn outdated(&self) {
        pending().await
    }

    async fn pause(&self) -> Result<Option<Keepsake>, Error> {
        self.lease.freeze(self, true).await.map(|()| None)
    }

    async fn resume(&self) -> Result<(), Error> {
        self.lease.freeze(self, false).await
    }

    async fn destroy(&self) {
        self.lease.release().await;
    }
}
