//! Every setting, with its bounds and its default. `docs/configuration.md` explains them.

mod code;
mod fleet;
mod global_flags;
mod load;
mod policy;
mod security;
mod values;
mod viewer;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use glovebox_api::BrowserKind;
use glovebox_api::Origin;
use glovebox_policy::network::Pattern;
use glovebox_policy::network::ProxyServer;
use serde::Deserialize;

use self::code::{Exec, Tiers};
pub use self::fleet::{Fleet, Store};
pub use self::global_flags::GlobalFlags;
pub use self::load::{load, table};
pub use self::policy::is_confidential;
pub use self::security::{Audit, Saved, Secrets, Vault};
pub use self::values::{DebianName, listen_address};
use self::values::{Within, address, parsed, patterns, switches};
pub use self::viewer::{Recordings, Viewer};

const DAY: u32 = 86_400;

pub type MaxSessions = Within<1, 10_000>;
type SessionsPerBrowser = Within<1, 100>;
pub type PoolSize = Within<0, 1000>;
pub type Seconds = Within<1, { 366 * DAY }>;
type SecondsOrNone = Within<0, { 3660 * DAY }>;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    #[serde(deserialize_with = "parsed")]
    pub public_url: Option<Origin>,
    pub data_dir: Option<PathBuf>,
    pub backend: BackendChoice,
    pub user: Option<String>,
    pub policy: Option<PathBuf>,
    pub store: Store,
    pub fleet: Fleet,
    pub audit: Audit,
    pub secrets: Secrets,
    pub vault: Vault,
    pub saved: Saved,
    pub tls: Tls,
    pub log: Log,
    pub sessions: Sessions,
    pub browser: Browsers,
    pub limits: Limits,
    pub network: Network,
    pub files: Files,
    pub exec: Exec,
    pub tiers: Tiers,
    pub viewer: Viewer,
    pub recordings: Recordings,
    pub jail: Jail,
    pub image: Image,
    pub playwright: Playwright,
    pub vm: Vm,
    pub firecracker: Firecracker,
    pub qemu: Qemu,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 7878).into(),
            public_url: None,
            data_dir: None,
            backend: BackendChoice::Auto,
            user: None,
            policy: None,
            store: Store::default(),
            fleet: Fleet::default(),
            audit: Audit::default(),
            secrets: Secrets::default(),
            vault: Vault::default(),
            saved: Saved::default(),
            tls: Tls::default(),
            log: Log::default(),
            sessions: Sessions::default(),
            browser: Browsers::default(),
            limits: Limits::default(),
            network: Network::default(),
            files: Files::default(),
            exec: Exec::default(),
            tiers: Tiers::default(),
            viewer: Viewer::default(),
            recordings: Recordings::default(),
            jail: Jail::default(),
            image: Image::default(),
            playwright: Playwright::default(),
            vm: Vm::default(),
            firecracker: Firecracker::default(),
            qemu: Qemu::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, serde::Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum BackendChoice {
    /// The strongest that works on this host
    Auto,
    /// A Firecracker microVM for each session
    Firecracker,
    /// A QEMU machine for each session; emulated, for testing, where KVM does not work
    Qemu,
    /// Namespaces on the host's kernel
    Jail,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tls {
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub format: LogFormat,
    pub level: LogLevel,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    /// Text on a terminal, and JSON anywhere else.
    #[default]
    Auto,
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sessions {
    pub max: MaxSessions,
    pub memory_mb: Option<Within<256, { 1 << 30 }>>,
    pub memory_reserve_mb: Option<Within<0, { 1 << 30 }>>,
    pub pool: PoolSize,
    pub queue: Within<0, 10_000>,
    pub queue_wait_s: SecondsOrNone,
    pub timeout_s: Seconds,
    pub max_timeout_s: Seconds,
    pub idle_timeout_s: Seconds,
    pub start_timeout_s: Option<Seconds>,
    pub stall_timeout_s: Seconds,
    pub unresponsive_s: Option<Seconds>,
    pub keepalive_s: Seconds,
    pub send_timeout_s: Seconds,
    pub drain_s: SecondsOrNone,
    pub retention_s: SecondsOrNone,
}

impl Default for Sessions {
    fn default() -> Self {
        Self {
            max: Within(32),
            memory_mb: None,
            memory_reserve_mb: None,
            pool: Within(2),
            queue: Within(256),
            queue_wait_s: Within(5),
            timeout_s: Within(3600),
            max_timeout_s: Within(DAY),
            idle_timeout_s: Within(300),
            start_timeout_s: None,
            stall_timeout_s: Within(10),
            unresponsive_s: None,
            keepalive_s: Within(20),
            send_timeout_s: Within(60),
            drain_s: Within(20),
            retention_s: Within(30 * DAY),
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Browsers {
    pub default: Option<BrowserKind>,
    pub headless_path: Option<PathBuf>,
    pub full_path: Option<PathBuf>,
    pub extensions_dir: Option<PathBuf>,
    #[serde(deserialize_with = "switches")]
    pub args: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub memory_mb: Within<128, 1_048_576>,
    pub cpus: Within<1, 32>,
    pub processes: Within<64, 1_000_000>,
    pub disk_mb: Within<16, 1_048_576>,
    pub read_mb_s: Within<1, 100_000>,
    pub sessions_per_browser: SessionsPerBrowser,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory_mb: Within(2048),
            cpus: Within(2),
            processes: Within(2048),
            disk_mb: Within(1024),
            read_mb_s: Within(1024),
            sessions_per_browser: Within(1),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Network {
    pub public: bool,
    #[serde(deserialize_with = "patterns")]
    pub allow: Vec<Pattern>,
    #[serde(deserialize_with = "patterns")]
    pub deny: Vec<Pattern>,
    #[serde(deserialize_with = "parsed")]
    pub upstream: Option<ProxyServer>,
    pub upstream_resolves: bool,
    pub connect_timeout_s: Seconds,
    pub max_connections: Within<1, 65_536>,
    pub ca_certs: Vec<PathBuf>,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            public: true,
            allow: Vec::new(),
            deny: Vec::new(),
            upstream: None,
            upstream_resolves: false,
            connect_timeout_s: Within(15),
            max_connections: Within(256),
            ca_certs: Vec::new(),
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Jail {
    pub cgroup_parent: Option<PathBuf>,
    pub uid_base: Option<Within<1000, { i32::MAX as u32 }>>,
    pub image: Option<bool>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Playwright {
    pub dir: Option<PathBuf>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Image {
    pub dir: Option<PathBuf>,
    pub suite: DebianName,
    pub mirrors: Vec<String>,
    pub packages: Vec<DebianName>,
}

impl Default for Image {
    fn default() -> Self {
        Self {
            dir: None,
            suite: DebianName("trixie".into()),
            mirrors: Vec::new(),
            packages: Vec::new(),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Vm {
    pub boot_timeout_s: Option<Seconds>,
    pub fallback: bool,
    pub snapshots: bool,
    pub paused_mb: Within<0, { 1 << 30 }>,
    pub kernel_args: String,
}

impl Default for Vm {
    fn default() -> Self {
        Self {
            boot_timeout_s: None,
            fallback: false,
            snapshots: true,
            paused_mb: Within(32_768),
            kernel_args: String::new(),
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Firecracker {
    pub path: Option<PathBuf>,
    pub jailer_path: Option<PathBuf>,
    pub seccomp_filter: Option<PathBuf>,
    pub allow_unfiltered: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Qemu {
    pub path: Option<PathBuf>,
    pub vsock_path: Option<PathBuf>,
    pub accel: Accel,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Accel {
    #[default]
    Auto,
    Kvm,
    Tcg,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Files {
    pub quota_mb: Within<1, 1_048_576>,
    pub retention_s: SecondsOrNone,
}

impl Default for Files {
    fn default() -> Self {
        Self { quota_mb: Within(1024), retention_s: Within(3600) }
    }
}

impl Config {
    /// Checks the rules that involve more than one key.
    fn check(&self) -> anyhow::Result<()> {
        let Sessions { timeout_s, max_timeout_s, .. } = self.sessions;
        anyhow::ensure!(
            timeout_s.0 <= max_timeout_s.0,
            "sessions.timeout_s ({}) is above sessions.max_timeout_s ({})",
            timeout_s.0,
            max_timeout_s.0
        );
        anyhow::ensure!(
            self.tls.cert.is_some() == self.tls.key.is_some(),
            "tls.cert and tls.key must be set together"
        );
        anyhow::ensure!(
            self.network.upstream.is_some() || !self.network.upstream_resolves,
            "network.upstream_resolves needs network.upstream"
        );
        anyhow::ensure!(
            self.store.database_url.is_none() || self.store.blobs_url.is_some(),
            "store.database_url needs store.blobs_url, where every node finds checkpoints and files"
        );
        Tiers::checked(self.tiers.all())?;
        self.viewer.check()
    }
}
