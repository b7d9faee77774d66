//! Decides whether a new sandbox may start. Each needs one of its tenant's slots and one of the
//! server's.

mod server;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use glovebox_api::Error;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;

use self::server::ServerSlots;
pub use self::server::{ExpectedClient, Slot};
use crate::access::{AdmissionMode, KeyHolder, Tenant};
use crate::audit::Audit;
use crate::cluster::{Cluster, FleetSlot};
use crate::metrics::Metrics;

/// How long a request waits for one of its tenant's slots. A run answers a moment before its own slot
/// is free, so the next run must not be refused at once.
const TENANT_SLOT_TIMEOUT: Duration = Duration::from_secs(1);

/// What the operator decides about admission.
#[derive(Clone, Copy, Debug)]
pub struct AdmissionSettings {
    /// The most sessions, runs and kernels at once. Warm sandboxes are not counted.
    pub max_slots: usize,
    /// How many requests may wait for a slot.
    pub queue: usize,
    /// How long each of them may wait.
    pub queue_wait: Duration,
}

/// Hands out slots.
#[derive(Clone)]
pub struct Admission {
    max_slots: usize,
    server: Arc<ServerSlots>,
    /// How many slots each tenant holds. A fleet keeps this count in its database instead.
    held_by_tenant: Arc<Mutex<HashMap<String, watch::Sender<u32>>>>,
    audit: Audit,
    cluster: Cluster,
    metrics: Metrics,
}

/// The two slots of one sandbox, which are free again when this is dropped.
pub struct Slots {
    /// The slot that counts toward the tenant's limit.
    pub tenant: TenantSlot,
    /// The slot that counts toward the server's limit. A sandbox that is on disk has none.
    pub server: Option<Slot>,
}

/// One of a tenant's slots, which is free again when this is dropped.
pub enum TenantSlot {
    /// A single server counts it in memory.
    Local(watch::Sender<u32>),
    /// A fleet counts it in the database.
    Fleet(FleetSlot),
}

impl Drop for TenantSlot {
    fn drop(&mut self) {
        if let Self::Local(held) = self {
            held.send_modify(|count| *count -= 1);
        }
    }
}

impl Admission {
    /// `spare_memory` tells how many more bytes all sandboxes may take.
    pub fn new(
        settings: AdmissionSettings,
        spare_memory: impl Fn() -> u64 + Send + Sync + 'static,
        audit: Audit,
        cluster: Cluster,
        metrics: Metrics,
    ) -> Self {
        let AdmissionSettings { max_slots, queue, queue_wait } = settings;
        let server = Arc::new(ServerSlots::new(max_slots, queue, queue_wait, spare_memory));
        Self { max_slots, server, held_by_tenant: Arc::default(), audit, cluster, metrics }
    }

    /// How many slots the server has.
    pub fn max_slots(&self) -> usize {
        self.max_slots
    }

    /// How many of the server's slots are taken.
    pub fn used_slots(&self) -> usize {
        self.server.used()
    }

    /// Notes a client that will want a slot later, for as long as the result lives.
    pub fn expect_client(&self) -> ExpectedClient {
        self.server.expect()
    }

    /// Succeeds if a slot would be left once each expected client has one.
    pub fn check_has_spare(&self) -> Result<(), Error> {
        self.server.check_has_spare()
    }

    /// Takes the slots of a new sandbox.
    pub async fn admit(&self, caller: &KeyHolder) -> Result<Slots, Error> {
        self.audit.check()?;
        self.cluster.check_lease()?;
        // A request that will go to another node must not wait for a tenant's slot here first.
        let fails_fast = caller.admission_mode == AdmissionMode::FailFast;
        let taken = fails_fast.then(|| self.server.take_now()).transpose()?;
        let tenant = self.take_tenant_slot(&caller.key().tenant).await?;
        let server = match taken {
            Some(slot) => slot,
            None => self.server.take().await?,
        };
        Ok(Slots { tenant, server: Some(server) })
    }

    /// Checks that a paused sandbox may run again. If it is on disk, it takes a server's slot again.
    pub async fn readmit(&self, slots: &Slots) -> Result<Option<Slot>, Error> {
        self.audit.check()?;
        match slots.server {
            Some(_) => Ok(None),
            None => self.server.take().await.map(Some),
        }
    }

    /// The slots of a sandbox that an earlier server admitted and then paused on disk.
    pub fn restore(&self, tenant: &Tenant) -> Slots {
        let tenant = match &self.cluster {
            Cluster::Fleet(fleet) => TenantSlot::Fleet(fleet.add_slot(&tenant.name)),
            Cluster::Single => {
                let held = self.held_by(tenant);
                held.send_modify(|count| *count += 1);
                TenantSlot::Local(held)
            }
        };
        Slots { tenant, server: None }
    }

    /// Counts a refusal in the metrics, unless the request now goes on to another node.
    pub fn count_refusal(&self, caller: &KeyHolder, error: &Error) {
        if caller.admission_mode != AdmissionMode::FailFast || !error.may_retry_elsewhere() {
            self.metrics.refused(error.code());
        }
    }

    async fn take_tenant_slot(&self, tenant: &Tenant) -> Result<TenantSlot, Error> {
        let limit = tenant.rules().limits.sessions;
        if let Cluster::Fleet(fleet) = &self.cluster {
            return fleet.claim_slot(&tenant.name, limit).await.map(TenantSlot::Fleet);
        }
        let limit = limit.unwrap_or(u32::MAX);
        let held = self.held_by(tenant);
        let mut changes = held.subscribe();
        let take_one = |count: &mut u32| {
            let has_room = *count < limit;
            *count += u32::from(has_room);
            has_room
        };
        let take = async {
            while !held.send_if_modified(take_one) {
                let _ = changes.changed().await;
            }
            TenantSlot::Local(held)
        };
        timeout(TENANT_SLOT_TIMEOUT, take).await.map_err(|_| Error::TenantOverCapacity(limit))
    }

    fn held_by(&self, tenant: &Tenant) -> watch::Sender<u32> {
        self.held_by_tenant.lock().entry(tenant.name.clone()).or_default().clone()
    }
}
