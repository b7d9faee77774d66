//! Reads and writes the DevTools pipe. The browser's output is split into messages in bounded
//! memory.

use std::io::{self, Write};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe::{Receiver, Sender};

use super::RelayEnd;

/// The least that is asked of the pipe at a time. Shorter messages are copied out of the buffer,
/// so that one that waits in a queue does not keep the whole of it alive.
const READ_BYTES: usize = 64 << 10;

/// How much is kept of each end of an oversized message: enough to tell whose it is.
const KEPT_BYTES: usize = 128;

/// A message this many times the limit is taken for a flood. Chromium's longest string is shorter.
const FLOOD_FACTOR: usize = 10;

/// One message from the browser.
#[derive(Debug, PartialEq)]
pub enum Incoming {
    Whole(BytesMut),
    /// The message was too large, so this is only its beginning and its end, joined.
    Oversized(BytesMut),
}

impl Incoming {
    pub fn bytes(&self) -> &[u8] {
        let (Self::Whole(bytes) | Self::Oversized(bytes)) = self;
        bytes
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        let (Self::Whole(bytes) | Self::Oversized(bytes)) = self;
        bytes
    }
}

/// Splits `pipe` so that the runtime waits on it only for input. A `UnixStream` also waits for room,
/// which wakes a thread each time that the browser reads a command.
pub fn split(pipe: UnixStream) -> io::Result<(Receiver, Writer)> {
    let pipe = pipe.into_std()?;
    Ok((Receiver::from_owned_fd_unchecked(pipe.try_clone()?.into())?, Writer(pipe)))
}

/// Writes to the pipe, and waits for room only while the pipe is full.
pub struct Writer(std::os::unix::net::UnixStream);

impl Writer {
    pub async fn write_all(mut self, bytes: &[u8]) -> io::Result<Self> {
        let rest = match self.0.write(bytes) {
            Ok(written) if written == bytes.len() => return Ok(self),
            Ok(written) => &bytes[written..],
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => bytes,
            Err(error) => return Err(error),
        };
        let mut waiting = Sender::from_owned_fd_unchecked(self.0.into())?;
        waiting.write_all(rest).await?;
        Ok(Self(waiting.into_nonblocking_fd()?.into()))
    }
}

pub struct Reader<R> {
    pipe: R,
    limit: usize,
    buffer: BytesMut,
    /// How much of `buffer` is known to hold no terminator.
    scanned: usize,
    /// How much of the current message has been cut out.
    discarded: usize,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn new(pipe: R, limit: usize) -> Self {
        Self { pipe, limit, buffer: BytesMut::new(), scanned: 0, discarded: 0 }
    }

    pub async fn next(&mut self) -> Result<Incoming, RelayEnd> {
        loop {
            if let Some(found) = memchr::memchr(0, &self.buffer[self.scanned..]) {
                return Ok(self.take(self.scanned + found));
            }
            if self.discarded + self.buffer.len() > self.limit {
                self.discard_middle();
            }
            if self.discarded > self.limit * FLOOD_FACTOR {
                return Err(RelayEnd::Violation("a message that never ends"));
            }
            self.scanned = self.buffer.len();
            self.buffer.reserve(READ_BYTES);
            if !matches!(self.pipe.read_buf(&mut self.buffer).await, Ok(1..)) {
                return Err(RelayEnd::PipeClosed);
            }
        }
    }

    fn take(&mut self, length: usize) -> Incoming {
        let message = if length < READ_BYTES {
            let message = BytesMut::from(&self.buffer[..length]);
            self.buffer.advance(length + 1);
            message
        } else {
            let rest = BytesMut::from(&self.buffer[length + 1..]);
            self.buffer.truncate(length);
            std::mem::replace(&mut self.buffer, rest)
        };
        self.scanned = 0;
        match std::mem::take(&mut self.discarded) + length > self.limit {
            true => Incoming::Oversized(message),
            false => Incoming::Whole(message),
        }
    }

    fn discard_middle(&mut self) {
        if let Some(middle) = self.buffer.len().checked_sub(2 * KEPT_BYTES) {
            let ends = [&self.buffer[..KEPT_BYTES], &self.buffer[KEPT_BYTES + middle..]].concat();
            self.buffer = BytesMut::from(&ends[..]);
            self.discarded += middle;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_oversized_message_keeps_its_ends_and_spoils_no_other() {
        let limit = 2 * READ_BYTES;
        let input = format!("a\0<{}>\0{}\0b\0", "x".repeat(3 * limit), "y".repeat(limit));
        let mut reader = Reader::new(input.as_bytes(), limit);
        assert_eq!(reader.next().await, Ok(Incoming::Whole("a".into())));
        let Ok(Incoming::Oversized(ends)) = reader.next().await else { panic!("passed whole") };
        assert!(ends.starts_with(b"<x") && ends.ends_with(b"x>") && ends.len() < 2 * limit);
        assert!(matches!(reader.next().await, Ok(Incoming::Whole(all)) if all.len() == limit));
        assert_eq!(reader.next().await, Ok(Incoming::Whole("b".into())));
        assert_eq!(reader.next().await, Err(RelayEnd::PipeClosed));
    }

    #[tokio::test]
    async fn writes_that_overfill_the_pipe_arrive_in_order_until_it_closes() {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let (from_browser, mut writer) = split(ours).unwrap();
        let messages = [1, 4 << 20, 2, 1 << 20].map(|length| vec![b'x'; length]);
        let write = async {
            for message in &messages {
                writer = writer.write_all(&[message, &[0][..]].concat()).await.unwrap();
            }
            writer
        };
        let read = async {
            let mut browser = Reader::new(theirs, 8 << 20);
            for message in &messages {
                assert!(browser.next().await == Ok(Incoming::Whole(message[..].into())));
            }
        };
        let (writer, ()) = tokio::join!(write, read);
        assert_eq!(Reader::new(from_browser, READ_BYTES).next().await, Err(RelayEnd::PipeClosed));
        assert!(writer.write_all(b"late").await.is_err());
    }

    #[tokio::test]
    async fn an_endless_message_is_a_violation() {
        let mut reader = Reader::new(tokio::io::repeat(b'x'), READ_BYTES);
        assert!(matches!(reader.next().await, Err(RelayEnd::Violation(_))));
    }
}
