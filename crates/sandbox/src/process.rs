//! The `process` backend: seccomp and Landlock alone, for code on a host without namespaces.

use std::future::pending;
use std::sync::Arc;

use async_trait::async_trait;
use glovebox_policy::Isolation;
use glovebox_protocol::{Reply, Request};
use tokio::net::UnixStream;

use crate::channel::AsyncChannel;
use crate::image::Image;
use crate::launcher::{Launcher, Lease, SandboxKind};
use crate::{
    Backend, Description, Error, Layer, LimitHits, MissingLayer, Programs, ResourceLimits, Sandbox,
    SnapshotRef, Usage, guest,
};

/// Makes sandboxes for the host's own interpreters. They have no network and run no browser.
pub struct ProcessBackend {
    launcher: Arc<Launcher>,
    description: Description,
}

impl ProcessBackend {
    /// Makes the backend. Whether this host supports it shows only when a sandbox is started.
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

    async fn start(&self, resources: ResourceLimits) -> Result<Box<dyn Sandbox>, Error> {
        let (lease, channel) = self.launcher.spawn(SandboxKind::Process, resources).await?;
        lease.started::<()>(&channel, "agent").await?;
        Ok(Box::new(Process { lease, channel, missing_layers: self.missing_layers() }))
    }
}

struct Process {
    lease: Lease,
    channel: AsyncChannel,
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
            // The sandbox has no seccomp filter until an interpreter brings its own.
            Request::Launch(_) => Err(Error::Start("this sandbox is only for interpreters".into())),
            // Code in this sandbox has no socket to call the host with.
            Request::AcceptHostCall => pending().await,
            request => guest::request_over_channel(&self.channel, request).await,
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

    async fn pause(&self) -> Result<Option<SnapshotRef>, Error> {
        self.lease.freeze(self, true).await.map(|()| None)
    }

    async fn resume(&self) -> Result<(), Error> {
        self.lease.freeze(self, false).await
    }

    async fn destroy(&self) {
        self.lease.release().await;
    }
}
