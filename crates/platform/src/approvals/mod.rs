//! The requests that wait at a proxy for a person's approval.
//!
//! The proxy's own future owns each request, so one that its sender gives up cannot be released. This
//! module only lists the requests, and passes answers to their owners.

mod description;
mod sandbox;

use std::collections::HashMap;
use std::sync::Arc;

use glovebox_api::approvals::Approval;
use glovebox_api::security::KeyScope;
use glovebox_api::{Error, RequestId};
use tokio::sync::{mpsc, oneshot, watch};

pub use self::sandbox::{ApprovalOwner, SandboxApprovals};
use crate::access::KeyHolder;
use crate::cluster::Cluster;
use crate::webhooks::Webhooks;

/// The most requests of one tenant that wait on one node.
const MAX_PER_TENANT: usize = 256;

/// The most bytes of those as JSON, which must fit in one answer to another node.
const MAX_BYTES_PER_TENANT: usize = 12 << 20;

/// Every tenant's requests that wait on this node.
#[derive(Clone)]
pub struct Approvals {
    /// Each tenant's requests, oldest first.
    waiting: watch::Sender<HashMap<String, Vec<Arc<Waiting>>>>,
    cluster: Cluster,
    webhooks: Webhooks,
}

struct Waiting {
    approval: Approval,
    /// The length of `approval` as JSON.
    bytes: usize,
    answers: mpsc::Sender<Answer>,
}

struct Answer {
    approve: bool,
    key_id: String,
    request_id: RequestId,
    /// This channel is told once the answer has taken effect. It is dropped if another end came first.
    done: oneshot::Sender<Result<(), Error>>,
}

impl Approvals {
    /// Creates an empty list. Each new request is posted to `webhooks`.
    pub fn new(cluster: Cluster, webhooks: Webhooks) -> Self {
        Self { waiting: watch::Sender::default(), cluster, webhooks }
    }

    /// Lists the requests that the caller may answer, on every node, oldest first.
    pub async fn list(&self, caller: &KeyHolder) -> Result<Vec<Approval>, Error> {
        let mut approvals = self.list_local(caller)?;
        if let Some(fleet) = self.cluster.fleet() {
            approvals.extend(fleet.approvals(caller.key().id()).await);
        }
        approvals.sort_by_key(|approval| approval.created_at);
        Ok(approvals)
    }

    /// Lists the requests on this node that the caller may answer, oldest first.
    pub fn list_local(&self, caller: &KeyHolder) -> Result<Vec<Approval>, Error> {
        let waiting = self.of_tenant(caller.tenant_for(KeyScope::Approve)?);
        Ok(waiting.iter().map(|waiting| waiting.approval.clone()).collect())
    }

    /// Describes one request that waits.
    pub fn get(&self, caller: &KeyHolder, id: &str) -> Result<Approval, Error> {
        Ok(self.find(caller, id)?.approval.clone())
    }

    /// Releases a request or denies it. Only the first answer counts.
    pub async fn answer(
        &self,
        caller: &KeyHolder,
        id: &str,
        approve: bool,
        request_id: RequestId,
    ) -> Result<(), Error> {
        let waiting = self.find(caller, id)?;
        let (done, outcome) = oneshot::channel();
        let answer = Answer { approve, key_id: caller.key().id().into(), request_id, done };
        waiting.answers.send(answer).await.map_err(|_| not_waiting())?;
        outcome.await.map_err(|_| not_waiting())?
    }

    /// Waits until a request no longer waits.
    pub async fn ended(&self, caller: &KeyHolder, id: &str) {
        if let Ok(waiting) = self.find(caller, id) {
            waiting.answers.closed().await;
        }
    }

    /// Returns the ids of a tenant's requests, and a future that finishes once they may have changed.
    pub fn watch_ids(&self, tenant: &str) -> (Vec<String>, impl Future<Output = ()> + use<>) {
        let mut changes = self.waiting.subscribe();
        let ids = self.of_tenant(tenant).iter().map(|one| one.approval.id.clone()).collect();
        (ids, async move { _ = changes.changed().await })
    }

    fn of_tenant(&self, tenant: &str) -> Vec<Arc<Waiting>> {
        self.waiting.borrow().get(tenant).cloned().unwrap_or_default()
    }

    fn find(&self, caller: &KeyHolder, id: &str) -> Result<Arc<Waiting>, Error> {
        let waiting = self.of_tenant(caller.tenant_for(KeyScope::Approve)?);
        waiting.into_iter().find(|one| one.approval.id == id).ok_or_else(not_waiting)
    }

    /// Lists a request, and returns `true`, unless its tenant has too many.
    fn insert(&self, tenant: &str, new: Waiting) -> bool {
        self.waiting.send_if_modified(|all| {
            let own = all.entry(tenant.into()).or_default();
            let bytes = new.bytes + own.iter().map(|one| one.bytes).sum::<usize>();
            let has_room = own.len() < MAX_PER_TENANT && bytes <= MAX_BYTES_PER_TENANT;
            if has_room {
                own.push(Arc::new(new));
            }
            has_room
        })
    }

    fn remove(&self, tenant: &str, id: &str) {
        self.waiting.send_modify(|all| {
            if let Some(own) = all.get_mut(tenant) {
                own.retain(|one| one.approval.id != id);
            }
        });
    }
}

fn not_waiting() -> Error {
    Error::Unknown("waiting request; it may have been answered or withdrawn, or have expired")
}
