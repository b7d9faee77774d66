//! Stores each destination that a session connects to, the first time that it does.

use std::collections::HashSet;

use tokio::sync::watch;

/// The most destinations that are stored for one session.
pub const MAX_HOSTS: usize = 1000;

type StoreHost = Box<dyn Fn(&str, u16) + Send + Sync>;

/// The destinations that one session has connected to.
pub struct ReachedHosts {
    /// Has one entry more than [`MAX_HOSTS`] once some have been left out.
    seen: watch::Sender<HashSet<(String, u16)>>,
    store: StoreHost,
}

impl ReachedHosts {
    pub fn new(store: impl Fn(&str, u16) + Send + Sync + 'static) -> Self {
        Self { seen: watch::Sender::default(), store: Box::new(store) }
    }

    /// Stores a destination if it is new, and returns whether it is the first that is left out.
    pub fn add(&self, host: &str, port: u16) -> bool {
        let mut is_first_left_out = false;
        self.seen.send_if_modified(|seen| {
            let is_new = seen.len() <= MAX_HOSTS && seen.insert((host.into(), port));
            is_first_left_out = is_new && seen.len() > MAX_HOSTS;
            if is_new && !is_first_left_out {
                (self.store)(host, port);
            }
            is_new
        });
        is_first_left_out
    }

    pub fn watch(&self) -> watch::Receiver<HashSet<(String, u16)>> {
        self.seen.subscribe()
    }
}
