//! What every backend offers, whatever its boundary is made of.

use std::io;
use std::net::Ipv4Addr;

use async_trait::async_trait;
use glovebox_policy::Isolation;
use glovebox_protocol::{Reply, Request};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;

use crate::image::Image;
use crate::keepsake::{Keepsake, NEEDS_FIRECRACKER};
use crate::{LimitHits, MissingLayer, Programs, Shape, Usage};

/// Makes sandboxes.
#[async_trait]
pub trait Backend: Send + Sync {
    /// What holds for all of its sandboxes.
    fn describe(&self) -> &Description;

    /// Does beforehand whatever makes starts of this shape quicker.
    async fn prepare(&self, _shape: Shape) {}

    /// How many of its launcher's sandboxes were let go long ago, and are still not reclaimed.
    fn leaked(&self) -> usize {
        0
    }

    /// How many more bytes of memory the sandboxes of its launcher may take together.
    fn spare_memory(&self) -> u64 {
        u64::MAX
    }

    /// Starts a sandbox whose agent is ready for requests. Cancelling reclaims it.
    async fn start(&self, shape: Shape) -> Result<Box<dyn Sandbox>, Error>;

    /// A sandbox that an earlier server has paused. Once it is resumed, [`Request::Rejoin`] opens
    /// its workload's stream.
    fn recall(&self, _keepsake: Keepsake) -> Result<Box<dyn Sandbox>, Error> {
        Err(Error::Stranded(NEEDS_FIRECRACKER.into()))
    }
}

/// One running guest. Dropping it has it reclaimed in the background.
#[async_trait]
pub trait Sandbox: Send + Sync {
    /// The layers that this host could not give it.
    fn missing_layers(&self) -> &[MissingLayer];

    /// The image that it runs; `None` for the host's own files.
    fn image(&self) -> Option<&Image>;

    /// Sends `request` on a new connection, and returns the reply with the connection.
    async fn request(&self, request: Request) -> Result<(Reply, UnixStream), Error>;

    /// Waits for the guest's next connection to the proxy, and gives the loopback address that it
    /// was made to. Until this is called it has no egress, and by default it never has.
    /// [`io::ErrorKind::InvalidData`] means that the guest has broken the protocol.
    async fn accept_egress(&self) -> io::Result<(Box<dyn Stream>, Ipv4Addr)> {
        std::future::pending().await
    }

    /// How often a limit has been enforced. Inside a virtual machine, that is the guest's report.
    fn limit_hits(&self) -> LimitHits;

    /// What it has used so far, by the host's counters.
    fn usage(&self) -> Usage {
        Usage::default()
    }

    /// Waits until the sandbox has died by itself, and says how.
    async fn died(&self) -> String;

    /// The end of its console, if it has one.
    fn console(&self) -> String {
        String::new()
    }

    /// Waits until new sandboxes would get another image.
    async fn outdated(&self);

    /// Has it use no processor. Its workload's stream stays open. One that goes to disk answers a
    /// keepsake, and stays there when it is dropped. After an error it runs on, or has died.
    async fn pause(&self) -> Result<Option<Keepsake>, Error> {
        Err(Error::Unpausable)
    }

    /// Has a paused one go on. After an error it is still paused, or has died.
    async fn resume(&self) -> Result<(), Error> {
        Err(Error::Unpausable)
    }

    /// Kills it and waits until everything of it is gone.
    async fn destroy(&self);
}

/// A connection from a guest.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// The facts about a backend that sessions report.
#[derive(Clone, Debug)]
pub struct Description {
    /// Its name on the command line.
    pub name: &'static str,
    /// The strength of its boundary.
    pub isolation: Isolation,
    /// Whether the guest's processor is emulated.
    pub emulated: bool,
    /// The browsers in its guests.
    pub programs: Programs,
}

/// Why a sandbox could not be started or reached.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The host refused a step of the start.
    #[error("the sandbox could not be started: {0}")]
    Start(String),
    /// The host, or all sandboxes together, have too little memory left.
    #[error("the server has too little memory left (sessions.memory_mb)")]
    OutOfMemory,
    /// The guest refused a request, or answered out of turn.
    #[error("the guest agent failed: {0}")]
    Guest(String),
    /// It shares its processes with others.
    #[error("this kind of sandbox cannot be paused")]
    Unpausable,
    /// This server cannot resume it.
    #[error("{0}")]
    Stranded(String),
    /// Paused machines would take more than this many MiB.
    #[error("paused machines may take {0} MiB of disk")]
    NoRoom(u64),
    /// A file could not be read, or a connection broke.
    #[error("the sandbox failed: {0}")]
    Io(#[from] io::Error),
}
