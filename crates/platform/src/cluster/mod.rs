//! Whether this server stands alone or is one node of a fleet.

mod fleet;

use std::sync::Arc;

use glovebox_api::Error;
use glovebox_api::ids::new_id;

pub use self::fleet::{
    Candidate, Fleet, FleetSettings, FleetSlot, LONGEST_WAIT_FOR_CHANGE, LeaseTask, NodeOffer,
    PEER_REQUESTS, Peer, PeerRequest, PeerSessionInfo,
};

/// The servers that share this one's store.
#[derive(Clone)]
pub enum Cluster {
    /// This server is the only one.
    Single,
    /// This server is a node of a fleet.
    Fleet(Arc<Fleet>),
}

impl Cluster {
    /// The fleet, if there is one.
    pub fn fleet(&self) -> Option<&Fleet> {
        match self {
            Self::Single => None,
            Self::Fleet(fleet) => Some(fleet),
        }
    }

    /// What the ids that this node makes end with. It is empty on a single server.
    pub fn node_tag(&self) -> &str {
        self.fleet().map_or("", Fleet::tag)
    }

    /// An id for a session, a run or a kernel, from which any node can tell that it is this one's.
    pub fn new_id(&self, prefix: &str) -> String {
        new_id(prefix) + self.node_tag()
    }

    /// Whether a node of this one's name has made `id`.
    pub fn is_own(&self, id: &str) -> bool {
        id.ends_with(self.node_tag())
    }

    /// The other node that has made `id`, while that node has a lease.
    pub fn owner(&self, id: &str) -> Option<Arc<Peer>> {
        self.fleet()?.owner(id)
    }

    /// Succeeds on a single server, and in a fleet while this node can renew its lease.
    pub fn check_lease(&self) -> Result<(), Error> {
        self.fleet().map_or(Ok(()), Fleet::check_lease)
    }

    /// Whether the other nodes may take this one for dead.
    pub fn has_lost_lease(&self) -> bool {
        self.fleet().is_some_and(|fleet| fleet.lost.is_cancelled())
    }

    /// Returns once each node that answers has read a key, a secret or a tool that was just stored.
    /// Any other node reads it after its next renewal.
    pub async fn announce_change(&self) {
        if let Self::Fleet(fleet) = self {
            fleet.tell_all(&PeerRequest::Changes).await;
        }
    }
}
