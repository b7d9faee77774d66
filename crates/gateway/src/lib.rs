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
mod fleet;
mod foreign;
mod input;
mod kernels;
mod keys;
mod listener;
mod marks;
mod mcp;
mod origin;
mod pages;
mod pausing;
mod problem;
mod recordings;
mod saved;
mod secrets;
mod sessions;
mod socket;
mod system;
mod tools;
mod trace;
mod upgrade;
mod viewer;
mod viewing;
mod wanted;
pub mod wording;

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, Method, StatusCode};
use axum::{Extension, Router};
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
    /// Counts what is under way between a client and another node, for a drain to wait for.
    pub forwards: TaskTracker,
}

/// What every handler has.
#[derive(Clone)]
struct App {
    service: Service,
    settings: Arc<Settings>,
    connections: TaskTracker,
}

/// Serves clients, and the other nodes on `link`, until `stop` is cancelled.
pub async fn serve(
    (listener, link): (TcpListener, Option<TcpListener>),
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
        .merge(fleet::routes())
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "not_found", "/openapi.json lists the routes")
        })
        .method_not_allowed_fallback(async || {
            let detail = "the Allow header lists this route's methods";
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", detail)
        })
        .layer(axum::middleware::from_fn_with_state(app.clone(), fleet::route))
        .layer(axum::middleware::from_fn(pages::dashboard))
        .layer(axum::middleware::from_fn_with_state(app.clone(), trace::trace))
        .with_state(app.clone());
    let peers = async {
        if let Some((listener, link)) = link.zip(app.service.link()) {
            if let Err(error) = glovebox_link::watch(&listener) {
                tracing::warn!(%error, "dead connections of the link will not be noticed");
            }
            let router = router.clone().layer(Extension(marks::FromPeer));
            listener::accept((listener, Some(link.server())), router, &app, &stop).await;
        }
    };
    let clients =
        listener::accept((listener, app.settings.tls.clone()), router.clone(), &app, &stop);
    stop.run_until_cancelled(async { tokio::join!(clients, peers) }).await;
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
        .merge(keys::routes())
        .merge(secrets::routes())
        .merge(audit::routes())
        .merge(cdp::routes())
        .merge(discovery::routes())
        .merge(system::routes())
}
