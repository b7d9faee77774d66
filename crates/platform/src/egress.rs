//! Accepts a sandbox's connections to the proxy, at a bounded pace.

use std::net::Ipv4Addr;
use std::time::Duration;

use glovebox_protocol::layout::ProxyAddress;
use glovebox_sandbox::{Sandbox, Stream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

/// The pause after the host refuses to accept a connection, as it does when out of descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// A sandbox opens at most 2,000 connections a second.
const ACCEPTS_PER_WINDOW: usize = 200;
const ACCEPT_WINDOW: Duration = Duration::from_millis(100);

/// The guest has broken the protocol, so none of its connections can be accepted any more.
pub struct MalformedReply;

impl MalformedReply {
    /// The fault in words.
    pub const DETAIL: &str = "the guest sent a malformed reply";
}

/// Serves each of a sandbox's connections to the proxy in a task of `tasks`.
pub async fn serve<Served: Future<Output = ()> + Send + 'static>(
    sandbox: &dyn Sandbox,
    serve: impl Fn(Box<dyn Stream>, ProxyAddress) -> Served,
    tasks: &mut JoinSet<()>,
) -> MalformedReply {
    accept_paced(sandbox, |stream, address| {
        tasks.spawn(serve(stream, address.into()));
        while tasks.try_join_next().is_some() {}
    })
    .await
}

/// Gives `take` each connection to the proxy, and the address that it was made to.
pub async fn accept_paced(
    sandbox: &dyn Sandbox,
    mut take: impl FnMut(Box<dyn Stream>, Ipv4Addr),
) -> MalformedReply {
    let mut window = Instant::now();
    let mut accepted = 0_usize;
    loop {
        accepted += 1;
        if accepted.is_multiple_of(ACCEPTS_PER_WINDOW) {
            tokio::time::sleep_until(window + ACCEPT_WINDOW).await;
            window = Instant::now();
        }
        match sandbox.accept_egress().await {
            Ok((stream, address)) => take(stream, address),
            Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
                return MalformedReply;
            }
            Err(error) => {
                tracing::debug!(%error, "a connection from the sandbox could not be accepted");
                sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}
