//! Serves one context of a shared browser on a pipe that behaves like that of a whole browser.
//!
//! Everything that works on a browser's relay therefore works on a relay over this pipe. [`filter`]
//! decides and has no I/O; this file moves the bytes.

mod filter;

use std::sync::Arc;

use bytes::BytesMut;
use glovebox_api::page::CallError;
use glovebox_protocol::layout;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio_util::task::AbortOnDropHandle;

use self::filter::{Filter, Routing};
use crate::bounded::text;
use crate::relay::Role;
use crate::relay::pipe::{Incoming, Reader};
use crate::{Client, MAX_COMMAND, Relay, Scope};

/// The settings that separate one session from the others in its browser.
#[derive(Clone)]
pub struct ContextConfig {
    /// The session's number in the addresses at which its contexts reach the proxy.
    pub number: u8,
    /// The folder that stands for the guest's home.
    pub home: String,
}

impl ContextConfig {
    /// Maps a path under the guest's home to this session's own folder.
    pub fn relocate(&self, path: &str) -> String {
        path.strip_prefix(layout::HOME).map_or(path.into(), |rest| format!("{}{rest}", self.home))
    }
}

/// A session's part of a shared browser. Dropping it closes its pipe and its default context.
pub struct SharedContext {
    relay: Relay,
    client: Arc<Client>,
    filter: Arc<Mutex<Filter>>,
    forwarder: AbortOnDropHandle<()>,
}

impl SharedContext {
    /// Makes a context with one blank tab, and returns its pipe.
    pub async fn open(
        relay: &Relay,
        config: ContextConfig,
    ) -> Result<(Self, UnixStream), CallError> {
        let client = Arc::new(relay.attach_as(Scope::Browser, Role::SharedContext).await?);
        let mut options = json!({"disposeOnDetach": true});
        filter::set_proxy(&mut options, &config);
        let context = text(
            &call(&client, "Target.createBrowserContext", options).await?["browserContextId"],
            64,
        );
        call(
            &client,
            "Target.createTarget",
            json!({"url": "about:blank", "browserContextId": context}),
        )
        .await?;

        let (ours, theirs) =
            UnixStream::pair().map_err(|error| CallError::Refused(error.to_string()))?;
        let filter = Arc::new(Mutex::new(Filter::new(context, config)));
        let (from, to) = ours.into_split();
        let task_client = Arc::clone(&client);
        let task_filter = Arc::clone(&filter);
        let forwarder = AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::select! {
                () = send(from, &task_client, &task_filter) => {}
                () = receive(to, &task_client, &task_filter) => {}
            }
        }));
        Ok((Self { relay: relay.clone(), client, filter, forwarder }, theirs))
    }

    /// Waits until the shared browser has cut this context off for reading too slowly.
    pub async fn dropped(&self) {
        self.client.dropped().await;
    }

    /// Closes the pipe, and waits until the session's contexts are gone.
    pub async fn close(&self) {
        self.forwarder.abort();
        let contexts = self.filter.lock().contexts();
        let dispose = async {
            for context in contexts {
                let params = json!({"browserContextId": context});
                let _ = self.relay.call::<Value>("Target.disposeBrowserContext", params).await;
            }
        };
        // A client that reads nothing holds up the others.
        tokio::select! {
            () = dispose => {}
            () = async { while next(&self.client).await.is_some() {} std::future::pending().await } => {}
        }
    }
}

/// Runs a command on a client that has not subscribed to any events yet.
async fn call(client: &Client, method: &str, params: Value) -> Result<Value, CallError> {
    client.send(json!({"id": 0, "method": method, "params": params}).to_string().into()).await;
    let mut answer: Value = crate::json::parse(&mut next(client).await.ok_or(CallError::Gone)?)?;
    answer
        .get_mut("result")
        .map(Value::take)
        .ok_or_else(|| CallError::Refused(text(&answer["error"]["message"], 500)))
}

async fn next(client: &Client) -> Option<BytesMut> {
    let mut message = BytesMut::new();
    loop {
        let fragment = tokio::select! {
            biased;
            fragment = client.receive() => fragment.ok()?,
            () = client.relay_ended() => return None,
        };
        message.extend_from_slice(&fragment.bytes);
        if fragment.last {
            return Some(message);
        }
    }
}

async fn send(pipe: OwnedReadHalf, client: &Client, filter: &Mutex<Filter>) {
    let mut reader = Reader::new(pipe, MAX_COMMAND);
    while let Ok(Incoming::Whole(command)) = reader.next().await {
        let command = filter.lock().command(command);
        client.send(command).await;
    }
}

async fn receive(mut pipe: OwnedWriteHalf, client: &Client, filter: &Mutex<Filter>) {
    while let Some(message) = next(client).await {
        let routing = filter.lock().message(message);
        match routing {
            Routing::Pass(messages) => {
                for mut message in messages {
                    message.extend_from_slice(b"\0");
                    if pipe.write_all(&message).await.is_err() {
                        return;
                    }
                }
            }
            // Waiting for room here could wait for this very task to read.
            Routing::Answer(commands) => {
                commands.iter().for_each(|command| client.send_at_once(command.as_bytes()))
            }
        }
    }
}
