//! MCP over streamable HTTP, where a header ties a client's requests together.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use glovebox_api::Error;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use super::McpClient;
use super::handler::Handler;
use super::message::{self, CLIENT_ID, MAX_MESSAGE, client_id};
use crate::App;
use crate::input::read_up_to;
use crate::problem::Problem;

/// The most clients that are remembered, and for how long after their last request.
const MAX_CLIENTS: usize = 10_000;
const FORGET_AFTER: Duration = Duration::from_secs(86_400);

#[derive(Clone)]
pub struct HttpTransport {
    service: StreamableHttpService<Handler, LocalSessionManager>,
    sessions: Arc<LocalSessionManager>,
    /// How each client began. No other key can continue it, and its options cannot change.
    first_requests: Arc<RwLock<HashMap<String, McpClient>>>,
}

impl HttpTransport {
    pub fn new(app: &App, stop: &CancellationToken) -> Self {
        let mut sessions = LocalSessionManager::default();
        sessions.session_config.keep_alive = Some(FORGET_AFTER);
        let sessions = Arc::new(sessions);
        // The library would refuse every Host but loopback. The route checks Origin instead.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_max_request_body_bytes(MAX_MESSAGE)
            .with_cancellation_token(stop.child_token());
        let app = app.clone();
        let new_handler = move || Ok(Handler::new(app.clone(), None));
        let service = StreamableHttpService::new(new_handler, sessions.clone(), config);
        Self { service, sessions, first_requests: Arc::default() }
    }

    pub(super) async fn answer(
        &self,
        app: &App,
        mut client: McpClient,
        mut parts: Parts,
        body: Body,
    ) -> Result<Response, Problem> {
        // The id that a client has ends with this node's tag, by which the others find it.
        let tag = app.service.cluster.node_tag();
        let bare = client_id(&parts.headers).and_then(|id| id.strip_suffix(tag)?.parse().ok());
        if let Some(id) = bare {
            parts.headers.insert(CLIENT_ID, id);
        }
        let known = client_id(&parts.headers);
        let is_new = parts.method == Method::POST && known.is_none();
        if let Some(id) = known {
            self.resume(id, &mut client).await?;
        } else if is_new {
            self.check_has_room().await?;
            client.check_options(app).await?;
        }

        let body = read_up_to(MAX_MESSAGE, Request::new(body)).await?;
        if parts.method == Method::POST
            && let Err(refusal) = message::decode(&body)
        {
            // Clients pass an error on to the call that it names only if the status is a success.
            let status =
                if refusal.id.is_some() { StatusCode::OK } else { StatusCode::BAD_REQUEST };
            return Ok((status, Json(refusal)).into_response());
        }
        parts.extensions.insert(client.clone());
        let is_delete = parts.method == Method::DELETE;
        let request = Request::from_parts(parts, Body::from(body));
        let mut response = self.service.handle(request).await.map(Body::new);
        // The library answers 202, which the Python SDK takes for a failure.
        if is_delete && response.status() == StatusCode::ACCEPTED {
            *response.status_mut() = StatusCode::NO_CONTENT;
        }
        let Some(id) = client_id(response.headers()).map(String::from) else { return Ok(response) };
        if let Ok(tagged) = format!("{id}{tag}").parse() {
            response.headers_mut().insert(CLIENT_ID, tagged);
        }
        if is_new {
            self.remember(id, client).await;
        }
        Ok(response)
    }

    /// Gives `client` the options that it began with, so that dropping them opens nothing.
    async fn resume(&self, id: &str, client: &mut McpClient) -> Result<(), Problem> {
        let first_requests = self.first_requests.read().await;
        let first = first_requests.get(id).filter(|first| first.caller.id() == client.caller.id());
        let first = first.ok_or(Error::Unknown("MCP session"))?;
        if !client.options.query.is_empty() && client.options.query != first.options.query {
            return Err(Problem::invalid(
                "this MCP session began with other options in its URL; connect again to change them",
            ));
        }
        client.options = Arc::clone(&first.options);
        Ok(())
    }

    async fn check_has_room(&self) -> Result<(), Problem> {
        if self.sessions.sessions.read().await.len() < MAX_CLIENTS {
            return Ok(());
        }
        let detail =
            format!("{MAX_CLIENTS} MCP clients have not ended their sessions; try again later");
        Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, "too_many_clients", detail))
    }

    async fn remember(&self, id: String, client: McpClient) {
        let sessions = self.sessions.sessions.read().await;
        let mut first_requests = self.first_requests.write().await;
        first_requests.retain(|id, _| sessions.contains_key(id.as_str()));
        first_requests.insert(id, client);
    }
}
