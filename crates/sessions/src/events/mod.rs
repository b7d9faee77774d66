//! One session's events, which go to its viewers, to the store and in part to the audit log.

mod audit;
mod distinct;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use glovebox_api::{Denial, Event, EventKind, RequestId};
use glovebox_browser::ActionRecord;
use glovebox_egress::Refusal;
use glovebox_platform::audit::AuditContext;
use glovebox_platform::metrics::Metrics;
use glovebox_policy::scope::UsedRoute;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;

use self::audit::EventAuditor;
use self::distinct::Distinct;
pub use self::distinct::StoreFn;

/// The most actions that are stored for one session, and the most other events besides its end.
const MAX_EVENTS: usize = 10_000;

/// How many of the latest events a viewer is shown when it opens, or when it has fallen behind.
const RECENT: usize = 100;

/// The most destinations that are stored for one session, and the most kinds of request.
const MAX_HOSTS: usize = 1000;
pub const MAX_ROUTES: usize = 1000;

/// How many denials an action's answer names.
const REMEMBERED_DENIALS: usize = 5;

/// A destination that a session has connected to.
#[derive(PartialEq, Eq, Hash)]
pub struct HostAndPort {
    pub host: String,
    pub port: u16,
}

/// Where a session's events, hosts and routes are stored.
pub struct EventStores {
    pub event: StoreFn<EventKind>,
    pub host: StoreFn<HostAndPort>,
    pub route: StoreFn<UsedRoute>,
}

/// Records the events of one session.
pub struct SessionEvents {
    session_id: String,
    store: StoreFn<EventKind>,
    pub hosts: Distinct<HostAndPort>,
    routes: Distinct<UsedRoute>,
    metrics: Metrics,
    pub auditor: EventAuditor,
    /// How many events other than actions there have been.
    count: AtomicUsize,
    /// Actions are counted apart, so that a busy agent does not crowd out its own denials.
    action_count: AtomicUsize,
    recent: watch::Sender<Recent>,
    /// This is locked while an event of the session's code is recorded, so that the end waits for it.
    has_ended: Mutex<bool>,
    /// The latest few denials, each of another host or request.
    denials: Mutex<Vec<(Position, Denial)>>,
    /// The latest destination that could not be reached, and why. A later denial clears it, because a
    /// page load fails with whichever came last.
    failure: Mutex<Option<(Position, String)>>,
}

/// A moment in a session's events, to ask later what has happened since.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Position(usize);

/// The latest events, whether or not they are stored.
#[derive(Default)]
pub struct Recent {
    /// How many events there have been in all.
    pub count: usize,
    /// When the agent last asked for a person.
    pub human_requested_at: Option<Timestamp>,
    events: VecDeque<Event>,
}

impl Recent {
    /// The events after the first `seen`.
    pub fn after(&self, seen: usize) -> impl Iterator<Item = &Event> {
        self.events.iter().skip(self.events.len().saturating_sub(self.count - seen))
    }
}

impl SessionEvents {
    /// `audit` writes in the name of the key that created the session.
    pub fn new(
        session_id: String,
        stores: EventStores,
        metrics: Metrics,
        audit: AuditContext,
    ) -> Self {
        Self {
            session_id,
            store: stores.event,
            hosts: Distinct::new(MAX_HOSTS, stores.host),
            routes: Distinct::new(MAX_ROUTES, stores.route),
            metrics,
            auditor: EventAuditor::new(audit),
            count: AtomicUsize::new(0),
            action_count: AtomicUsize::new(0),
            recent: watch::Sender::default(),
            has_ended: Mutex::default(),
            denials: Mutex::default(),
            failure: Mutex::default(),
        }
    }

    pub fn record(&self, event: &EventKind) {
        self.auditor.audit(event);
        let (count, what) = match event {
            EventKind::Action { .. } => (&self.action_count, "actions are stored"),
            _ => (&self.count, "events are stored; the log has later denials"),
        };
        match count.fetch_add(1, Relaxed) {
            ..MAX_EVENTS => (self.store)(event),
            MAX_EVENTS => (self.store)(&EventKind::EventsTruncated {
                rule: "limits.events".into(),
                detail: format!("only {MAX_EVENTS} {what}"),
                request_id: RequestId::random().to_string(),
            }),
            _ => {}
        }
        // Watchers are woken last, because they then read the counts and the store.
        self.recent.send_modify(|Recent { count, human_requested_at, events }| {
            let time = Timestamp::now();
            *count += 1;
            if matches!(event, EventKind::HumanRequested { .. }) {
                *human_requested_at = Some(time);
            }
            events.push_back(Event { time, kind: event.clone() });
            events.drain(..events.len().saturating_sub(RECENT));
        });
    }

    /// Records an event of the session's code, which may outlast the session.
    pub fn record_unless_ended(&self, event: &EventKind) {
        let has_ended = self.has_ended.lock();
        if !*has_ended {
            self.record(event);
        }
    }

    /// Notes that the session's end is about to be stored.
    pub fn mark_ended(&self) {
        *self.has_ended.lock() = true;
    }

    /// Records something that an agent has done in the browser.
    pub fn record_action(&self, ActionRecord { action, detail, is_raw, error }: ActionRecord) {
        let via = if is_raw { "cdp" } else { "api" }.into();
        self.record(&EventKind::Action { action, detail, via, error: error.map(Into::into) });
    }

    /// Records the parts of a profile or a checkpoint that could not be carried over.
    pub fn record_left_out(&self, details: Vec<String>) {
        for detail in details {
            self.record(&EventKind::StateLeftOut { detail });
        }
    }

    /// Records that a limit was enforced `count` times.
    pub fn record_limit(&self, rule: &str, detail: &str, count: u64) {
        let request_id = RequestId::random().to_string();
        tracing::warn!(session = self.session_id, rule, count, request_id, "{detail}");
        self.record(&EventKind::ResourceLimit {
            rule: rule.into(),
            detail: detail.into(),
            count,
            request_id,
        });
    }

    pub fn watch_recent(&self) -> watch::Receiver<Recent> {
        self.recent.subscribe()
    }

    pub fn action_count(&self) -> usize {
        self.action_count.load(Relaxed)
    }

    pub fn position(&self) -> Position {
        Position(self.count.load(Relaxed))
    }

    pub fn denials_since(&self, position: Position) -> Vec<Denial> {
        let denials = self.denials.lock();
        denials.iter().filter(|(at, _)| *at >= position).map(|(_, denial)| denial.clone()).collect()
    }

    pub fn failure_since(&self, position: Position) -> Option<String> {
        self.failure.lock().clone().filter(|(at, _)| *at >= position).map(|(_, failure)| failure)
    }

    /// Returns the destinations that the session has connected to, in order, each as `HOST:PORT`.
    pub fn reached_hosts(&self) -> Vec<String> {
        let name = |HostAndPort { host, port }: &HostAndPort| format!("{host}:{port}");
        let mut hosts: Vec<_> = self.hosts.watch().borrow().iter().map(name).collect();
        hosts.sort();
        hosts
    }

    fn record_truncation(&self, rule: &str, detail: String) {
        let request_id = RequestId::random().to_string();
        self.record(&EventKind::EventsTruncated { rule: rule.into(), detail, request_id });
    }

    fn remember(&self, denial: Denial) {
        self.failure.lock().take();
        let mut denials = self.denials.lock();
        denials.retain(|(_, other)| other.host != denial.host || other.request != denial.request);
        denials.push((self.position(), denial));
        let excess = denials.len().saturating_sub(REMEMBERED_DENIALS);
        denials.drain(..excess);
    }
}

impl glovebox_egress::Observer for SessionEvents {
    fn requested(&self) {
        self.metrics.network_requests.inc();
    }

    fn reached(&self, host: &str, port: u16) {
        let is_first_left_out = self.hosts.add(HostAndPort { host: host.into(), port });
        if is_first_left_out {
            let detail = format!("only the first {MAX_HOSTS} hosts that are reached are stored");
            self.record_truncation("limits.hosts", detail);
        }
    }

    fn used(&self, route: UsedRoute) {
        let is_first_left_out = self.routes.add(route);
        if is_first_left_out {
            let detail = format!("only the first {MAX_ROUTES} kinds of request are stored");
            self.record_truncation("limits.routes", detail);
        }
    }

    fn denied(&self, Refusal { host, port, rule, detail, advice, request }: Refusal) -> String {
        let request_id = RequestId::random().to_string();
        tracing::info!(session = self.session_id, host, port, rule, request_id, "denied");
        self.metrics.denied(rule);
        self.remember(Denial {
            host: host.into(),
            port,
            rule,
            detail: detail.into(),
            advice: advice.map(Into::into),
            request: request.map(Into::into),
            request_id: request_id.clone(),
        });
        self.record(&EventKind::NetworkDenied {
            host: host.into(),
            port,
            rule: rule.into(),
            detail: detail.into(),
            request: request.map(Into::into),
            request_id: request_id.clone(),
        });
        request_id
    }

    fn would_stop(&self, Refusal { host, port, rule, detail, request, .. }: Refusal) {
        self.record(&EventKind::ScopeWouldStop {
            host: host.into(),
            port,
            rule: rule.into(),
            detail: detail.into(),
            request: request.unwrap_or_default().into(),
            request_id: RequestId::random().to_string(),
        });
    }

    fn failed(&self, host: &str, port: u16, detail: &str) {
        *self.failure.lock() = Some((self.position(), format!("{host}:{port}: {detail}")));
        self.record(&EventKind::NetworkFailed { host: host.into(), port, detail: detail.into() });
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::sync::{Arc, mpsc};
    use std::task::{Context, Wake, Waker};

    use glovebox_egress::Observer;
    use glovebox_platform::audit::Audit;

    use super::*;

    fn events_with(event: StoreFn<EventKind>, host: StoreFn<HostAndPort>) -> SessionEvents {
        let stores = EventStores { event, host, route: Box::new(|_| {}) };
        let audit = Audit::disconnected().for_server("tenant");
        SessionEvents::new("ses_a".into(), stores, Metrics::default(), audit)
    }

    /// A watcher that reads the count of actions at the moment when it is woken.
    struct Watcher {
        events: SessionEvents,
        actions_seen: AtomicUsize,
    }

    impl Wake for Watcher {
        fn wake(self: Arc<Self>) {
            self.actions_seen.store(self.events.action_count(), Relaxed);
        }
    }

    #[test]
    fn an_action_is_counted_before_watchers_hear_of_it() {
        let events = events_with(Box::new(|_| {}), Box::new(|_| {}));
        let mut recent = events.watch_recent();
        let watcher = Arc::new(Watcher { events, actions_seen: AtomicUsize::new(0) });
        let waker = Waker::from(Arc::clone(&watcher));
        let mut changed = pin!(recent.changed());
        assert!(changed.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        watcher.events.record(&EventKind::Action {
            action: "press".into(),
            detail: Default::default(),
            via: "api".into(),
            error: None,
        });
        assert_eq!(watcher.actions_seen.load(Relaxed), 1);
    }

    #[test]
    fn a_flood_of_events_is_cut_once_and_says_so() {
        let (sender, stored) = mpsc::channel();
        let store = move |event: &EventKind| sender.send(event.clone()).unwrap();
        let events = events_with(Box::new(store), Box::new(|_| {}));
        for _ in 0..MAX_EVENTS + 5 {
            events.record(&EventKind::ClientConnected { request_id: String::new() });
        }
        let stored: Vec<_> = stored.try_iter().collect();
        assert_eq!(stored.len(), MAX_EVENTS + 1);
        assert!(matches!(stored[MAX_EVENTS], EventKind::EventsTruncated { .. }));
    }

    #[test]
    fn each_host_is_stored_once_and_a_flood_of_them_is_cut_and_says_so() {
        let (event_sender, stored_events) = mpsc::channel();
        let (port_sender, stored_ports) = mpsc::channel();
        let store = move |event: &EventKind| event_sender.send(event.clone()).unwrap();
        let store_host = move |reached: &HostAndPort| port_sender.send(reached.port).unwrap();
        let events = events_with(Box::new(store), Box::new(store_host));
        for port in 0..MAX_HOSTS as u16 + 5 {
            events.reached("a.test", port);
            events.reached("a.test", port);
        }
        assert!(stored_ports.try_iter().eq(0..MAX_HOSTS as u16));
        let stored: Vec<_> = stored_events.try_iter().collect();
        assert!(matches!(stored[..], [EventKind::EventsTruncated { .. }]));
    }
}
