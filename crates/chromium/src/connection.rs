//! Relays one of the client's CDP connections to the server, and acts on the few messages that name
//! something on this machine.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{SinkExt, Stream, StreamExt};
use glovebox_api::network::ProxySettings;
use glovebox_client::websocket::{Message, Socket};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::bidi::{self, Bidi};
use crate::browser::Browser;
use crate::control::cdp_id;
use crate::report;

/// How many messages may wait for the client.
pub const QUEUE: usize = 64;

/// The most CDP sessions that are remembered, which is as many as a server permits.
const MAX_SESSIONS: usize = 65_536;

const SERVER_ERROR: i32 = -32000;

/// A drag's `files` are not among these, because clients copy them from an event of the server's.
const LOCAL_COMMANDS: [&str; 7] = [
    "Browser.close",
    "Browser.setDownloadBehavior",
    "DOM.setFileInputFiles",
    "Extensions.loadUnpacked",
    "Page.setDownloadBehavior",
    "Target.createBrowserContext",
    "Target.disposeBrowserContext",
];

const DOWNLOAD_EVENTS: [&str; 4] = [
    "Browser.downloadProgress",
    "Browser.downloadWillBegin",
    "Page.downloadProgress",
    "Page.downloadWillBegin",
];

/// The whole message is parsed for this, so that no other spelling hides a method that a client would see.
#[derive(Deserialize)]
struct Head<'a> {
    #[serde(borrow)]
    method: Option<Cow<'a, str>>,
}

/// Who is at the near end of a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    /// The program that has launched this one.
    Client,
    /// An extension in the session. Its commands name nothing on this machine.
    Session,
}

pub struct Connection {
    browser: Arc<Browser>,
    peer: Peer,
    bidi: Bidi,
    /// The target of each CDP session. A connection to one tab has that under the empty id.
    targets: Mutex<HashMap<String, String>>,
}

impl Connection {
    /// `tab` is the target that the connection is to, unless it is to the browser.
    pub fn new(browser: Arc<Browser>, peer: Peer, tab: Option<String>) -> Self {
        let targets = tab.into_iter().map(|tab| (String::new(), tab)).collect();
        Self { browser, peer, bidi: Bidi::default(), targets: Mutex::new(targets) }
    }

    /// Runs until either side has closed.
    pub async fn relay(
        self,
        socket: Socket,
        mut from_client: impl Stream<Item = Bytes> + Unpin,
        to_client: mpsc::Sender<Bytes>,
    ) {
        let (mut sink, mut stream) = socket.split();
        let send_commands = async {
            while let Some(command) = from_client.next().await {
                match self.prepare(command).await {
                    Ok(command) => sink.send(Message::Binary(command)).await.ok()?,
                    Err(refusal) => to_client.send(refusal).await.ok()?,
                }
            }
            Some(())
        };
        let deliver_messages = async {
            while let Some(Ok(message)) = stream.next().await {
                if let Message::Text(text) = message {
                    self.deliver(text.into(), &to_client).await?;
                }
            }
            Some(())
        };
        tokio::select! {
            _ = send_commands => {}
            _ = deliver_messages => {}
        }
    }

    /// Returns the command to send, or else the answer that refuses it.
    async fn prepare(&self, message: Bytes) -> Result<Bytes, Bytes> {
        let is_local = self.peer == Peer::Client
            && method_of(&message).is_some_and(|method| {
                LOCAL_COMMANDS.contains(&&*method) || bidi::may_concern_files(&method, &message)
            });
        let parsed = is_local.then(|| serde_json::from_slice::<Value>(&message).ok()).flatten();
        let Some(mut command @ Value::Object(_)) = parsed else { return Ok(message) };
        let Err(error) = self.act_on(&mut command).await else {
            return Ok(command.to_string().into());
        };
        // Some clients hide the words of a protocol error.
        report(format_args!("{error:#}"));
        let error = json!({"code": SERVER_ERROR, "message": format!("{error:#}")});
        let mut refusal = json!({"id": command["id"], "error": error});
        if let Some(session) = command.get("sessionId") {
            refusal["sessionId"] = session.clone();
        }
        Err(refusal.to_string().into())
    }

    async fn act_on(&self, command: &mut Value) -> anyhow::Result<()> {
        let browser = &self.browser;
        let method = text(&command["method"]);
        let session = text(&command["sessionId"]);
        if method == "Browser.close" {
            browser.save().await;
        }
        let Some(params) = command.get_mut("params").filter(|params| params.is_object()) else {
            return Ok(());
        };
        match method.as_str() {
            "Browser.setDownloadBehavior" => {
                browser.downloads.set_behavior(&text(&params["browserContextId"]), params);
            }
            "Page.setDownloadBehavior" => {
                let tab = self.targets.lock().get(&session).cloned().unwrap_or_default();
                browser.downloads.set_behavior_of_tab(&tab, params).await;
            }
            "DOM.setFileInputFiles" => browser.uploads.upload_files_in(params).await?,
            "Runtime.evaluate" => self.bidi.act_on(browser, params).await?,
            "Extensions.loadUnpacked" => {
                params["path"] = browser.upload_extension(&text(&params["path"])).await?.into();
            }
            "Target.createBrowserContext" => {
                let proxy = ProxySettings::from_chromium(&text(&params["proxyServer"]), "");
                // The server says what is wrong with a proxy that cannot be read.
                if let Ok(Some(proxy)) = proxy {
                    browser.expose_proxy(&proxy).await;
                }
            }
            "Target.disposeBrowserContext" => {
                browser.downloads.forget_context(&text(&params["browserContextId"]));
            }
            _ => {}
        }
        Ok(())
    }

    /// Passes on one of the server's messages. Returns `None` if the connection must close.
    async fn deliver(&self, message: Bytes, to_client: &mpsc::Sender<Bytes>) -> Option<()> {
        let method = method_of(&message)?;
        match &*method {
            "Target.attachedToTarget" | "Target.detachedFromTarget" => self.note_session(&message),
            "Runtime.bindingCalled" => self.bidi.follow(&self.browser, &message).await,
            _ => {}
        }
        if !DOWNLOAD_EVENTS.contains(&&*method) {
            return to_client.send(message).await.ok();
        }
        let Ok(event) = serde_json::from_slice::<Value>(&message) else { return Some(()) };
        let is_completion = event["params"]["state"] == "completed";
        let downloads = Arc::clone(&self.browser.downloads);
        let to_client = to_client.clone();
        let send = async move {
            if let Some(event) = downloads.localize(event).await {
                let _ = to_client.send(event.to_string().into()).await;
            }
        };
        // Other messages go on while a file is being fetched.
        if is_completion {
            tokio::spawn(send);
        } else {
            send.await;
        }
        Some(())
    }

    /// Takes the event of a CDP session's start or end.
    fn note_session(&self, event: &[u8]) {
        let event: Value = serde_json::from_slice(event).unwrap_or_default();
        let Some(session) = cdp_id(&event["params"]["sessionId"]) else { return };
        let mut targets = self.targets.lock();
        match cdp_id(&event["params"]["targetInfo"]["targetId"]) {
            Some(target) if targets.len() < MAX_SESSIONS => {
                targets.insert(session.into(), target.into())
            }
            _ => targets.remove(session),
        };
    }
}

/// Returns a message's method, which is empty for an answer, or `None` if it is not a CDP message.
fn method_of(message: &[u8]) -> Option<Cow<'_, str>> {
    let Head { method } = serde_json::from_slice(message).ok()?;
    Some(method.unwrap_or_default())
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
