//! Stores each of a session's hosts or routes, the first time that it comes up.

use std::collections::HashSet;
use std::hash::Hash;

use tokio::sync::watch;

/// Stores one item about a session.
pub type StoreFn<T> = Box<dyn Fn(&T) + Send + Sync>;

/// The distinct items that have come up in one session, up to a limit.
pub struct Distinct<T> {
    /// This set has one entry more than `limit` once some have been left out.
    seen: watch::Sender<HashSet<T>>,
    limit: usize,
    store: StoreFn<T>,
}

impl<T: Eq + Hash> Distinct<T> {
    pub fn new(limit: usize, store: StoreFn<T>) -> Self {
        Self { seen: watch::Sender::default(), limit, store }
    }

    /// Stores an item if it is new, and returns whether it is the first that is left out.
    pub fn add(&self, item: T) -> bool {
        let mut is_first_left_out = false;
        self.seen.send_if_modified(|seen| {
            if seen.len() > self.limit || seen.contains(&item) {
                return false;
            }
            is_first_left_out = seen.len() == self.limit;
            if !is_first_left_out {
                (self.store)(&item);
            }
            seen.insert(item)
        });
        is_first_left_out
    }

    pub fn watch(&self) -> watch::Receiver<HashSet<T>> {
        self.seen.subscribe()
    }
}
