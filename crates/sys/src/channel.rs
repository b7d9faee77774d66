//! A socket pair that keeps message boundaries and carries descriptors.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::sys::socket::{
    self, AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, Shutdown, SockFlag,
    SockType,
};
use tokio::io::unix::AsyncFd;

/// The most bytes in one packet. The largest real one, a jail's file list, is about 10 KiB.
const MAX_PACKET: usize = 96 << 10;

/// The kernel's own limit on descriptors per message, so that none is ever received and lost.
const MAX_DESCRIPTORS: usize = 253;

/// One end of the pair.
#[derive(Debug)]
pub struct Channel(OwnedFd);

/// One message.
#[derive(Debug)]
pub struct Packet {
    /// The message's bytes, which are never empty.
    pub bytes: Vec<u8>,
    /// The descriptors that came with the message.
    pub descriptors: Vec<OwnedFd>,
}

impl Channel {
    /// Makes a connected pair.
    pub fn pair() -> io::Result<(Self, Self)> {
        let flags = SockFlag::SOCK_CLOEXEC;
        let (a, b) = socket::socketpair(AddressFamily::Unix, SockType::SeqPacket, None, flags)?;
        Ok((Self(a), Self(b)))
    }

    /// Takes over the channel that this process was given as standard input.
    pub fn from_stdin() -> io::Result<Self> {
        let channel = Self(io::stdin().as_fd().try_clone_to_owned()?);
        nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
        Ok(channel)
    }

    /// Sends one packet. It never blocks: a full buffer is [`io::ErrorKind::WouldBlock`].
    pub fn send(&self, bytes: &[u8], descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let raw: Vec<RawFd> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
        let rights = [ControlMessage::ScmRights(&raw)];
        let control = if raw.is_empty() { &[][..] } else { &rights };
        let flags = MsgFlags::MSG_NOSIGNAL | MsgFlags::MSG_DONTWAIT;
        socket::sendmsg::<()>(self.as_raw_fd(), &[IoSlice::new(bytes)], control, flags, None)?;
        Ok(())
    }

    /// Waits for one packet. `None` means that the other end has finished.
    pub fn receive(&self) -> io::Result<Option<Packet>> {
        loop {
            match self.receive_with(MsgFlags::empty()) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                other => return other,
            }
        }
    }

    /// Like [`receive`](Self::receive), but [`io::ErrorKind::WouldBlock`] when nothing waits.
    pub fn try_receive(&self) -> io::Result<Option<Packet>> {
        self.receive_with(MsgFlags::MSG_DONTWAIT)
    }

    /// Tells the other end that nothing more will be sent, and keeps listening.
    pub fn finish(&self) -> io::Result<()> {
        Ok(socket::shutdown(self.as_raw_fd(), Shutdown::Write)?)
    }

    /// Registers the channel with the current runtime.
    pub fn into_async(self) -> io::Result<AsyncFd<Self>> {
        // SAFETY: the channel owns its descriptor, and has no method that closes or replaces it.
        Ok(unsafe { AsyncFd::register(self) }?)
    }

    fn receive_with(&self, flags: MsgFlags) -> io::Result<Option<Packet>> {
        let fd = self.as_raw_fd();
        let length =
            match socket::recv(fd, &mut [], flags | MsgFlags::MSG_PEEK | MsgFlags::MSG_TRUNC) {
                Ok(0) | Err(Errno::ECONNRESET) => return Ok(None),
                other => other?,
            };
        let mut bytes = vec![0; length.min(MAX_PACKET)];
        let mut control = nix::cmsg_space!([RawFd; MAX_DESCRIPTORS]);
        let mut buffers = [IoSliceMut::new(&mut bytes)];
        let flags = flags | MsgFlags::MSG_CMSG_CLOEXEC;
        let message = socket::recvmsg::<()>(fd, &mut buffers, Some(&mut control), flags)?;
        let mut descriptors = Vec::new();
        for control in message.cmsgs()? {
            if let ControlMessageOwned::ScmRights(received) = control {
                // SAFETY: the kernel has just made these descriptors for this call alone.
                descriptors.extend(received.iter().map(|&fd| unsafe { OwnedFd::from_raw_fd(fd) }));
            }
        }
        if length > MAX_PACKET {
            let problem = format!("a packet of {length} bytes is over the limit of {MAX_PACKET}");
            return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
        }
        Ok(Some(Packet { bytes, descriptors }))
    }
}

impl From<OwnedFd> for Channel {
    fn from(fd: OwnedFd) -> Self {
        Self(fd)
    }
}

impl From<Channel> for OwnedFd {
    fn from(channel: Channel) -> Self {
        channel.0
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for Channel {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn a_descriptor_arrives_with_its_packet() {
        let (a, b) = Channel::pair().unwrap();
        let (mut near, far) = UnixStream::pair().unwrap();
        a.send(b"one", &[far.as_fd()]).unwrap();
        drop((a, far));

        let mut packet = b.receive().unwrap().unwrap();
        assert_eq!(packet.bytes, b"one");
        UnixStream::from(packet.descriptors.remove(0)).write_all(b"through").unwrap();
        let mut text = String::new();
        near.read_to_string(&mut text).unwrap();
        assert_eq!(text, "through");
        assert!(b.receive().unwrap().is_none());
    }

    #[test]
    fn an_oversized_packet_is_an_error_not_a_short_read() {
        let (a, b) = Channel::pair().unwrap();
        a.send(&vec![1; MAX_PACKET + 1], &[]).unwrap();
        assert_eq!(b.receive().unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}
