//! Other services' APIs, as translations into ours. They are not in the OpenAPI file.

mod browserbase;
mod browserbase_proxies;
mod browserbase_resources;
mod browserless;
mod own_cdp;
mod rendering;
mod steel;
mod steel_context;

use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderValue, header};
use glovebox_api::EndReason;
use glovebox_api::NewSession;
use glovebox_api::RequestId;
use glovebox_api::Session;
use glovebox_api::SessionQuery;
use glovebox_platform::access::KeyHolder;
use serde::Deserialize;
use serde_json::Value;

use crate::App;
use crate::auth::session_of_request;
use crate::input::query_value;
use crate::problem::Problem;
use crate::routes::{Routes, Target};
use glovebox_api::Origin;

/// A list is made of the latest sessions: this many pages of them, at most.
const MAX_PAGES: usize = 100;
const PAGE: u32 = 1000;

pub fn routes() -> Routes {
    steel::routes()
        .merge(browserbase::routes())
        .merge(browserbase_resources::routes())
        .merge(browserless::routes())
}

/// Puts their form of a key where ours is looked for.
pub fn with_bearer(mut request: Request) -> Request {
    let in_header =
        ["steel-api-key", "x-bb-api-key"].iter().find_map(|name| request.headers().get(*name));
    let query = request.uri().query().unwrap_or_default();
    let in_query = || {
        let key = query.split('&').find_map(|part| part.strip_prefix("apiKey="))?;
        Some(percent_encoding::percent_decode_str(key).collect())
    };
    let key: Option<Vec<u8>> = in_header.map(|key| key.as_bytes().into()).or_else(in_query);
    let bearer = key.and_then(|key| HeaderValue::from_bytes(&[b"Bearer ", &key[..]].concat()).ok());
    request.headers_mut().extend(bearer.map(|value| (header::AUTHORIZATION, value)));
    request
}

/// The query of their connect URLs. Without a session, one is made for the connection.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Connect {
    #[serde(rename = "apiKey")]
    _key: Option<String>,
    session_id: Option<String>,
}

/// The node that one of their connect URLs goes to.
fn connect_target(parts: &Parts) -> Target {
    let session = query_value(parts, "sessionId").or_else(|| session_of_request(parts));
    session.map_or(Target::NodeWithRoom, Target::OwnerOf)
}

/// Whether a session has ended in a way that nobody asked for.
fn has_failed(session: &Session) -> bool {
    use EndReason::*;
    !matches!(
        session.end_reason,
        None | Some(Deleted | Disconnected | BrowserClosed | Timeout | IdleTimeout)
    )
}

/// Reads what has been translated into the body of our own request.
fn translated(body: Value) -> Result<NewSession, Problem> {
    serde_path_to_error::deserialize(body).map_err(Problem::invalid)
}

impl App {
    /// Creates a session without an idle limit, as other services' sessions have none.
    async fn create_translated(
        &self,
        caller: &KeyHolder,
        origin: &Origin,
        body: Value,
        request_id: RequestId,
    ) -> Result<Session, Problem> {
        let request = self.service.sessions.without_idle_limit(caller, translated(body)?);
        let session = self.service.sessions.create(caller, request, request_id).await?;
        Ok(self.with_urls(origin, &caller.session(&session.id)?, session))
    }

    /// Lists up to `query.limit` sessions that are `wanted`, newest first.
    async fn list_matching(
        &self,
        caller: &KeyHolder,
        origin: &Origin,
        mut query: SessionQuery,
        wanted: impl Fn(&Session) -> bool,
    ) -> Result<Vec<Session>, Problem> {
        let mut found = Vec::new();
        let limit = query.limit.replace(PAGE).unwrap_or(PAGE);
        if !(1..=PAGE).contains(&limit) {
            return Err(Problem::invalid(format!("limit must be from 1 to {PAGE}")));
        }
        for _ in 0..MAX_PAGES {
            let page = self.service.sessions.list(caller, query.clone()).await?;
            for session in page.items.into_iter().filter(&wanted).take(limit as usize - found.len())
            {
                found.push(self.with_urls(origin, &caller.session(&session.id)?, session));
            }
            query.cursor = page.next_cursor;
            if query.cursor.is_none() || found.len() == limit as usize {
                break;
            }
        }
        Ok(found)
    }
}
