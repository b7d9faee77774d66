//! The `jail` backend: namespaces, seccomp, Landlock and cgroups on the host's own kernel.

mod enter;
mod identity;
mod mounts;
mod root;

use std::ffi::CStr;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use async_trait::async_trait;
use glovebox_policy::Isolation;
use glovebox_protocol::{Hello, Reply, Request};
use tokio::net::{TcpListener, UnixStream};

pub(crate) use enter::Spec;
pub use enter::enter;
pub(crate) use identity::Identities;
pub use root::Root;

use crate::launcher::{AsyncChannel, Kind, Launcher, Lease, decode};
use crate::{
    Backend, Description, Error, LimitHits, MissingLayer, Programs, Sandbox, Shape, Stream, guest,
};

/// The argument for which the executable must call [`enter`], and then serve as the guest agent.
pub const MODE: &CStr = c"internal-jail";

/// Makes jails.
pub struct JailBackend {
    launcher: Arc<Launcher>,
    description: Description,
}

impl JailBackend {
    /// `programs` are those of the [`Root`] that the launcher was set up with.
    pub fn new(launcher: Arc<Launcher>, programs: Programs) -> Self {
        let description =
            Description { name: "jail", isolation: Isolation::Jail, emulated: false, programs };
        Self { launcher, description }
    }
}

#[async_trait]
impl Backend for JailBackend {
    fn describe(&self) -> &Description {
        &self.description
    }

    async fn start(&self, shape: Shape) -> Result<Box<dyn Sandbox>, Error> {
        let (lease, door) = self.launcher.spawn(Kind::Jail, shape).await?;
        let Some(mut packet) = door.receive().await? else {
            return Err(Error::Start(format!("its init {}", lease.exited().await)));
        };
        let listener = packet.descriptors.pop();
        let mut missing_layers = decode::<enter::Entered>(&Some(packet))?.map_err(Error::Start)?;
        missing_layers.extend_from_slice(self.launcher.missing_layers());

        let listener = listener.ok_or_else(|| io::Error::other("out of descriptors"))?;
        let listener = std::net::TcpListener::from(listener);
        listener.set_nonblocking(true)?;
        Ok(Box::new(Jail { lease, door, egress: TcpListener::from_std(listener)?, missing_layers }))
    }
}

struct Jail {
    lease: Lease,
    door: AsyncChannel,
    /// Listens on the jail's own loopback, so that no process inside has to relay.
    egress: TcpListener,
    missing_layers: Vec<MissingLayer>,
}

#[async_trait]
impl Sandbox for Jail {
    fn missing_layers(&self) -> &[MissingLayer] {
        &self.missing_layers
    }

    async fn request(&self, request: Request) -> Result<(Reply, UnixStream), Error> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        self.door.send(&(), &[theirs.as_fd()]).await?;
        drop(theirs);
        ours.set_nonblocking(true)?;
        let mut stream = UnixStream::from_std(ours)?;
        Ok((guest::exchange(&mut stream, &Hello::new(request)).await?, stream))
    }

    async fn accept_egress(&self) -> io::Result<Box<dyn Stream>> {
        let (stream, _) = self.egress.accept().await?;
        stream.set_nodelay(true)?;
        Ok(Box::new(stream))
    }

    fn limit_hits(&self) -> LimitHits {
        self.lease.limit_hits()
    }

    async fn died(&self) -> String {
        format!("the jail's init {}", self.lease.exited().await)
    }

    async fn destroy(&self) {
        self.lease.release().await;
    }
}
