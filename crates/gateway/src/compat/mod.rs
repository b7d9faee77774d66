//! Other services' APIs, as translations into ours. They are not in the OpenAPI file.

mod browserbase;
mod browserless;
mod rendering;
mod steel;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderValue, header};
use glovebox_service::model::{EndReason, NewSession, Session, SessionQuery};
use glovebox_service::{KeyHolder, RequestId};
use serde::Deserialize;
use serde_json::Value;

pub use self::rendering::MAX_BODY;
use crate::problem::Problem;
use crate::{App, Origin};

/// A list is made of the latest sessions: this many pages of them, at most.
const MAX_PAGES: usize = 100;
const PAGE: u32 = 1000;

pub fn routes() -> Router<App> {
    steel::routes().merge(browserbase::routes()).merge(browserless::routes())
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
    /// Their sessions have no idle limit.
    async fn create_theirs(
        &self,
        (who, origin): (&KeyHolder, &Origin),
        body: Value,
        request_id: RequestId,
    ) -> Result<Session, Problem> {
        let request = self.service.never_idle(who, translated(body)?);
        let session = self.service.create(who, request, request_id).await?;
        Ok(self.with_urls(origin, &who.session(&session.id)?, session))
    }

    /// Up to `query.limit` sessions that are `wanted`, newest first.
    async fn matching(
        &self,
        (who, origin): (&KeyHolder, &Origin),
        SessionQuery { state, or_paused, limit, mut cursor }: SessionQuery,
        wanted: impl Fn(&Session) -> bool,
    ) -> Result<Vec<Session>, Problem> {
        let (mut found, most) = (Vec::new(), limit.unwrap_or(PAGE));
        if !(1..=PAGE).contains(&most) {
            return Err(Problem::invalid(format!("limit must be from 1 to {PAGE}")));
        }
        for _ in 0..MAX_PAGES {
            let page = self
                .service
                .sessions(who, SessionQuery { state, or_paused, limit: Some(PAGE), cursor })
                .await?;
            for session in page.items.into_iter().filter(&wanted).take(most as usize - found.len())
            {
                found.push(self.with_urls(origin, &who.session(&session.id)?, session));
            }
            cursor = page.next_cursor;
            if cursor.is_none() || found.len() == most as usize {
                break;
            }
        }
        Ok(found)
    }
}
