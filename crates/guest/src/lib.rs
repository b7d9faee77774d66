//! The agent that runs as init inside every sandbox.
//!
//! It answers the host's requests, starts the workload and reaps orphans. It uses plain threads,
//! so that it starts at once and stays small.

mod agent;
mod devtools;
mod workload;

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use glovebox_sys::Channel;

use crate::agent::Agent;

/// Serves a jail, whose `door` brings one connection in each packet. Returns when the host has
/// gone, and the caller's exit then takes every other process in the jail with it.
pub fn serve_jail(door: &Channel) -> io::Result<()> {
    let agent = Arc::new(Agent::default());
    while let Some(packet) = door.receive()? {
        for connection in packet.descriptors {
            agent.serve(UnixStream::from(connection));
        }
    }
    Ok(())
}
