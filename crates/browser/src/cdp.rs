//! Implements the service's own CDP client, which shares the relay with everyone else's.

use std::collections::HashMap;
use std::sync::Arc;

use glovebox_api::page::CallError;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use crate::bounded::text;
use crate::json::INLINE_PARSE;
use crate::relay::Role;
use crate::{Client, Relay};

/// A CDP event.
pub struct Event {
    pub method: String,
    pub params: Value,
    /// The event's CDP session, which is empty for the browser itself.
    pub session: String,
}

pub struct CdpClient {
    client: Arc<Client>,
    calls: Arc<Mutex<Calls>>,
    _reader: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Calls {
    last_id: i32,
    waiting: HashMap<i32, (String, oneshot::Sender<Value>)>,
}

/// Forgets a call whose caller has given up.
struct CallGuard<'a>(&'a Mutex<Calls>, i32);

impl Drop for CallGuard<'_> {
    fn drop(&mut self) {
        self.0.lock().waiting.remove(&self.1);
    }
}

impl CdpClient {
    /// Connects a client. `on_event` receives each event before any later response is delivered.
    pub async fn open(
        relay: &Relay,
        role: Role,
        on_event: impl FnMut(Event) + Send + 'static,
    ) -> Result<Self, CallError> {
        let client = Arc::new(relay.attach_as(crate::Scope::Browser, role).await?);
        let calls = Arc::default();
        let reader = tokio::spawn(read(Arc::clone(&client), Arc::clone(&calls), on_event));
        Ok(Self { client, calls, _reader: AbortOnDropHandle::new(reader) })
    }

    /// Runs a command in `session`, or in the browser itself for an empty one.
    pub async fn call(
        &self,
        session: &str,
        method: &str,
        params: Value,
    ) -> Result<Value, CallError> {
        let (reply, answer) = oneshot::channel();
        let id = {
            let mut calls = self.calls.lock();
            let id = calls.last_id % i32::MAX + 1;
            calls.last_id = id;
            calls.waiting.insert(id, (session.into(), reply));
            id
        };
        let _waiting = CallGuard(&self.calls, id);
        self.send(id, session, method, params).await;
        let mut answer = tokio::select! {
            biased;
            answer = answer => answer.map_err(|_| CallError::Refused("its target has closed".into()))?,
            _ = self.client.relay_ended() => return Err(CallError::Gone),
        };
        match answer["error"]["message"].as_str() {
            Some(reason) => Err(CallError::Refused(reason.chars().take(500).collect())),
            None => Ok(answer.get_mut("result").map(Value::take).unwrap_or_default()),
        }
    }

    /// Attaches to a target, and returns the new session's id.
    pub async fn attach(&self, target: &str) -> Result<String, CallError> {
        let params = json!({"targetId": target, "flatten": true});
        Ok(text(&self.call("", "Target.attachToTarget", params).await?["sessionId"], 64))
    }

    /// Sends a command whose answer does not matter, and may never come.
    pub async fn notify(&self, session: &str, method: &str, params: Value) {
        self.send(0, session, method, params).await;
    }

    async fn send(&self, id: i32, session: &str, method: &str, params: Value) {
        let command = json!({"id": id, "method": method, "params": params, "sessionId": session});
        self.client.send(command.to_string().into()).await;
    }
}

async fn read(client: Arc<Client>, calls: Arc<Mutex<Calls>>, mut on_event: impl FnMut(Event)) {
    let mut bytes = Vec::new();
    while let Ok(fragment) = client.receive().await {
        bytes.extend_from_slice(&fragment.bytes);
        if !fragment.last {
            continue;
        }
        let Some(mut message) = parse(std::mem::take(&mut bytes)).await else { continue };
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        if let Some(id) = message["id"].as_i64() {
            let waiting = i32::try_from(id).ok().and_then(|id| calls.lock().waiting.remove(&id));
            let _ = waiting.map(|(_, reply)| reply.send(message));
            continue;
        }
        let params = message.get_mut("params").map(Value::take).unwrap_or_default();
        let event = Event {
            method: text(&message["method"]),
            session: text(&message["sessionId"]),
            params,
        };
        let gone =
            (event.method == "Target.detachedFromTarget").then(|| text(&event.params["sessionId"]));
        on_event(event);
        if let Some(gone) = gone {
            calls.lock().waiting.retain(|_, (session, _)| *session != gone);
        }
    }
}

async fn parse(mut bytes: Vec<u8>) -> Option<Value> {
    if bytes.len() <= INLINE_PARSE {
        return crate::json::parse(&mut bytes).ok();
    }
    let parse =
        move || crate::json::fits_in_memory(&bytes).then(|| crate::json::parse(&mut bytes).ok())?;
    tokio::task::spawn_blocking(parse).await.ok()?
}
