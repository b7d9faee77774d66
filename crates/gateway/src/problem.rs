//! Errors as RFC 9457 problem documents, and the request id that ties each to the log.

use std::time::Instant;

use axum::body::Body;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use glovebox_browser::{CallError, jar, page};
use glovebox_service::model::EndReason;
use glovebox_service::{ERRANDS, Error, RequestId};
use serde::Serialize;
use tracing::Instrument;
use utoipa::ToSchema;

use crate::App;
use crate::auth::Sender;
use crate::fleet::{FromPeer, PASS_ON};

/// An error may quote its input, and is cut at this many characters.
const MAX_DETAIL: usize = 5000;

/// Why a request failed.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Problem {
    /// Always `about:blank`; `code` tells problems apart.
    r#type: &'static str,
    /// The name of the status.
    title: &'static str,
    /// The HTTP status.
    status: u16,
    /// A stable name for the problem.
    code: &'static str,
    /// What happened, and what to do.
    detail: String,
    /// The rule that refused, where a policy did.
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<&'static str>,
    /// Names this request in the server's log.
    request_id: String,
    #[serde(skip)]
    is_particular: bool,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, detail: impl AsRef<str>) -> Self {
        Self {
            r#type: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            code,
            detail: detail.as_ref().chars().take(MAX_DETAIL).collect(),
            rule: None,
            request_id: String::new(),
            is_particular: false,
        }
    }

    /// Its code, if it refuses new work for a reason that another node may not have.
    pub fn particular(&self) -> Option<HeaderValue> {
        self.is_particular.then(|| HeaderValue::from_static(self.code))
    }

    /// Refuses an option of another service's.
    pub fn unsupported(option: impl std::fmt::Display) -> Self {
        let detail = format!("Glovebox does not have {option}");
        Self::new(StatusCode::BAD_REQUEST, "unsupported_option", detail)
    }

    pub fn invalid(detail: impl ToString) -> Self {
        Error::Invalid(detail.to_string()).into()
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::Unauthorized | Error::Lapsed(_) => StatusCode::UNAUTHORIZED,
            Error::Forbidden | Error::TooLoose(_) | Error::LinkExpired | Error::NoControl(_) => {
                StatusCode::FORBIDDEN
            }
            Error::Invalid(_) | Error::Browser(CallError::Refused(_)) => StatusCode::BAD_REQUEST,
            Error::NotFound | Error::NoSuchFile(_) | Error::NoMedia(_) | Error::Unknown(_) => {
                StatusCode::NOT_FOUND
            }
            Error::Denied(_)
            | Error::Refused { .. }
            | Error::Page(page::Error::Forbidden { .. }) => StatusCode::FORBIDDEN,
            Error::Ended(EndReason::RolledBack) => StatusCode::CONFLICT,
            Error::OverQuota { .. } | Error::OverSaved(_) | Error::State(jar::Error::TooLarge) => {
                StatusCode::PAYLOAD_TOO_LARGE
            }
            Error::DiskFull | Error::OverPaused(_) => StatusCode::INSUFFICIENT_STORAGE,
            Error::Page(page::Error::Invalid(_)) => StatusCode::BAD_REQUEST,
            Error::Page(page::Error::Script(_)) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Page(page::Error::Navigation(_) | page::Error::Browser(_))
            | Error::NotCopied(_) => StatusCode::BAD_GATEWAY,
            Error::Page(_)
            | Error::KernelBusy
            | Error::Paused(_)
            | Error::AlreadyRequested
            | Error::NotReplayable(_) => StatusCode::CONFLICT,
            Error::Ended(_) | Error::KernelEnded => StatusCode::GONE,
            Error::LanguageUnavailable(_)
            | Error::IsolationUnavailable { .. }
            | Error::NoBrowsers
            | Error::BrowserUnavailable(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::OverCapacity(_)
            | Error::OverShare(_)
            | Error::RateLimited(_)
            | Error::TooManyClients(_)
            | Error::TooManyViewers(_)
            | Error::TooManyLinks(_) => StatusCode::TOO_MANY_REQUESTS,
            Error::Draining
            | Error::AuditUnavailable
            | Error::DatabaseUnavailable
            | Error::BlobsUnavailable
            | Error::NodeUnavailable
            | Error::StartFailed(_)
            | Error::NotPaused(_)
            | Error::NotResumed(_)
            | Error::InterpreterFailed(_) => StatusCode::SERVICE_UNAVAILABLE,
            Error::Browser(_) | Error::Stream(_) | Error::State(_) => StatusCode::BAD_GATEWAY,
            Error::Internal(cause) => {
                tracing::error!(%cause, "a request failed");
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        Self {
            rule: error.rule(),
            is_particular: error.is_particular(),
            ..Self::new(status, error.code(), error.to_string())
        }
    }
}

/// The body is written by [`trace`], which knows the request id.
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_REQUEST);
        let mut response = status.into_response();
        let mut set =
            |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
        set(header::CONTENT_TYPE, "application/problem+json");
        match status {
            StatusCode::UNAUTHORIZED => set(header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                set(header::RETRY_AFTER, "2")
            }
            StatusCode::UPGRADE_REQUIRED => set(header::UPGRADE, "websocket"),
            _ => None,
        };
        response.extensions_mut().insert(self);
        response
    }
}

/// Gives each request an id and a line in the log, and each refusal by a rule an audit record.
///
/// The line has the route and not the URL, in any part of which a client may have put a token.
pub async fn trace(State(app): State<App>, mut request: Request, next: Next) -> Response {
    let given = request.extensions().get::<FromPeer>().and(request.headers().get(REQUEST_ID));
    let given = given.and_then(|id| RequestId::parse(id.to_str().ok()?));
    let (request_id, started) = (given.unwrap_or_else(RequestId::random), Instant::now());
    let (method, route) =
        (request.method().clone(), request.extensions().get::<MatchedPath>().cloned());
    let route = route.as_ref().map_or("unknown", MatchedPath::as_str);
    request.extensions_mut().insert(request_id.clone());

    let (span, sender) = (tracing::info_span!("request", %request_id), Sender::default());
    request.extensions_mut().insert(sender.clone());
    (app.settings.trace)(&span, &method, route, request.headers());
    let mut response = next.run(request).instrument(span.clone()).await;
    let problem = response.extensions_mut().remove::<Problem>();
    let (status, code) = (response.status().as_u16(), problem.as_ref().map(|problem| problem.code));
    if let Some((rule, (caller, session_id))) =
        problem.as_ref().and_then(|problem| problem.rule).zip(sender.0.get())
        && !response.headers().contains_key(PASS_ON)
    {
        app.service.refused(
            caller,
            rule,
            &format!("{method} {route}"),
            session_id.as_deref(),
            &request_id,
        );
    }
    let took_ms = started.elapsed().as_millis() as u64;
    // These are polled, or fetched by the dozen.
    let is_routine =
        matches!(route, "/healthz" | "/metrics" | "/v1/status" | "/assets/{name}" | ERRANDS)
            || route.ends_with("/thumbnail");
    if !is_routine || status == 401 {
        span.in_scope(
            || tracing::info!(%request_id, %method, route, status, code, took_ms, "answered"),
        );
    }

    let headers = response.headers_mut();
    if let Ok(id) = HeaderValue::try_from(request_id.to_string()) {
        headers.insert(REQUEST_ID, id);
    }
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    if let Some(problem) = problem {
        headers.remove(header::CONTENT_LENGTH);
        let problem = Problem { request_id: request_id.to_string(), ..problem };
        *response.body_mut() = Body::from(serde_json::json!(problem).to_string());
    }
    response
}

pub const REQUEST_ID: header::HeaderName = header::HeaderName::from_static("x-request-id");
