//! Serves `--remote-debugging-port`: Chrome's `/json` routes and its WebSockets, on loopback.

use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::{fs, future};

use anyhow::Context;
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use glovebox_api::ids::new_id;
use glovebox_client::websocket::{self, Message, Socket};
use glovebox_policy::network::{Destination, Host};
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::rt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_util::task::TaskTracker;

use crate::browser::Browser;
use crate::connection::{Connection, Peer, QUEUE};
use crate::session::Session;
use crate::switches::Switches;
use crate::tunnel::DebuggingPort;

/// The longest answer of a `/json` route. The protocol's description has about 2 MiB.
const MAX_ANSWER_BYTES: u64 = 64 << 20;

type Answer = Response<Full<Bytes>>;

/// A port that is bound, and not yet served.
pub struct Port {
    listener: std::net::TcpListener,
    address: SocketAddr,
    /// The connections that come from the session, through the tunnel.
    from_session: mpsc::Receiver<Upgraded>,
}

struct Routes {
    browser: Arc<Browser>,
    browser_path: String,
    allowed_origins: Vec<String>,
    /// Counts the WebSockets, whose last messages are written before the program exits.
    sockets: TaskTracker,
}

impl Port {
    /// Binds the port, and returns it with the tunnel's way to it.
    pub fn bind(port: &str) -> anyhow::Result<(Self, DebuggingPort)> {
        let number: u16 = port.parse().context("--remote-debugging-port")?;
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, number));
        let listener = listener.with_context(|| format!("--remote-debugging-port={port}"))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let (connections, from_session) = mpsc::channel(1);
        Ok((Self { listener, address, from_session }, DebuggingPort::new(address, connections)))
    }

    /// Starts serving, and says so in both of Chromium's ways.
    pub fn serve(
        self,
        browser: Arc<Browser>,
        switches: &Switches,
        sockets: TaskTracker,
    ) -> anyhow::Result<()> {
        let browser_path = new_id("/devtools/browser/");
        if let Some(folder) = switches.value("--user-data-dir").map(Path::new) {
            let lines = format!("{}\n{browser_path}", self.address.port());
            write_port_file(folder, &lines).with_context(|| folder.display().to_string())?;
        }
        let _ =
            writeln!(io::stderr(), "\nDevTools listening on ws://{}{browser_path}", self.address);
        let allowed_origins =
            switches.list("--remote-allow-origins").map(str::to_lowercase).collect();
        let routes = Arc::new(Routes { browser, browser_path, allowed_origins, sockets });
        let listener = TcpListener::from_std(self.listener)?;
        let mut from_session = self.from_session;
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    Ok((stream, _)) = listener.accept() => {
                        let _ = stream.set_nodelay(true);
                        routes.serve(TokioIo::new(stream), Peer::Client);
                    }
                    Some(upgraded) = from_session.recv() => routes.serve(upgraded, Peer::Session),
                }
            }
        });
        Ok(())
    }
}

/// Launchers poll for this file, so it appears whole.
fn write_port_file(folder: &Path, lines: &str) -> anyhow::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(lines.as_bytes())?;
    file.persist(folder.join("DevToolsActivePort"))?;
    Ok(())
}

impl Routes {
    fn serve(
        self: &Arc<Self>,
        stream: impl rt::Read + rt::Write + Unpin + Send + 'static,
        peer: Peer,
    ) {
        let routes = Arc::clone(self);
        let answer = service_fn(move |request| Arc::clone(&routes).answer(request, peer));
        let mut builder = http1::Builder::new();
        builder.title_case_headers(true);
        tokio::spawn(builder.serve_connection(stream, answer).with_upgrades());
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        peer: Peer,
    ) -> Result<Answer, Infallible> {
        let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
        let host = header(header::HOST).unwrap_or("localhost").to_owned();
        // These are Chromium's checks, which keep the pages of this machine's other browsers out.
        let is_allowed = |origin: &str| {
            self.allowed_origins.iter().any(|own| own == "*" || own.eq_ignore_ascii_case(origin))
        };
        let outcome = if !is_address_or_localhost(&host) {
            Ok(text(StatusCode::FORBIDDEN, "The Host header must be an address, or localhost."))
        } else if peer == Peer::Session && request.uri().path() != self.browser_path {
            // No page knows that path, because it is random.
            Ok(text(StatusCode::FORBIDDEN, "The session can reach only the browser's WebSocket."))
        } else if request.uri().path().starts_with("/json") {
            self.discover(&request, &host).await
        } else if header(header::ORIGIN).is_some_and(|origin| !is_allowed(origin)) {
            Ok(text(StatusCode::FORBIDDEN, "The origin is not in --remote-allow-origins."))
        } else {
            self.connect(request, peer).await
        };
        Ok(outcome.unwrap_or_else(|error| {
            let status = match error.downcast_ref() {
                Some(glovebox_client::Error::Problem(problem)) => problem.status,
                _ => StatusCode::INTERNAL_SERVER_ERROR,
            };
            text(status, format!("{error:#}"))
        }))
    }

    async fn discover(&self, request: &Request<Incoming>, host: &str) -> anyhow::Result<Answer> {
        let path = request.uri().path().trim_end_matches('/');
        let is_id = |id: &str| id.chars().all(|c| c.is_ascii_hexdigit());
        let (method, target) = match path.split('/').collect::<Vec<_>>()[..] {
            ["", "json"] | ["", "json", "list" | "version" | "protocol"] => {
                (Method::GET, path.into())
            }
            ["", "json", "activate" | "close", id] if is_id(id) => (Method::GET, path.into()),
            ["", "json", "new"] if request.method() == Method::PUT => {
                let query = request.uri().query().unwrap_or("about:blank");
                // The URL is one part of the query, so that it cannot name another session.
                (Method::PUT, format!("{path}?{}", query.replace('&', "%26").replace('=', "%3D")))
            }
            ["", "json", "new"] => return Ok(text(StatusCode::METHOD_NOT_ALLOWED, "Use PUT.")),
            _ => return Ok(text(StatusCode::NOT_FOUND, "Unknown command.")),
        };
        let fetch = move |Session { client, id }: &Session| {
            Ok(io::read_to_string(client.discover(id, method, &target)?.take(MAX_ANSWER_BYTES))?)
        };
        let body = self.browser.session.off_thread(fetch).await?;
        let Ok(mut json) = serde_json::from_str::<Value>(&body) else {
            return Ok(text(StatusCode::OK, body));
        };
        match &mut json {
            Value::Array(targets) => targets.iter_mut().for_each(|one| self.localize(one, host)),
            one => self.localize(one, host),
        }
        let response = Response::builder().header(header::CONTENT_TYPE, "application/json");
        Ok(response.body(format!("{json:#}").into())?)
    }

    /// Points a browser's or a target's WebSocket URL at this port. The server's own has a token.
    fn localize(&self, described: &mut Value, host: &str) {
        let path = match described["id"].as_str() {
            Some(id) => format!("/devtools/page/{id}"),
            None => self.browser_path.clone(),
        };
        if let Some(url) = described.get_mut("webSocketDebuggerUrl") {
            *url = format!("ws://{host}{path}").into();
        }
    }

    async fn connect(&self, request: Request<Incoming>, peer: Peer) -> anyhow::Result<Answer> {
        let Session { client, id } = &self.browser.session;
        let path = request.uri().path();
        let Ok(response) = create_response_with_body(&request, Full::default) else {
            return Ok(text(StatusCode::NOT_FOUND, "This port has only /json and WebSockets."));
        };
        let tab = path.strip_prefix("/devtools/page/");
        let socket = match tab {
            Some(target) => client.connect_tab(id, target).await?,
            None if path == self.browser_path => client.connect_browser(id, false).await?,
            None => return Ok(text(StatusCode::NOT_FOUND, "No such target.")),
        };
        let connection = Connection::new(Arc::clone(&self.browser), peer, tab.map(String::from));
        self.sockets.spawn(async move {
            if let Ok(upgraded) = hyper::upgrade::on(request).await {
                relay(connection, socket, upgraded).await;
            }
        });
        Ok(response)
    }
}

async fn relay(connection: Connection, socket: Socket, upgraded: Upgraded) {
    let limits = Some(websocket::limits());
    let client =
        WebSocketStream::from_raw_socket(TokioIo::new(upgraded), Role::Server, limits).await;
    let (mut sink, stream) = client.split();
    let commands = stream
        .take_while(|message| future::ready(message.is_ok()))
        .filter_map(|message| {
            future::ready(message.ok().filter(|one| one.is_text() || one.is_binary()))
        })
        .map(Message::into_data);
    let (to_client, mut messages) = mpsc::channel::<Bytes>(QUEUE);
    let write = async move {
        while let Some(message) = messages.recv().await {
            sink.send(Message::Text(message.try_into().ok()?)).await.ok()?;
        }
        sink.close().await.ok()
    };
    tokio::join!(connection.relay(socket, commands, to_client), write);
}

fn is_address_or_localhost(host: &str) -> bool {
    Destination::parse(host, Some(80))
        .is_ok_and(|to| to.is_loopback() || matches!(to.host(), Host::Address(_)))
}

fn text(status: StatusCode, body: impl Into<Bytes>) -> Answer {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response
}
