//! A node's work for its fleet: it answers other nodes, follows what they change, and clears up after
//! those that die.

use std::collections::HashMap;
use std::sync::Arc;

use glovebox_api::{Error, RequestId};
use glovebox_platform::access::Access;
use glovebox_platform::approvals::Approvals;
use glovebox_platform::cluster::{Fleet, PeerRequest, PeerSessionInfo};
use glovebox_platform::secrets::SecretStore;
use glovebox_runs::{Kernels, Tools};
use glovebox_sessions::{LiveSessions, Profiles, Sessions, Viewing};
use glovebox_store::fleet::Revisions;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::timeout;

/// This node's dealings with the other nodes.
pub struct Peers {
    /// This node's membership of the fleet.
    pub fleet: Arc<Fleet>,
    pub(crate) access: Access,
    pub(crate) approvals: Approvals,
    pub(crate) kernels: Kernels,
    pub(crate) live: LiveSessions,
    pub(crate) profiles: Profiles,
    pub(crate) secrets: SecretStore,
    pub(crate) sessions: Sessions,
    pub(crate) tools: Arc<Tools>,
    pub(crate) viewing: Viewing,
    /// The revision up to which this node has read keys, secrets and tools. It is locked while more is read.
    pub(crate) loaded_revision: Mutex<i64>,
}

impl Peers {
    /// Has the other nodes send requests to this one, whose link is now being served.
    pub async fn open(&self) -> Result<(), Error> {
        self.fleet.read_roster().await?;
        self.fleet.tell_all(&PeerRequest::Roster).await;
        self.load_changes().await?;
        self.fleet.open().await
    }

    /// Does what another node has asked over the link.
    pub async fn answer(&self, request: PeerRequest) -> Result<Value, Error> {
        match request {
            PeerRequest::Contact => return Ok(self.fleet.reaches_database().into()),
            PeerRequest::SessionInfo { key, sessions } => {
                return Ok(json!(self.session_info(&key, sessions)?));
            }
            PeerRequest::LiveSessions { tenant, known_digest } => {
                return Ok(json!(self.live.answer_peer(&tenant, &known_digest).await));
            }
            PeerRequest::Kernels { key } => {
                return Ok(json!(
                    self.kernels.list_local(&self.access.key_holder_from_peer(&key)?)?
                ));
            }
            PeerRequest::Approvals { key } => {
                let caller = self.access.key_holder_from_peer(&key)?;
                return Ok(json!(self.approvals.list_local(&caller)?));
            }
            PeerRequest::Roster => self.fleet.read_roster().await?,
            PeerRequest::Leaving { boot } => self.fleet.forget_peer(&boot),
            PeerRequest::Reaped => self.fleet.reaped.cancel(),
            PeerRequest::Changes => self.load_changes().await?,
            PeerRequest::AwaitSaves { tenant, name } => {
                self.profiles.wait_for_local_saves(&tenant, &name).await
            }
            PeerRequest::ProfileDeleted { tenant, name } => {
                self.profiles.forbid_saves(&tenant, &name)
            }
            PeerRequest::End { key, session, request_id } => {
                let session = self.access.key_holder_from_peer(&key)?.session(&session)?;
                self.sessions
                    .end(&session, RequestId::parse(&request_id).unwrap_or_else(RequestId::random))
                    .await?;
            }
        }
        Ok(Value::Null)
    }

    /// Follows the fleet's changes after each renewal of the lease, for ever.
    pub(crate) async fn watch(self: Arc<Self>) {
        let mut revisions = self.fleet.revisions.subscribe();
        let mut seen = Revisions::default();
        loop {
            let _ = timeout(self.fleet.settings.renewal_interval(), revisions.changed()).await;
            let latest = *revisions.borrow_and_update();
            if self.fleet.check_lease().is_err() {
                continue;
            }
            match self.catch_up(seen, latest).await {
                Ok(()) => seen = latest,
                Err(error) => tracing::warn!(?error, "the fleet's changes could not be followed"),
            }
        }
    }

    async fn catch_up(&self, seen: Revisions, latest: Revisions) -> Result<(), Error> {
        if latest.roster != seen.roster {
            self.fleet.read_roster().await?;
        }
        if latest.tenants > *self.loaded_revision.lock().await {
            self.load_changes().await?;
        }
        let dead = self.fleet.reap().await?;
        if dead.is_empty() {
            return Ok(());
        }
        let (ended, ()) = tokio::join!(
            self.sessions.end_orphans(&self.fleet, &dead),
            self.fleet.tell_all(&PeerRequest::Roster)
        );
        ended
    }

    /// Reads again the keys, secrets and tools of each tenant that has changed some.
    async fn load_changes(&self) -> Result<(), Error> {
        let mut loaded = self.loaded_revision.lock().await;
        for (tenant, revision) in self.fleet.lease.changes(*loaded).await? {
            self.access.reload(&tenant).await?;
            self.secrets.reload(Some(&tenant)).await?;
            self.tools.reload(Some(&tenant)).await?;
            *loaded = revision;
        }
        Ok(())
    }

    fn session_info(
        &self,
        key_id: &str,
        ids: Vec<String>,
    ) -> Result<HashMap<String, PeerSessionInfo>, Error> {
        let caller = self.access.key_holder_from_peer(key_id)?;
        let describe = |id: String| {
            let session = caller.session(&id)?;
            let presence = self.viewing.presence(&session);
            Ok((
                id,
                PeerSessionInfo { presence, viewer_token: self.viewing.main_link_token(&session) },
            ))
        };
        ids.into_iter().map(describe).collect()
    }
}
