//! The proofs of permission that use cases take.

use std::sync::Arc;

use glovebox_policy::tenant::Rules;
use serde::Serialize;
use serde_json::json;

use super::Key;
use crate::Error;
use crate::audit::{Audit, Scribe};
use crate::model::security::KeyScope;

/// What a credential opens, of all that its key does.
#[derive(Clone)]
pub(super) enum Reach {
    Everything,
    Session(String),
    Link { session: String, link: String },
    Recording(String),
}

/// The kind of credential that a request came with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Credential {
    /// An API key.
    Key,
    /// The token in a session's `cdp_url`, which its agent holds.
    SessionToken,
    /// The token of a link to the viewer.
    Link,
    /// The token in a `recording_url`.
    RecordingToken,
}

/// Someone with a key or a token.
#[derive(Clone)]
pub struct Caller {
    pub(crate) key: Arc<Key>,
    pub(super) reach: Reach,
}

impl Caller {
    /// Permission to use the key's scopes.
    pub fn key_holder(&self) -> Result<KeyHolder, Error> {
        match self.reach {
            Reach::Everything => Ok(KeyHolder::new(Arc::clone(&self.key))),
            _ => Err(Error::Forbidden),
        }
    }

    /// Permission to use the session `id`.
    pub fn session(&self, id: &str) -> Result<AuthorizedSession, Error> {
        match &self.reach {
            Reach::Everything => self.key_holder()?.session(id),
            Reach::Session(own) if own == id => Ok(self.proof(id)),
            _ => Err(Error::Forbidden),
        }
    }

    /// Refuses a token that opens only a viewer or a recording.
    pub fn client(self) -> Result<Self, Error> {
        match self.reach {
            Reach::Everything | Reach::Session(_) => Ok(self),
            _ => Err(Error::Forbidden),
        }
    }

    /// Permission to open the viewer of the session `id`, for as long as the link stands.
    pub fn link(&self, id: &str) -> Result<LinkHolder, Error> {
        match &self.reach {
            Reach::Link { session, link } if session == id => {
                Ok(LinkHolder { session: self.proof(id), link: link.clone() })
            }
            _ => Err(Error::NoControl("the viewer takes the token of one of this session's links")),
        }
    }

    /// Permission to read the recording of the session `id`.
    pub fn recording(&self, id: &str) -> Result<RecordingPass, Error> {
        match &self.reach {
            Reach::Recording(own) if own == id => Ok(RecordingPass(self.proof(id))),
            _ => self.session(id).map(RecordingPass),
        }
    }

    /// The session that the caller's token opens, if it came with a token.
    pub fn own_session(&self) -> Option<AuthorizedSession> {
        let Reach::Session(id) = &self.reach else { return None };
        Some(self.proof(id))
    }

    /// The kind of credential that the caller came with.
    pub fn credential(&self) -> Credential {
        match self.reach {
            Reach::Everything => Credential::Key,
            Reach::Session(_) => Credential::SessionToken,
            Reach::Link { .. } => Credential::Link,
            Reach::Recording(_) => Credential::RecordingToken,
        }
    }

    /// The id of the caller's key, or of the session that its token is for.
    pub fn id(&self) -> &str {
        match &self.reach {
            Reach::Everything => self.key.id(),
            Reach::Session(session) | Reach::Link { session, .. } | Reach::Recording(session) => {
                session
            }
        }
    }

    fn proof(&self, id: &str) -> AuthorizedSession {
        let credential = self.credential();
        AuthorizedSession { key: Arc::clone(&self.key), id: id.into(), credential }
    }
}

impl From<KeyHolder> for Caller {
    fn from(KeyHolder { key, .. }: KeyHolder) -> Self {
        Self { key, reach: Reach::Everything }
    }
}

/// Proof that the caller was given a link to a session's viewer.
#[derive(Clone)]
pub struct LinkHolder {
    pub(crate) session: AuthorizedSession,
    pub(crate) link: String,
}

/// Proof that the caller may read a session's recording.
#[derive(Clone)]
pub struct RecordingPass(pub(crate) AuthorizedSession);

/// Proof of an API key.
#[derive(Clone)]
pub struct KeyHolder {
    pub(crate) key: Arc<Key>,
    pub(crate) footing: Footing,
}

/// How a request for a new sandbox stands with this server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Footing {
    /// It may wait for a place.
    Patient,
    /// It would rather go to another node.
    Hasty,
    /// It belongs to a session or a run that is here, which a drain lets finish.
    Ongoing,
}

impl KeyHolder {
    pub(crate) fn new(key: Arc<Key>) -> Self {
        Self { key, footing: Footing::Patient }
    }

    /// The same, and says whether its request would rather go to another node than wait here.
    pub fn hasty(self, is_hasty: bool) -> Self {
        Self { footing: if is_hasty { Footing::Hasty } else { Footing::Patient }, ..self }
    }

    /// Permission to use the session `id`.
    pub fn session(&self, id: &str) -> Result<AuthorizedSession, Error> {
        self.tenant_for(KeyScope::Sessions)?;
        Ok(Caller::from(self.clone()).proof(id))
    }

    /// The id of its key.
    pub fn key_id(&self) -> &str {
        self.key.id()
    }

    /// Whether both hold the same key.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.key, &other.key)
    }

    /// Waits until the key has expired or been revoked, or its tenant has been removed.
    pub async fn lapsed(&self) {
        self.key.lapsed().await;
    }

    /// The name of its tenant, to look things up by, if it has `scope`.
    pub(crate) fn tenant_for(&self, scope: KeyScope) -> Result<&str, Error> {
        self.key.need(scope).map(|()| self.key.tenant.name.as_str())
    }

    pub(crate) fn rules(&self) -> Arc<Rules> {
        self.key.tenant.rules()
    }
}

/// Proof that the caller may use a session, if its tenant has one of that id.
#[derive(Clone)]
pub struct AuthorizedSession {
    pub(crate) key: Arc<Key>,
    pub(crate) id: String,
    pub(crate) credential: Credential,
}

impl AuthorizedSession {
    /// The session's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether the caller may speak CDP to it.
    pub fn may_use_cdp(&self) -> bool {
        self.key.need_cdp().is_ok()
    }

    /// Refuses a token. What lets a person supervise an agent must be out of that agent's reach.
    pub(crate) fn need_key(&self, to_do: &str) -> Result<(), Error> {
        if self.credential == Credential::Key {
            return Ok(());
        }
        let detail = format!("a session's token cannot {to_do}; use an API key");
        Err(Error::Refused { rule: "access.session_token", detail })
    }

    /// Writes audit records of what the caller does to the session.
    pub(crate) fn scribe(&self, audit: &Audit) -> Scribe {
        self.key.scribe(audit, json!({"session_id": self.id, "credential": self.credential}))
    }

    pub(crate) fn tenant(&self) -> &str {
        &self.key.tenant.name
    }
}
