//! Carries bytes between the host and a socket inside the machine.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::thread;

/// The largest packet that vsock carries.
const BUFFER: usize = 64 << 10;

/// Copies both ways, and returns when either side has ended. Neither Chromium's pipe nor its proxy
/// connections are ever half closed.
pub fn join(a: &UnixStream, b: &UnixStream) {
    thread::scope(|scope| {
        if thread::Builder::new().spawn_scoped(scope, || copy(a, b)).is_ok() {
            copy(b, a);
        }
    });
}

fn copy(mut from: &UnixStream, mut to: &UnixStream) {
    let mut buffer = vec![0; BUFFER];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if to.write_all(&buffer[..length]).is_err() {
            // What `to` said before it closed is still to be copied the other way.
            return;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}
