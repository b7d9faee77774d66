//! Paths and numbers inside a sandbox that both sides rely on.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The user and group that the workload runs as.
pub const UID: u32 = 1000;

/// The workload's home. It is writable, and counts toward the disk limit.
pub const HOME: &str = "/home/agent";

/// Where the browser saves downloads.
pub const DOWNLOADS: &str = "/home/agent/downloads";

/// Where the workload has its copies of the session's files. Code runs in it.
pub const FILES: &str = "/home/agent/files";

/// Where the browser has the files that a CDP client has sent it for uploading.
pub const UPLOADS: &str = "/home/agent/uploads";

/// Where the browser has its extensions, each in a folder.
pub const EXTENSIONS: &str = "/home/agent/extensions";

/// The Unix socket on which code calls the host.
pub const HOST_SOCKET: &str = "/home/agent/.host.sock";

/// The links in `/dev`, and their targets.
pub const DEVICE_LINKS: [(&str, &str); 4] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];

/// Every folder that the workload may write to.
pub const WRITABLE: [&str; 3] = [HOME, "/tmp", "/dev/shm"];

/// In a jail without a cgroup, the tmpfs whose unnamed files stand in for the code's memfds.
/// Landlock lets nothing below `/dev` be given a name.
pub const MEMFDS: &str = "/dev/memfds";

/// Every device that a sandbox has.
pub const DEVICES: [&str; 5] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// The port on the guest's loopback that leads to the host's proxy.
pub const PROXY_PORT: u16 = 3128;

/// The proxy's listener. It accepts at every address of the loopback, which is the only interface,
/// because a [`ProxyAddress`] says where a connection comes from.
pub const PROXY: (Ipv4Addr, u16) = (Ipv4Addr::UNSPECIFIED, PROXY_PORT);

/// What the loopback address at which a context reaches the proxy says about that context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProxyAddress {
    /// The number of the context's own proxy, or 0 if it has none.
    pub context_proxy: u16,
    /// The number of the context's session in a shared browser. In any other browser it is 1.
    pub session: u8,
}

impl ProxyAddress {
    /// The address of a browser's default context.
    pub const DEFAULT: Self = Self { context_proxy: 0, session: 1 };

    /// Returns the value of Chromium's `proxyServer` that leads to this address.
    pub fn proxy_server(self) -> String {
        let [high, low] = self.context_proxy.to_be_bytes();
        format!("127.{high}.{low}.{}:{PROXY_PORT}", self.session)
    }
}

impl From<Ipv4Addr> for ProxyAddress {
    fn from(address: Ipv4Addr) -> Self {
        let [_, high, low, session] = address.octets();
        Self { context_proxy: u16::from_be_bytes([high, low]), session }
    }
}

/// What Playwright, in a sandbox for code, reaches on the proxy's port at other loopback addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlaywrightChannel {
    /// The session's browser, as on Chromium's DevTools pipe.
    Browser = 2,
    /// The session's own proxy.
    Proxy,
    /// Copies one file to or from the browser.
    Files,
    /// The client of a driver, which speaks Playwright's protocol.
    Client,
}

impl PlaywrightChannel {
    /// Returns the channel that a connection to `address` asks for.
    pub fn at(address: ProxyAddress) -> Option<Self> {
        let all = [Self::Browser, Self::Proxy, Self::Files, Self::Client];
        all.into_iter().find(|channel| channel.address() == address)
    }

    /// Returns the channel's address.
    pub fn address(self) -> ProxyAddress {
        ProxyAddress { session: self as u8, ..ProxyAddress::DEFAULT }
    }
}

/// The vsock port on which a virtual machine's agent listens.
pub const AGENT_PORT: u32 = 1024;

/// Where the agent is in a virtual machine's initramfs. The executable acts as the agent when it is
/// run by this name.
pub const AGENT_PATH: &str = "/glovebox-guest";

/// The folder of the initramfs whose kernel modules are loaded, in the order of their names.
pub const MODULES: &str = "/modules";

/// What the agent writes to the console once it listens.
pub const READY_LINE: &str = "glovebox: the agent is ready";

/// How many files each MiB of writable space may hold, which bounds what empty ones take.
pub const FILES_PER_MB: u64 = 128;

/// The mount options of the file system that the writable folders share.
pub fn scratch_options(disk_mb: u32) -> String {
    format!("size={disk_mb}m,nr_inodes={}", u64::from(disk_mb) * FILES_PER_MB)
}

/// The paths and limits of a sandbox without namespaces, which has no mounts to enforce them.
#[derive(Debug, Serialize, Deserialize)]
pub struct ProcessLayout {
    /// The host's folder that stands for [`HOME`]. No part of its path is a link.
    pub home: PathBuf,
    /// What code may read and run.
    pub system: Vec<PathBuf>,
    /// The most processes and threads together.
    pub processes: u32,
    /// The writable space, in MiB.
    pub disk_mb: u32,
}
