//! Errors as RFC 9457 problem documents.

use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use glovebox_api::Error;
use glovebox_api::ErrorClass;
use glovebox_api::RequestId;
use serde::Serialize;
use utoipa::ToSchema;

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
    pub code: &'static str,
    /// What happened, and what to do.
    detail: String,
    /// The rule that refused, where a policy did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<&'static str>,
    /// The id of this request in the server's log.
    request_id: String,
    #[serde(skip)]
    may_retry_elsewhere: bool,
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
            may_retry_elsewhere: false,
        }
    }

    pub fn with_rule(self, rule: &'static str) -> Self {
        Self { rule: Some(rule), ..self }
    }

    /// The problem's code, if it refuses new work for a reason that another node may not have.
    pub fn code_to_pass_on(&self) -> Option<HeaderValue> {
        self.may_retry_elsewhere.then(|| HeaderValue::from_static(self.code))
    }

    /// Refuses an option of another service's.
    pub fn unsupported(option: impl std::fmt::Display) -> Self {
        let detail = format!("Glovebox does not have {option}");
        Self::new(StatusCode::BAD_REQUEST, "unsupported_option", detail)
    }

    pub fn invalid(detail: impl ToString) -> Self {
        Error::Invalid(detail.to_string()).into()
    }

    pub fn into_body(self, request_id: &RequestId) -> Body {
        let problem = Self { request_id: request_id.to_string(), ..self };
        Body::from(serde_json::json!(problem).to_string())
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        if let Error::Internal(cause) = &error {
            tracing::error!(%cause, "a request failed");
        }
        let ErrorClass { code, status, rule } = error.class();
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        Self {
            rule,
            may_retry_elsewhere: error.may_retry_elsewhere(),
            ..Self::new(status, code, error.to_string())
        }
    }
}

/// The body is written by [`trace`](crate::trace::trace), which knows the request id.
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
