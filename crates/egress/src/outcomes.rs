//! Remembers what the proxy has met at each destination, which a browser behind it cannot know.

use std::collections::HashMap;
use std::net::SocketAddr;

use glovebox_policy::network::{Destination, Failure};
use parking_lot::Mutex;

/// The most destinations that are remembered. The oldest makes room for a new one.
const MAX_DESTINATIONS: usize = 1024;

/// The latest outcome for each of a session's destinations.
#[derive(Default)]
pub struct Outcomes(Mutex<Table>);

/// What the proxy has met at one destination.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    /// The address of the latest connection. Behind another proxy, it is that proxy's.
    pub address: Option<SocketAddr>,
    /// Why the latest attempt to connect has failed, if it has.
    pub failure: Option<Failure>,
    /// Whether a request has been denied since the latest connection.
    pub was_denied: bool,
}

#[derive(Default)]
struct Table {
    clock: u64,
    entries: HashMap<Destination, Entry>,
}

#[derive(Default)]
struct Entry {
    outcome: Outcome,
    used_at: u64,
}

impl Outcomes {
    /// Returns what is known of `to`.
    pub fn get(&self, to: &Destination) -> Outcome {
        self.0.lock().entries.get(to).map(|entry| entry.outcome).unwrap_or_default()
    }

    pub(crate) fn update(&self, to: &Destination, change: impl FnOnce(&mut Outcome)) {
        let Table { clock, entries } = &mut *self.0.lock();
        if entries.len() >= MAX_DESTINATIONS && !entries.contains_key(to) {
            let oldest = entries.values().map(|entry| entry.used_at).min();
            entries.retain(|_, entry| Some(entry.used_at) != oldest);
        }
        *clock += 1;
        let entry = entries.entry(to.clone()).or_default();
        entry.used_at = *clock;
        change(&mut entry.outcome);
    }
}
