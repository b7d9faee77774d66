//! Carries one of the client's CDP connections to the server, and acts on the few messages that name
//! something on this machine.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{SinkExt, Stream, StreamExt};
use glovebox_api::network::ProxySettings;
use glovebox_client::websocket::{Message, Socket};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::browser::Browser;

/// How many messages may wait for the client.
pub const QUEUE: usize = 64;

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

/// Runs until either side has closed.
pub async fn carry(
    browser: &Arc<Browser>,
    peer: Peer,
    socket: Socket,
    mut from_client: impl Stream<Item = Bytes> + Unpin,
    to_client: mpsc::Sender<Bytes>,
) {
    let (mut sink, mut stream) = socket.split();
    let send_commands = async {
        while let Some(command) = from_client.next().await {
            let prepared = match peer {
                Peer::Client => prepare(browser, command).await,
                Peer::Session => Ok(command),
            };
            match prepared {
                Ok(command) => sink.send(Message::Binary(command)).await.ok()?,
                Err(refusal) => to_client.send(refusal).await.ok()?,
            }
        }
        Some(())
    };
    let deliver_messages = async {
        while let Some(Ok(message)) = stream.next().await {
            if let Message::Text(text) = message {
                deliver(browser, text.into(), &to_client).await?;
            }
        }
        Some(())
    };
    tokio::select! {
        _ = send_commands => {}
        _ = deliver_messages => {}
    }
}

/// Returns whether `message` has one of `methods`, or `None` if it is not a CDP message.
fn has_method(message: &[u8], methods: &[&str]) -> Option<bool> {
    let Head { method } = serde_json::from_slice(message).ok()?;
    Some(method.is_some_and(|method| methods.contains(&&*method)))
}

/// Returns the command to send, or else the answer that refuses it.
async fn prepare(browser: &Browser, message: Bytes) -> Result<Bytes, Bytes> {
    let is_local = has_method(&message, &LOCAL_COMMANDS) == Some(true);
    let parsed = is_local.then(|| serde_json::from_slice::<Value>(&message).ok()).flatten();
    let Some(mut command @ Value::Object(_)) = parsed else { return Ok(message) };
    let Err(error) = act_on(browser, &mut command).await else {
        return Ok(command.to_string().into());
    };
    let error = json!({"code": SERVER_ERROR, "message": format!("{error:#}")});
    let mut refusal = json!({"id": command["id"], "error": error});
    if let Some(session) = command.get("sessionId") {
        refusal["sessionId"] = session.clone();
    }
    Err(refusal.to_string().into())
}

async fn act_on(browser: &Browser, command: &mut Value) -> anyhow::Result<()> {
    let method = command["method"].as_str().unwrap_or_default().to_owned();
    if method == "Browser.close" {
        browser.save().await;
    }
    let Some(params) = command.get_mut("params").filter(|params| params.is_object()) else {
        return Ok(());
    };
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    match method.as_str() {
        "Browser.setDownloadBehavior" | "Page.setDownloadBehavior" => {
            browser.downloads.set_behavior(params);
        }
        "DOM.setFileInputFiles" => {
            for file in params["files"].as_array_mut().into_iter().flatten() {
                *file = browser.uploads.carry(&text(file)).await?.into();
            }
        }
        "Extensions.loadUnpacked" => {
            params["path"] = browser.carry_extension(&text(&params["path"])).await?.into();
        }
        "Target.createBrowserContext" => {
            // The server says what is wrong with a proxy that cannot be read.
            if let Ok(Some(proxy)) = ProxySettings::from_chromium(&text(&params["proxyServer"]), "")
            {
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
async fn deliver(
    browser: &Arc<Browser>,
    message: Bytes,
    to_client: &mpsc::Sender<Bytes>,
) -> Option<()> {
    if !has_method(&message, &DOWNLOAD_EVENTS)? {
        return to_client.send(message).await.ok();
    }
    let Ok(event) = serde_json::from_slice::<Value>(&message) else { return Some(()) };
    let is_completion = event["params"]["state"] == "completed";
    let downloads = Arc::clone(&browser.downloads);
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
