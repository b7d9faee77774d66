//! What the server says of itself: its health, its figures and its browser.

use glovebox_browser::tabs;
use glovebox_sandbox::{MissingLayer, guest};
use tokio::time::timeout;

use super::{Inner, Service};
use crate::archive::Archive;
use crate::model::Status;
use crate::model::security::KeyScope;
use crate::{Error, KeyHolder};

impl Service {
    /// Succeeds while new sessions are taken.
    pub fn check_health(&self) -> Result<(), Error> {
        self.0.check_lease()?;
        if self.0.draining.is_cancelled() { Err(Error::Draining) } else { self.0.audit.check() }
    }

    /// What the default browser says of itself.
    pub fn browser_version(&self) -> &tabs::Version {
        &self.0.probed.0
    }

    /// The protections that this host cannot give.
    pub fn missing_layers(&self) -> &[MissingLayer] {
        &self.0.probed.1
    }

    /// The figures, in the OpenMetrics text format.
    pub fn metrics(&self, who: &KeyHolder) -> Result<String, Error> {
        who.key.need(KeyScope::Metrics)?;
        let Inner { settings, backend, headless, full, workshop, audit, metrics, .. } = &*self.0;
        let [running, paused] = self.0.count(|_| true);
        Ok(metrics.render(&[
            ("sessions_running", "Sessions that are running", running),
            ("sessions_paused", "Sessions that are paused", paused),
            ("sessions_max", "The most sessions, runs and kernels at once", settings.max_sessions),
            (
                "places_used",
                "Sessions, runs and kernels that hold a place",
                self.0.admission.used(),
            ),
            (
                "database_reachable",
                "Whether a node can renew its lease",
                self.0.check_lease().is_ok().into(),
            ),
            (
                "archive_backlog",
                "Ended sessions whose files wait for blob storage",
                self.0.archive.as_ref().map_or(0, Archive::backlog),
            ),
            ("pool_ready", "Browsers that are warm", headless.ready() + full.ready()),
            ("pool_size", "Browsers that should be warm", settings.pool),
            ("interpreters_ready", "Interpreters that are warm", workshop.ready()),
            (
                "memory_spare_bytes",
                "The memory that new sandboxes may take",
                usize::try_from(backend.spare_memory()).unwrap_or(usize::MAX),
            ),
            ("sandboxes_leaked", "Sandboxes that could not be reclaimed", backend.leaked()),
            (
                "audit_writable",
                "Whether the audit log can be written",
                audit.check().is_ok().into(),
            ),
        ]))
    }

    /// What the server runs on, and how full it is. Only the administrator counts others' sessions.
    pub fn status(&self, who: &KeyHolder) -> Status {
        let [sessions_running, sessions_paused] =
            self.0.count(|tenant| who.key.is_admins() || tenant == who.key.tenant.name);
        let share = who.rules().limits.sessions.filter(|_| !who.key.is_admins());
        let Inner { settings, backend, headless, full, probed, .. } = &*self.0;
        Status {
            node: self.0.fleet.as_ref().map(|_| self.0.records.store.node().into()),
            version: env!("CARGO_PKG_VERSION"),
            backend: backend.describe().name,
            isolation: backend.describe().isolation,
            emulated: backend.describe().emulated,
            missing_layers: probed.1.iter().map(Into::into).collect(),
            browser_version: probed.0.product.chars().take(100).collect(),
            sessions_running,
            sessions_paused,
            sessions_max: settings.max_sessions.min(share.unwrap_or(u32::MAX) as usize),
            pool_ready: headless.ready() + full.ready(),
            pool_size: settings.pool,
            draining: self.0.draining.is_cancelled(),
        }
    }

    /// The default browser's description of the DevTools protocol, as JSON.
    pub async fn protocol(&self) -> Result<&str, Error> {
        let Inner { settings, backend, protocol, .. } = &*self.0;
        // It is shown to everyone, so it comes from a sandbox that nobody has used.
        let read = async {
            let program = settings.default_browser.program(&**backend)?;
            let sandbox = backend.start(settings.browsers.shape).await.map_err(Error::internal)?;
            let text = guest::devtools_protocol(&*sandbox, program).await;
            sandbox.destroy().await;
            text.map_err(Error::internal)
        };
        let in_time = async || {
            timeout(settings.browsers.start_timeout, read).await.map_err(Error::internal)?
        };
        Ok(protocol.get_or_try_init(in_time).await?)
    }
}
