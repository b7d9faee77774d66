//! This program's own CDP connection. The session ends when it closes, however this program dies.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, bail};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use glovebox_client::websocket::{Message, Socket};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

pub struct Control {
    sink: tokio::sync::Mutex<SplitSink<Socket, Message>>,
    calls: Mutex<Calls>,
}

#[derive(Default)]
struct Calls {
    last_id: u64,
    waiting: HashMap<u64, oneshot::Sender<Value>>,
}

/// Receives for a [`Control`], whose calls get no answer unless this is read.
pub struct Events {
    control: Arc<Control>,
    stream: SplitStream<Socket>,
}

impl Control {
    pub fn new(socket: Socket) -> (Arc<Self>, Events) {
        let (sink, stream) = socket.split();
        let control = Arc::new(Self { sink: sink.into(), calls: Mutex::default() });
        (Arc::clone(&control), Events { control, stream })
    }

    /// Runs a command in the browser itself.
    pub async fn call(&self, method: &str, params: Value) -> anyhow::Result<Value> {
        self.call_in("", method, params).await
    }

    /// Runs a command in the CDP session `session`.
    pub async fn call_in(
        &self,
        session: &str,
        method: &str,
        params: Value,
    ) -> anyhow::Result<Value> {
        let (reply, answer) = oneshot::channel();
        let id = {
            let mut calls = self.calls.lock();
            calls.last_id += 1;
            let id = calls.last_id;
            calls.waiting.retain(|_, reply| !reply.is_closed());
            calls.waiting.insert(id, reply);
            id
        };
        let command = json!({"id": id, "method": method, "params": params, "sessionId": session});
        self.sink.lock().await.send(Message::text(command.to_string())).await?;
        let mut answer = answer.await.context("the session has ended")?;
        if let Some(message) = answer["error"]["message"].as_str() {
            bail!("{method}: {message}");
        }
        Ok(answer.get_mut("result").map(Value::take).unwrap_or_default())
    }
}

impl Events {
    /// Returns the next event, or `None` once the session has ended as someone has asked it to.
    pub async fn next(&mut self) -> anyhow::Result<Option<Value>> {
        loop {
            let lost = "the connection to the server is lost";
            let text = match self.stream.next().await.context(lost)?.context(lost)? {
                Message::Text(text) => text,
                Message::Close(Some(frame)) if frame.code == CloseCode::Normal => return Ok(None),
                Message::Close(Some(frame)) => bail!("the session has ended: {}", frame.reason),
                _ => continue,
            };
            // Chromium may send halves of characters, which only a page's own text has.
            let Ok(message) = serde_json::from_str::<Value>(&text) else { continue };
            let Some(id) = message["id"].as_u64() else { return Ok(Some(message)) };
            if let Some(reply) = self.control.calls.lock().waiting.remove(&id) {
                let _ = reply.send(message);
            }
        }
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.control.calls.lock().waiting.clear();
    }
}

/// Returns `value` if it has the form of Chromium's ids, none of which is long or can be a path.
pub fn cdp_id(value: &Value) -> Option<&str> {
    let is_id = |id: &&str| {
        (1..=64).contains(&id.len()) && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
    };
    value.as_str().filter(is_id)
}
