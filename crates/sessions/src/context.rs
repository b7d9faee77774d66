//! What a session has for its whole life, through pauses and rollbacks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use glovebox_api::SessionSpec;
use glovebox_egress::{LiveScope, Proxy, Routing, SealedCookies};
use glovebox_platform::access::Tenant;
use glovebox_platform::approvals::SandboxApprovals;
use glovebox_platform::audit::{AuditContext, UsageCurve};
use glovebox_platform::clock;
use glovebox_platform::secrets::SandboxSecrets;
use glovebox_platform::webhooks::Webhooks;
use glovebox_sandbox::ResourceLimits;
use jiff::Timestamp;

use crate::events::SessionEvents;
use crate::links::Links;
use crate::notes::Notes;

/// The parts of a session that do not belong to one browser.
pub struct SessionContext {
    pub id: String,
    pub tenant: Arc<Tenant>,
    /// The session's options, with the scopes that it started with.
    pub spec: SessionSpec,
    /// The session's present scopes.
    pub scope: Arc<LiveScope>,
    pub sealed: Option<Arc<SealedCookies>>,
    pub routing: Arc<Routing>,
    /// The session's way out to the network.
    pub proxy: Proxy,
    pub approvals: Arc<SandboxApprovals>,
    pub webhooks: Webhooks,
    /// The resources of the session's sandbox.
    pub resources: ResourceLimits,
    pub secrets: Arc<SandboxSecrets>,
    pub events: Arc<SessionEvents>,
    pub links: Links,
    pub notes: Notes,
    /// What the session has used since this server began to run it.
    pub usage: UsageCurve,
    /// How many times longer than usual things take in the session's sandbox.
    pub slowness: u32,
    /// How many connections the session would end with.
    pub owning_connections: AtomicUsize,
    /// The highest ref that the session has given out, so that no later browser repeats one.
    pub last_ref: Arc<AtomicU64>,
    /// Whether the session's profile has been deleted. A later profile of that name is another one.
    pub is_profile_deleted: AtomicBool,
}

impl SessionContext {
    /// When the session was created, which is one lifetime before it expires.
    pub fn created_at(&self) -> Timestamp {
        self.spec.expires_at - clock::seconds(self.spec.timeout_s)
    }

    /// Makes audit records in the name of the key that created the session.
    pub fn audit(&self) -> &AuditContext {
        &self.events.auditor.context
    }
}
