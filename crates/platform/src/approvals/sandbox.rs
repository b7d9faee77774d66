//! Holds one sandbox's requests until they are answered, and tells its agent about them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use glovebox_api::approvals::{Approval, ApprovalState, ApprovalStatus};
use glovebox_api::{EventKind, RequestId};
use glovebox_egress::{Approver, HeldRequest};
use glovebox_policy::network::{Denial, Rule};
use glovebox_policy::tenant::Rate;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::time::timeout;

use super::description::describe;
use super::{Answer, Approvals, Waiting};
use crate::access::Tenant;
use crate::audit::{AuditContext, Record};
use crate::clock;
use crate::secrets::SandboxSecrets;
use crate::webhooks::WebhookEvent;

const APPROVAL_PREFIX: &str = "apr_";

/// The most requests of one sandbox that wait at once.
const MAX_WAITING: usize = 8;

/// A sandbox may ask once a second after a burst of this many, so that a page cannot flood a person.
const BURST: u64 = 60;

/// The most requests that have ended, and that the agent has yet to be told of.
const MAX_ENDED: usize = 16;

/// The most characters of a URL in an event or in an agent's answer.
const MAX_URL_CHARS: usize = 500;

/// The session or the run whose requests need approval.
pub struct ApprovalOwner {
    /// The owner's tenant.
    pub tenant: Arc<Tenant>,
    /// The context of the owner's audit records, whose subject names it.
    pub audit: AuditContext,
    /// The owner's secrets, if any can be typed into it.
    pub secrets: Option<Arc<SandboxSecrets>>,
    /// This function adds an event to the owner's session.
    pub record_event: Box<dyn Fn(&EventKind) + Send + Sync>,
}

/// One sandbox's requests that need approval.
pub struct SandboxApprovals {
    approvals: Approvals,
    owner: ApprovalOwner,
    slots: Semaphore,
    rate: Mutex<Rate>,
    statuses: watch::Sender<Vec<ApprovalStatus>>,
}

/// A request that is listed. Dropping this takes it off the list, and records how it has ended.
struct Listing<'a> {
    sandbox: &'a SandboxApprovals,
    id: String,
    state: ApprovalState,
    /// Whether a person's answer has been audited already, in their name.
    is_audited: bool,
}

impl SandboxApprovals {
    /// Lists the requests of `owner` in `approvals`.
    pub fn new(approvals: Approvals, owner: ApprovalOwner) -> Arc<Self> {
        Arc::new(Self {
            approvals,
            owner,
            slots: Semaphore::new(MAX_WAITING),
            rate: Mutex::new(Rate::with_burst(Duration::from_secs(BURST))),
            statuses: watch::Sender::default(),
        })
    }

    /// Watches the requests that wait, and the latest that have ended.
    pub fn watch(&self) -> watch::Receiver<Vec<ApprovalStatus>> {
        self.statuses.subscribe()
    }

    /// Returns the requests that wait, and those that have ended since the last call.
    pub fn take_statuses(&self) -> Vec<ApprovalStatus> {
        let mut all = Vec::new();
        self.statuses.send_if_modified(|statuses| {
            all.clone_from(statuses);
            statuses.retain(|status| status.state == ApprovalState::Waiting);
            false
        });
        all
    }

    /// Puts a request before people, and returns where their answers arrive.
    async fn list(
        &self,
        approval: Approval,
    ) -> Result<(Listing<'_>, mpsc::Receiver<Answer>), Denial> {
        let ApprovalOwner { tenant, audit, record_event, .. } = &self.owner;
        let Approval { id, session_id, run_id, method, url, body, rule, .. } = &approval;
        // The headers are left out, because they hold the session's cookies.
        let request = json!({"method": method, "url": url, "body": body});
        let record = Record::ApprovalRequested { approval_id: id, rule };
        let recorded = audit.record(&RequestId::random(), record).with_payload(request);
        recorded.write_or_refuse().await.map_err(|_| unavailable("the audit log is failing"))?;
        let listing = Listing {
            sandbox: self,
            id: id.clone(),
            state: ApprovalState::Withdrawn,
            is_audited: false,
        };

        let short_url = format!("{:.MAX_URL_CHARS$}", url.split('?').next().unwrap_or_default());
        record_event(&EventKind::ApprovalRequested {
            approval_id: id.clone(),
            method: method.clone(),
            url: short_url.clone(),
            rule: rule.clone(),
        });
        let (sender, answers) = mpsc::channel(1);
        let bytes = json!(approval).to_string().len();
        if !self
            .approvals
            .insert(&tenant.name, Waiting { approval: approval.clone(), bytes, answers: sender })
        {
            return Err(unavailable("too many of the tenant's requests are waiting"));
        }
        let status = ApprovalStatus {
            id: id.clone(),
            method: method.clone(),
            url: short_url.clone(),
            state: ApprovalState::Waiting,
        };
        self.statuses.send_modify(|statuses| statuses.push(status));
        let event = WebhookEvent::ApprovalRequested {
            approval_id: id,
            session_id: session_id.as_deref(),
            run_id: run_id.as_deref(),
            method,
            url: &short_url,
            expires_at: approval.expires_at,
        };
        self.approvals.webhooks.post(tenant, &event);
        Ok((listing, answers))
    }
}

#[async_trait]
impl Approver for SandboxApprovals {
    async fn ask(&self, request: HeldRequest) -> Result<(), Denial> {
        let ApprovalOwner { tenant, audit, secrets, .. } = &self.owner;
        let too_many = |_| unavailable(&format!("{MAX_WAITING} requests are waiting already"));
        let _slot = self.slots.try_acquire().map_err(too_many)?;
        if !self.rate.lock().admit(1, Instant::now()) {
            return Err(unavailable("the sandbox has asked more than once a second"));
        }
        let limit = clock::seconds(tenant.rules().approval_timeout_s);
        let id = self.approvals.cluster.new_id(APPROVAL_PREFIX);
        let approval = describe(id, request, audit.subject(), secrets.as_deref(), limit);
        let (mut listing, mut answers) = self.list(approval).await?;
        let Ok(Some(answer)) = timeout(limit, answers.recv()).await else {
            listing.state = ApprovalState::Expired;
            return Err(Rule::ApprovalTimeout.into());
        };

        let Answer { approve, key_id, request_id, done } = answer;
        let state = if approve { ApprovalState::Approved } else { ApprovalState::Refused };
        let record = Record::ApprovalEnded { approval_id: &listing.id, state };
        let audited = audit.by(Some(&key_id)).record(&request_id, record).write_or_refuse().await;
        let verdict = match &audited {
            Ok(()) if approve => Ok(()),
            Ok(()) => Err(Rule::ApprovalRefused.into()),
            Err(_) => Err(unavailable("the audit log is failing")),
        };
        if audited.is_ok() {
            listing.state = state;
            listing.is_audited = true;
        }
        // The request leaves the list first, so that whoever has answered it does not find it there.
        drop(listing);
        let _ = done.send(audited);
        verdict
    }
}

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        let Self { sandbox, id, state, is_audited } = &*self;
        let ApprovalOwner { tenant, audit, record_event, .. } = &sandbox.owner;
        sandbox.approvals.remove(&tenant.name, id);
        if !is_audited {
            let record = Record::ApprovalEnded { approval_id: id, state: *state };
            audit.by(None).record(&RequestId::random(), record).enqueue();
        }
        record_event(&EventKind::ApprovalEnded { approval_id: id.clone(), state: *state });
        sandbox.statuses.send_modify(|statuses| {
            if let Some(status) = statuses.iter_mut().find(|status| status.id == *id) {
                status.state = *state;
            }
            let has_ended = |status: &ApprovalStatus| status.state != ApprovalState::Waiting;
            if statuses.iter().filter(|status| has_ended(status)).count() > MAX_ENDED
                && let Some(oldest) = statuses.iter().position(has_ended)
            {
                statuses.remove(oldest);
            }
        });
    }
}

fn unavailable(why: &str) -> Denial {
    Rule::ApprovalUnavailable.because(why)
}
