//! What the operator decides about sessions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use glovebox_browser::Patience;
use glovebox_policy::tenant::Limits;
use glovebox_protocol::GuestFile;
use glovebox_sandbox::Shape;

use crate::model::Browser;

/// The service's settings.
#[derive(Clone)]
pub struct Settings {
    /// The most sessions at once. Warm browsers come on top.
    pub max_sessions: usize,
    /// How many browsers of the default kind are kept warm.
    pub pool: usize,
    /// How many requests may wait for a place.
    pub queue: usize,
    /// How long each may wait.
    pub queue_wait: Duration,
    /// A session's lifetime in seconds, unless it asks for another.
    pub timeout_s: u32,
    /// How long it may go unused, unless it asks otherwise.
    pub idle_timeout_s: u32,
    /// How long the records of ended sessions are kept.
    pub retention: Duration,
    /// Each tenant's rules, until they are reloaded.
    pub policy: glovebox_policy::tenant::Policy,
    /// What the audit log keeps.
    pub audit: crate::AuditSettings,
    /// How secrets are read and held.
    pub secrets: crate::SecretSettings,
    /// Where sessions' files are kept, and within what limits.
    pub files: crate::FileSettings,
    /// What is kept of profiles and checkpoints.
    pub saved: crate::SavedSettings,
    /// Where paused machines are.
    pub cellar: glovebox_sandbox::vm::Cellar,
    /// The files of each extension that sessions may load, by its name.
    pub extensions: BTreeMap<String, Arc<[GuestFile]>>,
    /// How code is run.
    pub code: crate::CodeSettings,
    /// How people watch.
    pub viewer: crate::ViewerSettings,
    /// Where recordings and thumbnails are kept, and within what limits.
    pub media: crate::MediaSettings,
    /// The browser of a session that names none.
    pub default_browser: Browser,
    /// How browsers are started.
    pub browsers: BrowserSettings,
    /// Where files go that outlast their sessions, if not only to this host's disk.
    pub blobs: Option<glovebox_store::blobs::Blobs>,
    /// Makes it a node of a fleet.
    pub fleet: Option<crate::FleetSettings>,
}

/// How browsers are started.
#[derive(Clone, Debug)]
pub struct BrowserSettings {
    /// The resources of each.
    pub shape: Shape,
    /// Switches besides our own.
    pub args: Vec<String>,
    /// Files for its home.
    pub files: Vec<GuestFile>,
    /// The deadline for a sandbox and its browser together.
    pub start_timeout: Duration,
    /// How long clients and the browser may keep each other waiting.
    pub patience: Patience,
}

impl BrowserSettings {
    /// The same, with a tenant's resources.
    pub(crate) fn within(&self, limits: Limits) -> Self {
        let Limits { memory_mb, cpus, processes, disk_mb, .. } = limits;
        Self { shape: Shape { memory_mb, cpus, processes, disk_mb, ..self.shape }, ..self.clone() }
    }
}
