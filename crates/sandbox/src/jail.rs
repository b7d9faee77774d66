//! The `jail` backend: namespaces, seccomp, Landlock and cgroups on the host's own kernel.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use async_trait::async_trait;
use glovebox_policy::Isolation;
use glovebox_protocol::{Reply, Request};
use tokio::net::{TcpListener, UnixStream};

use crate::channel::AsyncChannel;
use crate::image::{Image, Images};
use crate::launcher::{Launcher, Lease, SandboxKind};
use crate::{
    Backend, Description, Error, LimitHits, MissingLayer, Programs, ResourceLimits, Sandbox,
    SnapshotRef, Stream, Usage, guest,
};

/// Makes jails.
pub struct JailBackend {
    launcher: Arc<Launcher>,
    images: Option<Arc<Images>>,
    description: Description,
    for_code: bool,
}

impl JailBackend {
    /// Makes jails of the host's files. `programs` are the browsers in the launcher's jail root.
    pub fn on_host(launcher: Arc<Launcher>, programs: Programs) -> Self {
        let description =
            Description { name: "jail", isolation: Isolation::Jail, emulated: false, programs };
        Self { launcher, images: None, description, for_code: false }
    }

    /// Makes jails of the current image.
    pub fn on_image(launcher: Arc<Launcher>, images: Arc<Images>) -> Self {
        Self { images: Some(images), ..Self::on_host(launcher, Images::programs()) }
    }

    /// Makes the jails run interpreters instead of browsers.
    pub fn for_code(self) -> Self {
        Self { for_code: true, ..self }
    }
}

#[async_trait]
impl Backend for JailBackend {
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
        let started = std::time::Instant::now();
        let current =
            |images: &Arc<Images>| images.current().map(|image| (Arc::clone(images), image));
        let image = self.images.as_ref().map(current).transpose()?;
        let kind = SandboxKind::Jail {
            image: image.as_ref().map(|(_, image)| image.id),
            for_code: self.for_code,
        };
        let (lease, channel) = self.launcher.spawn(kind, resources).await?;
        let (mut missing_layers, mut descriptors) =
            lease.started::<Vec<MissingLayer>>(&channel, "init").await?;
        missing_layers.extend_from_slice(self.launcher.missing_layers());

        let listener = descriptors.pop().ok_or_else(|| io::Error::other("out of descriptors"))?;
        let listener = std::net::TcpListener::from(listener);
        listener.set_nonblocking(true)?;
        let egress = TcpListener::from_std(listener)?;
        tracing::debug!(
            how = "boot",
            took_us = started.elapsed().as_micros() as u64,
            "sandbox started"
        );
        Ok(Box::new(Jail {
            lease,
            channel,
            egress,
            image,
            missing_layers,
            for_code: self.for_code,
        }))
    }
}

struct Jail {
    lease: Lease,
    channel: AsyncChannel,
    /// Listens on the jail's own loopback, so that no process inside has to relay.
    egress: TcpListener,
    image: Option<(Arc<Images>, Arc<Image>)>,
    missing_layers: Vec<MissingLayer>,
    for_code: bool,
}

#[async_trait]
impl Sandbox for Jail {
    fn missing_layers(&self) -> &[MissingLayer] {
        &self.missing_layers
    }

    fn image(&self) -> Option<&Image> {
        self.image.as_ref().map(|(_, image)| &**image)
    }

    async fn request(&self, request: Request) -> Result<(Reply, UnixStream), Error> {
        // Such a jail has no seccomp filter until an interpreter brings its own.
        if self.for_code && matches!(request, Request::Launch(_)) {
            return Err(Error::Start("this jail is only for interpreters".into()));
        }
        guest::request_over_channel(&self.channel, request).await
    }

    async fn accept_egress(&self) -> io::Result<(Box<dyn Stream>, Ipv4Addr)> {
        let (stream, _) = self.egress.accept().await?;
        stream.set_nodelay(true)?;
        match stream.local_addr()? {
            SocketAddr::V4(address) => Ok((Box::new(stream), *address.ip())),
            SocketAddr::V6(_) => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    fn limit_hits(&self) -> LimitHits {
        self.lease.limit_hits()
    }

    fn usage(&self) -> Usage {
        self.lease.usage()
    }

    async fn died(&self) -> String {
        format!("the jail's init {}", self.lease.exited().await)
    }

    async fn outdated(&self) {
        match &self.image {
            Some((images, image)) => images.replaced(image).await,
            None => std::future::pending().await,
        }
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
