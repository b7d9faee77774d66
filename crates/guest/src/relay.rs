//! Carries bytes between the host and a socket inside the machine.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::thread;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// The largest packet that vsock carries.
pub const BUFFER: usize = 64 << 10;

/// Under QEMU's `vhost-device-vsock`, a larger write can stall its connection for good.
const MAX_WRITE: usize = 16 << 10;

/// Writes to a socket in parts that every vsock takes.
pub struct ChunkedWriter<'a>(pub &'a UnixStream);

impl Write for ChunkedWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(&bytes[..bytes.len().min(MAX_WRITE)])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Waits for a connection to a listener that does not block, unless the host stops waiting first.
pub fn accept_for<T>(
    host: &UnixStream,
    listener: BorrowedFd,
    accept: impl Fn() -> io::Result<T>,
) -> io::Result<T> {
    loop {
        let mut both = [host.as_fd(), listener].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        poll(&mut both, PollTimeout::NONE)?;
        if both[0].any() != Some(false) {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        match accept() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            accepted => return accepted,
        }
    }
}

/// Copies both ways, and returns when either side has ended. A connection to the proxy or to the
/// host is never half closed.
pub fn join(a: &UnixStream, b: &UnixStream) {
    thread::scope(|scope| {
        if thread::Builder::new().spawn_scoped(scope, || copy(a, b)).is_ok() {
            copy(b, a);
        }
    });
}

fn copy(mut from: &UnixStream, to: &UnixStream) {
    let mut buffer = vec![0; BUFFER];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if ChunkedWriter(to).write_all(&buffer[..length]).is_err() {
            // What `to` sent before it closed must still be copied the other way.
            return;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}
