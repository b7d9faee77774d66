//! Extractors for queries and bodies, whose errors name the field at fault.

use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::problem::Problem;

const MAX_BODY: usize = 1 << 20;

/// The longest body of a request that starts something. A document to render may have its pictures in it.
pub const MAX_LARGE_BODY: usize = 16 << 20;

const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// The query, apart from its `token`.
pub struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parse_query(&split_query(parts).1.join("&")).map(Self)
    }
}

fn parse_query<T: DeserializeOwned>(query: &str) -> Result<T, Problem> {
    let pairs = serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(query.as_bytes()));
    serde_path_to_error::deserialize(pairs).map_err(Problem::invalid)
}

/// A query or a body that must be empty.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoParams {}

/// The query of a route that takes no options, and that other services' clients use.
#[derive(serde::Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct KeyOnly {
    /// Steel's clients add their key to a URL that already has a token. The token decides.
    #[serde(rename = "apiKey")]
    _key: Option<String>,
}

/// The parameter of the path that comes first.
pub struct Id(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let params =
            RawPathParams::from_request_parts(parts, state).await.map_err(Problem::invalid)?;
        Ok(Self(params.iter().next().map(|(_, value)| value.into()).unwrap_or_default()))
    }
}

/// Any JSON.
pub struct AnyJson(pub serde_json::Value);

impl<S: Sync> FromRequest<S> for AnyJson {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        serde_json::from_slice(trim(&read(request).await?)).map(Self).map_err(Problem::invalid)
    }
}

/// A JSON object, whatever type it is declared as. No body at all reads as `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        parse(&read(request).await?).map(Self)
    }
}

/// A JSON object like [`Body`], of a request that may bring a browser's storage.
pub struct LargeBody<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for LargeBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        parse(&read_up_to(MAX_LARGE_BODY, request).await?).map(Self)
    }
}

pub async fn read(request: Request) -> Result<axum::body::Bytes, Problem> {
    read_up_to(MAX_BODY, request).await
}

pub async fn read_up_to(max_bytes: usize, request: Request) -> Result<axum::body::Bytes, Problem> {
    match timeout(BODY_TIMEOUT, Limited::new(request.into_body(), max_bytes).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "body_too_large",
            format!("a body may be at most {max_bytes} bytes"),
        )),
        Ok(Err(error)) => Err(Problem::invalid(format!("the body is broken: {error}"))),
        Err(_) => Err(Problem::new(
            StatusCode::REQUEST_TIMEOUT,
            "body_timeout",
            format!("a body must arrive within {BODY_TIMEOUT:?}"),
        )),
    }
}

fn trim(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii()
}

pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Problem> {
    let json = match trim(body) {
        [] => b"{}",
        json @ [b'{', ..] => json,
        _ => return Err(Problem::invalid("the body must be a JSON object")),
    };
    let mut reader = serde_json::Deserializer::from_slice(json);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(Problem::invalid)?;
    reader.end().map(|()| value).map_err(Problem::invalid)
}

/// The query's `token`, and its other parts as they were written.
pub fn split_query(parts: &Parts) -> (Option<&str>, Vec<&str>) {
    let query = parts.uri.query().unwrap_or_default();
    let mut rest: Vec<_> = query.split('&').filter(|part| !part.is_empty()).collect();
    let at = rest.iter().rposition(|part| part.starts_with("token="));
    (at.and_then(|at| rest.remove(at).strip_prefix("token=")), rest)
}

/// The last value of a query's parameter, decoded.
pub fn query_value(parts: &Parts, name: &str) -> Option<String> {
    let pairs = url::form_urlencoded::parse(parts.uri.query()?.as_bytes());
    pairs.filter(|(key, _)| key == name).last().map(|(_, value)| value.into_owned())
}
