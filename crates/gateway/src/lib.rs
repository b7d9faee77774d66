//! The HTTP and WebSocket face of the service. It authenticates, parses and answers, and holds no
//! logic of its own.

mod audit;
mod auth;
mod browsing;
mod cdp;
mod code;
mod compat;
mod discovery;
mod files;
mod input;
mod kernels;
mod listener;
mod mcp;
mod origin;
mod pages;
mod pausing;
mod problem;
mod recordings;
mod saved;
mod security;
mod sessions;
mod socket;
mod system;
mod tools;
mod viewer;
mod viewing;
pub mod wording;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, Method, StatusCode};
use glovebox_service::Service;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use utoipa_axum::router::OpenApiRouter;

pub use crate::origin::{InvalidOrigin, Origin};
pub use crate::pages::Embedder;
use crate::problem::Problem;
pub use crate::system::openapi;

/// How long open connections get to finish when the server stops.
const FAREWELL: Duration = Duration::from_secs(3);

/// The gateway's settings.
#[derive(Clone)]
pub struct Settings {
    /// Where clients reach the server, if that cannot be told from their requests.
    pub public_url: Option<Origin>,
    /// Serves HTTPS with this.
    pub tls: Option<Arc<rustls::ServerConfig>>,
    /// The time between pings on a WebSocket.
    pub keepalive: Duration,
    /// The sites that may show the viewer in a frame.
    pub embedders: Vec<Embedder>,
    /// Names a request's span, and puts it into the trace that its headers continue.
    pub trace: fn(&tracing::Span, &Method, &str, &HeaderMap),
}

/// What every handler has.
#[derive(Clone)]
struct App {
    service: Service,
    settings: Arc<Settings>,
    connections: TaskTracker,
}

/// Serves until `stop` is cancelled.
pub async fn serve(
    listener: TcpListener,
    service: Service,
    settings: Settings,
    stop: CancellationToken,
) {
    let app = App { service, settings: Arc::new(settings), connections: TaskTracker::new() };
    let router = Router::from(routes())
        .merge(discovery::aliases())
        .merge(compat::routes())
        .merge(pages::routes())
        .merge(mcp::routes(&app, &stop))
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "not_found", "/openapi.json lists the routes")
        })
        .method_not_allowed_fallback(async || {
            let detail = "the Allow header lists this route's methods";
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", detail)
        })
        .layer(axum::middleware::from_fn(pages::dashboard))
        .layer(axum::middleware::from_fn_with_state(app.clone(), problem::trace))
        .with_state(app.clone());
    stop.run_until_cancelled(listener::accept(listener, router, &app, &stop)).await;
    app.connections.close();
    let _ = tokio::time::timeout(FAREWELL, app.connections.wait()).await;
}

fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .merge(sessions::routes())
        .merge(browsing::routes())
        .merge(files::routes())
        .merge(viewing::routes())
        .merge(viewer::routes())
        .merge(recordings::routes())
        .merge(code::routes())
        .merge(kernels::routes())
        .merge(tools::routes())
        .merge(saved::routes())
        .merge(pausing::routes())
        .merge(security::routes())
        .merge(audit::routes())
        .merge(cdp::routes())
        .merge(discovery::routes())
        .merge(system::routes())
}
