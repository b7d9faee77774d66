//! Records what happens in sessions, without making them wait for the database.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use glovebox_browser::Deed;
use glovebox_store::{NewEnd, NewEvent, Store};
use jiff::Timestamp;
use serde_json::{Map, json};
use tokio::sync::{mpsc, oneshot, watch};

use crate::audit::{Draft, Scribe, Throttle};
use crate::metrics::Metrics;
use crate::model::{Denial, Event, Happening};
use crate::{RequestId, lock};

/// The most actions stored for one session, and the most other events besides its end.
const MAX_EVENTS: usize = 10_000;

/// How many of the latest events a viewer is shown when it opens, or when it has fallen behind.
const RECENT: usize = 100;

/// How many denied hosts an action's answer names.
const REMEMBERED_DENIALS: usize = 5;

/// The most events in one transaction.
const BATCH: usize = 256;

const RETRY: Duration = Duration::from_millis(500);

enum Entry {
    Event(NewEvent),
    End(NewEnd),
    /// Dropped once everything before it is stored, or has to wait for the database.
    Barrier(#[expect(dead_code, reason = "dropping it is the signal")] oneshot::Sender<()>),
}

/// The way to the one task that writes events.
///
/// Its queue is bounded by [`MAX_EVENTS`] for each session, because a session keeps its place
/// until its events are stored, and while they cannot be no session starts.
#[derive(Clone)]
pub struct EventWriter(mpsc::UnboundedSender<Entry>);

impl EventWriter {
    pub fn start(store: Store) -> Self {
        let (sender, entries) = mpsc::unbounded_channel();
        tokio::spawn(keep_writing(store, entries));
        Self(sender)
    }

    pub fn write(&self, session_id: &str, happening: &Happening) {
        let _ = self.0.send(Entry::Event(NewEvent {
            session_id: session_id.into(),
            happened_at: Timestamp::now().as_millisecond(),
            body: serde_json::json!(happening).to_string(),
        }));
    }

    /// It is stored with the events before it, so whoever sees it sees them all.
    pub fn end(&self, end: NewEnd) {
        let _ = self.0.send(Entry::End(end));
    }

    /// Waits until everything written so far can be read.
    pub async fn flush(&self) {
        let (barrier, passed) = oneshot::channel();
        let _ = self.0.send(Entry::Barrier(barrier));
        let _ = passed.await;
    }
}

async fn keep_writing(store: Store, mut entries: mpsc::UnboundedReceiver<Entry>) {
    let (mut batch, mut events, mut ends, mut barriers) = (vec![], vec![], vec![], vec![]);
    while entries.recv_many(&mut batch, BATCH).await > 0 {
        loop {
            for entry in batch.drain(..) {
                match entry {
                    Entry::Event(event) => events.push(event),
                    Entry::End(end) => ends.push(end),
                    barrier => barriers.push(barrier),
                }
            }
            let lost = events.len();
            let outcome = if lost + ends.len() == 0 {
                Ok(())
            } else {
                store.append_events(&events, &ends).await
            };
            barriers.clear();
            match outcome {
                Err(glovebox_store::Error::Unavailable(_)) => tokio::time::sleep(RETRY).await,
                // Another node has ended its sessions.
                Ok(()) | Err(glovebox_store::Error::Fenced) => break,
                Err(error) => break tracing::error!(%error, lost, "events could not be stored"),
            }
            let waiting = std::iter::from_fn(|| entries.try_recv().ok());
            batch.extend(waiting.filter(|entry| !matches!(entry, Entry::Barrier(_))));
        }
        events.clear();
        ends.clear();
    }
}

/// One session's events.
pub struct Journal {
    session_id: String,
    writer: EventWriter,
    metrics: Metrics,
    /// Writes in the name of the key that created the session.
    pub scribe: Scribe,
    /// Apart, so that a flood of commands does not crowd out denials.
    throttles: Mutex<[Throttle; 2]>,
    count: AtomicUsize,
    /// Counted apart, so that a busy agent does not crowd out its own denials.
    actions: AtomicUsize,
    recent: watch::Sender<Recent>,
    /// The latest denial of each of a few hosts, with the count of events before it.
    denials: Mutex<Vec<(usize, Denial)>>,
    /// The latest destination that could not be reached, and why, with the same count. A later denial
    /// clears it, as a load ends with the last of them.
    failure: Mutex<Option<(usize, String)>>,
}

/// The latest events, stored or not.
#[derive(Default)]
pub struct Recent {
    /// How many there have been in all.
    pub count: usize,
    events: VecDeque<Event>,
}

impl Recent {
    /// Those after the first `seen`.
    pub fn after(&self, seen: usize) -> impl Iterator<Item = &Event> {
        self.events.iter().skip(self.events.len().saturating_sub(self.count - seen))
    }
}

impl Journal {
    pub fn new(session_id: String, writer: EventWriter, metrics: Metrics, scribe: Scribe) -> Self {
        let (throttles, count, actions, recent, denials, failure) = Default::default();
        Self {
            session_id,
            writer,
            metrics,
            scribe,
            throttles,
            count,
            actions,
            recent,
            denials,
            failure,
        }
    }

    /// Records what of a profile or a checkpoint has not been carried.
    pub fn left_behind(&self, details: Vec<String>) {
        details.into_iter().for_each(|detail| self.record(&Happening::StateLeftOut { detail }));
    }

    /// How many audit records were left out and have not been counted in another.
    pub fn left_out(&self) -> Option<u64> {
        lock(&self.throttles).iter_mut().filter_map(Throttle::take_left_out).reduce(|a, b| a + b)
    }

    /// Records that `rule` has refused something that the viewer of this request asked for.
    pub fn refused(&self, rule: &str, request_id: &RequestId) {
        let fields = json!({"rule": rule, "route": "viewer"});
        lock(&self.throttles)[0].note(|| self.scribe.draft("request_denied", request_id, fields));
    }

    /// The rest is audited where it happens, as it must not go unrecorded, or is of no concern.
    fn audit(&self, happening: &Happening) {
        use Happening::*;
        let paced = |which: usize, private| {
            lock(&self.throttles)[which].note(|| self.draft(happening, private))
        };
        match happening {
            ControlTaken { .. }
            | ControlReleased { .. }
            | ProfileSaved { .. }
            | ProfileNotSaved { .. } => self.draft(happening, &[]).note(),
            NetworkDenied { .. } | ResourceLimit { .. } | ClientDropped { .. } => paced(0, &[]),
            DownloadSaved { .. } | DownloadFailed { .. } => paced(0, &["path", "name"]),
            HumanRequested { .. } => paced(0, &["reason"]),
            Action { via, .. } if via == "cdp" => paced(1, &["detail"]),
            _ => {}
        }
    }

    /// The `private` fields hold a page's or an agent's words, which must be erasable.
    fn draft(&self, happening: &Happening, private: &[&str]) -> Draft {
        let mut fields = json!(happening);
        let payload: Map<_, _> =
            private.iter().filter_map(|name| fields.as_object_mut()?.remove_entry(*name)).collect();
        if matches!(happening, Happening::Action { .. }) {
            fields["type"] = "cdp_action".into();
        }
        let draft = self.scribe.draft("", &RequestId::random(), fields);
        draft.payload((!payload.is_empty()).then(|| payload.into()))
    }

    pub fn recent(&self) -> watch::Receiver<Recent> {
        self.recent.subscribe()
    }

    /// How many actions there have been.
    pub fn actions(&self) -> usize {
        self.actions.load(Ordering::Relaxed)
    }

    pub fn deed(&self, Deed { action, detail, is_raw, error }: Deed) {
        let (via, error) = (if is_raw { "cdp" } else { "api" }.into(), error.map(Into::into));
        self.record(&Happening::Action { action, detail, via, error });
    }

    /// The present moment, to ask later what has happened since.
    pub fn mark(&self) -> usize {
        self.count.load(Ordering::Relaxed)
    }

    pub fn denials_since(&self, mark: usize) -> Vec<Denial> {
        let denials = lock(&self.denials);
        denials.iter().filter(|(at, _)| *at >= mark).map(|(_, denial)| denial.clone()).collect()
    }

    pub fn failure_since(&self, mark: usize) -> Option<String> {
        lock(&self.failure).clone().filter(|(at, _)| *at >= mark).map(|(_, failure)| failure)
    }

    fn remember(&self, denial: Denial) {
        lock(&self.failure).take();
        let mut denials = lock(&self.denials);
        denials.retain(|(_, other)| other.host != denial.host);
        denials.push((self.mark(), denial));
        let excess = denials.len().saturating_sub(REMEMBERED_DENIALS);
        denials.drain(..excess);
    }

    pub fn record(&self, happening: &Happening) {
        self.audit(happening);
        let (count, detail) = match happening {
            Happening::Action { .. } => (&self.actions, "actions are stored"),
            _ => (&self.count, "events are stored; the log has later denials"),
        };
        let earlier = count.fetch_add(1, Ordering::Relaxed);
        self.recent.send_modify(|Recent { count, events }| {
            *count += 1;
            events.push_back(Event { time: Timestamp::now(), happening: happening.clone() });
            events.drain(..events.len().saturating_sub(RECENT));
        });
        let stored = match earlier {
            ..MAX_EVENTS => happening,
            MAX_EVENTS => &Happening::EventsTruncated {
                rule: "limits.events".into(),
                detail: format!("only {MAX_EVENTS} {detail}"),
                request_id: RequestId::random().to_string(),
            },
            _ => return,
        };
        self.writer.write(&self.session_id, stored);
    }

    pub fn limit_enforced(&self, rule: &str, detail: &str, count: u64) {
        let request_id = RequestId::random().to_string();
        tracing::warn!(session = self.session_id, rule, count, request_id, "{detail}");
        let (rule, detail) = (rule.into(), detail.into());
        self.record(&Happening::ResourceLimit { rule, detail, count, request_id });
    }
}

impl glovebox_egress::Observer for Journal {
    fn requested(&self) {
        self.metrics.network_requests.inc();
    }

    fn denied(&self, host: &str, port: u16, rule: &'static str, detail: &str) -> String {
        let id = RequestId::random().to_string();
        tracing::info!(session = self.session_id, host, port, rule, request_id = id, "denied");
        self.metrics.denied(rule);
        self.remember(Denial { host: host.into(), port, rule, request_id: id.clone() });
        let (host, rule, detail) = (host.into(), rule.into(), detail.into());
        self.record(&Happening::NetworkDenied { host, port, rule, detail, request_id: id.clone() });
        id
    }

    fn failed(&self, host: &str, port: u16, detail: &str) {
        *lock(&self.failure) = Some((self.mark(), format!("{host}:{port}: {detail}")));
        self.record(&Happening::NetworkFailed { host: host.into(), port, detail: detail.into() });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_events_is_cut_once_and_says_so() {
        let (sender, mut entries) = mpsc::unbounded_channel();
        let journal = Journal::new(
            "ses_a".into(),
            EventWriter(sender),
            Metrics::default(),
            crate::audit::Audit::unheard().own("t"),
        );
        for _ in 0..MAX_EVENTS + 5 {
            journal.record(&Happening::ClientConnected { request_id: String::new() });
        }
        let stored: Vec<_> = std::iter::from_fn(|| entries.try_recv().ok()).collect();
        assert_eq!(stored.len(), MAX_EVENTS + 1);
        let is_cut = |event: &NewEvent| event.body.contains("events_truncated");
        assert!(matches!(&stored[MAX_EVENTS], Entry::Event(event) if is_cut(event)));
    }
}
