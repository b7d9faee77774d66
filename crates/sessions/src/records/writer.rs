//! The one task that stores sessions' events and changes of state, so that no session waits for the
//! database. What cannot be stored now is stored later.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use glovebox_store::{Error, NewEnd, SessionUpdate, Store};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

/// The most new updates in one transaction.
const BATCH: usize = 256;

const RETRY_DELAY: Duration = Duration::from_millis(500);

enum Message {
    Update(SessionUpdate),
    /// Dropped once everything before it is stored, or has to wait for the database.
    Barrier(oneshot::Sender<()>),
}

/// The changes of one session's state that are not in the database yet.
#[derive(Clone, Default)]
pub struct Unstored {
    pub is_paused: Option<bool>,
    pub end: Option<NewEnd>,
    /// How many such updates wait.
    count: usize,
}

/// A handle on the task.
///
/// The queue is bounded, because each session stores a limited number of events, and no session starts
/// while the database cannot be written.
#[derive(Clone)]
pub struct Writer {
    messages: mpsc::UnboundedSender<Message>,
    unstored: Arc<Mutex<HashMap<String, Unstored>>>,
}

impl Writer {
    pub fn start(store: Store) -> Self {
        let (messages, inbox) = mpsc::unbounded_channel();
        let unstored = Arc::default();
        tokio::spawn(keep_writing(store, inbox, Arc::clone(&unstored)));
        Self { messages, unstored }
    }

    /// Queues an update. Updates are stored in order, so whoever sees an end sees all events before it.
    pub fn send(&self, update: SessionUpdate) {
        let mut unstored = self.unstored.lock();
        if let Some(id) = session_of_state_change(&update) {
            let waiting = unstored.entry(id.into()).or_default();
            waiting.count += 1;
            match &update {
                SessionUpdate::Paused { is_paused, .. } => waiting.is_paused = Some(*is_paused),
                SessionUpdate::End(end) => _ = waiting.end.get_or_insert_with(|| end.clone()),
                _ => {}
            }
        }
        let _ = self.messages.send(Message::Update(update));
    }

    /// Waits until everything sent so far is stored, or has to wait for the database.
    pub async fn flush(&self) {
        let (barrier, passed) = oneshot::channel();
        let _ = self.messages.send(Message::Barrier(barrier));
        let _ = passed.await;
    }

    /// The changes of state that wait to be stored, by session.
    pub fn unstored(&self) -> HashMap<String, Unstored> {
        self.unstored.lock().clone()
    }
}

fn session_of_state_change(update: &SessionUpdate) -> Option<&str> {
    match update {
        SessionUpdate::Paused { session_id, .. }
        | SessionUpdate::End(NewEnd { session_id, .. }) => Some(session_id),
        SessionUpdate::Event(_)
        | SessionUpdate::Reached { .. }
        | SessionUpdate::Route { .. }
        | SessionUpdate::Spec { .. } => None,
    }
}

async fn keep_writing(
    store: Store,
    mut inbox: mpsc::UnboundedReceiver<Message>,
    unstored: Arc<Mutex<HashMap<String, Unstored>>>,
) {
    let mut messages = Vec::new();
    while inbox.recv_many(&mut messages, BATCH).await > 0 {
        let mut updates = Vec::new();
        let mut barriers = Vec::new();
        for message in messages.drain(..) {
            match message {
                Message::Update(update) => updates.push(update),
                Message::Barrier(barrier) => barriers.push(barrier),
            }
        }
        while !try_to_store(&store, &updates).await {
            barriers.clear();
            sleep(RETRY_DELAY).await;
            while let Ok(message) = inbox.try_recv() {
                if let Message::Update(update) = message {
                    updates.push(update);
                }
            }
        }
        let mut unstored = unstored.lock();
        for id in updates.iter().filter_map(session_of_state_change) {
            match unstored.get_mut(id) {
                Some(Unstored { count: count @ 2.., .. }) => *count -= 1,
                _ => _ = unstored.remove(id),
            }
        }
    }
}

/// Returns `false` if the updates must be tried again.
async fn try_to_store(store: &Store, updates: &[SessionUpdate]) -> bool {
    if updates.is_empty() {
        return true;
    }
    match store.update_sessions(updates).await {
        Err(Error::Unavailable(_) | Error::Disk(_)) => return false,
        // A node that is fenced has had its sessions ended by another.
        Ok(()) | Err(Error::Fenced) => {}
        Err(error) => tracing::error!(%error, lost = updates.len(), "events could not be stored"),
    }
    true
}
