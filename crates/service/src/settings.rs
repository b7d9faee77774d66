//! What the operator decides. Each component is handed only its own part.

use std::path::PathBuf;
use std::time::Duration;

use glovebox_platform::admission::AdmissionSettings;
use glovebox_platform::audit::AuditSettings;
use glovebox_platform::cluster::FleetSettings;
use glovebox_platform::files::FileSettings;
use glovebox_platform::media::MediaSettings;
use glovebox_platform::secrets::SecretSettings;
use glovebox_platform::webhooks::WebhookSettings;
use glovebox_policy::tenant::TenantPolicies;
use glovebox_runs::CodeSettings;
use glovebox_sandbox::vm::SnapshotStore;
use glovebox_sessions::{PoolSettings, SavedSettings, SessionDefaults, ViewerSettings};

/// The settings of every component.
#[derive(Clone)]
pub struct Settings {
    /// How many sandboxes there may be, and how requests wait for one.
    pub admission: AdmissionSettings,
    /// What the audit log keeps.
    pub audit: AuditSettings,
    /// How code is run.
    pub code: CodeSettings,
    /// The options of a session that gives none.
    pub defaults: SessionDefaults,
    /// Where files are kept, and within what limits.
    pub files: FileSettings,
    /// With these settings, the server is a node of a fleet.
    pub fleet: Option<FleetSettings>,
    /// The file whose time of change tells the next server how long this one has run.
    pub heartbeat_file: PathBuf,
    /// Where recordings and thumbnails are kept, and within what limits.
    pub media: MediaSettings,
    /// Each tenant's rules, until they are reloaded.
    pub policy: TenantPolicies,
    /// How browsers are started, and how many are kept warm.
    pub pool: PoolSettings,
    /// How long the records of ended sessions are kept.
    pub retention: Duration,
    /// What is kept of profiles and checkpoints.
    pub saved: SavedSettings,
    /// How secrets are read and held.
    pub secrets: SecretSettings,
    /// Where paused machines are stored.
    pub snapshots: SnapshotStore,
    /// How people watch sessions.
    pub viewer: ViewerSettings,
    /// How events are posted to tenants' endpoints.
    pub webhooks: WebhookSettings,
}
