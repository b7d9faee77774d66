//! Lets an uploaded extension connect to its own session's CDP URL, as Stagehand's does.
//!
//! No sandbox can reach the server's listener, and that stays so. The proxy hands connections for the
//! URL's host to this instead, which answers nothing but this one session's WebSocket.

use std::sync::Arc;

use async_trait::async_trait;
use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::http::{Request, Response, StatusCode};
use glovebox_api::ids::EXTENSION_PREFIX;
use glovebox_api::network::Destination;
use glovebox_api::{Error, Origin, RequestId, Session};
use glovebox_browser::Scope;
use glovebox_sessions::{Endpoint, Stream};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};

use crate::problem::Problem;
use crate::upgrade::Upgrade;
use crate::{App, auth};

struct OwnCdp {
    app: App,
    session_id: String,
    destination: Destination,
}

/// Returns the endpoint for a session that a client has reached at `origin`, if the session needs one.
pub fn endpoint(app: &App, origin: &Origin, session: &Session) -> Option<Arc<dyn Endpoint>> {
    session.spec.settings.extensions.iter().find(|name| name.starts_with(EXTENSION_PREFIX))?;
    let destination = origin.destination()?;
    Some(Arc::new(OwnCdp { app: app.clone(), session_id: session.id.clone(), destination }))
}

impl OwnCdp {
    async fn connect(&self, request: Request<Incoming>) -> Result<Response<Body>, Problem> {
        let service = &self.app.service;
        let (mut parts, _) = request.into_parts();
        let token = auth::credential(&parts).ok_or(Error::Unauthorized)?;
        let caller = service.access.identify(&token)?;
        caller.admit()?;
        let own = caller.own_session().filter(|session| session.id() == self.session_id);
        let session = own.ok_or(Error::Forbidden)?;
        let upgrade = Upgrade::from_request_parts(&mut parts, &()).await?;
        let connection = service.sessions.connect(&session, Scope::Browser, RequestId::random());
        Ok(upgrade.accept(&self.app, connection.await?))
    }
}

#[async_trait]
impl Endpoint for OwnCdp {
    fn destination(&self) -> &Destination {
        &self.destination
    }

    async fn serve(&self, stream: Box<dyn Stream>) {
        // Every refusal looks the same, so that a page learns nothing about a token that it tries.
        let refusal = |_| Response::builder().status(StatusCode::FORBIDDEN).body(Body::empty());
        let answer =
            service_fn(|request| async move { self.connect(request).await.or_else(refusal) });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new());
        let _ = builder.serve_connection(TokioIo::new(stream), answer).with_upgrades().await;
    }
}
