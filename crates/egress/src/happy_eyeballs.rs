//! Tries several addresses of one host in the manner of Happy Eyeballs (RFC 8305).

use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use glovebox_policy::network::{Failure, PermittedAddr};
use tokio::time::sleep;

use crate::error::ProxyError;

/// How long a silent attempt runs alone. A failed one is followed at once.
const HEAD_START: Duration = Duration::from_millis(250);

/// This limit bounds the sockets that one request can hold.
const MAX_ATTEMPTS: usize = 8;

/// Returns the first connection that opens, or else the first error, which is that of the likeliest address.
pub(crate) async fn first_to_connect<T, F>(
    addresses: Vec<PermittedAddr>,
    dial: impl Fn(PermittedAddr) -> F,
) -> Result<T, ProxyError>
where
    F: Future<Output = Result<T, ProxyError>>,
{
    let mut waiting = alternate_families(addresses).into_iter().take(MAX_ATTEMPTS);
    let mut attempts = FuturesUnordered::new();
    let mut first_error = None;
    loop {
        attempts.extend(waiting.next().map(&dial));
        tokio::select! {
            biased;
            finished = attempts.next() => match finished {
                Some(Ok(stream)) => return Ok(stream),
                Some(Err(error)) => first_error = first_error.or(Some(error)),
                None => return Err(first_error.unwrap_or_else(no_address)),
            },
            () = sleep(HEAD_START), if waiting.len() > 0 => {}
        }
    }
}

fn no_address() -> ProxyError {
    ProxyError::Unreachable(Failure::NameNotResolved, "the name has no address".into())
}

/// Keeps the resolver's order within each family, and its first choice first.
fn alternate_families(addresses: Vec<PermittedAddr>) -> Vec<PermittedAddr> {
    let is_ipv6 = |address: &PermittedAddr| address.socket_addr().is_ipv6();
    let preferred = addresses.first().map(is_ipv6);
    let (first, second): (Vec<_>, Vec<_>) =
        addresses.iter().partition(|address| Some(is_ipv6(address)) == preferred);
    (0..addresses.len())
        .flat_map(|rank| [first.get(rank), second.get(rank)])
        .flatten()
        .copied()
        .collect()
}
