//! Carries a machine's workload stream to the host, over one connection after another.
//!
//! A snapshot closes every connection. Before one, both sides stop and say how much they have sent,
//! so that no byte is in flight.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::relay::{BUFFER, ChunkedWriter};

pub struct ResumableStream {
    workload: UnixStream,
    present: Mutex<Arc<Connection>>,
}

/// What one connection has carried.
#[derive(Default)]
struct Connection {
    progress: Mutex<Progress>,
    changed: Condvar,
}

#[derive(Default)]
struct Progress {
    received: u64,
    /// Closing this pipe stops the sending thread.
    sending: Option<PipeWriter>,
    /// The number of bytes sent, once the sending thread has stopped.
    sent: Option<u64>,
}

impl ResumableStream {
    pub fn new(workload: UnixStream) -> Self {
        Self { workload, present: Mutex::default() }
    }

    /// Copies both ways until the connection has ended. `first_reply` is sent first, and is not
    /// counted.
    pub fn relay_to(&self, host: &UnixStream, first_reply: &[u8]) -> io::Result<()> {
        let (stop, sending) = io::pipe()?;
        let current = Arc::new(Connection::default());
        current.update(|progress| progress.sending = Some(sending));
        *self.present.lock() = Arc::clone(&current);
        ChunkedWriter(host).write_all(first_reply)?;
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, || {
                let sent = self.send(host, &stop);
                current.update(|progress| progress.sent = Some(sent));
            })?;
            self.receive(host, &current);
            Ok(())
        })
    }

    /// Stops sending once `received` bytes have arrived, and returns how many were sent.
    pub fn detach(&self, received: u64) -> u64 {
        let current = Arc::clone(&self.present.lock());
        current.wait_for(|progress| progress.received >= received).sending = None;
        current.wait_for(|progress| progress.sent.is_some()).sent.unwrap_or_default()
    }

    fn receive(&self, mut host: &UnixStream, current: &Connection) {
        let mut buffer = vec![0; BUFFER];
        while let Ok(length @ 1..) = host.read(&mut buffer)
            && (&self.workload).write_all(&buffer[..length]).is_ok()
        {
            current.update(|progress| progress.received += length as u64);
        }
    }

    fn send(&self, host: &UnixStream, stop: &PipeReader) -> u64 {
        let mut buffer = vec![0; BUFFER];
        let mut sent = 0;
        loop {
            let mut both =
                [stop.as_fd(), self.workload.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            if poll(&mut both, PollTimeout::NONE).is_err() {
                continue;
            }
            if both[0].any() != Some(false) {
                return sent;
            }
            match (&self.workload).read(&mut buffer) {
                Ok(length @ 1..) if ChunkedWriter(host).write_all(&buffer[..length]).is_ok() => {
                    sent += length as u64
                }
                _ => {
                    let _ = host.shutdown(Shutdown::Both);
                    return sent;
                }
            }
        }
    }
}

impl Connection {
    fn update(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut self.progress.lock());
        self.changed.notify_all();
    }

    fn wait_for(&self, is_reached: impl Fn(&Progress) -> bool) -> MutexGuard<'_, Progress> {
        let mut progress = self.progress.lock();
        self.changed.wait_while(&mut progress, |so_far| !is_reached(so_far));
        progress
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(mut stream: &UnixStream, length: usize) -> String {
        let mut bytes = vec![0; length];
        stream.read_exact(&mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn what_the_workload_says_between_two_connections_goes_over_the_second() {
        let (mut workload, ours) = UnixStream::pair().unwrap();
        let resumable = Arc::new(ResumableStream::new(ours));
        let connect = || {
            let (host, guest) = UnixStream::pair().unwrap();
            let resumable = Arc::clone(&resumable);
            thread::spawn(move || resumable.relay_to(&guest, b"hi"));
            assert_eq!(read(&host, 2), "hi");
            host
        };
        let mut first = connect();
        workload.write_all(b"one").unwrap();
        assert_eq!(read(&first, 3), "one");
        first.write_all(b"order").unwrap();
        assert_eq!(resumable.detach(5), 3);
        drop(first);

        workload.write_all(b"two").unwrap();
        assert_eq!([read(&workload, 5), read(&connect(), 3)], ["order", "two"]);
    }
}
