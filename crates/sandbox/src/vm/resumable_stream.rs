//! Gives the server one stream to a machine's workload, which outlasts the machine's snapshots.

use std::io;
use std::sync::Arc;

use glovebox_protocol::{Reply, Request};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::machine::Machine;
use crate::{Error, guest};

const BUFFER: usize = 64 << 10;

/// The host's end of the stream. Dropping it ends the stream.
pub struct ResumableStream {
    reader: Arc<Mutex<OwnedReadHalf>>,
    writer: Arc<Mutex<OwnedWriteHalf>>,
    current: Option<Connection>,
}

/// One connection to the agent.
struct Connection {
    stop: CancellationToken,
    /// This task returns how many bytes it has sent.
    sender: AbortOnDropHandle<u64>,
    received: watch::Receiver<u64>,
    _receiver: AbortOnDropHandle<()>,
}

impl ResumableStream {
    /// Returns the handle, and the socket that the caller reads and writes.
    pub fn new() -> io::Result<(Self, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        let (reader, writer) = ours.into_split();
        Ok((
            Self {
                reader: Arc::new(reader.into()),
                writer: Arc::new(writer.into()),
                current: None,
            },
            theirs,
        ))
    }

    /// Continues the stream over `connection`.
    pub fn attach(&mut self, connection: UnixStream) {
        let (from_guest, to_guest) = connection.into_split();
        let reader = Arc::clone(&self.reader);
        let writer = Arc::clone(&self.writer);
        let stop = CancellationToken::new();
        let (count, received) = watch::channel(0);
        let sender = AbortOnDropHandle::new(tokio::spawn(send(reader, to_guest, stop.clone())));
        let _receiver = AbortOnDropHandle::new(tokio::spawn(receive(from_guest, writer, count)));
        self.current = Some(Connection { stop, sender, received, _receiver });
    }

    /// Waits until no byte is in flight, and closes the connection.
    pub async fn detach(&mut self, machine: &Machine) -> Result<(), Error> {
        let Some(mut current) = self.current.take() else { return Ok(()) };
        current.stop.cancel();
        let received = (&mut current.sender).await.map_err(io::Error::other)?;
        let sent = match machine.request(Request::Detach { received }).await?.0 {
            Reply::Sent(bytes) => bytes,
            other => return Err(guest::unexpected(other)),
        };
        let arrived = current.received.wait_for(|&bytes| bytes >= sent).await.map(drop);
        arrived.map_err(|_| Error::Guest("its workload has ended".into()))
    }
}

async fn send(
    local: Arc<Mutex<OwnedReadHalf>>,
    mut guest: OwnedWriteHalf,
    stop: CancellationToken,
) -> u64 {
    let mut local = local.lock().await;
    let mut buffer = vec![0; BUFFER];
    let mut sent = 0;
    while let Some(Ok(length @ 1..)) = stop.run_until_cancelled(local.read(&mut buffer)).await
        && guest.write_all(&buffer[..length]).await.is_ok()
    {
        sent += length as u64;
    }
    // Half closing a vsock may close all of it, while the guest still has bytes to send.
    guest.forget();
    sent
}

async fn receive(
    mut guest: OwnedReadHalf,
    local: Arc<Mutex<OwnedWriteHalf>>,
    count: watch::Sender<u64>,
) {
    let mut local = local.lock().await;
    let mut buffer = vec![0; BUFFER];
    while let Ok(length @ 1..) = guest.read(&mut buffer).await
        && local.write_all(&buffer[..length]).await.is_ok()
    {
        count.send_modify(|count| *count += length as u64);
    }
    let _ = local.shutdown().await;
}
