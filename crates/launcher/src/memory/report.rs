//! Figures that the launcher writes and the server reads, without a message for each change.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use nix::sys::memfd::{MFdFlags, memfd_create};

/// A few numbers in a file that exists only in memory.
pub struct SharedCounters(File);

impl SharedCounters {
    /// Makes a file in which every number is zero.
    pub fn new() -> io::Result<Self> {
        Ok(memfd_create("glovebox-memory", MFdFlags::MFD_CLOEXEC)?.into())
    }

    /// Returns another handle on the same file.
    pub fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    /// Replaces the numbers.
    pub fn write<const N: usize>(&self, numbers: [u64; N]) {
        // Only the first write takes memory. If it fails, the next check writes again.
        let _ = self.0.write_all_at(numbers.map(u64::to_ne_bytes).as_flattened(), 0);
    }

    /// Reads the numbers. Those that have not been written yet are zero.
    pub fn read<const N: usize>(&self) -> [u64; N] {
        let mut bytes = [[0; 8]; N];
        let _ = self.0.read_at(bytes.as_flattened_mut(), 0);
        bytes.map(u64::from_ne_bytes)
    }
}

impl From<OwnedFd> for SharedCounters {
    fn from(descriptor: OwnedFd) -> Self {
        Self(descriptor.into())
    }
}

impl AsFd for SharedCounters {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// What the launcher has measured of one sandbox, and what it has done about it.
#[derive(Clone, Copy, Default)]
pub struct SandboxReport {
    /// The memory that the sandbox held at the last check.
    pub bytes: u64,
    /// The kills for the sandbox's own limit.
    pub limit_kills: u64,
    /// The kills because the host's memory ran short.
    pub host_kills: u64,
}

impl SandboxReport {
    /// Reads the report that the launcher last published.
    pub fn read(counters: &SharedCounters) -> Self {
        let [bytes, limit_kills, host_kills] = counters.read();
        Self { bytes, limit_kills, host_kills }
    }

    /// Publishes the report.
    pub fn write(self, counters: &SharedCounters) {
        counters.write([self.bytes, self.limit_kills, self.host_kills]);
    }
}
