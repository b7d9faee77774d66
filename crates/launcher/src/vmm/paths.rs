//! Paths in the VMM's own root.

/// The guest's kernel.
pub const KERNEL: &str = "/kernel";
/// The guest's initramfs.
pub const INITRAMFS: &str = "/initramfs";
/// The guest's read-only disk.
pub const DISK: &str = "/disk";
/// The operator's seccomp filter for Firecracker.
pub const SECCOMP_FILTER: &str = "/seccomp";
/// The folder that holds a template's files, when restoring.
pub const TEMPLATE: &str = "/template";
/// The one folder that the server sees. It holds the files that are named below.
pub const SHARED: &str = "/shared";
/// Firecracker's API socket.
pub const API: &str = "api";
/// The Unix socket that leads to the guest's vsock.
pub const VSOCK: &str = "vsock";
/// A snapshot's device and processor state.
pub const STATE: &str = "state";
/// A snapshot's memory.
pub const MEMORY: &str = "memory";
