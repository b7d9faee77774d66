//! Keeps the end of what a guest and its VMM write to the console.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use glovebox_protocol::layout::READY_LINE;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// This many bytes are enough for a kernel panic with its stack.
const TAIL_BYTES: usize = 4000;

/// The pause after each read, which bounds what a flood costs the host.
const READ_INTERVAL: Duration = Duration::from_millis(1);

pub struct Console {
    tail: watch::Receiver<Tail>,
    _reader: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Tail {
    bytes: Vec<u8>,
    agent_is_ready: bool,
}

impl Console {
    pub fn new(pipe: OwnedFd) -> io::Result<Self> {
        let mut pipe = pipe::Receiver::from_owned_fd(pipe)?;
        let (writer, tail) = watch::channel(Tail::default());
        let read = async move {
            let mut buffer = vec![0; TAIL_BYTES];
            while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
                writer.send_modify(|tail| tail.push(&buffer[..length]));
                tokio::time::sleep(READ_INTERVAL).await;
            }
        };
        Ok(Self { tail, _reader: AbortOnDropHandle::new(tokio::spawn(read)) })
    }

    /// Waits until the agent has said that it listens, or the console has ended.
    pub async fn agent_ready(&self) {
        let _ = self.tail.clone().wait_for(|tail| tail.agent_is_ready).await;
    }

    /// Waits until the console has been read to its end.
    pub async fn ended(&self) {
        let _ = self.tail.clone().wait_for(|_| false).await;
    }

    pub fn text(&self) -> String {
        let text = String::from_utf8_lossy(&self.tail.borrow().bytes).replace(READY_LINE, "");
        crate::guest::sanitize(&text).trim().into()
    }
}

impl Tail {
    fn push(&mut self, more: &[u8]) {
        self.bytes.extend(more);
        self.agent_is_ready =
            self.agent_is_ready || String::from_utf8_lossy(&self.bytes).contains(READY_LINE);
        self.bytes.drain(..self.bytes.len().saturating_sub(TAIL_BYTES));
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[tokio::test]
    async fn a_flood_leaves_only_its_end() {
        let (reader, mut writer) = io::pipe().unwrap();
        let console = Console::new(reader.into()).unwrap();
        std::thread::spawn(move || {
            write!(writer, "{READY_LINE}{}\x1b last words", "x".repeat(200_000))
        });
        console.ended().await;
        assert!(console.tail.borrow().agent_is_ready);
        assert!(console.text().len() <= TAIL_BYTES && console.text().ends_with("x last words"));
    }
}
