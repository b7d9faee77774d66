//! Opens a tunnel's connections on the client's machine, for Playwright's `exposeNetwork`.
//!
//! A client carries such connections in messages to and from an object of the type `SocksSupport`. The
//! server provides that object instead of the driver, so that they pass the session's proxy and its rules.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_api::network::{Failure, exposure};
use http_body_util::Empty;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;
use tokio_util::task::AbortOnDropHandle;

const GUID: &str = "glovebox-socks-support";

/// A client gives its messages about these connections negative ids.
const PREFIX: &str = r#"{"id":-"#;

const CHUNK_BYTES: usize = 64 << 10;

/// A client has no flow control, so this many bytes may wait for pages that do not read them.
const MAX_WAITING_BYTES: usize = 64 << 20;

/// When that many bytes wait, the connection that brings more is closed after this long. The client's
/// other messages wait meanwhile.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);

/// What holding one message costs besides its data.
const MESSAGE_OVERHEAD: usize = 128;

/// Serves a tunnel until it is dropped.
pub struct Socks {
    shared: Arc<Shared>,
    is_announced: AtomicBool,
    _server: AbortOnDropHandle<Result<(), hyper::Error>>,
}

struct Shared {
    to_client: mpsc::Sender<Message>,
    last_uid: AtomicU64,
    connections: Mutex<HashMap<String, mpsc::UnboundedSender<Delivery>>>,
    room: Arc<Semaphore>,
}

/// One of the client's messages.
#[derive(Deserialize)]
struct Call {
    id: i64,
    method: String,
    params: Params,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    uid: String,
    #[serde(default)]
    data: String,
    #[serde(default)]
    error_code: String,
}

/// A call that waits for its connection, and its share of [`MAX_WAITING_BYTES`].
struct Delivery {
    call: Call,
    _room: OwnedSemaphorePermit,
}

/// One connection. Dropping it has the client close its end.
struct ClientSocket {
    shared: Arc<Shared>,
    uid: String,
    deliveries: mpsc::UnboundedReceiver<Delivery>,
}

impl Socks {
    /// Starts answering the proxy's requests on `tunnel`, with messages to `to_client`.
    pub fn start(tunnel: DuplexStream, to_client: mpsc::Sender<Message>) -> Self {
        let shared = Arc::new(Shared {
            to_client,
            last_uid: AtomicU64::new(0),
            connections: Mutex::default(),
            room: Arc::new(Semaphore::new(MAX_WAITING_BYTES)),
        });
        let own = Arc::clone(&shared);
        let answer = service_fn(move |request| Arc::clone(&own).connect(request));
        let server = http2::Builder::new(TokioExecutor::new())
            // The proxy limits a session's connections.
            .max_concurrent_streams(None)
            .initial_stream_window_size(exposure::STREAM_WINDOW)
            .initial_connection_window_size(exposure::CONNECTION_WINDOW)
            .serve_connection(TokioIo::new(tunnel), answer);
        let _server = AbortOnDropHandle::new(tokio::spawn(server));
        Self { shared, is_announced: AtomicBool::new(false), _server }
    }

    /// Looks at each of the client's messages. Returns whether it was one for this object.
    pub async fn intercept(&self, message: &Message) -> bool {
        // A client listens only once it has sent its first message.
        if !self.is_announced.swap(true, Relaxed) {
            let object = json!({"type": "SocksSupport", "guid": GUID, "initializer": {}});
            self.shared.send(json!({"guid": "", "method": "__create__", "params": object})).await;
        }
        let Message::Text(text) = message else { return false };
        let call = text.starts_with(PREFIX).then(|| serde_json::from_str::<Call>(text).ok());
        let Some(call) = call.flatten() else { return false };
        self.shared.send(json!({"id": call.id})).await;
        self.shared.deliver(call).await;
        true
    }
}

impl Shared {
    async fn send(&self, message: Value) {
        let _ = self.to_client.send(Message::text(message.to_string())).await;
    }

    async fn emit(&self, method: &str, params: Value) {
        self.send(json!({"guid": GUID, "method": method, "params": params})).await;
    }

    async fn deliver(&self, call: Call) {
        let Some(connection) = self.connections.lock().get(&call.params.uid).cloned() else {
            return;
        };
        let bytes = (call.params.data.len() + MESSAGE_OVERHEAD).min(MAX_WAITING_BYTES);
        let room = Arc::clone(&self.room).acquire_many_owned(bytes as u32);
        match timeout(STALL_TIMEOUT, room).await {
            Ok(Ok(_room)) => drop(connection.send(Delivery { call, _room })),
            _ => drop(self.connections.lock().remove(&call.params.uid)),
        }
    }

    /// Answers one `CONNECT` of the proxy's.
    async fn connect(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Empty<Bytes>>, Infallible> {
        let uid = self.last_uid.fetch_add(1, Relaxed).to_string();
        let (sender, deliveries) = mpsc::unbounded_channel();
        self.connections.lock().insert(uid.clone(), sender);
        let mut socket = ClientSocket { shared: Arc::clone(&self), uid, deliveries };
        let to = request.uri();
        // Node takes an IPv6 address without brackets, and Playwright's `<loopback>` only with them.
        let host = to.host().map(|host| if host == "[::1]" { "localhost" } else { host });
        let host = host.unwrap_or_default().trim_matches(['[', ']']);
        self.emit(
            "socksRequested",
            json!({"uid": socket.uid, "host": host, "port": to.port_u16()}),
        )
        .await;
        let answer = socket.deliveries.recv().await.map(|delivery| delivery.call);
        if answer.as_ref().is_none_or(|call| call.method != "socksConnected") {
            return Ok(refusal(&answer.map(|call| call.params.error_code).unwrap_or_default()));
        }
        tokio::spawn(async move {
            if let Ok(stream) = hyper::upgrade::on(request).await {
                socket.carry(TokioIo::new(stream)).await;
            }
        });
        Ok(Response::default())
    }
}

/// Tells the proxy why the client has not connected, given Node's code for that.
fn refusal(code: &str) -> Response<Empty<Bytes>> {
    let failure = match code {
        "ENOTFOUND" | "EAI_AGAIN" => Failure::NameNotResolved,
        "ECONNREFUSED" => Failure::Refused,
        "ETIMEDOUT" => Failure::TimedOut,
        "EHOSTUNREACH" | "ENETUNREACH" => Failure::Unreachable,
        _ => Failure::Other,
    };
    let status = if code == "ERULESET" { StatusCode::FORBIDDEN } else { StatusCode::BAD_GATEWAY };
    let response =
        Response::builder().status(status).header(exposure::FAILURE_HEADER, failure.code());
    response.body(Empty::new()).unwrap_or_default()
}

impl ClientSocket {
    /// Copies both ways, until either side has ended.
    async fn carry(&mut self, stream: impl AsyncRead + AsyncWrite) {
        let (mut reader, mut writer) = tokio::io::split(stream);
        let to_client = async {
            let mut chunk = vec![0; CHUNK_BYTES];
            while let Ok(length @ 1..) = reader.read(&mut chunk).await {
                let data = BASE64_STANDARD.encode(&chunk[..length]);
                self.shared.emit("socksData", json!({"uid": self.uid, "data": data})).await;
            }
        };
        let from_client = async {
            loop {
                let delivery = self.deliveries.recv().await?;
                match delivery.call.method.as_str() {
                    "socksData" => {}
                    "socksEnd" => return writer.shutdown().await.ok(),
                    _ => return None,
                }
                let data = BASE64_STANDARD.decode(&delivery.call.params.data).ok()?;
                writer.write_all(&data).await.ok()?;
            }
        };
        tokio::select! {
            () = to_client => {}
            _ = from_client => {}
        }
    }
}

impl Drop for ClientSocket {
    fn drop(&mut self) {
        self.shared.connections.lock().remove(&self.uid);
        let shared = Arc::clone(&self.shared);
        let params = json!({"uid": self.uid});
        tokio::spawn(async move { shared.emit("socksClosed", params).await });
    }
}
