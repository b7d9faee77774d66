//! The other nodes, as this one last read them. Requests find their way by it, with no query.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use glovebox_api::Error;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Fleet;

/// One process of another node.
#[derive(Debug)]
pub struct Peer {
    /// The node's name.
    pub name: String,
    /// The address of the node's link.
    pub address: SocketAddr,
    /// Cancelled once the node has no lease.
    pub gone: CancellationToken,
    /// The name of the node's present process.
    pub boot: String,
}

#[derive(Default)]
pub struct Roster {
    by_tag: Mutex<HashMap<String, Arc<Peer>>>,
    /// Keeps an older reading from replacing a newer one.
    reading: tokio::sync::Mutex<()>,
}

impl Roster {
    pub fn by_tag(&self, tag: &str) -> Option<Arc<Peer>> {
        self.by_tag.lock().get(tag).cloned()
    }

    /// Every peer, in no order.
    pub fn all(&self) -> Vec<Arc<Peer>> {
        self.by_tag.lock().values().cloned().collect()
    }
}

impl Fleet {
    /// Drops the peer whose process has this name, because it has said that it is leaving.
    pub fn forget_peer(&self, boot: &str) {
        for (_, peer) in self.roster.by_tag.lock().extract_if(|_, peer| peer.boot == boot) {
            peer.gone.cancel();
        }
    }

    /// Reads the list of nodes from the database again.
    pub async fn read_roster(&self) -> Result<(), Error> {
        let _reading = self.roster.reading.lock().await;
        let rows = self.lease.nodes().await?;
        let mut peers = self.roster.by_tag.lock();
        let mut earlier = std::mem::take(&mut *peers);
        for row in rows.into_iter().filter(|row| row.tag != self.tag) {
            let Ok(address) = row.address.parse() else { continue };
            let is_same = earlier.get(&row.tag).is_some_and(|peer| peer.boot == row.boot);
            let known = is_same.then(|| earlier.remove(&row.tag)).flatten();
            let peer = known.unwrap_or_else(|| {
                tracing::info!(node = row.node, %address, "a node has joined");
                if row.key_check != self.key_check {
                    tracing::warn!(
                        node = row.node,
                        "a node has another administrator's key; give all the same GLOVEBOX_API_KEY"
                    );
                }
                Arc::new(Peer {
                    name: row.node,
                    address,
                    gone: CancellationToken::new(),
                    boot: row.boot,
                })
            });
            peers.insert(row.tag, peer);
        }
        for peer in earlier.values() {
            tracing::info!(node = peer.name, "a node has gone");
            peer.gone.cancel();
        }
        Ok(())
    }
}
