//! A client's use of a running session's browser.

use std::sync::Arc;

use bytes::Bytes;
use glovebox_browser::{Client, Deed, Dropped, Fragment, Scope, tabs};
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use crate::access::Key;
use crate::audit::{Audit, Scribe};
use crate::model::{EndReason, Happening};
use crate::session::{Leash, Live, MAX_CLIENTS};
use crate::{Error, RequestId};

/// One CDP connection.
pub struct Connection {
    client: Client,
    live: Arc<Live>,
    key: Arc<Key>,
    request_id: RequestId,
    _place: OwnedSemaphorePermit,
    /// Held by the connection that its session ends with.
    _leash: Option<Leash>,
}

/// Why the service closes a connection.
#[derive(Clone, Debug)]
pub enum Disconnect {
    /// The session has ended, for this reason and with this detail.
    Ended(EndReason, String),
    /// This client alone was cut off.
    Dropped(Dropped),
}

impl Connection {
    pub(crate) async fn open(
        (audit, key): (&Audit, &Arc<Key>),
        live: Arc<Live>,
        scope: Scope,
        leash: Option<Leash>,
        request_id: RequestId,
    ) -> Result<Self, Error> {
        let place = Arc::clone(&live.clients).try_acquire_owned();
        let _place = place.map_err(|_| Error::TooManyClients(MAX_CLIENTS))?;
        let scribe = key.scribe(audit, json!({"session_id": live.id}));
        let recorded = scribe.draft("client_connected", &request_id, json!({})).require();
        let (recorded, client) = tokio::join!(recorded, live.relay.attach(scope));
        let client = live.explain_call(recorded.map(|()| client)?).await?;
        live.journal.record(&Happening::ClientConnected { request_id: request_id.to_string() });
        Ok(Self { client, live, key: Arc::clone(key), request_id, _place, _leash: leash })
    }

    /// Waits until its key may no longer speak CDP, and says why.
    pub async fn revoked(&self) -> Error {
        let why = self.key.lost_cdp().await;
        let (rule, detail) = (why.rule().unwrap_or_default().into(), why.to_string());
        let request_id = self.request_id.to_string();
        self.live.journal.record(&Happening::ClientDropped { rule, detail, request_id });
        why
    }

    /// The id of its session.
    pub fn session_id(&self) -> &str {
        &self.live.id
    }

    /// Passes on one message from the client.
    pub async fn send(&self, message: Bytes) {
        self.client.send(message).await;
    }

    /// Waits for the next piece of a message. What is already queued comes before any error.
    pub async fn receive(&self) -> Result<Fragment, Disconnect> {
        tokio::select! {
            biased;
            next = self.client.receive() => next.map_err(Disconnect::Dropped),
            end = self.live.ended.wait() => Err(Disconnect::Ended(end.reason, end.detail.clone())),
        }
    }

    /// The next piece of a message, if one is waiting.
    pub fn try_receive(&self) -> Option<Fragment> {
        self.client.try_receive()?.ok()
    }

    /// Waits until the service wants the connection closed, whether or not the client reads.
    pub async fn doomed(&self) {
        tokio::select! {
            _ = self.client.dropped() => {}
            _ = self.live.ended.wait() => {}
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let request_id = self.request_id.to_string();
        let happening = match self.client.why_dropped() {
            _ if self.live.ended.initialized() => return,
            None => Happening::ClientDisconnected { request_id },
            Some(why) => {
                let (rule, detail) = ("sessions.stall_timeout_s".into(), why.to_string());
                tracing::warn!(session = self.live.id, request_id, "dropped a client: {detail}");
                Happening::ClientDropped { rule, detail, request_id }
            }
        };
        self.live.journal.record(&happening);
    }
}

/// The tabs of a running session, as Chrome's discovery routes show them.
pub struct Tabs {
    pub(crate) live: Arc<Live>,
    pub(crate) scribe: Scribe,
}

impl Tabs {
    /// What the browser said of itself when it started.
    pub fn version(&self) -> &tabs::Version {
        &self.live.version
    }

    /// Every target.
    pub async fn list(&self) -> Result<Vec<tabs::Target>, Error> {
        self.live.explain_call(tabs::list(&self.live.relay).await).await
    }

    /// Opens a tab.
    pub async fn open(&self, url: &str, request_id: RequestId) -> Result<tabs::Target, Error> {
        self.begin_change("tab_opened", &request_id).await?;
        self.live.journal.deed(Deed::opening(url));
        self.live.explain_call(tabs::open(&self.live.relay, url).await).await
    }

    /// Brings a tab to the front.
    pub async fn activate(&self, id: &str, request_id: RequestId) -> Result<(), Error> {
        self.begin_change("tab_activated", &request_id).await?;
        self.live.explain_call(tabs::activate(&self.live.relay, id).await).await
    }

    /// Closes a tab.
    pub async fn close(&self, id: &str, request_id: RequestId) -> Result<(), Error> {
        self.begin_change("tab_closed", &request_id).await?;
        self.live.explain_call(tabs::close(&self.live.relay, id).await).await
    }

    /// Checks that no person has control, and records the change before it is made.
    async fn begin_change(&self, kind: &str, request_id: &RequestId) -> Result<(), Error> {
        self.live.control.check_agent_drives()?;
        self.scribe.draft(kind, request_id, json!({})).require().await
    }
}
