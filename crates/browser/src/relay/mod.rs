//! Shares one DevTools pipe among several clients, each of which sees the browser as its own.
//!
//! Every client gets a browser-level CDP session, and the relay hides that: it adds the session's
//! id to what the client sends and removes it from what comes back. [`router`] decides and has no
//! I/O, and [`shared`] moves the bytes.

mod aliases;
mod client;
mod command;
mod context_proxies;
mod control;
mod dialogs;
pub(crate) mod envelope;
mod hidden;
mod network_events;
mod outbox;
mod overrides;
pub(crate) mod pipe;
mod placeholder;
mod rejoin;
mod router;
mod shared;
mod startup;
mod tab_list;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use glovebox_api::Viewport;
use glovebox_api::network::ProxySettings;
use glovebox_api::page::CallError;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::net::UnixStream;
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

pub use self::client::Client;
use self::command::Command;
pub use self::control::ActionRecord;
pub(crate) use self::control::Role;
pub use self::dialogs::Dialog;
use self::envelope::CdpId;
pub(crate) use self::hidden::HELPER_URL;
use self::network_events::NetworkEvents;
pub use self::network_events::NetworkFacts;
pub use self::outbox::Fragment;
pub use self::rejoin::RelayState;
pub use self::router::{ContextRequest, FirstUse, Ticket};
use self::router::{CookieObserver, FrameObserver, Router};
use self::shared::Shared;
pub use self::startup::Warmer;
pub(crate) use self::tab_list::{TabList, TabSize};

/// The largest command, in bytes. It is the limit of Chromium's pipe.
pub const MAX_COMMAND: usize = 100 << 20;

/// The largest answer or event, in bytes. It is the most that Playwright and Puppeteer take.
pub const MAX_MESSAGE: usize = 256 << 20;

/// A handle on one browser's relay.
#[derive(Clone)]
pub struct Relay(Arc<Shared>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct ClientId(u64);

/// Why a relay has stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RelayEnd {
    /// The browser's end of the pipe has closed.
    PipeClosed,
    /// The browser has stopped answering.
    Unresponsive,
    /// The pipe carried something that Chromium never sends.
    Violation(&'static str),
}

/// Why a client was cut off while its session goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DropReason {
    /// The client's queue was full and it read nothing for the stall timeout.
    #[error("it stopped reading its messages")]
    Stalled,
    /// The client left a new page paused for the stall timeout, which blocks the other clients.
    #[error("it left new pages waiting for a debugger")]
    HeldPages,
    /// The client's target is gone.
    #[error("its target has closed")]
    TargetClosed,
}

/// How long each side may keep the other waiting.
#[derive(Clone, Copy, Debug)]
pub struct RelayTimeouts {
    /// How long a client may block the others.
    pub client: Duration,
    /// How long the browser may leave a question unanswered while it says nothing else.
    pub browser: Duration,
}

/// What a client is connected to.
#[derive(Clone, Debug)]
pub enum Scope {
    /// The whole browser.
    Browser,
    /// The target with this id.
    Target(String),
}

impl Relay {
    /// Starts relaying on `pipe`, until it closes.
    pub fn start(pipe: UnixStream, timeouts: RelayTimeouts) -> Self {
        Self(Shared::start(pipe, timeouts))
    }

    /// Waits until the relay has stopped.
    pub async fn ended(&self) -> &RelayEnd {
        self.0.ending.wait().await
    }

    /// Waits until a client has sent `Browser.close`. The browser goes on, so that it can be read.
    pub async fn close_requested(&self) {
        let mut closing = self.0.lock().control.closing.subscribe();
        let _ = closing.wait_for(|is_closing| *is_closing).await;
    }

    /// Returns whether a client has sent `Browser.close`.
    pub fn is_close_requested(&self) -> bool {
        *self.0.lock().control.closing.borrow()
    }

    /// Tells the relay that the browser is about to be paused, so that commands wait, or that it
    /// runs again.
    pub fn set_paused(&self, is_paused: bool) {
        self.0.update(|router| router.set_paused(is_paused, Instant::now()));
    }

    /// Marks the browser as paused if it has been idle for `limit`, and returns whether it has.
    pub fn pause_if_idle(&self, limit: Duration) -> bool {
        let mut router = self.0.lock();
        let is_idle = router.idle_since().is_some_and(|since| since.elapsed() >= limit);
        is_idle.then(|| router.set_paused(true, Instant::now())).is_some()
    }

    /// Returns whether the browser is marked as paused.
    pub fn is_paused(&self) -> bool {
        self.0.lock().is_paused
    }

    /// Waits until a command waits for a paused browser.
    pub async fn resume_requested(&self) {
        let mut resume_requested = self.0.lock().control.resume_requested.subscribe();
        let _ = resume_requested.wait_for(|is_wanted| *is_wanted).await;
    }

    /// Returns since when no client has had a command in flight, or `None` while one has or the
    /// browser is paused.
    pub fn idle_since(&self) -> Option<Instant> {
        self.0.lock().idle_since()
    }

    /// Returns how many events have been left out for being over [`MAX_MESSAGE`].
    pub fn oversized_events(&self) -> u64 {
        self.0.lock().oversized_events()
    }

    /// Runs a command on the service's own connection.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        params: serde_json::Value,
    ) -> Result<T, CallError> {
        self.call_for(None, &json!({"id": 0, "method": method, "params": params})).await
    }

    /// Connects a new client.
    pub async fn attach(&self, scope: Scope) -> Result<Client, CallError> {
        self.attach_as(scope, Role::Client).await
    }

    /// Calls `observer` with each action of an agent's, from now on. It must not wait or use the
    /// relay.
    pub fn observe(&self, observer: impl Fn(ActionRecord) + Send + 'static) {
        self.0.lock().control.observe(Box::new(observer));
    }

    /// From now on, clients hear of the network as they would without the proxy.
    pub fn correct_network_events(&self, facts: impl NetworkFacts + 'static) {
        self.0.lock().network_events = Some(NetworkEvents::new(Box::new(facts)));
    }

    /// Returns the proxy that the contexts whose address has this `number` were created with.
    pub fn context_proxy(&self, number: u16) -> Option<Arc<ProxySettings>> {
        self.0.lock().context_proxies.get(number)
    }

    /// From now on, clients' commands to create and dispose of contexts become
    /// [requests](Self::next_context_request), and so does the end of a client that has contexts.
    pub fn manage_contexts(&self) {
        self.0.lock().contexts.is_managed = true;
    }

    /// Waits for the next request to create or dispose of a context. Cancelling loses nothing.
    pub async fn next_context_request(&self) -> ContextRequest {
        let mut changes = self.0.lock().contexts.changes.subscribe();
        loop {
            if let Some(request) = self.0.lock().contexts.requests.pop_front() {
                return request;
            }
            let _ = changes.changed().await;
        }
    }

    /// Answers a request for a context with its id, or with an error message for the client.
    pub fn context_created(&self, ticket: Ticket, outcome: Result<String, String>) {
        self.0.update(|router| router.context_created(ticket, outcome, Instant::now()));
    }

    /// Answers a request to dispose of a context.
    pub fn context_disposed(&self, context: &str, outcome: Result<(), String>) {
        self.0.update(|router| router.context_disposed(context, outcome, Instant::now()));
    }

    /// Waits until every request to dispose of a context has been answered.
    pub async fn contexts_disposed(&self) {
        let mut changes = self.0.lock().contexts.changes.subscribe();
        while self.0.lock().contexts.has_closing() {
            let _ = changes.changed().await;
        }
    }

    /// Calls `observer` with each frame navigation that any client receives. It must not wait or
    /// use the relay.
    pub(crate) fn observe_frames(&self, observer: FrameObserver) {
        self.0.lock().frame_observer = Some(observer);
    }

    /// Calls `observer` when a client clears a context's cookies. It must not wait or use the relay.
    pub(crate) fn observe_cookie_clearing(&self, observer: CookieObserver) {
        self.0.lock().cookie_observer = Some(observer);
    }

    /// Gives the browser to a person, so that others' input and navigation fail, or takes it back.
    pub fn set_person_in_control(&self, is_in_control: bool) {
        self.0.lock().set_person_in_control(is_in_control, Instant::now());
    }

    /// Returns a channel that says whether a person has control.
    pub(crate) fn person(&self) -> watch::Receiver<bool> {
        self.0.lock().control.person.subscribe()
    }

    /// This channel is marked as changed when a dialog opens or closes.
    pub(crate) fn dialog_changes(&self) -> watch::Receiver<()> {
        self.0.lock().control.dialogs.subscribe()
    }

    /// Returns the dialog that any client has been told of in the tab `target`.
    pub(crate) fn dialog_in(&self, target: &str) -> Option<Dialog> {
        Some(self.0.lock().dialog_in(CdpId::parse(target.as_bytes())?)?.1.clone())
    }

    /// Answers the dialog that is open in `target`, through a client that has received it.
    pub(crate) fn answer_dialog(&self, target: &str, accept: bool, text: &str) {
        self.0.update(|router| {
            let open = CdpId::parse(target.as_bytes()).and_then(|target| router.dialog_in(target));
            let Some((session, _)) = open else { return };
            let answer = json!({"accept": accept, "promptText": text});
            router.notify(Some(session), "Page.handleJavaScriptDialog", answer);
        });
    }

    pub(crate) fn report(&self, record: ActionRecord) {
        self.0.lock().control.report(record, Instant::now());
    }

    /// Returns the order of the tabs, and which one is current.
    pub(crate) fn tabs(&self) -> watch::Receiver<TabList> {
        self.0.lock().control.tabs.subscribe()
    }

    /// Makes `tab` the current tab, if `role` is the one that has control.
    pub(crate) fn select_tab(&self, tab: &str, role: Role) {
        let router = self.0.lock();
        if let Some(tab) = CdpId::parse(tab.as_bytes())
            && router.control.may_send_input(role)
        {
            router.control.tabs.send_if_modified(|tabs| tabs.select(tab));
        }
    }

    /// Notes the size that an agent has given `tab`. Chromium forgets it when the agent's CDP session ends.
    pub(crate) fn remember_tab_size(&self, tab: &str, size: TabSize) {
        self.0.lock().control.tabs.send_modify(|tabs| tabs.set_size(tab, size));
    }

    pub(crate) async fn attach_as(&self, scope: Scope, role: Role) -> Result<Client, CallError> {
        let command = match scope {
            Scope::Browser => json!({"id": 0, "method": "Target.attachToBrowserTarget"}),
            Scope::Target(id) => json!({
                "id": 0,
                "method": "Target.attachToTarget",
                "params": {"targetId": id, "flatten": true},
            }),
        };
        let client = Client::new(Arc::clone(&self.0), role);
        self.call_for::<serde::de::IgnoredAny>(Some(client.id), &command).await?;
        Ok(client)
    }

    pub(crate) fn size_new_tabs(&self, viewport: Viewport) {
        self.0.new_tab_size.get_or_init(|| viewport);
    }

    async fn call_for<T: DeserializeOwned>(
        &self,
        attaching: Option<ClientId>,
        command: &serde_json::Value,
    ) -> Result<T, CallError> {
        let command = self.parse(command)?;
        self.0.update_until(|router| !router.own_command_waits(&command)).await;
        self.send(command, attaching, |_| {}).await
    }

    fn parse(&self, command: &serde_json::Value) -> Result<Command, CallError> {
        Command::parse(command.to_string().as_bytes(), self.0.new_tab_size.get())
            .map_err(|error| CallError::Refused(error.message))
    }

    /// Sends one of the service's commands. `queued` runs before the browser can answer.
    async fn send<T: DeserializeOwned>(
        &self,
        command: Command,
        attaching: Option<ClientId>,
        queued: impl FnOnce(&mut Router),
    ) -> Result<T, CallError> {
        #[derive(Deserialize)]
        struct Answer<T> {
            result: Option<T>,
            error: Option<CommandError>,
        }
        #[derive(Deserialize)]
        struct CommandError {
            message: String,
        }
        let (reply, answer) = oneshot::channel();
        self.0.update(|router| {
            router.own_command(command, attaching, reply);
            queued(router);
        });
        let mut answer: BytesMut = answer.await.map_err(|_| CallError::Gone)?;
        let Answer { result, error } = crate::json::parse(&mut answer)?;
        let reason = || error.map(|error| error.message.chars().take(500).collect());
        result.ok_or_else(|| CallError::Refused(reason().unwrap_or_default()))
    }
}
