//! Carries a machine's workload stream to the host, over one connection after another.
//!
//! A snapshot closes every connection. Before one, both sides stop and say how much they have sent,
//! so that no byte is under way.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::pump::{BUFFER, InParts};
use crate::sync::lock;

pub struct Tether {
    workload: UnixStream,
    present: Mutex<Arc<Stretch>>,
}

/// What one connection has carried.
#[derive(Default)]
struct Stretch {
    progress: Mutex<Progress>,
    changed: Condvar,
}

#[derive(Default)]
struct Progress {
    received: u64,
    /// Closing it stops the sending.
    sending: Option<PipeWriter>,
    /// Known once that has stopped.
    sent: Option<u64>,
}

impl Tether {
    pub fn new(workload: UnixStream) -> Self {
        Self { workload, present: Mutex::default() }
    }

    /// Copies both ways until the connection has ended. It begins with `greeting`, which is not
    /// counted.
    pub fn carry(&self, host: &UnixStream, greeting: &[u8]) -> io::Result<()> {
        let ((stop, sending), stretch) = (io::pipe()?, Arc::new(Stretch::default()));
        stretch.update(|progress| progress.sending = Some(sending));
        *lock(&self.present) = Arc::clone(&stretch);
        InParts(host).write_all(greeting)?;
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, || {
                let sent = self.send(host, &stop);
                stretch.update(|progress| progress.sent = Some(sent));
            })?;
            self.receive(host, &stretch);
            Ok(())
        })
    }

    /// Stops sending once `received` bytes have come, and answers how many have gone.
    pub fn let_go(&self, received: u64) -> u64 {
        let stretch = Arc::clone(&lock(&self.present));
        stretch.wait_for(|progress| progress.received >= received).sending = None;
        stretch.wait_for(|progress| progress.sent.is_some()).sent.unwrap_or_default()
    }

    fn receive(&self, mut host: &UnixStream, stretch: &Stretch) {
        let mut buffer = vec![0; BUFFER];
        while let Ok(length @ 1..) = host.read(&mut buffer)
            && (&self.workload).write_all(&buffer[..length]).is_ok()
        {
            stretch.update(|progress| progress.received += length as u64);
        }
    }

    fn send(&self, host: &UnixStream, stop: &PipeReader) -> u64 {
        let (mut buffer, mut sent) = (vec![0; BUFFER], 0);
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
                Ok(length @ 1..) if InParts(host).write_all(&buffer[..length]).is_ok() => {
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

impl Stretch {
    fn update(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut lock(&self.progress));
        self.changed.notify_all();
    }

    fn wait_for(&self, is_reached: impl Fn(&Progress) -> bool) -> MutexGuard<'_, Progress> {
        let waited = self.changed.wait_while(lock(&self.progress), |so_far| !is_reached(so_far));
        waited.unwrap_or_else(PoisonError::into_inner)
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
        let tether = Arc::new(Tether::new(ours));
        let connect = || {
            let ((host, guest), tether) = (UnixStream::pair().unwrap(), Arc::clone(&tether));
            thread::spawn(move || tether.carry(&guest, b"hi"));
            assert_eq!(read(&host, 2), "hi");
            host
        };
        let mut first = connect();
        workload.write_all(b"one").unwrap();
        assert_eq!(read(&first, 3), "one");
        first.write_all(b"order").unwrap();
        assert_eq!(tether.let_go(5), 3);
        drop(first);

        workload.write_all(b"two").unwrap();
        assert_eq!([read(&workload, 5), read(&connect(), 3)], ["order", "two"]);
    }
}
