//! Where things are in the monitor's own root.

pub const KERNEL: &str = "/kernel";
pub const INITRAMFS: &str = "/initramfs";
pub const DISK: &str = "/disk";
pub const SECCOMP_FILTER: &str = "/seccomp";
/// Holds a template's files, when restoring.
pub const TEMPLATE: &str = "/template";
/// The one folder that the server sees. It holds the rest of these.
pub const SHARED: &str = "/shared";
pub const API: &str = "api";
pub const VSOCK: &str = "vsock";
pub const STATE: &str = "state";
pub const MEMORY: &str = "memory";
