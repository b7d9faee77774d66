//! Carries the bytes of a `CONNECT` tunnel, unread, in both directions.

use std::{pin::pin, time::Duration};

use futures_util::future::{Either, select};
use tokio::{
    io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::Notify,
    time::timeout,
};

use crate::network::Stream;

/// The buffer of each direction holds several TLS records.
const BUFFER_BYTES: usize = 64 * 1024;

/// A closed client looks like a half-closed one, so without this a silent origin would keep its slot for ever.
const HALF_CLOSED_IDLE: Duration = Duration::from_secs(60);

/// Runs until both directions have ended. An open tunnel may idle indefinitely, as WebSockets do.
pub(crate) async fn relay(client: impl Stream, origin: impl Stream) {
    let (from_client, to_client) = io::split(client);
    let (from_origin, to_origin) = io::split(origin);
    let moved = Notify::new();
    let up = pin!(pump(from_client, to_origin, &moved));
    let down = pin!(pump(from_origin, to_client, &moved));
    let remaining = match select(up, down).await {
        Either::Left(((), down)) => Either::Left(down),
        Either::Right(((), up)) => Either::Right(up),
    };
    let gone_quiet = async { while timeout(HALF_CLOSED_IDLE, moved.notified()).await.is_ok() {} };
    select(remaining, pin!(gone_quiet)).await;
}

/// Copies one direction. An error ends only that direction, because the peer's last bytes may still
/// be on their way in the other.
async fn pump(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, moved: &Notify) {
    let mut buffer = Vec::with_capacity(BUFFER_BYTES);
    while let Ok(1..) = from.read_buf(&mut buffer).await {
        if to.write_all(&buffer).await.is_err() || to.flush().await.is_err() {
            break;
        }
        buffer.clear();
        moved.notify_one();
    }
    let _ = to.shutdown().await;
}
