//! MCP over a WebSocket. Every message is answered, and a client that does not read holds little.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::Response;
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, EmptyResult, JsonRpcError, RequestId,
    ServerJsonRpcMessage, ServerResult,
};
use rmcp::{ErrorData, ServiceExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_util::sync::{CancellationToken, PollSender};

use super::McpClient;
use super::handler::Handler;
use super::message::{self, MAX_MESSAGE};
use crate::App;
use crate::problem::Problem;
use crate::quota::{Limits, Quota};
use crate::upgrade::{Upgrade, close_frame};

const MAX_SOCKETS: Limits = Limits { each: 1024, total: 10_000 };

/// How many requests are worked on at once, which bounds the answers that can wait to be sent.
const MAX_RUNNING: usize = 16;

/// With this many requests or bytes waiting for their turn, the socket is not read.
const MAX_WAITING: usize = 256;
const MAX_WAITING_BYTES: usize = 16 << 20;

/// How long a closing connection gets to take its close frame.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct WebSocketTransport {
    sockets: Quota,
    stop: CancellationToken,
}

impl WebSocketTransport {
    pub fn new(stop: &CancellationToken) -> Self {
        Self { sockets: Quota::default(), stop: stop.clone() }
    }

    pub(super) async fn accept(
        &self,
        app: &App,
        client: McpClient,
        upgrade: Upgrade,
    ) -> Result<Response, Problem> {
        client.check_options(app).await?;
        let permit =
            self.sockets.take(client.caller.id().into(), MAX_SOCKETS).ok_or_else(|| {
                let Limits { each, total } = MAX_SOCKETS;
                let detail = format!(
                    "a key may have {each} MCP sockets, and a server {total}; close some first"
                );
                Problem::new(StatusCode::TOO_MANY_REQUESTS, "too_many_clients", detail)
                    .with_rule("limits.clients")
            })?;
        let caller = client.caller.clone();
        let handler = Handler::new(app.clone(), Some(client));
        let keepalive = app.settings.keepalive;
        let stop = self.stop.child_token();
        Ok(upgrade.serve(app, MAX_MESSAGE, async move |socket| {
            let _permit = permit;
            let (to_handler, mut inbox) = mpsc::channel(1);
            let (outbox, from_handler) = mpsc::channel(1);
            let mut pump = Pump { socket, to_handler, from_handler, requests: Requests::default() };
            let serve = async {
                let incoming = futures_util::stream::poll_fn(move |context| inbox.poll_recv(context));
                let outgoing = PollSender::new(outbox);
                if let Ok(running) = handler.serve_with_ct((outgoing, incoming), stop.clone()).await {
                    let _ = running.waiting().await;
                }
            };
            let last_frame = tokio::select! {
                outcome = pump.run(keepalive) => outcome.err().and_then(close_frame_for),
                () = serve => None,
                () = caller.invalidated() => Some(close_frame(CloseCode::Policy, "unauthorized: the key is no longer valid")),
            };
            // Stopping cancels the calls that are under way, and so ends the browser's session.
            stop.cancel();
            let Pump { mut socket, .. } = pump;
            let _ = timeout(LINGER, socket.close(last_frame)).await;
        }))
    }
}

/// Carries messages between the socket and the library's handler.
struct Pump {
    socket: WebSocketStream<TokioIo<Upgraded>>,
    to_handler: mpsc::Sender<ClientJsonRpcMessage>,
    from_handler: mpsc::Receiver<ServerJsonRpcMessage>,
    requests: Requests,
}

impl Pump {
    /// Nothing is read while a send waits, so a client that does not read cannot add work.
    async fn run(&mut self, keepalive: Duration) -> Result<(), Error> {
        let mut pings = interval_at(Instant::now() + keepalive, keepalive);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let reply = tokio::select! {
                biased;
                Some(message) = self.from_handler.recv() => {
                    self.requests.answered(&message);
                    Some(message)
                }
                _ = pings.tick() => {
                    self.socket.send(Message::Ping(Default::default())).await?;
                    None
                }
                Ok(room) = self.to_handler.reserve(), if self.requests.has_next() => {
                    if let Some(message) = self.requests.next() {
                        room.send(message);
                    }
                    None
                }
                message = self.socket.next(), if self.requests.has_room() => match message.transpose()? {
                    None | Some(Message::Close(_)) => return Ok(()),
                    Some(message @ (Message::Text(_) | Message::Binary(_))) => self.requests.receive(&message.into_data()),
                    Some(_) => None,
                },
            };
            if let Some(reply) = reply {
                self.socket.send(Message::text(serde_json::json!(reply).to_string())).await?;
            }
        }
    }
}

/// A client's messages that have not been answered. It does no I/O.
#[derive(Default)]
struct Requests {
    running: HashSet<RequestId>,
    waiting: VecDeque<Waiting>,
    waiting_bytes: usize,
}

struct Waiting {
    message: ClientJsonRpcMessage,
    bytes: usize,
}

impl Requests {
    fn has_room(&self) -> bool {
        self.waiting.len() < MAX_WAITING && self.waiting_bytes < MAX_WAITING_BYTES
    }

    /// Takes in a message, and returns its answer if it needs no handler.
    fn receive(&mut self, bytes: &[u8]) -> Option<ServerJsonRpcMessage> {
        let message = match message::decode(bytes) {
            Ok(message) => message,
            Err(refusal) => return Some(ServerJsonRpcMessage::Error(*refusal)),
        };
        let mut is_urgent = false;
        match &message {
            ClientJsonRpcMessage::Request(request)
                if matches!(request.request, ClientRequest::PingRequest(_)) =>
            {
                let empty = ServerResult::EmptyResult(EmptyResult {});
                return Some(ServerJsonRpcMessage::response(empty, request.id.clone()));
            }
            ClientJsonRpcMessage::Request(request) if self.is_pending(&request.id) => {
                let error = ErrorData::invalid_request(
                    "an earlier request with this id has not been answered",
                    None,
                );
                return Some(ServerJsonRpcMessage::Error(JsonRpcError::new(
                    Some(request.id.clone()),
                    error,
                )));
            }
            ClientJsonRpcMessage::Notification(notification) => {
                if let ClientNotification::CancelledNotification(cancelled) =
                    &notification.notification
                {
                    is_urgent =
                        cancelled.params.request_id.as_ref().is_some_and(|id| self.cancel(id));
                }
            }
            _ => {}
        }
        self.waiting_bytes += bytes.len();
        let waiting = Waiting { message, bytes: bytes.len() };
        if is_urgent {
            self.waiting.push_front(waiting)
        } else {
            self.waiting.push_back(waiting)
        }
        None
    }

    fn is_pending(&self, id: &RequestId) -> bool {
        self.running.contains(id) || self.waiting.iter().any(|waiting| waiting.id() == Some(id))
    }

    /// Forgets a request, which gets no answer, and says whether the handler has to stop it.
    fn cancel(&mut self, id: &RequestId) -> bool {
        self.waiting.retain(|waiting| waiting.id() != Some(id));
        self.waiting_bytes = self.waiting.iter().map(|waiting| waiting.bytes).sum();
        self.running.remove(id)
    }

    fn has_next(&self) -> bool {
        self.waiting
            .front()
            .is_some_and(|first| first.id().is_none() || self.running.len() < MAX_RUNNING)
    }

    fn next(&mut self) -> Option<ClientJsonRpcMessage> {
        let first = self.waiting.pop_front()?;
        self.waiting_bytes -= first.bytes;
        self.running.extend(first.id().cloned());
        Some(first.message)
    }

    fn answered(&mut self, message: &ServerJsonRpcMessage) {
        let id = match message {
            ServerJsonRpcMessage::Response(response) => Some(&response.id),
            ServerJsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        if let Some(id) = id {
            self.running.remove(id);
        }
    }
}

impl Waiting {
    /// The message's id, if it is a request.
    fn id(&self) -> Option<&RequestId> {
        match &self.message {
            ClientJsonRpcMessage::Request(request) => Some(&request.id),
            _ => None,
        }
    }
}

fn close_frame_for(error: Error) -> Option<CloseFrame> {
    match error {
        Error::Capacity(_) => Some(close_frame(CloseCode::Size, "limits.message: over 12 MiB")),
        Error::Utf8(_) => Some(close_frame(CloseCode::Invalid, "not UTF-8")),
        _ => None,
    }
}
