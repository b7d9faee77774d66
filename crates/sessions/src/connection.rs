//! A client's use of a running session's browser.

use std::sync::{Arc, Once};

use bytes::Bytes;
use glovebox_api::{EndReason, Error, EventKind, RequestId};
use glovebox_browser::{ActionRecord, Client, DropReason, Fragment, Scope, tabs};
use glovebox_egress::{Endpoint, Stream};
use glovebox_platform::access::Key;
use glovebox_platform::audit::{AuditContext, Record};
use tokio::sync::OwnedSemaphorePermit;

use crate::browser::{Browser, MAX_CLIENTS};
use crate::handle::EndOnDrop;

/// One CDP connection.
pub struct Connection {
    client: Client,
    browser: Arc<Browser>,
    key: Arc<Key>,
    request_id: RequestId,
    _permit: OwnedSemaphorePermit,
    /// The guard of a session that ends with this connection.
    _guard: Option<EndOnDrop>,
    endpoint: Option<Arc<dyn Endpoint>>,
    /// Several tasks may wait for the revocation, which has one event.
    revocation: Once,
}

/// Why the server closes a connection.
#[derive(Clone, Debug)]
pub enum Disconnect {
    /// The session has ended, for this reason and with this detail.
    Ended(EndReason, String),
    /// This client alone was cut off.
    Dropped(DropReason),
}

impl Connection {
    pub(crate) async fn open(
        key: &Arc<Key>,
        browser: Arc<Browser>,
        scope: Scope,
        guard: Option<EndOnDrop>,
        request_id: RequestId,
    ) -> Result<Self, Error> {
        browser.session.check_cdp()?;
        let permit = Arc::clone(&browser.client_permits).try_acquire_owned();
        let permit = permit.map_err(|_| Error::TooManyClients(MAX_CLIENTS))?;
        let record = key
            .audit
            .about_session(&browser.session.id)
            .record(&request_id, Record::ClientConnected);
        let (recorded, client) =
            tokio::join!(record.write_or_refuse(), browser.call(browser.relay.attach(scope)));
        let client = recorded.and(client)?;
        browser
            .session
            .events
            .record(&EventKind::ClientConnected { request_id: request_id.to_string() });
        Ok(Self {
            client,
            browser,
            key: Arc::clone(key),
            request_id,
            _permit: permit,
            _guard: guard,
            endpoint: None,
            revocation: Once::new(),
        })
    }

    /// Waits until the connection's key or its session may no longer speak CDP, and says why.
    pub async fn revoked(&self) -> Error {
        let why = tokio::select! {
            why = self.key.lost_cdp() => why,
            why = self.browser.session.lost_cdp() => why,
        };
        self.revocation.call_once(|| {
            self.browser.session.events.record(&EventKind::ClientDropped {
                rule: why.rule().unwrap_or_default().into(),
                detail: why.to_string(),
                request_id: self.request_id.to_string(),
            });
        });
        why
    }

    /// Has `endpoint` answer the browser's connections to its destination, for as long as this lasts.
    pub fn add_endpoint(&mut self, endpoint: Arc<dyn Endpoint>) {
        self.browser.session.routing.add_endpoint(self.endpoint.insert(endpoint));
    }

    /// The id of the connection's session.
    pub fn session_id(&self) -> &str {
        &self.browser.session.id
    }

    /// Returns the id of the tab that snapshots and actions use, unless a tab cannot answer.
    pub async fn current_tab(&self) -> Result<String, Error> {
        self.browser.call(self.browser.pages().await?.tab_for_client()).await
    }

    /// Serves a connection to the session's proxy, for requests that the client makes itself.
    pub async fn serve_proxy(&self, stream: impl Stream + 'static) {
        self.browser.session.proxy.serve(stream, None).await;
    }

    /// Passes on one message from the client.
    pub async fn send(&self, message: Bytes) {
        // The connection closes a moment after a scope has turned off CDP, and passes nothing meanwhile.
        if self.browser.session.check_cdp().is_ok() {
            self.client.send(message).await;
        }
    }

    /// Waits for the next piece of a message. What is already queued comes before any error.
    pub async fn receive(&self) -> Result<Fragment, Disconnect> {
        tokio::select! {
            biased;
            next = self.client.receive() => next.map_err(Disconnect::Dropped),
            end = self.browser.closed.wait() => Err(Disconnect::Ended(end.reason, end.detail.clone())),
        }
    }

    /// The next piece of a message, if one is waiting.
    pub fn try_receive(&self) -> Option<Fragment> {
        self.client.try_receive()?.ok()
    }

    /// Waits until the server wants the connection closed, whether or not the client reads.
    pub async fn closing(&self) -> Disconnect {
        tokio::select! {
            why = self.client.dropped() => Disconnect::Dropped(why),
            end = self.browser.closed.wait() => Disconnect::Ended(end.reason, end.detail.clone()),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let request_id = self.request_id.to_string();
        let event = match self.client.drop_reason() {
            _ if self.browser.closed.initialized() => return,
            None => EventKind::ClientDisconnected { request_id },
            Some(why) => {
                let rule = "sessions.stall_timeout_s".into();
                let detail = why.to_string();
                tracing::warn!(
                    session = self.browser.session.id,
                    request_id,
                    "dropped a client: {detail}"
                );
                EventKind::ClientDropped { rule, detail, request_id }
            }
        };
        self.browser.session.events.record(&event);
    }
}

/// The tabs of a running session, as Chrome's discovery routes show them.
pub struct Tabs {
    pub(crate) browser: Arc<Browser>,
    pub(crate) audit: AuditContext,
}

impl Tabs {
    /// What the browser said of itself when it started.
    pub fn version(&self) -> &tabs::Version {
        &self.browser.version
    }

    /// Lists every target.
    pub async fn list(&self) -> Result<Vec<tabs::Target>, Error> {
        self.browser.call(tabs::list(&self.browser.relay)).await
    }

    /// Opens a tab.
    pub async fn open(&self, url: &str, request_id: RequestId) -> Result<tabs::Target, Error> {
        self.begin_change(Record::TabOpened, &request_id).await?;
        self.browser.session.events.record_action(ActionRecord::opening_tab(url));
        self.browser.call(tabs::open(&self.browser.relay, url)).await
    }

    /// Brings a tab to the front.
    pub async fn activate(&self, id: &str, request_id: RequestId) -> Result<(), Error> {
        self.begin_change(Record::TabActivated, &request_id).await?;
        self.browser.call(tabs::activate(&self.browser.relay, id)).await
    }

    /// Closes a tab.
    pub async fn close(&self, id: &str, request_id: RequestId) -> Result<(), Error> {
        self.begin_change(Record::TabClosed, &request_id).await?;
        self.browser.call(tabs::close(&self.browser.relay, id)).await
    }

    /// Checks that no person has control, and records the change before it is made.
    async fn begin_change(&self, record: Record<'_>, request_id: &RequestId) -> Result<(), Error> {
        self.browser.control.check_agent_drives()?;
        self.audit.record(request_id, record).write_or_refuse().await
    }
}
