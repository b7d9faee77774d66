//! Turns a request into a WebSocket.

use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{Request, Response, StatusCode};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};

use crate::App;
use crate::problem::Problem;

/// The library clears this much for every read, so a larger one slows short messages.
pub const READ_BUFFER: usize = 16 << 10;

/// The protocol's limit on a close frame's reason.
const MAX_REASON_BYTES: usize = 123;

/// A valid request for a WebSocket.
pub struct Upgrade {
    pub response: Response<Body>,
    upgraded: OnUpgrade,
}

impl<S: Sync> FromRequestParts<S> for Upgrade {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let request = Request::from_parts(parts.clone(), ());
        match (create_response_with_body(&request, Body::empty), parts.extensions.remove()) {
            (Ok(response), Some(upgraded)) => Ok(Self { response, upgraded }),
            _ => Err(Problem::new(
                StatusCode::UPGRADE_REQUIRED,
                "websocket_required",
                "this is a WebSocket; give a CDP URL to a client, as in connectOverCDP(url)",
            )),
        }
    }
}

impl Upgrade {
    /// Answers the request, and gives the socket to `serve_socket`. No message may be over `limit` bytes.
    pub fn serve<F: Future<Output = ()> + Send>(
        self,
        app: &App,
        limit: usize,
        serve_socket: impl FnOnce(WebSocketStream<TokioIo<Upgraded>>) -> F + Send + 'static,
    ) -> Response<Body> {
        let Self { response, upgraded } = self;
        app.connections.spawn(async move {
            let Ok(stream) = upgraded.await else { return };
            let config = WebSocketConfig::default()
                .read_buffer_size(READ_BUFFER)
                .max_message_size(Some(limit))
                .max_frame_size(Some(limit));
            serve_socket(
                WebSocketStream::from_raw_socket(TokioIo::new(stream), Role::Server, Some(config))
                    .await,
            )
            .await;
        });
        response
    }
}

pub fn close_frame(code: CloseCode, reason: &str) -> CloseFrame {
    CloseFrame { code, reason: reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].into() }
}
