//! Messages as JSON on a [`Channel`].

use std::io;
use std::os::fd::BorrowedFd;

use glovebox_sys::{Channel, Packet};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Sends `message` and `descriptors` as one packet.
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
