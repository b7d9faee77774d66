//! The agent that runs as init inside every sandbox.
//!
//! It answers the host's requests, starts the workload and reaps orphans. It uses plain threads,
//! so that it starts at once and stays small.

mod agent;
mod boot;
mod devtools;
mod files;
mod interpreter;
mod machine;
mod process_sandbox;
mod relay;
mod resumable_stream;
mod usage;
mod workload;

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use glovebox_protocol::layout::{self, ProcessLayout};
use glovebox_sys::Channel;
use nix::libc::{VMADDR_CID_ANY, VMADDR_CID_HOST};
use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, VsockAddr};

use crate::agent::Agent;
use crate::machine::Machine;
use crate::process_sandbox::ProcessSandbox;

/// Serves a jail, whose `channel` brings one connection in each packet. Returns when the host has
/// gone, and the caller's exit then takes every other process in the jail with it.
pub fn serve_jail(channel: &Channel) -> io::Result<()> {
    let agent = Arc::new(Agent::new(None));
    while let Some(packet) = channel.receive()? {
        for connection in packet.descriptors {
            agent.serve(UnixStream::from(connection));
        }
    }
    Ok(())
}

/// Serves a sandbox without namespaces, which has to kill its processes itself.
pub fn serve_process(channel: &Channel, process_layout: ProcessLayout) -> io::Result<()> {
    let sandbox = ProcessSandbox::install(process_layout);
    let served = serve_jail(channel);
    sandbox.finish().and(served)
}

/// Boots a virtual machine from its initramfs, and serves the host over vsock for good.
pub fn serve_machine() -> io::Result<()> {
    if std::process::id() != 1 {
        return Err(io::Error::other("the guest agent runs only as a virtual machine's init"));
    }
    boot::enter_root()?;
    let agent = Arc::new(Agent::new(Some(Machine::new()?)));
    let listener =
        socket::socket(AddressFamily::Vsock, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?;
    socket::bind(listener.as_raw_fd(), &VsockAddr::new(VMADDR_CID_ANY, layout::AGENT_PORT))?;
    socket::listen(&listener, Backlog::MAXCONN)?;
    println!("{}", layout::READY_LINE);
    loop {
        let Ok(connection) = socket::accept4(&listener, SockFlag::SOCK_CLOEXEC) else { continue };
        let peer = socket::getpeername::<VsockAddr>(connection.as_raw_fd());
        if peer.is_ok_and(|peer| peer.cid() == VMADDR_CID_HOST) {
            // `UnixStream` only reads, writes and shuts down, which any stream socket does.
            agent.serve(UnixStream::from(connection));
        }
    }
}
