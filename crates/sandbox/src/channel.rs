//! Messages as JSON on a [`Channel`], sent and received in the runtime.

use std::io;
use std::os::fd::BorrowedFd;

use glovebox_launcher::codec::send;
use glovebox_sys::{Channel, Packet};
use serde::Serialize;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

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
