//! What the launcher is told about virtual machines: once by the operator, and then for each.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::image::Id;
use crate::{ResourceLimits, Root};

/// What a VMM may take besides its guest's memory and a snapshot, and what an emulator adds, in
/// MiB.
const OVERHEAD_MB: u32 = 256;
const TRANSLATED_CODE_MB: u32 = 512;

/// The operator's settings, fixed before the server drops its privileges.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    /// Firecracker, where it is installed.
    pub firecracker: Option<FirecrackerSetup>,
    /// QEMU, where it is installed.
    pub qemu: Option<QemuSetup>,
    /// The libraries that the server's executable needs, and so the agent.
    pub agent_libraries: Vec<PathBuf>,
    /// The server's folder of templates.
    pub templates: PathBuf,
    /// The kernel's command line.
    pub kernel_args: String,
}

/// Where Firecracker is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FirecrackerSetup {
    /// Firecracker's executable.
    pub program: PathBuf,
    /// Firecracker's jailer. It is required when running as root, and other users cannot use it.
    pub jailer: Option<PathBuf>,
    /// A compiled seccomp filter to use instead of Firecracker's own.
    pub seccomp_filter: Option<PathBuf>,
    /// The host's files that Firecracker needs.
    pub root: Root,
}

/// Where QEMU is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QemuSetup {
    /// QEMU's executable.
    pub program: PathBuf,
    /// `vhost-device-vsock`, which gives QEMU's guest a vsock that ends in a Unix socket.
    pub vsock_daemon: PathBuf,
    /// The host's files that QEMU and the vsock daemon need.
    pub root: Root,
}

impl Setup {
    /// The kernel's command line, with the operator's `extra` arguments.
    pub fn kernel_args(extra: &str) -> String {
        // A panic reboots at once, and a reboot ends the virtual machine.
        // A tmpfs would get only half of the memory, which in a small machine may not hold the agent.
        // Huge pages that nobody has asked for fill Chromium's sparse heaps with zeroes.
        let fixed = "console=ttyS0 quiet panic=-1 reboot=k swiotlb=noforce rootfstype=ramfs \
                     transparent_hugepage=madvise \
                     i8042.noaux i8042.nomux i8042.nopnp i8042.dumbkbd";
        format!("{fixed} rdinit={} {extra}", glovebox_protocol::layout::AGENT_PATH)
    }

    /// The size of the agent that each guest gets, in MiB. That of a debug build is twice as large.
    pub fn agent_mb() -> io::Result<u32> {
        let bytes = super::initramfs::agent_length()?;
        bytes.div_ceil(1 << 20).try_into().map_err(io::Error::other)
    }

    /// The libraries of the running executable.
    pub fn own_libraries() -> io::Result<Vec<PathBuf>> {
        crate::root::libraries(&[std::env::current_exe()?])
    }
}

/// A virtual machine monitor, and how it runs its guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Vmm {
    /// Firecracker, on KVM.
    Firecracker,
    /// QEMU, on KVM.
    QemuKvm,
    /// QEMU, emulating a processor.
    QemuEmulated,
}

/// One machine, as the server asks for it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MachineSpec {
    /// The VMM to run.
    pub vmm: Vmm,
    /// The image to boot, or that the snapshot was booted from.
    pub image: Id,
    /// How the guest starts.
    pub mode: StartMode,
}

/// How a guest starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StartMode {
    /// Boot from the image.
    Boot,
    /// Boot, with room to write a snapshot.
    Template,
    /// Restore from this template.
    Restore(Id),
    /// Restore from files that the server puts in the shared folder.
    Resume,
}

impl MachineSpec {
    /// The most that the VMM may keep in its own folder, in MiB.
    pub(crate) fn folder_mb(self, guest: ResourceLimits) -> u32 {
        let snapshot = if self.vmm == Vmm::Firecracker { guest.memory_mb } else { 0 };
        snapshot.saturating_add(OVERHEAD_MB)
    }

    /// The limits of the VMM's processes, which hold the guest.
    pub(crate) fn host_resources(self, guest: ResourceLimits) -> ResourceLimits {
        let overhead = match (self.vmm, self.mode) {
            (_, StartMode::Template | StartMode::Resume) => self.folder_mb(guest),
            (Vmm::QemuEmulated, _) => OVERHEAD_MB + TRANSLATED_CODE_MB,
            _ => OVERHEAD_MB,
        };
        ResourceLimits {
            memory_mb: guest.memory_mb.saturating_add(overhead),
            processes: 256,
            ..guest
        }
    }
}
