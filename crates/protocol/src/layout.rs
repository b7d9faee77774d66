//! Places and numbers inside a sandbox that both sides rely on.

/// The user and group that the workload runs as.
pub const UID: u32 = 1000;

/// The workload's home. It is writable, and counts toward the disk limit.
pub const HOME: &str = "/home/agent";

/// Where the browser saves downloads.
pub const DOWNLOADS: &str = "/home/agent/downloads";

/// Every folder that the workload may write to.
pub const WRITABLE: [&str; 3] = [HOME, "/tmp", "/dev/shm"];

/// The port on the guest's loopback that leads to the host's proxy.
pub const PROXY_PORT: u16 = 3128;
