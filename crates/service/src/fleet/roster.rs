//! The other nodes, as this one last read them. Requests find their way by it, with no query.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use super::Fleet;
use crate::{Error, lock};

/// One process of another node.
#[derive(Debug)]
pub struct Peer {
    /// The node's name.
    pub name: String,
    /// The address of its link.
    pub address: SocketAddr,
    /// Cancelled once it has no lease.
    pub gone: CancellationToken,
    /// Names its process.
    pub boot: String,
}

pub struct Roster {
    by_tag: Mutex<HashMap<String, Arc<Peer>>>,
    /// Keeps an older reading from replacing a newer one.
    reading: tokio::sync::Semaphore,
}

impl Default for Roster {
    fn default() -> Self {
        Self { by_tag: Mutex::default(), reading: tokio::sync::Semaphore::new(1) }
    }
}

impl Roster {
    pub fn by_tag(&self, tag: &str) -> Option<Arc<Peer>> {
        lock(&self.by_tag).get(tag).cloned()
    }

    pub fn forget(&self, boot: &str) {
        lock(&self.by_tag)
            .extract_if(|_, peer| peer.boot == boot)
            .for_each(|(_, peer)| peer.gone.cancel());
    }

    /// In no order.
    pub fn all(&self) -> Vec<Arc<Peer>> {
        lock(&self.by_tag).values().cloned().collect()
    }
}

impl Fleet {
    pub(super) async fn read_roster(&self) -> Result<(), Error> {
        let _alone = self.roster.reading.acquire().await;
        let rows = self.lease.nodes().await?;
        let mut peers = lock(&self.roster.by_tag);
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
