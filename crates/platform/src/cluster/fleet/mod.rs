//! This server as one node of a fleet: its lease, its peers, and its share of each tenant's slots.

mod lease;
mod requests;
mod roster;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use glovebox_api::ids::NODE_TAG_DIGITS;
use glovebox_api::{Error, Node};
use glovebox_link::Link;
use glovebox_policy::Isolation;
use glovebox_store::fleet::{Lease, NodeRegistration, NodeRow, Revisions};
use glovebox_store::{Keyring, Store};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::lease::{Contact, LeaseCommand};
pub use self::lease::{FleetSlot, LeaseTask};
pub use self::requests::{LONGEST_WAIT_FOR_CHANGE, PEER_REQUESTS, PeerRequest, PeerSessionInfo};
pub use self::roster::Peer;
use self::roster::Roster;
use crate::audit::sha256;

/// The waits between claims of a tenant's slot. A slot that another node has just freed shows in the
/// database a moment later.
const CLAIM_DELAYS_MS: [u64; 3] = [50, 250, 700];

/// How many other nodes a request is offered to.
const CANDIDATES: u32 = 4;

/// What the operator decides about a node.
#[derive(Clone, Debug)]
pub struct FleetSettings {
    /// Where the other nodes reach this node's link.
    pub address: SocketAddr,
    /// The id of this node's data folder.
    pub folder: String,
    /// How long a node counts as alive after its last renewal.
    pub lease: Duration,
}

impl FleetSettings {
    /// The time between renewals of a lease.
    pub fn renewal_interval(&self) -> Duration {
        self.lease / 6
    }
}

/// What a node tells the fleet of itself when it joins.
pub struct NodeOffer {
    /// The isolation of the node's sessions.
    pub isolation: Isolation,
    /// How many sessions, runs and kernels the node may have.
    pub slots: usize,
    /// The hash of the administrator's key, which all nodes must share.
    pub admin_key_hash: String,
}

/// Another node that takes work.
pub struct Candidate {
    /// The node.
    pub peer: Arc<Peer>,
    /// Whether the node had a free slot at its last report.
    pub has_room: bool,
}

/// This node's membership of a fleet.
pub struct Fleet {
    /// The operator's settings.
    pub settings: FleetSettings,
    /// This node's row in the database, and the queries about other nodes.
    pub lease: Lease,
    /// This node's end of the encrypted link between nodes.
    pub link: Link,
    /// The revisions of shared data that the last renewal saw.
    pub revisions: watch::Sender<Revisions>,
    /// Cancelled once the other nodes may take this one for dead.
    pub lost: CancellationToken,
    /// Cancelled when another node says that it has taken this one's lease.
    pub reaped: CancellationToken,
    tag: String,
    isolation: Isolation,
    roster: Roster,
    key_check: String,
    commands: mpsc::UnboundedSender<LeaseCommand>,
    contact: watch::Sender<Contact>,
}

fn tag_of(node: &str) -> String {
    sha256(node)[..NODE_TAG_DIGITS].into()
}

impl Fleet {
    /// Takes this node's lease. The caller must run the task that renews it. The node gets no work
    /// until it is [opened](Self::open).
    pub async fn join(
        settings: FleetSettings,
        store: &Store,
        keyring: &Keyring,
        offer: NodeOffer,
    ) -> Result<(Arc<Self>, LeaseTask), Error> {
        let link = Link::new(&*keyring.derive("link")?).map_err(Error::internal)?;
        let tag = tag_of(store.node());
        let key_check = keyring.derive(&format!("check of {}", offer.admin_key_hash))?;
        let key_check = hex::encode(&key_check[..8]);
        let registration = NodeRegistration {
            tag: &tag,
            folder: &settings.folder,
            address: &settings.address.to_string(),
            isolation: &offer.isolation.to_string(),
            software: env!("CARGO_PKG_VERSION"),
            key_check: &key_check,
            slots: offer.slots as u32,
        };
        let asked_at = Instant::now();
        let lease = store.join(registration, settings.lease).await.map_err(Error::internal)?;
        let (commands, inbox) = mpsc::unbounded_channel();
        let fleet = Arc::new(Self {
            contact: watch::Sender::new(Contact { renewed: asked_at, since: Some(asked_at) }),
            revisions: watch::Sender::default(),
            roster: Roster::default(),
            lost: CancellationToken::new(),
            reaped: CancellationToken::new(),
            isolation: offer.isolation,
            settings,
            lease,
            tag,
            link,
            key_check,
            commands,
        });
        Ok((Arc::clone(&fleet), LeaseTask::new(fleet, inbox)))
    }

    /// Has the other nodes send work to this one.
    pub async fn open(&self) -> Result<(), Error> {
        let (opened, answer) = oneshot::channel();
        let _ = self.commands.send(LeaseCommand::Open(opened));
        answer.await.map_err(|_| Error::DatabaseUnavailable)
    }

    /// Gives up the lease, so that nobody waits for it to expire.
    pub async fn leave(&self) {
        let (left, answer) = oneshot::channel();
        let _ = self.commands.send(LeaseCommand::Leave(left));
        let _ = answer.await;
        // The others are told even without the database, or this node's silence would have them
        // think themselves cut off.
        self.tell_all(&PeerRequest::Leaving { boot: self.lease.boot().into() }).await;
    }

    pub(super) fn tag(&self) -> &str {
        &self.tag
    }

    /// Succeeds while the database answers, and so this node may take work.
    pub fn check_lease(&self) -> Result<(), Error> {
        self.has_had_contact_for(Duration::ZERO).then_some(()).ok_or(Error::DatabaseUnavailable)
    }

    /// Whether to tell a node that has lost the database that this one still reaches it.
    pub fn reaches_database(&self) -> bool {
        let is_steady = self.contact.borrow().is_steady(self.settings.renewal_interval());
        is_steady && !self.lost.is_cancelled()
    }

    fn has_had_contact_for(&self, time: Duration) -> bool {
        let Contact { renewed, since } = *self.contact.borrow();
        renewed.elapsed() < self.settings.lease / 2
            && since.is_some_and(|since| since.elapsed() >= time)
            && !self.lost.is_cancelled()
    }

    /// Takes one of a tenant's slots, of which the whole fleet may hold `limit`.
    pub(crate) async fn claim_slot(
        &self,
        tenant: &str,
        limit: Option<u32>,
    ) -> Result<FleetSlot, Error> {
        let Some(limit) = limit else { return Ok(self.add_slot(tenant)) };
        let claim = || async {
            let (granted, answer) = oneshot::channel();
            let _ =
                self.commands.send(LeaseCommand::Claim { tenant: tenant.into(), limit, granted });
            let slot = answer.await.map_err(|_| Error::DatabaseUnavailable)?;
            slot.ok_or(Error::TenantOverCapacity(limit))
        };
        claim
            .retry(CLAIM_DELAYS_MS.map(Duration::from_millis).into_iter())
            .when(|error| matches!(error, Error::TenantOverCapacity(_)))
            .await
    }

    /// Takes one of a tenant's slots without checking any limit.
    pub(crate) fn add_slot(&self, tenant: &str) -> FleetSlot {
        let _ = self.commands.send(LeaseCommand::Add(tenant.into()));
        FleetSlot { tenant: tenant.into(), commands: self.commands.clone() }
    }

    /// The other node that has made `id`, while that node has a lease.
    pub fn owner(&self, id: &str) -> Option<Arc<Peer>> {
        self.roster.by_tag(id.get(id.len().checked_sub(NODE_TAG_DIGITS)?..)?)
    }

    /// Every other node that has a lease, in no order.
    pub fn peers(&self) -> Vec<Arc<Peer>> {
        self.roster.all()
    }

    /// A few other nodes that take work, the emptiest first. With `other_isolation`, only those whose
    /// isolation is not this node's.
    pub async fn candidates(&self, other_isolation: bool) -> Result<Vec<Candidate>, Error> {
        self.check_lease()?;
        let unlike = other_isolation.then(|| self.isolation.to_string());
        let max_silence = self.settings.renewal_interval() * 2;
        let rows = self.lease.least_loaded(unlike.as_deref(), max_silence, CANDIDATES).await?;
        let candidate = |row: NodeRow| {
            let peer = self.roster.by_tag(&row.tag)?;
            Some(Candidate { peer, has_room: row.slots_used < row.slots })
        };
        Ok(rows.into_iter().filter_map(candidate).collect())
    }

    /// The nodes that have a lease, by name.
    pub async fn nodes(&self) -> Result<Vec<Node>, Error> {
        let describe = |row: NodeRow| {
            Ok(Node {
                isolation: serde_json::from_value(row.isolation.into()).map_err(Error::internal)?,
                name: row.node,
                address: Some(row.address),
                version: row.software,
                places: row.slots as usize,
                places_used: row.slots_used as usize,
                takes_work: row.is_open && !row.is_late,
            })
        };
        self.lease.nodes().await?.into_iter().map(describe).collect()
    }

    /// Takes the leases that have expired. Returns when each dead node was last known to be alive.
    pub async fn reap(&self) -> Result<BTreeMap<String, i64>, Error> {
        // After an outage every lease has expired, and the living need time to renew theirs.
        if !self.has_had_contact_for(self.settings.lease) {
            return Ok(BTreeMap::new());
        }
        let dead = self.lease.reap().await?;
        if !dead.is_empty() {
            let names: Vec<_> = dead.keys().map(String::as_str).collect();
            tracing::warn!(nodes = names.join(", "), "leases have expired");
            // A node that has lost only the database may not know.
            let mut peers = self.roster.all();
            peers.retain(|peer| dead.contains_key(&peer.name));
            self.tell(&peers, &PeerRequest::Reaped).await;
            self.read_roster().await?;
        }
        Ok(dead)
    }
}
