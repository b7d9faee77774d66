//! The name of a guest image's folder, and of the files in it that sandboxes start from.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// An image's uncompressed kernel, for Firecracker.
pub const BARE_KERNEL: &str = "vmlinux";
/// An image's compressed kernel, for QEMU.
pub const PACKED_KERNEL: &str = "vmlinuz";
/// An image's initramfs, to which each boot adds the agent.
pub const INITRAMFS: &str = "initramfs.cpio";
/// An image's root file system as a disk, for virtual machines.
pub const DISK: &str = "root.erofs";
/// An image's root file system as a folder, for jails.
pub const TREE: &str = "root";

/// A 64-bit digest, written as 16 hexadecimal digits. It is always a harmless file name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Id(pub u64);

impl Id {
    /// The id that a file's name spells, if it spells one.
    pub fn of_name(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        u64::from_str_radix(name, 16).ok().map(Self).filter(|id| id.to_string() == name)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
