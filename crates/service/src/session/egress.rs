//! Accepts a sandbox's connections to the proxy, at a bounded pace.

use std::net::Ipv4Addr;
use std::time::Duration;

use glovebox_sandbox::{Sandbox, Stream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::End;
use crate::model::EndReason;

/// The pause after the host refuses to accept a connection, as it does when out of descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// A sandbox opens at most 2,000 connections a second.
const ACCEPTS_PER_WINDOW: usize = 200;
const ACCEPT_WINDOW: Duration = Duration::from_millis(100);

pub async fn serve_egress<Served: Future<Output = ()> + Send + 'static>(
    sandbox: &dyn Sandbox,
    serve: impl Fn(Box<dyn Stream>) -> Served,
    tasks: &mut JoinSet<()>,
) -> End {
    accept_paced(sandbox, |stream, _| {
        tasks.spawn(serve(stream));
        while tasks.try_join_next().is_some() {}
    })
    .await
}

/// Gives `take` each connection to the proxy, and the address that it was made to.
pub async fn accept_paced(
    sandbox: &dyn Sandbox,
    mut take: impl FnMut(Box<dyn Stream>, Ipv4Addr),
) -> End {
    let (mut window, mut accepted) = (Instant::now(), 0_usize);
    loop {
        accepted += 1;
        if accepted.is_multiple_of(ACCEPTS_PER_WINDOW) {
            tokio::time::sleep_until(window + ACCEPT_WINDOW).await;
            window = Instant::now();
        }
        match sandbox.accept_egress().await {
            Ok((stream, address)) => take(stream, address),
            Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
                return End::new(EndReason::ProtocolViolation, "the guest sent a malformed reply");
            }
            Err(error) => {
                tracing::debug!(%error, "a connection from the sandbox could not be accepted");
                sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}
