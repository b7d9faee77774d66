//! Follows a tenant's running and paused sessions on every node, for clients that want updates pushed.
//!
//! While a tenant has a subscriber on this node, one request waits at each other node, which answers it
//! when something changes. Without subscribers, nothing is watched and nothing is sent.

mod local;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use glovebox_api::Error;
use glovebox_api::security::KeyScope;
use glovebox_api::updates::{LiveSession, NodeSessions, SessionChanges};
use glovebox_platform::access::KeyHolder;
use glovebox_platform::approvals::Approvals;
use glovebox_platform::cluster::{Cluster, Fleet, Peer, PeerRequest};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use self::local::Sources;
use crate::registry::Registry;

/// How soon a node that has joined is followed, and a silent one is asked again.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// The sessions of a node that has gone are listed for this long, while another node records their ends.
/// A client that reads one when it is removed then finds that it has ended.
const REMOVAL_DELAY: Duration = Duration::from_secs(2);

/// Hands out subscriptions to tenants' sessions.
#[derive(Clone)]
pub struct LiveSessions {
    sources: Sources,
    cluster: Cluster,
    feeds: Arc<Mutex<HashMap<String, Weak<Feed>>>>,
}

/// Follows one tenant, for all its subscribers on this node. Dropping it stops its tasks.
struct Feed {
    nodes: watch::Receiver<Nodes>,
    _tasks: JoinSet<()>,
}

/// What each node has last said.
#[derive(Default)]
struct Nodes {
    own: NodeSessions,
    /// The other nodes, by the name of their present process.
    peers: BTreeMap<String, PeerState>,
}

impl Nodes {
    fn all(&self) -> impl Iterator<Item = &NodeSessions> {
        self.peers.values().map(|peer| &peer.answer).chain([&self.own])
    }
}

#[derive(Default)]
struct PeerState {
    name: String,
    answer: NodeSessions,
    is_silent: bool,
}

/// One client's view of its tenant's sessions. A slow client skips states, and so has no queue.
pub struct Subscription {
    _feed: Arc<Feed>,
    nodes: watch::Receiver<Nodes>,
    rights: Rights,
    /// The sessions as the client has last been told of them, by id.
    reported: HashMap<String, LiveSession>,
}

/// What a subscriber's key may see.
struct Rights {
    sessions: bool,
    approvals: bool,
}

impl LiveSessions {
    /// Finds this node's sessions in `registry` and its `approvals`, and the other nodes in `cluster`.
    pub fn new(registry: Registry, approvals: Approvals, cluster: Cluster) -> Self {
        Self { sources: Sources { registry, approvals }, cluster, feeds: Arc::default() }
    }

    /// Starts following the sessions and the approvals of the caller's tenant.
    pub async fn subscribe(&self, caller: &KeyHolder) -> Result<Subscription, Error> {
        let sees_sessions = caller.tenant_for(KeyScope::Sessions);
        let sees_approvals = caller.tenant_for(KeyScope::Approve);
        let rights = Rights { sessions: sees_sessions.is_ok(), approvals: sees_approvals.is_ok() };
        let feed = self.feed(sees_approvals.or(sees_sessions)?);
        let mut nodes = feed.nodes.clone();
        nodes.wait_for(|nodes| !nodes.own.digest.is_empty()).await.map_err(Error::internal)?;
        Ok(Subscription { _feed: feed, nodes, rights, reported: HashMap::new() })
    }

    /// Answers another node with a tenant's sessions on this one, once they have changed.
    pub async fn answer_peer(&self, tenant: &str, known_digest: &str) -> NodeSessions {
        local::next_change(&self.sources, tenant, known_digest).await
    }

    fn feed(&self, tenant: &str) -> Arc<Feed> {
        let mut feeds = self.feeds.lock();
        if let Some(feed) = feeds.get(tenant).and_then(Weak::upgrade) {
            return feed;
        }
        let (sender, nodes) = watch::channel(Nodes::default());
        let mut tasks = JoinSet::new();
        tasks.spawn(follow_own(self.sources.clone(), tenant.into(), sender.clone()));
        if let Cluster::Fleet(fleet) = &self.cluster {
            tasks.spawn(follow_peers(Arc::clone(fleet), tenant.into(), sender));
        }
        let feed = Arc::new(Feed { nodes, _tasks: tasks });
        feeds.insert(tenant.into(), Arc::downgrade(&feed));
        feed
    }
}

impl Subscription {
    /// Waits until something may have changed since [`take_changes`](Self::take_changes).
    pub async fn changed(&mut self) {
        if self.nodes.changed().await.is_err() {
            std::future::pending().await
        }
    }

    /// The ids of the requests that wait for approval, if the subscriber may answer them.
    pub fn approval_ids(&self) -> Option<Vec<String>> {
        let nodes = self.nodes.borrow();
        self.rights
            .approvals
            .then(|| nodes.all().flat_map(|node| node.approval_ids.clone()).collect())
    }

    /// What has changed since the last call, if the subscriber may see sessions. The first call returns
    /// every session.
    pub fn take_changes(&mut self) -> Option<SessionChanges> {
        let nodes = self.nodes.borrow_and_update();
        if !self.rights.sessions {
            return None;
        }
        let mut changes = SessionChanges::default();
        let mut earlier = std::mem::take(&mut self.reported);
        for node in nodes.all() {
            changes.ended_count += node.ended_count;
            for session in &node.sessions {
                if earlier.remove(&session.id).as_ref() != Some(session) {
                    changes.changed.push(session.clone());
                }
                self.reported.insert(session.id.clone(), session.clone());
            }
        }
        changes.removed = earlier.into_keys().collect();
        let silent = nodes.peers.values().filter(|peer| peer.is_silent);
        changes.silent_nodes = silent.map(|peer| peer.name.clone()).collect();
        Some(changes)
    }
}

async fn follow_own(sources: Sources, tenant: String, nodes: watch::Sender<Nodes>) {
    loop {
        let known_digest = nodes.borrow().own.digest.clone();
        let own = local::next_change(&sources, &tenant, &known_digest).await;
        nodes.send_modify(|nodes| nodes.own = own);
    }
}

/// Keeps one task for each other node, from when it joins until it has gone.
async fn follow_peers(fleet: Arc<Fleet>, tenant: String, nodes: watch::Sender<Nodes>) {
    let mut tasks = JoinSet::new();
    let mut followed = HashSet::new();
    loop {
        while let Some(Ok(boot)) = tasks.try_join_next() {
            followed.remove(&boot);
        }
        for peer in fleet.peers().into_iter().filter(|peer| followed.insert(peer.boot.clone())) {
            let fleet = Arc::clone(&fleet);
            let tenant = tenant.clone();
            let nodes = nodes.clone();
            tasks.spawn(async move {
                peer.gone.run_until_cancelled(follow_peer(&fleet, &peer, &tenant, &nodes)).await;
                sleep(REMOVAL_DELAY).await;
                nodes.send_modify(|nodes| _ = nodes.peers.remove(&peer.boot));
                peer.boot.clone()
            });
        }
        sleep(RETRY_INTERVAL).await;
    }
}

/// The sessions of a node that falls silent are kept, because their requests may still be waiting.
async fn follow_peer(fleet: &Fleet, peer: &Peer, tenant: &str, nodes: &watch::Sender<Nodes>) {
    let mut known_digest = String::new();
    loop {
        let request = PeerRequest::LiveSessions { tenant: tenant.into(), known_digest };
        let answer = fleet.ask::<NodeSessions>(peer, &request).await.ok();
        let is_silent = answer.is_none();
        known_digest = answer.as_ref().map(|answer| answer.digest.clone()).unwrap_or_default();
        nodes.send_modify(|nodes| {
            let state = nodes.peers.entry(peer.boot.clone()).or_default();
            state.name.clone_from(&peer.name);
            state.is_silent = is_silent;
            if let Some(answer) = answer {
                state.answer = answer;
            }
        });
        if is_silent {
            sleep(RETRY_INTERVAL).await;
        }
    }
}
