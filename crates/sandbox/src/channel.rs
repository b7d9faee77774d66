//! Messages as JSON on a [`Channel`], with or without a runtime.

use std::io;
use std::os::fd::BorrowedFd;

use glovebox_sys::{Channel, Packet};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub fn send(
    channel: &Channel,
    message: &impl Serialize,
    descriptors: &[BorrowedFd<'_>],
) -> io::Result<()> {
    channel.send(&serde_json::to_vec(message)?, descriptors)
}

/// Decodes a received packet, for which the end of the channel is an error.
pub fn decode<T: DeserializeOwned>(packet: &Option<Packet>) -> io::Result<T> {
    let packet = packet.as_ref().ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(serde_json::from_slice(&packet.bytes)?)
}

/// A [`Channel`] that waits in the runtime.
pub struct AsyncChannel(AsyncFd<Channel>);

impl AsyncChannel {
    pub fn new(channel: Channel) -> io::Result<Self> {
        channel.into_async().map(Self)
    }

    pub fn finish(&self) -> io::Result<()> {
        self.0.get_ref().finish()
    }

    pub async fn send(
        &self,
        message: &impl Serialize,
        descriptors: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        self.0.async_io(Interest::WRITABLE, |channel| send(channel, message, descriptors)).await
    }

    pub async fn receive(&self) -> io::Result<Option<Packet>> {
        self.0.async_io(Interest::READABLE, Channel::try_receive).await
    }
}
