//! The part of the data folder's disk that bulky data may not use, so that the audit log can.

use std::io;
use std::path::Path;

use nix::sys::statvfs::statvfs;

/// The default reserve is a tenth of the file system, up to this many bytes.
const MAX_DEFAULT_RESERVE: u64 = 1 << 30;

/// Small files can use up a file system's inodes before its space.
const RESERVED_INODES: u64 = 64;

/// How much of a file system stays free.
#[derive(Clone, Copy, Debug, Default)]
pub struct DiskReserve {
    /// The operator's figure, instead of the default.
    pub bytes: Option<u64>,
}

impl DiskReserve {
    /// Fails with [`io::ErrorKind::StorageFull`] if writing `more` bytes below `folder` would cut
    /// into the reserve.
    pub fn check(self, folder: &Path, more: u64) -> io::Result<()> {
        self.check_part(folder, more, 1)
    }

    /// Like [`Self::check`], for small data whose loss would hurt, which may use half of the
    /// reserve.
    pub fn check_essential(self, folder: &Path, more: u64) -> io::Result<()> {
        self.check_part(folder, more, 2)
    }

    fn check_part(self, folder: &Path, more: u64, divisor: u64) -> io::Result<()> {
        let disk = statvfs(folder)?;
        let size = disk.blocks().saturating_mul(disk.fragment_size());
        let free = disk.blocks_available().saturating_mul(disk.fragment_size());
        let reserve = self.bytes.unwrap_or((size / 10).min(MAX_DEFAULT_RESERVE)) / divisor;
        // A file system that has no fixed size or number of inodes reports a total of zero.
        let lacks_space = size > 0 && free < reserve.saturating_add(more);
        let lacks_inodes = disk.files() > 0 && disk.files_available() < RESERVED_INODES / divisor;
        if lacks_space || lacks_inodes {
            let why = "the rest of the disk is kept for the audit log (store.reserve_mb)";
            return Err(io::Error::new(io::ErrorKind::StorageFull, why));
        }
        Ok(())
    }
}
