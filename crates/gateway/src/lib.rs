//! The HTTP and WebSocket face of the service. It authenticates, parses and answers, and holds no
//! logic of its own.

mod approvals;
mod audit;
mod auth;
mod browsing;
mod cdp;
mod cdp_socket;
mod compat;
mod connections;
mod discovery;
mod files;
mod fleet;
mod foreign_options;
mod input;
mod intake;
mod kernels;
mod keys;
mod links;
mod listener;
mod markers;
mod mcp;
mod origin;
mod pages;
mod pausing;
mod playwright;
mod problem;
mod quota;
mod recordings;
mod routes;
mod runs;
mod saved;
mod scopes;
mod secrets;
mod sessions;
mod strict;
mod system;
mod tools;
mod trace;
mod tunnel;
mod updates;
mod upgrade;
mod url_options;
mod urls;
mod viewer;

use std::sync::Arc;
use std::time::Duration;

use crate::routes::{Routes, ServedBy};
use axum::Extension;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::{from_fn, from_fn_with_state};
use glovebox_service::Service;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::listener::Listener;
pub use crate::mcp::{SESSION_META, refuse_if_too_long};
pub use crate::pages::Embedder;
use crate::problem::Problem;
use crate::quota::Quota;
use crate::strict::RouteInputs;
pub use crate::system::openapi;
use axum::routing::post;
use glovebox_api::Origin;
use glovebox_platform::cluster::PEER_REQUESTS;

/// How long open connections get to finish when the server stops.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

/// The gateway's settings.
#[derive(Clone)]
pub struct Settings {
    /// Where clients reach the server, if that cannot be told from their requests.
    pub public_url: Option<Origin>,
    /// Serves HTTPS with this.
    pub tls: Option<Arc<rustls::ServerConfig>>,
    /// The time between pings on a WebSocket.
    pub keepalive: Duration,
    /// How long a client may take nothing of an answer before its connection is closed.
    pub send_timeout: Duration,
    /// The most HTTP connections of a listener. WebSockets do not count, and have limits of their own.
    pub max_connections: usize,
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
    service: Arc<Service>,
    settings: Arc<Settings>,
    connections: TaskTracker,
    /// The requests that each key and token has under way.
    requests: Quota,
    /// The sockets for updates that each tenant has open.
    update_sockets: Quota,
    /// Cancelled when the server stops serving.
    stop: CancellationToken,
}

/// Serves clients, and the other nodes on `link`, until `stop` is cancelled.
pub async fn serve(
    listener: TcpListener,
    link: Option<TcpListener>,
    service: Arc<Service>,
    settings: Settings,
    stop: CancellationToken,
) {
    let app = App {
        service,
        settings: Arc::new(settings),
        connections: TaskTracker::new(),
        requests: Quota::default(),
        update_sockets: Quota::default(),
        stop: stop.clone(),
    };
    let routes = documented_routes()
        .merge(discovery::aliases())
        .merge(compat::routes())
        .merge(pages::routes())
        .merge(mcp::routes(&app, &stop))
        .undocumented(ServedBy::AnyNode, PEER_REQUESTS, post(fleet::answer_peer));
    let (router, document) = routes.0.split_for_parts();
    let inputs = RouteInputs::new(&document);
    // The parsed document takes megabytes, and would otherwise live as long as the server.
    drop(document);
    let router = router
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "not_found", "/openapi.json lists the routes")
        })
        .method_not_allowed_fallback(async || {
            let detail = "the Allow header lists this route's methods";
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", detail)
        })
        .layer(from_fn_with_state(inputs, strict::refuse_unknown_input))
        .layer(from_fn_with_state(app.clone(), fleet::receive_from_peer))
        .layer(Extension(app.clone()))
        .layer(from_fn_with_state(app.clone(), intake::intake))
        .layer(from_fn(pages::console))
        .layer(from_fn_with_state(app.clone(), trace::trace))
        .with_state(app.clone());
    let peers = async {
        if let Some((listener, fleet)) = link.zip(app.service.cluster.fleet()) {
            if let Err(error) = glovebox_link::enable_keepalive(&listener) {
                tracing::warn!(%error, "dead connections of the link will not be noticed");
            }
            let router = router.clone().layer(Extension(markers::FromPeer));
            let listener =
                Listener { socket: listener, tls: Some(fleet.link.server()), send_timeout: None };
            listener.run(router, &app, &stop).await;
        }
    };
    let listener = Listener {
        socket: listener,
        tls: app.settings.tls.clone(),
        send_timeout: Some(app.settings.send_timeout),
    };
    let clients = listener.run(router.clone(), &app, &stop);
    stop.run_until_cancelled(async { tokio::join!(clients, peers) }).await;
    app.connections.close();
    let _ = tokio::time::timeout(CLOSE_TIMEOUT, app.connections.wait()).await;
}

fn documented_routes() -> Routes {
    Routes::default()
        .merge(sessions::routes())
        .merge(browsing::routes())
        .merge(scopes::routes())
        .merge(approvals::routes())
        .merge(files::routes())
        .merge(links::routes())
        .merge(viewer::routes())
        .merge(recordings::routes())
        .merge(runs::routes())
        .merge(kernels::routes())
        .merge(tools::routes())
        .merge(saved::routes())
        .merge(pausing::routes())
        .merge(keys::routes())
        .merge(secrets::routes())
        .merge(audit::routes())
        .merge(cdp::routes())
        .merge(playwright::routes())
        .merge(tunnel::routes())
        .merge(discovery::routes())
        .merge(system::routes())
        .merge(updates::routes())
}
