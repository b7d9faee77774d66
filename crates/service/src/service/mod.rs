//! The service's front. Each use case is a method of [`Service`], and takes the proof of permission
//! that it needs. `saved`, `pausing`, `replay`, `code` and `fleet` add those that need their
//! private state.

mod acting;
mod auditing;
mod browsing;
mod callers;
mod code;
mod files;
mod finding;
mod keys;
mod lifecycle;
mod owner;
mod policy;
mod pruning;
mod secrets;
mod sessions;
mod startup;
mod status;
mod tools;
mod viewing;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use glovebox_browser::tabs;
use glovebox_egress::Egress;
use glovebox_sandbox::{Backend, MissingLayer, Pool};
use glovebox_store::Keyring;
use tokio::sync::{OnceCell, RwLock, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::acting::{Steps, observed};
pub use self::files::Folder;
pub(crate) use self::owner::Tenure;
use crate::access::{Access, Tenants};
use crate::admission::Admission;
use crate::archive::Archive;
use crate::audit::Audit;
use crate::browsers::Browsers;
use crate::code::Workshop;
use crate::files::Files;
use crate::fleet::Fleet;
use crate::metrics::Metrics;
use crate::records::Records;
use crate::secrets::Safe;
use crate::session::{Lasting, Live};
use crate::sharing::Houses;
use crate::viewing::Studio;
use crate::{Error, Settings};

/// A handle on the service.
#[derive(Clone)]
pub struct Service(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub settings: Settings,
    pub backend: Arc<dyn Backend>,
    pub egress: Egress,
    pub records: Records,
    pub files: Arc<Files>,
    pub studio: Arc<Studio>,
    pub workshop: Workshop,
    pub access: Access,
    pub fleet: Option<Fleet>,
    pub archive: Option<Archive>,
    pub tenants: Tenants,
    pub audit: Audit,
    pub keyring: Keyring,
    /// Keeps the versions of profiles in one order.
    pub saving: Semaphore,
    /// Bounds the machines that have come from disk only to end, and so have no place.
    pub last_looks: Semaphore,
    /// Read while a checkpoint's files are made or copied, and written to delete any.
    pub checkpointing: RwLock<()>,
    pub safe: Arc<Safe>,
    pub admission: Admission,
    /// Bounds the starts of sandboxes that are under way.
    starts: Arc<Semaphore>,
    pub metrics: Metrics,
    headless: Pool<Browsers>,
    full: Pool<Browsers>,
    pub houses: Houses,
    lastings: Mutex<HashMap<String, Arc<Lasting>>>,
    live: Mutex<HashMap<String, Arc<Live>>>,
    /// What the first browser said of itself, and the layers that it ran without.
    probed: (tabs::Version, Vec<MissingLayer>),
    protocol: OnceCell<String>,
    pub draining: CancellationToken,
    pub stopping: CancellationToken,
    /// The tasks of sessions, runs and kernels.
    pub sessions: TaskTracker,
}

impl Inner {
    pub fn tag(&self) -> &str {
        self.fleet.as_ref().map_or("", |fleet| &fleet.tag)
    }

    /// Succeeds outside a fleet, and in one while this node can renew its lease.
    pub fn check_lease(&self) -> Result<(), Error> {
        self.fleet.as_ref().map_or(Ok(()), Fleet::check)
    }
}
