//! Decides which session an MCP call goes to.

use glovebox_api::page::Action;
use glovebox_api::{Error, RequestId};
use glovebox_platform::access::AuthorizedSession;
use glovebox_platform::audit::sha256;
use glovebox_sessions::{ClientSession, CurrentSession, Sessions};

use super::McpClient;
use super::arguments::Call;

/// How a client's calls find their browser.
pub enum Choice<'a> {
    /// The URL or the token names a session, which is not the client's to end.
    Attached(AuthorizedSession),
    /// The client has no lasting connection, so each call names its session. One that names none
    /// asks for a new one.
    Named(Option<String>),
    /// The client's connection has a session, which ends with it.
    Own(&'a mut ClientSession),
}

/// The session of one call.
pub struct Chosen {
    pub session: AuthorizedSession,
    /// What the model must be told about it.
    pub notice: Option<String>,
}

const NEEDS_ID: &str =
    "give the session_id of your browser, or call browser_navigate without one to start a browser";

impl Choice<'_> {
    /// Finds the session, or starts one.
    pub(super) async fn open(
        self,
        sessions: &Sessions,
        client: &McpClient,
        call: &Call,
        request_id: &RequestId,
    ) -> Result<Chosen, Error> {
        let options = &client.options.session;
        match self {
            Self::Attached(session) => Ok(Chosen { session, notice: None }),
            Self::Named(Some(id)) => {
                let session = sessions.find_bound(&client.key()?, &id, &binding(client)).await?;
                Ok(Chosen { session, notice: None })
            }
            Self::Named(None) if starts_work(call) => {
                let key = client.key()?;
                let binding = binding(client);
                let session =
                    sessions.create_bound(&key, options, &binding, request_id.clone()).await?;
                let id = session.id();
                let notice = format!("This is a new browser. Give later calls session_id: {id}");
                Ok(Chosen { session, notice: Some(notice) })
            }
            Self::Named(None) => Err(Error::Invalid(NEEDS_ID.into())),
            Self::Own(own) => {
                let CurrentSession { session, replaces } =
                    own.get(&client.key()?, options, request_id).await?;
                let notice = replaces
                    .map(|why| format!("The last browser ended ({why}), so this is a new one."));
                Ok(Chosen { session, notice })
            }
        }
    }

    /// Ends the session, and returns what to tell the model.
    pub(super) async fn close(
        self,
        sessions: &Sessions,
        client: &McpClient,
        request_id: RequestId,
    ) -> Result<&'static str, Error> {
        match self {
            Self::Attached(_) => return Ok("The browser stays open for whoever has started it."),
            Self::Named(None) => return Err(Error::Invalid(NEEDS_ID.into())),
            Self::Named(Some(id)) => {
                let session = sessions.find_bound(&client.key()?, &id, &binding(client)).await?;
                sessions.end(&session, request_id).await?;
            }
            Self::Own(own) => own.close(request_id).await?,
        }
        Ok("The browser is closed.")
    }
}

/// Any other call on a new browser would find an empty page, so its model has forgotten the id.
fn starts_work(call: &Call) -> bool {
    match call {
        Call::Act(step) => matches!(step.action, Action::Navigate { .. }),
        call => matches!(call, Call::Code(_) | Call::Playwright(_)),
    }
}

fn binding(client: &McpClient) -> String {
    sha256(format!("{} {}", client.caller.id(), client.options.query.join("&")))
}
