//! What one node asks of another on its own account. Only nodes can use the link, so they trust each
//! other.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use glovebox_api::approvals::Approval;
use glovebox_api::code::Kernel;
use glovebox_api::{Error, Presence, Session, StateName};
use http_body_util::{BodyExt, Full, Limited};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::timeout;

use super::roster::Peer;
use super::{Fleet, tag_of};

/// The route of these requests on the link.
pub const PEER_REQUESTS: &str = "/link/errands";

/// The deadline of a request that is answered from memory or with one query.
const SHORT_TIMEOUT: Duration = Duration::from_secs(2);

/// The deadline of a request that waits for a session to end.
const LONG_TIMEOUT: Duration = Duration::from_secs(90);

/// How long a node holds back its answer to [`PeerRequest::LiveSessions`] while nothing changes.
pub const LONGEST_WAIT_FOR_CHANGE: Duration = Duration::from_secs(5);

const MAX_ANSWER: usize = 16 << 20;

/// A request from another node. Old and new versions meet in an upgrade, so no variant or field is
/// ever removed or renamed in the JSON.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum PeerRequest {
    /// Asks whether the node has reached the database for long enough that it might take a lease.
    Contact,
    /// Says that a node has come or gone.
    Roster,
    /// Says that the sender's process is stopping.
    Leaving { boot: String },
    /// Says that the receiver's lease has been taken.
    Reaped,
    /// Says that a key, a secret or a tool has changed.
    Changes,
    /// Asks for an answer once the sessions that are ending have saved this profile.
    AwaitSaves { tenant: String, name: String },
    /// Says that this profile has been deleted, so its sessions must not save it.
    ProfileDeleted { tenant: String, name: String },
    /// Asks what only their own node knows of these sessions, for the key with this id.
    #[serde(rename = "glance")]
    SessionInfo { key: String, sessions: Vec<String> },
    /// Asks for a tenant's running and paused sessions, once their digest is not `known_digest`.
    LiveSessions { tenant: String, known_digest: String },
    /// Asks for the kernels that the key with this id may see.
    Kernels { key: String },
    /// Asks for the requests that the key with this id may approve.
    Approvals { key: String },
    /// Asks to end this session in the name of the key with this id.
    End { key: String, session: String, request_id: String },
}

/// The answer to [`PeerRequest::SessionInfo`] for one session.
#[derive(Serialize, Deserialize)]
pub struct PeerSessionInfo {
    /// The people in the session.
    pub presence: Option<Presence>,
    /// The token of the session's main link.
    pub viewer_token: Option<String>,
}

type SendError = Box<dyn std::error::Error + Send + Sync>;

impl Fleet {
    /// Sends a request to one node, and returns its answer.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        peer: &Peer,
        request: &PeerRequest,
    ) -> Result<T, Error> {
        let deadline = match request {
            PeerRequest::Contact => self.settings.renewal_interval(),
            PeerRequest::AwaitSaves { .. } | PeerRequest::End { .. } => LONG_TIMEOUT,
            PeerRequest::LiveSessions { .. } => LONGEST_WAIT_FOR_CHANGE + SHORT_TIMEOUT,
            _ => SHORT_TIMEOUT,
        };
        let sending = peer.gone.run_until_cancelled(timeout(deadline, self.send(peer, request)));
        let outcome = sending.await.and_then(Result::ok);
        outcome.unwrap_or_else(|| Err("it has not answered".into())).map_err(|error| {
            tracing::debug!(node = peer.name, %error, "a request to another node has failed");
            Error::NodeUnavailable
        })
    }

    async fn send<T: DeserializeOwned>(
        &self,
        peer: &Peer,
        request: &PeerRequest,
    ) -> Result<T, SendError> {
        let body = Full::from(json!(request).to_string()).map_err(|never| match never {});
        let request = http::Request::post(PEER_REQUESTS).header(http::header::HOST, "node");
        let request = request.body(body.boxed_unsync())?;
        let response = self.link.send(peer.address, &peer.boot, request).await?;
        let status = response.status();
        let answer = Limited::new(response.into_body(), MAX_ANSWER).collect().await?.to_bytes();
        if !status.is_success() {
            return Err(format!("it has answered {status}").into());
        }
        Ok(serde_json::from_slice(&answer)?)
    }

    /// Sends a request to every node, and waits for each one that answers.
    pub async fn tell_all(&self, request: &PeerRequest) {
        self.tell(&self.roster.all(), request).await;
    }

    pub(super) async fn tell(&self, peers: &[Arc<Peer>], request: &PeerRequest) {
        join_all(peers.iter().map(|peer| self.ask::<IgnoredAny>(peer, request))).await;
    }

    /// Sends a request to the nodes that have a session which saves this profile.
    pub async fn tell_profile_writers(
        &self,
        tenant: &str,
        name: &str,
        request: &PeerRequest,
    ) -> Result<(), Error> {
        let nodes = self.lease.profile_writers(tenant, name).await?;
        let peers: Vec<_> =
            nodes.iter().filter_map(|node| self.roster.by_tag(&tag_of(node))).collect();
        self.tell(&peers, request).await;
        Ok(())
    }

    /// Fills in what other nodes know of their sessions. Those of a silent node stay as they are.
    pub async fn fill_in_sessions(&self, key_id: &str, sessions: &mut [Session]) {
        let mut by_node = HashMap::<_, (_, Vec<_>)>::new();
        for session in sessions.iter().filter(|session| session.state != StateName::Ended) {
            if let Some(peer) = self.owner(&session.id) {
                let (_, ids) = by_node.entry(peer.address).or_insert((peer, Vec::new()));
                ids.push(session.id.clone());
            }
        }
        let mut questions = Vec::new();
        for (peer, sessions) in by_node.into_values() {
            let request = PeerRequest::SessionInfo { key: key_id.into(), sessions };
            questions.push(async move {
                self.ask::<HashMap<String, PeerSessionInfo>>(&peer, &request).await
            });
        }
        let mut answers: HashMap<_, _> =
            join_all(questions).await.into_iter().flatten().flatten().collect();
        for session in sessions {
            if let Some(answer) = answers.remove(&session.id) {
                session.presence = answer.presence;
                session.remote.viewer_token = answer.viewer_token;
            }
        }
    }

    /// The kernels that a key may see on the other nodes that answer.
    pub async fn kernels(&self, key_id: &str) -> Vec<Kernel> {
        self.gather(&PeerRequest::Kernels { key: key_id.into() }).await
    }

    /// The requests that a key may approve on the other nodes that answer.
    pub async fn approvals(&self, key_id: &str) -> Vec<Approval> {
        self.gather(&PeerRequest::Approvals { key: key_id.into() }).await
    }

    async fn gather<T: DeserializeOwned>(&self, request: &PeerRequest) -> Vec<T> {
        let peers = self.roster.all();
        let questions = peers.iter().map(|peer| self.ask::<Vec<T>>(peer, request));
        join_all(questions).await.into_iter().flatten().flatten().collect()
    }
}
