//! This server as one node of a fleet: its lease, its peers, and its share of each tenant's places.

mod duties;
mod errands;
mod keeper;
mod roster;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use glovebox_link::Link;
use glovebox_policy::Isolation;
use glovebox_store::fleet::{Applicant, Lease, Revisions};
use glovebox_store::{Keyring, Store};
use serde_json::json;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

pub use self::errands::{ERRANDS, Errand};
pub use self::keeper::Ticket;
use self::keeper::{Contact, Order};
pub use self::roster::Peer;
use self::roster::Roster;
use crate::access::Footing;
use crate::audit::sha256;
use crate::ids::TAG_DIGITS;
use crate::model::Node;
use crate::{Error, Expected, KeyHash, KeyHolder, Service};

/// The waits between claims of a tenant's place. One that another node has just freed shows a moment
/// later.
const CLAIM_PAUSES_MS: [u64; 4] = [0, 50, 250, 700];

/// How many other nodes a request is offered to.
const CANDIDATES: u32 = 4;

/// What the operator decides about a node.
#[derive(Clone, Debug)]
pub struct FleetSettings {
    /// Where the other nodes reach its link.
    pub address: SocketAddr,
    /// Names its data folder.
    pub folder: String,
    /// How long it counts as alive after its last word to the database.
    pub lease: Duration,
}

impl FleetSettings {
    /// The time between renewals of a lease.
    pub fn beat(&self) -> Duration {
        self.lease / 6
    }
}

pub struct Fleet {
    settings: FleetSettings,
    pub lease: Lease,
    pub tag: String,
    link: Link,
    roster: Roster,
    key_check: String,
    orders: mpsc::UnboundedSender<Order>,
    contact: watch::Sender<Contact>,
    revisions: watch::Sender<Revisions>,
    /// The revision of tenants that is in memory, and the turn to read a later one.
    loaded: (watch::Sender<i64>, Semaphore),
    /// Cancelled once the others may take it for dead.
    pub lost: CancellationToken,
    /// Cancelled when one says that it has.
    reaped: CancellationToken,
}

/// Where its keeper hears of places.
pub type Orders = mpsc::UnboundedReceiver<Order>;

fn tag_of(node: &str) -> String {
    sha256(node)[..TAG_DIGITS].into()
}

impl Fleet {
    /// Takes this node's lease. It gets no work until it has [`opened`](Service::open_to_fleet).
    pub async fn join(
        settings: FleetSettings,
        (store, keyring): (&Store, &Keyring),
        admin: &KeyHash,
        (isolation, places): (Isolation, usize),
    ) -> Result<(Self, Orders), Error> {
        let link = Link::new(&*keyring.derive("link")?).map_err(Error::internal)?;
        let (tag, key_check) = (
            tag_of(store.node()),
            hex::encode(&keyring.derive(&format!("check of {admin}"))?[..8]),
        );
        let applicant = Applicant {
            tag: &tag,
            folder: &settings.folder,
            address: &settings.address.to_string(),
            isolation: &isolation.to_string(),
            software: env!("CARGO_PKG_VERSION"),
            key_check: &key_check,
            places: places as u32,
        };
        let (asked, (orders, inbox)) = (Instant::now(), mpsc::unbounded_channel());
        let lease = store.join(applicant, settings.lease).await.map_err(Error::internal)?;
        let fleet = Self {
            contact: watch::Sender::new(Contact { renewed: asked, since: Some(asked) }),
            revisions: watch::Sender::default(),
            loaded: (watch::Sender::default(), Semaphore::new(1)),
            roster: Roster::default(),
            lost: CancellationToken::new(),
            reaped: CancellationToken::new(),
            settings,
            lease,
            tag,
            link,
            key_check,
            orders,
        };
        Ok((fleet, inbox))
    }

    /// Succeeds while the database answers, and so this node may take work.
    pub fn check(&self) -> Result<(), Error> {
        self.has_had_contact_for(Duration::ZERO).then_some(()).ok_or(Error::DatabaseUnavailable)
    }

    fn has_had_contact_for(&self, time: Duration) -> bool {
        let Contact { renewed, since } = *self.contact.borrow();
        renewed.elapsed() < self.settings.lease / 2
            && since.is_some_and(|since| since.elapsed() >= time)
            && !self.lost.is_cancelled()
    }

    /// One of a tenant's places, of which the fleet may hold `most`.
    pub async fn claim(&self, tenant: &str, most: Option<u32>) -> Result<Ticket, Error> {
        let Some(most) = most else { return Ok(self.keep(tenant)) };
        for pause in CLAIM_PAUSES_MS {
            if pause > 0 {
                sleep(Duration::from_millis(pause)).await;
            }
            let (granted, answer) = oneshot::channel();
            let _ = self.orders.send(Order::Claim { tenant: tenant.into(), most, granted });
            if let Some(ticket) = answer.await.map_err(|_| Error::DatabaseUnavailable)? {
                return Ok(ticket);
            }
        }
        Err(Error::OverShare(most))
    }

    /// One that needs no leave.
    pub fn keep(&self, tenant: &str) -> Ticket {
        let _ = self.orders.send(Order::Add(tenant.into()));
        Ticket { tenant: tenant.into(), orders: self.orders.clone() }
    }

    /// Whether `id` was made by a node of this name.
    pub fn is_own(&self, id: &str) -> bool {
        id.ends_with(&self.tag)
    }

    /// The other node that made `id`, while that has a lease.
    pub fn owner(&self, id: &str) -> Option<Arc<Peer>> {
        self.roster.by_tag(id.get(id.len().checked_sub(TAG_DIGITS)?..)?)
    }
}

impl Service {
    /// This node's end of the link, if it is in a fleet.
    pub fn link(&self) -> Option<&Link> {
        self.0.fleet.as_ref().map(|fleet| &fleet.link)
    }

    /// What the ids that this node makes end with. Outside a fleet it is empty.
    pub fn tag(&self) -> &str {
        self.0.tag()
    }

    /// The other node that has the session, run, kernel or MCP client `id`, while that has a lease.
    pub fn owner(&self, id: &str) -> Option<Arc<Peer>> {
        self.0.fleet.as_ref()?.owner(id)
    }

    /// A few other nodes that take work, each with whether it has room. With `unlike_this`, only
    /// those with another isolation than this one's.
    pub async fn candidates(&self, unlike_this: bool) -> Result<Vec<(Arc<Peer>, bool)>, Error> {
        let Some(fleet) = &self.0.fleet else { return Ok(Vec::new()) };
        fleet.check()?;
        let unlike = unlike_this.then(|| self.0.backend.describe().isolation.to_string());
        let rows = fleet
            .lease
            .roomiest(unlike.as_deref(), fleet.settings.beat() * 2, CANDIDATES)
            .await?
            .into_iter();
        Ok(rows
            .filter_map(|row| Some((fleet.roster.by_tag(&row.tag)?, row.places_used < row.places)))
            .collect())
    }

    /// Whether `boot` names this process.
    pub fn is_called(&self, boot: &[u8]) -> bool {
        self.0.fleet.as_ref().is_some_and(|fleet| fleet.lease.boot().as_bytes() == boot)
    }

    /// Notes a client that will want a browser later, for as long as the result lives.
    pub fn expect_session(&self) -> Expected {
        self.0.admission.expect()
    }

    /// Refuses a hasty caller who will want a browser later, if it could not have one now.
    pub fn check_has_room(&self, who: &KeyHolder) -> Result<(), Error> {
        if who.footing == Footing::Hasty {
            self.check_health()?;
            self.0.settings.default_browser.program(&*self.0.backend)?;
            self.0.admission.check_has_spare()?;
        }
        Ok(())
    }

    /// The nodes that have a lease, by name. Outside a fleet it is this server alone.
    pub async fn nodes(&self, who: &KeyHolder) -> Result<Vec<Node>, Error> {
        who.key.need_admin()?;
        let Some(fleet) = &self.0.fleet else {
            return Ok(vec![Node {
                name: self.0.records.store.node().into(),
                address: None,
                version: env!("CARGO_PKG_VERSION").into(),
                isolation: self.0.backend.describe().isolation,
                places: self.0.settings.max_sessions,
                places_used: self.0.admission.used(),
                takes_work: self.check_health().is_ok(),
            }]);
        };
        let describe = |row: glovebox_store::fleet::NodeRow| {
            Ok(Node {
                isolation: serde_json::from_value(json!(row.isolation)).map_err(Error::internal)?,
                name: row.node,
                address: Some(row.address),
                version: row.software,
                places: row.places as usize,
                places_used: row.places_used as usize,
                takes_work: row.is_open && !row.is_late,
            })
        };
        fleet.lease.nodes().await?.into_iter().map(describe).collect()
    }

    /// Has the other nodes send requests to this one, whose link is now being served.
    pub async fn open_to_fleet(&self) -> Result<(), Error> {
        let Some(fleet) = &self.0.fleet else { return Ok(()) };
        fleet.read_roster().await?;
        fleet.tell_all(&Errand::Roster).await;
        self.0.read_changes(fleet).await?;
        let (opened, answer) = oneshot::channel();
        let _ = fleet.orders.send(Order::Open(opened));
        answer.await.map_err(|_| Error::DatabaseUnavailable)
    }

    /// Waits until this node has lost its lease. Its sessions are then ending.
    pub async fn lost(&self) {
        match &self.0.fleet {
            Some(fleet) => fleet.lost.cancelled().await,
            None => std::future::pending().await,
        }
    }

    /// After that, waits until the audit records that it has held back are stored.
    pub async fn settle(&self) {
        self.drain().await;
        self.0.audit.flush().await;
        self.0.audit.recovered().await;
    }
}
