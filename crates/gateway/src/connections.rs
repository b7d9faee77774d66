//! Decides which HTTP connection to close when a listener is full. It does no I/O.
//!
//! Anyone can open a connection and leave its request half sent. So a full listener does not make
//! new clients wait: it closes the oldest connection that has never shown a credential, or else the
//! one that has been idle for longest. One that is answering a known caller is never closed.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

/// The open connections of one listener.
pub struct Connections {
    slots: Arc<Semaphore>,
    closable: Mutex<Closable>,
    became_closable: Notify,
}

/// The connections that may be closed, in the order in which they would be.
#[derive(Default)]
struct Closable {
    queue: BTreeMap<Rank, CancellationToken>,
    next_serial: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Anonymous(u64),
    Idle(u64),
}

/// One open connection. Dropping it frees its slot.
pub struct ConnectionSlot {
    connections: Arc<Connections>,
    /// The connection's position in the queue, which it has unless it is answering a known caller.
    rank: Mutex<Option<Rank>>,
    evicted: CancellationToken,
    _permit: OwnedSemaphorePermit,
}

/// Keeps a connection from being closed while its request is answered.
pub struct InUse(Arc<ConnectionSlot>);

impl Connections {
    pub fn new(max: usize) -> Arc<Self> {
        Arc::new(Self {
            slots: Arc::new(Semaphore::new(max)),
            closable: Mutex::default(),
            became_closable: Notify::new(),
        })
    }

    /// Takes a slot for a new connection. It waits only while every slot is in use by known callers.
    pub async fn admit(self: &Arc<Self>) -> Option<Arc<ConnectionSlot>> {
        let eviction = async {
            while !self.evict_one() {
                self.became_closable.notified().await;
            }
            std::future::pending().await
        };
        let permit = match Arc::clone(&self.slots).try_acquire_owned() {
            Ok(permit) => permit,
            Err(_) => tokio::select! {
                permit = Arc::clone(&self.slots).acquire_owned() => permit.ok()?,
                never = eviction => never,
            },
        };
        let slot = ConnectionSlot {
            connections: Arc::clone(self),
            rank: Mutex::default(),
            evicted: CancellationToken::new(),
            _permit: permit,
        };
        slot.enqueue(Rank::Anonymous);
        Some(Arc::new(slot))
    }

    /// Has the first connection of the queue close, and says whether there was one.
    pub fn evict_one(&self) -> bool {
        let first = self.closable.lock().queue.pop_first();
        first.map(|(_, evicted)| evicted.cancel()).is_some()
    }
}

impl ConnectionSlot {
    /// Waits until the connection must close to make room.
    pub async fn evicted(&self) {
        self.evicted.cancelled().await;
    }

    pub fn begin_request(self: &Arc<Self>) -> InUse {
        self.dequeue();
        InUse(Arc::clone(self))
    }

    fn enqueue(&self, rank: fn(u64) -> Rank) {
        self.dequeue();
        let mut closable = self.connections.closable.lock();
        let rank = rank(closable.next_serial);
        closable.next_serial += 1;
        closable.queue.insert(rank, self.evicted.clone());
        *self.rank.lock() = Some(rank);
        self.connections.became_closable.notify_one();
    }

    fn dequeue(&self) {
        let rank = self.rank.lock().take();
        if let Some(rank) = rank {
            self.connections.closable.lock().queue.remove(&rank);
        }
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        self.dequeue();
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        self.0.enqueue(Rank::Idle);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn anonymous_connections_go_first_then_idle_ones_and_busy_ones_never() {
        let connections = Connections::new(4);
        let slots = [(); 4].map(|()| connections.admit().now_or_never().unwrap().unwrap());
        let _busy = slots[0].begin_request();
        drop(slots[1].begin_request());
        let evicted = || slots.each_ref().map(|slot| slot.evicted.is_cancelled());

        assert!(connections.admit().now_or_never().is_none());
        assert_eq!(evicted(), [false, false, true, false]);
        assert!(connections.evict_one());
        assert_eq!(evicted(), [false, false, true, true]);
        assert!(connections.evict_one());
        assert!(!connections.evict_one());
        assert_eq!(evicted(), [false, true, true, true]);
    }
}
