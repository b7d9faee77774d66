//! An interpreter's streams on one connection, so that the order among them is kept.
//!
//! Each chunk is a [`Tag`] in one byte, a little-endian `u32` length, and that many bytes.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use crate::Exit;

/// The longest chunk, in bytes.
pub const MAX_CHUNK: usize = 4 << 20;

/// The kind of a chunk. The first five go to the guest, and the rest to the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    /// A run begins, with this as its standard input. The agent reports on it from now on.
    Begin,
    /// Bytes for the interpreter's descriptor 3.
    Command,
    /// The run is over, and the agent stops reporting.
    End,
    /// Sends SIGINT to the interpreter's process group.
    Interrupt,
    /// Kills every process.
    Kill,
    /// Bytes of standard output.
    Stdout,
    /// Bytes of standard error.
    Stderr,
    /// Bytes from the interpreter's descriptor 4. All output before them has been sent.
    Event,
    /// A [`Report`], as JSON.
    Report,
}

/// How the present run is doing, by the guest's own report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// How the interpreter ended, if it has. No process is then left, and nothing follows.
    pub exit: Option<Exit>,
    /// The processor time of all of the run's processes.
    pub cpu_ms: u64,
    /// The memory of those processes now, in KiB.
    pub memory_kb: u64,
    /// The most memory that the run has had, in KiB.
    pub peak_memory_kb: u64,
    /// Whether the writable space is used up.
    pub is_disk_full: bool,
    /// The limit for which the agent has killed every process, if it has.
    pub killed_for: Option<Limit>,
    /// How often each system call was denied.
    pub denied: BTreeMap<String, u64>,
    /// How often each allowed system call was made, if they are counted.
    pub calls: BTreeMap<String, u64>,
}

/// A limit that an agent watches where the kernel does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    /// Processes and threads together.
    Processes,
    /// Writable space.
    Disk,
}

/// Encodes one chunk.
pub fn chunk(tag: Tag, bytes: &[u8]) -> Vec<u8> {
    [&[tag as u8][..], &(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

/// Reads a chunk's header, refusing one over [`MAX_CHUNK`] before anything is allocated for it.
pub fn header([tag, length @ ..]: [u8; 5]) -> io::Result<(Tag, usize)> {
    use Tag::*;
    let tags = [Begin, Command, End, Interrupt, Kill, Stdout, Stderr, Event, Report];
    let length = Some(u32::from_le_bytes(length) as usize).filter(|&length| length <= MAX_CHUNK);
    tags.get(usize::from(tag)).copied().zip(length).ok_or(io::ErrorKind::InvalidData.into())
}
