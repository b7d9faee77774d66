//! What one node asks of another on its own account. Only a node can, so they trust each other.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use http_body_util::{BodyExt, Full, Limited};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{Fleet, Peer, tag_of};
use crate::model::code::Kernel;
use crate::model::{Presence, Session, State};
use crate::{AuthorizedSession, Error, KeyHolder, RequestId, Service};

/// The route of errands on the link.
pub const ERRANDS: &str = "/link/errands";

/// The deadline of one that is answered from memory or with a query, and of one that ends a session.
pub(super) const BRIEF: Duration = Duration::from_secs(2);
const LONG: Duration = Duration::from_secs(90);

const MAX_ANSWER: usize = 16 << 20;

/// A request from another node. Old and new versions meet in an upgrade, so these only ever grow.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Errand {
    /// Has it reached the database for long enough that it might take a lease soon?
    Contact,
    /// A node has come or gone.
    Roster,
    /// This process is stopping.
    Leaving { boot: String },
    /// Its lease has been taken.
    Reaped,
    /// A key, a secret or a tool has changed.
    Changes,
    /// Answer once the sessions that are ending have saved this profile.
    AwaitSaves { tenant: String, name: String },
    /// This profile has been deleted, so its sessions must not save it.
    ProfileDeleted { tenant: String, name: String },
    /// What only their node knows of these sessions, for the key with this id.
    Glance { key: String, sessions: Vec<String> },
    /// The kernels that this key may see.
    Kernels { key: String },
    /// End this session in this key's name.
    End { key: String, session: String, request_id: String },
}

#[derive(Serialize, Deserialize)]
struct Glance {
    presence: Option<Presence>,
    viewer_token: Option<String>,
}

impl Fleet {
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        peer: &Peer,
        errand: &Errand,
        deadline: Duration,
    ) -> Result<T, Error> {
        let ask = async {
            let body = Full::from(json!(errand).to_string()).map_err(|never| match never {});
            let request = http::Request::post(ERRANDS).header(http::header::HOST, "node");
            let response = self
                .link
                .send((peer.address, &peer.boot), request.body(body.boxed_unsync())?)
                .await?;
            let status = response.status();
            let answer = Limited::new(response.into_body(), MAX_ANSWER).collect().await?.to_bytes();
            match status.is_success() {
                true => Ok(serde_json::from_slice(&answer)?),
                false => Err::<T, Box<dyn std::error::Error + Send + Sync>>(
                    format!("it has answered {status}").into(),
                ),
            }
        };
        let outcome = peer.gone.run_until_cancelled(timeout(deadline, ask)).await;
        let outcome =
            outcome.and_then(Result::ok).unwrap_or_else(|| Err("it has not answered".into()));
        outcome.map_err(|error| {
            tracing::debug!(node = peer.name, %error, "an errand has failed");
            Error::NodeUnavailable
        })
    }

    /// Waits for each node that answers.
    pub(super) async fn tell_all(&self, errand: &Errand) {
        self.tell(&self.roster.all(), errand, BRIEF).await;
    }

    pub(super) async fn tell(&self, peers: &[Arc<Peer>], errand: &Errand, deadline: Duration) {
        join_all(peers.iter().map(|peer| self.ask::<Value>(peer, errand, deadline))).await;
    }

    /// Waits for the sessions on other nodes that are saving a profile, or with `is_deleted`, keeps
    /// any from doing so.
    pub async fn tell_writers(
        &self,
        tenant: &str,
        name: &str,
        is_deleted: bool,
    ) -> Result<(), Error> {
        let nodes = self.lease.profile_writers(tenant, name).await?;
        let peers: Vec<_> =
            nodes.iter().filter_map(|node| self.roster.by_tag(&tag_of(node))).collect();
        let (tenant, name) = (tenant.into(), name.into());
        match is_deleted {
            true => self.tell(&peers, &Errand::ProfileDeleted { tenant, name }, BRIEF).await,
            false => self.tell(&peers, &Errand::AwaitSaves { tenant, name }, LONG).await,
        }
        Ok(())
    }

    /// Fills in what other nodes know of their sessions. One that is silent leaves its own as they are.
    pub async fn glance(&self, who: &KeyHolder, sessions: &mut [Session]) {
        let mut by_node = HashMap::<_, (_, Vec<_>)>::new();
        for Session { id, .. } in sessions.iter().filter(|session| session.state != State::Ended) {
            if let Some(peer) = self.owner(id) {
                by_node.entry(peer.address).or_insert((peer, Vec::new())).1.push(id.clone());
            }
        }
        let ask = async |(peer, sessions): (Arc<Peer>, _)| {
            let errand = Errand::Glance { key: who.key.id().into(), sessions };
            self.ask::<HashMap<String, Glance>>(&peer, &errand, BRIEF).await.unwrap_or_default()
        };
        let answers = join_all(by_node.into_values().map(ask).collect::<Vec<_>>()).await;
        let mut glances: HashMap<_, _> = answers.into_iter().flatten().collect();
        for session in sessions {
            if let Some(Glance { presence, viewer_token }) = glances.remove(&session.id) {
                (session.presence, session.afar.viewer_token) = (presence, viewer_token);
            }
        }
    }

    /// The caller's kernels on the other nodes that answer.
    pub async fn kernels(&self, who: &KeyHolder) -> Vec<Kernel> {
        let (peers, errand) = (self.roster.all(), Errand::Kernels { key: who.key.id().into() });
        let asked = peers.iter().map(|peer| self.ask::<Vec<Kernel>>(peer, &errand, BRIEF));
        join_all(asked).await.into_iter().flatten().flatten().collect()
    }

    pub async fn end(
        &self,
        peer: &Peer,
        session: &AuthorizedSession,
        request_id: &RequestId,
    ) -> Result<(), Error> {
        let (key, request_id) = (session.key.id().into(), request_id.to_string());
        self.ask(peer, &Errand::End { key, session: session.id.clone(), request_id }, LONG).await
    }
}

impl Service {
    /// Does what another node has asked over the link.
    pub async fn run_errand(&self, errand: Errand) -> Result<Value, Error> {
        let fleet = self.0.fleet.as_ref().ok_or(Error::Unknown("route"))?;
        let holder =
            |id: &str| self.0.access.keys.by_id(id).map(KeyHolder::new).ok_or(Error::Unauthorized);
        match errand {
            Errand::Contact => {
                let is_spared = fleet.contact.borrow().is_spared(fleet.settings.beat());
                return Ok((is_spared && !fleet.lost.is_cancelled()).into());
            }
            Errand::Roster => fleet.read_roster().await?,
            Errand::Leaving { boot } => fleet.roster.forget(&boot),
            Errand::Reaped => fleet.reaped.cancel(),
            Errand::Changes => self.0.read_changes(fleet).await?,
            Errand::AwaitSaves { tenant, name } => self.0.await_own_saves(&tenant, &name).await,
            Errand::ProfileDeleted { tenant, name } => self.0.forbid_saves(&tenant, &name),
            Errand::Glance { key, sessions } => {
                let (who, mut glances) = (holder(&key)?, HashMap::new());
                for id in sessions {
                    let session = who.session(&id)?;
                    let viewer_token =
                        self.main_link(&session).map(|link| self.link_token(&session, &link));
                    glances.insert(id, Glance { presence: self.presence(&session), viewer_token });
                }
                return Ok(json!(glances));
            }
            Errand::Kernels { key } => return Ok(json!(self.own_kernels(&holder(&key)?)?)),
            Errand::End { key, session, request_id } => {
                let request_id = RequestId::parse(&request_id).unwrap_or_else(RequestId::random);
                self.end(&holder(&key)?.session(&session)?, request_id).await?;
            }
        }
        Ok(Value::Null)
    }
}
