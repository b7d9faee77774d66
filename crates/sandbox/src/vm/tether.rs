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

/// Dropping it ends the stream.
pub struct Tether {
    near: (Arc<Mutex<OwnedReadHalf>>, Arc<Mutex<OwnedWriteHalf>>),
    stretch: Option<Stretch>,
}

/// One connection to the agent.
struct Stretch {
    stop: CancellationToken,
    /// Answers how many bytes it has sent.
    sender: AbortOnDropHandle<u64>,
    received: watch::Receiver<u64>,
    _receiver: AbortOnDropHandle<()>,
}

impl Tether {
    /// Also returns the stream.
    pub fn new() -> io::Result<(Self, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        let (reader, writer) = ours.into_split();
        Ok((
            Self { near: (Arc::new(reader.into()), Arc::new(writer.into())), stretch: None },
            theirs,
        ))
    }

    /// Goes on over `connection`.
    pub fn tie(&mut self, connection: UnixStream) {
        let ((from_guest, to_guest), (reader, writer)) =
            (connection.into_split(), self.near.clone());
        let (stop, (count, received)) = (CancellationToken::new(), watch::channel(0));
        let sender = AbortOnDropHandle::new(tokio::spawn(send(reader, to_guest, stop.clone())));
        let _receiver = AbortOnDropHandle::new(tokio::spawn(receive(from_guest, writer, count)));
        self.stretch = Some(Stretch { stop, sender, received, _receiver });
    }

    /// Waits until no byte is under way, and leaves the connection.
    pub async fn let_go(&mut self, machine: &Machine) -> Result<(), Error> {
        let Some(mut stretch) = self.stretch.take() else { return Ok(()) };
        stretch.stop.cancel();
        let received = (&mut stretch.sender).await.map_err(io::Error::other)?;
        let sent = match machine.request(Request::LetGo { received }).await?.0 {
            Reply::Sent(bytes) => bytes,
            other => return Err(guest::unexpected(other)),
        };
        let arrived = stretch.received.wait_for(|&bytes| bytes >= sent).await.map(drop);
        arrived.map_err(|_| Error::Guest("its workload has ended".into()))
    }
}

async fn send(
    near: Arc<Mutex<OwnedReadHalf>>,
    mut guest: OwnedWriteHalf,
    stop: CancellationToken,
) -> u64 {
    let (mut near, mut buffer, mut sent) = (near.lock().await, vec![0; BUFFER], 0);
    while let Some(Ok(length @ 1..)) = stop.run_until_cancelled(near.read(&mut buffer)).await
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
    near: Arc<Mutex<OwnedWriteHalf>>,
    count: watch::Sender<u64>,
) {
    let (mut near, mut buffer) = (near.lock().await, vec![0; BUFFER]);
    while let Ok(length @ 1..) = guest.read(&mut buffer).await
        && near.write_all(&buffer[..length]).await.is_ok()
    {
        count.send_modify(|count| *count += length as u64);
    }
    let _ = near.shutdown().await;
}
