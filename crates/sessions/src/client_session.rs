//! The session of a client such as an MCP client. It starts with the client's first call, is replaced if
//! it ends, and ends with the client.

use glovebox_api::{EndReason, Error, NewSession, RequestId};
use glovebox_platform::access::{AuthorizedSession, KeyHolder};
use glovebox_platform::admission::ExpectedClient;

use crate::handle::EndOnDrop;
use crate::sessions::Sessions;

/// The key of a session's metadata that says which clients may name the session.
const BINDING: &str = "client_binding";

/// One client's session. Dropping this ends the session.
pub struct ClientSession {
    sessions: Sessions,
    /// The kind of client, which goes into the session's metadata.
    kind: &'static str,
    current: Option<(AuthorizedSession, EndOnDrop)>,
    /// Until the client has had a browser, its node counts on its wanting one.
    expected: Option<ExpectedClient>,
}

/// The session that a client's call goes to.
pub struct CurrentSession {
    /// Permission to use the session.
    pub session: AuthorizedSession,
    /// Why the client's last session ended, if this one has just replaced it.
    pub replaces: Option<EndReason>,
}

impl ClientSession {
    /// Notes a new client, and starts nothing.
    pub fn new(sessions: Sessions, kind: &'static str) -> Self {
        let expected = Some(sessions.expect_client());
        Self { sessions, kind, current: None, expected }
    }

    /// The client's session. If it has none, or that has ended, one is created with `options`.
    pub async fn get(
        &mut self,
        caller: &KeyHolder,
        options: &NewSession,
        request_id: &RequestId,
    ) -> Result<CurrentSession, Error> {
        let mut replaces = None;
        if let Some((session, _)) = &self.current {
            replaces = self.sessions.get(session).await?.end_reason;
            if replaces.is_none() {
                return Ok(CurrentSession { session: session.clone(), replaces });
            }
        }
        let request = self.sessions.request_for_client(caller, options, self.kind);
        let (session, guard) =
            self.sessions.create_guarded(caller, request, request_id.clone()).await?;
        self.current = Some((session.clone(), guard));
        self.expected = None;
        Ok(CurrentSession { session, replaces })
    }

    /// Ends the client's session, if it has one. Its next call gets a new one.
    pub async fn close(&mut self, request_id: RequestId) -> Result<(), Error> {
        match self.current.take() {
            Some((session, _guard)) => self.sessions.end(&session, request_id).await,
            None => Ok(()),
        }
    }
}

impl Sessions {
    /// Creates a session for a client that has no lasting connection, and names it in each call.
    /// `binding` stands for the client's key and options.
    pub async fn create_bound(
        &self,
        caller: &KeyHolder,
        options: &NewSession,
        binding: &str,
        request_id: RequestId,
    ) -> Result<AuthorizedSession, Error> {
        let mut request = self.request_for_client(caller, options, "mcp");
        request.metadata.get_or_insert_default().insert(BINDING.into(), binding.into());
        caller.session(&self.create(caller, request, request_id).await?.id)
    }

    /// Finds a session that [`create_bound`](Self::create_bound) has made with the same `binding`. A
    /// model chooses `id`, and must not reach a session that has other rules or another's logins.
    pub async fn find_bound(
        &self,
        caller: &KeyHolder,
        id: &str,
        binding: &str,
    ) -> Result<AuthorizedSession, Error> {
        let session = caller.session(id)?;
        let metadata = self.get(&session).await?.spec.metadata;
        if metadata.get(BINDING).is_some_and(|own| own == binding) {
            Ok(session)
        } else {
            Err(Error::NotFound)
        }
    }

    fn request_for_client(
        &self,
        caller: &KeyHolder,
        options: &NewSession,
        kind: &str,
    ) -> NewSession {
        let defaults = self.defaults();
        let longest = caller.rules().limits.max_timeout_s;
        // A person may take a while between two turns of a conversation.
        let idle_timeout_s = defaults.timeout_s.max(defaults.idle_timeout_s).min(longest);
        NewSession {
            timeout_s: options.timeout_s.or(Some(longest)),
            idle_timeout_s: options.idle_timeout_s.or(Some(idle_timeout_s)),
            metadata: Some([("client".into(), kind.into())].into_iter().collect()),
            ..options.clone()
        }
    }
}
