//! Describes a tenant's sessions on this node, and waits for them to change.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, select_all};
use glovebox_api::StateName;
use glovebox_api::updates::{LiveSession, NodeSessions};
use glovebox_platform::approvals::Approvals;
use glovebox_platform::audit::sha256;
use glovebox_platform::cluster::LONGEST_WAIT_FOR_CHANGE;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use crate::handle::SessionHandle;
use crate::registry::Registry;

const MAX_NAME_CHARS: usize = 200;

/// The changes within this time of each other are reported together.
const BATCH_DELAY: Duration = Duration::from_millis(200);

/// The components that know what a tenant has on this node.
#[derive(Clone)]
pub struct Sources {
    pub registry: Registry,
    pub approvals: Approvals,
}

/// Futures that each finish when something that has been read changes.
type Changes = Vec<BoxFuture<'static, ()>>;

/// Returns the tenant's sessions once their digest is not `known_digest`, or when the wait has run out.
pub async fn next_change(sources: &Sources, tenant: &str, known_digest: &str) -> NodeSessions {
    let deadline = Instant::now() + LONGEST_WAIT_FOR_CHANGE;
    if !known_digest.is_empty() {
        sleep(BATCH_DELAY).await;
    }
    loop {
        let mut changes = Changes::new();
        let sessions = describe_all(sources, tenant, &mut changes);
        if sessions.digest != known_digest || Instant::now() >= deadline {
            return sessions;
        }
        let _ = timeout_at(deadline, select_all(changes)).await;
        sleep(BATCH_DELAY).await;
    }
}

fn describe_all(sources: &Sources, tenant: &str, changes: &mut Changes) -> NodeSessions {
    let Sources { registry, approvals } = sources;
    let (approval_ids, approvals_changed) = approvals.watch_ids(tenant);
    changes.push(approvals_changed.boxed());
    let counts = watched(registry.watch_ended_counts(), changes);
    let ended_count = counts.borrow().get(tenant).copied().unwrap_or(0);
    let handles = registry.of_tenant(tenant);
    let mut sessions: Vec<_> =
        handles.iter().filter_map(|handle| describe(handle, changes)).collect();
    sessions.sort_by(|a, b| a.id.cmp(&b.id));
    let digest = sha256(json!([sessions, ended_count, approval_ids]).to_string());
    NodeSessions { sessions, ended_count, approval_ids, digest }
}

/// A pause, a resume and a rollback each have an event, so the state needs no watch of its own.
fn describe(handle: &SessionHandle, changes: &mut Changes) -> Option<LiveSession> {
    let session = &handle.context;
    let events = watched(session.events.watch_recent(), changes);
    let event_count = events.borrow().count;
    let human_requested_at = events.borrow().human_requested_at;
    let host_count = watched(session.events.hosts.watch(), changes).borrow().len();
    let state = handle.lifecycle.state();
    // A new session has its first event once it is stored, and cannot be looked up before that.
    if state.name() == StateName::Running && event_count == 0 {
        return None;
    }
    let presence = state.instance().map(|browser| {
        watched(browser.control.subscribe(), changes);
        browser.control.presence()
    });
    let name = session.spec.metadata.get("name").and_then(Value::as_str);
    Some(LiveSession {
        id: session.id.clone(),
        name: name.map(|name| name.chars().take(MAX_NAME_CHARS).collect()),
        state: state.name(),
        isolation: session.spec.isolation.to_string(),
        record: session.spec.record,
        created_at: session.created_at(),
        presence,
        human_requested_at,
        revision: event_count + host_count,
        sampled_ms: session.usage.latest_ms(),
    })
}

/// Adds the channel's next change to `changes`. It is called before the value is read, so that no change
/// is missed.
fn watched<T: Send + Sync + 'static>(
    receiver: watch::Receiver<T>,
    changes: &mut Changes,
) -> watch::Receiver<T> {
    let mut waiting = receiver.clone();
    changes.push(async move { _ = waiting.changed().await }.boxed());
    receiver
}
