//! Carries one CDP connection over a WebSocket.

use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderValue, Response};
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use glovebox_api::EndReason;
use glovebox_browser::{DropReason, Fragment, MAX_COMMAND};
use glovebox_sessions::Connection;
use glovebox_sessions::Disconnect;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::App;
use crate::upgrade::{Upgrade, close_frame};

/// A command just over the limit gets a CDP error. One beyond this closes the connection.
const MAX_INCOMING: usize = MAX_COMMAND + (1 << 20);

/// How long a closing connection gets to take its last messages.
pub const LINGER: Duration = Duration::from_secs(2);

impl Upgrade {
    /// Answers the request, and from then on carries `connection`.
    pub fn accept(mut self, app: &App, connection: Connection) -> Response<Body> {
        if let Ok(id) = HeaderValue::from_str(connection.session_id()) {
            self.response.headers_mut().insert("glovebox-session-id", id);
        }
        let keepalive = app.settings.keepalive;
        self.serve(app, MAX_INCOMING, async move |socket| {
            let (mut sink, mut stream) = socket.split();
            let last_frame = tokio::select! {
                biased;
                last_frame = upstream(&mut stream, &connection) => last_frame,
                last_frame = downstream(&mut sink, &connection, keepalive) => last_frame.ok(),
                () = async { connection.closing().await; sleep(LINGER).await } => None,
                why = connection.revoked() => Some(close_frame(CloseCode::Policy, &format!("{}: {why}", why.code()))),
            };
            drop(connection);
            let _ = timeout(LINGER, close(sink, stream, last_frame)).await;
        })
    }
}

async fn upstream(
    mut stream: impl Stream<Item = Result<Message, Error>> + Unpin,
    connection: &Connection,
) -> Option<CloseFrame> {
    loop {
        match stream.next().await? {
            Ok(message @ (Message::Text(_) | Message::Binary(_))) => {
                connection.send(message.into_data()).await;
            }
            Ok(Message::Close(_)) => return None,
            Ok(_) => {}
            Err(Error::Capacity(_)) => {
                return Some(close_frame(CloseCode::Size, "limits.message: over 100 MiB"));
            }
            Err(Error::Utf8(_)) => return Some(close_frame(CloseCode::Invalid, "not UTF-8")),
            Err(_) => return None,
        }
    }
}

/// Pings keep proxies from dropping an idle connection. No pong is demanded, since a client that
/// is stopped in a debugger sends none.
async fn downstream(
    mut sink: impl Sink<Message, Error = Error> + Unpin,
    connection: &Connection,
    keepalive: Duration,
) -> Result<CloseFrame, Error> {
    let mut pings = interval(keepalive);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    pings.reset();
    loop {
        tokio::select! {
            biased;
            next = connection.receive() => match next {
                Ok(fragment) => sink.feed(frame(fragment)).await?,
                Err(why) => return Ok(close_frame_for(why)),
            },
            _ = pings.tick() => sink.feed(Message::Ping(Default::default())).await?,
        }
        while let Some(fragment) = connection.try_receive() {
            sink.feed(frame(fragment)).await?;
        }
        sink.flush().await?;
    }
}

/// Reads to the end after a close frame, as closing with unread input would discard the frame.
pub async fn close(
    mut sink: impl Sink<Message, Error = Error> + Unpin,
    mut stream: impl Stream<Item = Result<Message, Error>> + Unpin,
    last_frame: Option<CloseFrame>,
) -> Result<(), Error> {
    if last_frame.is_some() {
        sink.send(Message::Close(last_frame)).await?;
        while let Some(Ok(_)) = stream.next().await {}
    }
    sink.close().await
}

fn frame(Fragment { bytes, first, last }: Fragment) -> Message {
    let kind = if first { Data::Text } else { Data::Continue };
    Message::Frame(Frame::message(bytes, OpCode::Data(kind), last))
}

pub fn close_frame_for(why: Disconnect) -> CloseFrame {
    use EndReason::*;
    match why {
        Disconnect::Dropped(why @ DropReason::TargetClosed) => {
            close_frame(CloseCode::Normal, &format!("target_closed: {why}"))
        }
        Disconnect::Dropped(why) => {
            close_frame(CloseCode::Policy, &format!("client_dropped: {why}"))
        }
        Disconnect::Ended(reason, detail) => {
            let code = match reason {
                Deleted | Disconnected | BrowserClosed => CloseCode::Normal,
                ServerShutdown => CloseCode::Away,
                RolledBack => CloseCode::Restart,
                Timeout | IdleTimeout => CloseCode::Policy,
                BrowserCrashed | BrowserUnresponsive | OutOfMemory | ProtocolViolation
                | SandboxFailed | ServerCrashed | NodeLost => CloseCode::Error,
            };
            close_frame(code, &format!("{reason}: {}", detail.lines().next().unwrap_or_default()))
        }
    }
}
