//! The proofs of permission that use cases take.

use std::ops::Deref;
use std::sync::Arc;

use glovebox_api::Error;
use glovebox_api::security::{Credential, KeyScope};
use glovebox_policy::tenant::Rules;

use super::key::Key;
use crate::audit::{AuditContext, Subject};

/// What a credential opens, of all that its key does.
#[derive(Clone)]
pub(super) enum Reach {
    Everything,
    Session(String),
    Link { session: String, link: String },
    Recording(String),
}

/// Someone with a key or a token.
#[derive(Clone)]
pub struct Caller {
    pub(super) key: Arc<Key>,
    pub(super) reach: Reach,
}

impl Caller {
    pub(super) fn with_key(key: Arc<Key>) -> Self {
        Self { key, reach: Reach::Everything }
    }

    /// Checks that the caller's key is valid, and counts a request against its tenant's rate.
    pub fn admit(&self) -> Result<(), Error> {
        self.key.admit()
    }

    /// Checks that the caller's key is valid, for a request that has been counted already.
    pub fn check_valid(&self) -> Result<(), Error> {
        self.key.check_valid()
    }

    /// Waits until the caller's key, or the key that its token came from, is no longer valid.
    pub async fn invalidated(&self) {
        self.key.invalidated().await;
    }

    /// Permission to use the key's scopes.
    pub fn key_holder(&self) -> Result<KeyHolder, Error> {
        match self.reach {
            Reach::Everything => {
                Ok(KeyHolder { key: Arc::clone(&self.key), admission_mode: AdmissionMode::Queue })
            }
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

    /// Permission to open the viewer of the session `id`, for as long as the link is valid.
    pub fn link(&self, id: &str) -> Result<LinkHolder, Error> {
        match &self.reach {
            Reach::Link { session, link } if session == id => {
                Ok(LinkHolder { session: self.proof(id), link: link.clone() })
            }
            _ => Err(Error::NoControl("the viewer takes the token of one of this session's links")),
        }
    }

    /// Permission to read the recording of the session `id`.
    pub fn recording(&self, id: &str) -> Result<AuthorizedRecording, Error> {
        match &self.reach {
            Reach::Recording(own) if own == id => Ok(AuthorizedRecording(self.proof(id))),
            _ => self.session(id).map(AuthorizedRecording),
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
        AuthorizedSession(SessionCaller { key: Arc::clone(&self.key), id: id.into(), credential })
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
    session: AuthorizedSession,
    link: String,
}

impl LinkHolder {
    /// The session that the link shows.
    pub fn session(&self) -> &SessionCaller {
        &self.session
    }

    /// The link's id.
    pub fn link(&self) -> &str {
        &self.link
    }
}

/// Proof that the caller may read a session's recording.
#[derive(Clone)]
pub struct AuthorizedRecording(AuthorizedSession);

impl AuthorizedRecording {
    /// The session that was recorded.
    pub fn session(&self) -> &SessionCaller {
        &self.0
    }
}

/// Proof of an API key.
#[derive(Clone)]
pub struct KeyHolder {
    key: Arc<Key>,
    /// How the caller's request for a new sandbox is admitted.
    pub admission_mode: AdmissionMode,
}

/// What a request for a new sandbox does when this server is full or draining.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AdmissionMode {
    /// The request waits in the queue for a slot.
    Queue,
    /// The request is refused at once, because another node may have room.
    FailFast,
    /// The request belongs to a session or a run that is here, so it queues even during a drain.
    Continuation,
}

impl KeyHolder {
    /// Permission to use the session `id`.
    pub fn session(&self, id: &str) -> Result<AuthorizedSession, Error> {
        self.key.check_scope(KeyScope::Sessions)?;
        Ok(Caller::from(self.clone()).proof(id))
    }

    /// The caller's key.
    pub fn key(&self) -> &Arc<Key> {
        &self.key
    }

    /// The name of the caller's tenant, to look things up by. It fails unless the key has `scope`.
    pub fn tenant_for(&self, scope: KeyScope) -> Result<&str, Error> {
        self.key.check_scope(scope)?;
        Ok(&self.key.tenant.name)
    }

    /// The present rules of the caller's tenant.
    pub fn rules(&self) -> Arc<Rules> {
        self.key.tenant.rules()
    }

    /// Makes audit records of what the caller does.
    pub fn audit(&self) -> &AuditContext {
        &self.key.audit
    }
}

/// Proof that the caller may use a session, if its tenant has one of that id.
#[derive(Clone)]
pub struct AuthorizedSession(SessionCaller);

impl AuthorizedSession {
    /// The key that the server's own code runs under when it works for this session, such as to read a
    /// document. It must never run code that the caller has chosen, since the caller may have only a token.
    pub fn key_for_own_code(&self) -> KeyHolder {
        KeyHolder { key: Arc::clone(&self.0.key), admission_mode: AdmissionMode::Continuation }
    }
}

impl Deref for AuthorizedSession {
    type Target = SessionCaller;

    fn deref(&self) -> &SessionCaller {
        &self.0
    }
}

/// A caller, and the session that it asks about. By itself this permits nothing, so that the holder of
/// a link or of a recording's token cannot be passed to a use case that controls the session.
#[derive(Clone)]
pub struct SessionCaller {
    key: Arc<Key>,
    id: String,
    credential: Credential,
}

impl SessionCaller {
    /// The session's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The caller's key, or the key that the caller's token came from.
    pub fn key(&self) -> &Arc<Key> {
        &self.key
    }

    /// The kind of credential that the caller came with.
    pub fn credential(&self) -> Credential {
        self.credential
    }

    /// The name of the caller's tenant.
    pub fn tenant(&self) -> &str {
        &self.key.tenant.name
    }

    /// Refuses a token. What lets a person supervise an agent must be out of that agent's reach.
    pub fn check_has_key(&self, to_do: &str) -> Result<(), Error> {
        if self.credential == Credential::Key {
            return Ok(());
        }
        let detail = format!("a session's token cannot {to_do}; use an API key");
        Err(Error::Refused { rule: "access.session_token", detail })
    }

    /// Makes audit records of what the caller does to the session.
    pub fn audit(&self) -> AuditContext {
        let context = self.key.audit.about_session(&self.id);
        context.with_subject(Subject { credential: Some(self.credential), ..context.subject() })
    }
}
