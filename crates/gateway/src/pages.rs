//! The viewer's and the console's own files, from `web-viewer/`. They hold no data, and need no key.

use axum::extract::{Path, Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use include_dir::{Dir, include_dir};
use serde::Deserialize;

use crate::App;
use crate::problem::Problem;
use crate::routes::{Routes, ServedBy};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../web-viewer");

/// Nothing inline, nothing from elsewhere, and no way to turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' blob:; media-src 'self'; connect-src 'self'; frame-src 'self'; \
    base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// An origin that may show the viewer in a frame, such as `https://app.example` or
/// `https://*.example`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Embedder(String);

impl TryFrom<String> for Embedder {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let origin = text.strip_suffix('/').unwrap_or(&text);
        let host = origin.strip_prefix("https://").or(origin.strip_prefix("http://"));
        let host = host.map(|host| host.strip_prefix("*.").unwrap_or(host));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-:".contains(c);
        match host.is_some_and(|host| !host.is_empty() && host.chars().all(is_plain)) {
            true => Ok(Self(origin.into())),
            false => Err("expected an origin such as https://app.example or https://*.example"),
        }
    }
}

pub fn routes() -> Routes {
    Routes::default().undocumented(ServedBy::AnyNode, "/view", get(viewer)).undocumented(
        ServedBy::AnyNode,
        "/assets/{*path}",
        get(asset),
    )
}

/// `/` is also where CDP clients connect, so it is the console only for a request for a page.
pub async fn console(request: Request, next: Next) -> Response {
    let accepted = request.headers().get(header::ACCEPT).and_then(|value| value.to_str().ok());
    let is_for_page = matches!(*request.method(), Method::GET | Method::HEAD)
        && request.uri().path() == "/"
        && !request.headers().contains_key(header::UPGRADE)
        && accepted.is_some_and(|types| types.contains("text/html"));
    if is_for_page { file("console/index.html", "'none'") } else { next.run(request).await }
}

async fn viewer(State(app): State<App>) -> Response {
    let others = app.settings.embedders.iter().map(|Embedder(origin)| origin.as_str());
    let ancestors: Vec<_> = ["'self'"].into_iter().chain(others).collect();
    file("viewer/index.html", &ancestors.join(" "))
}

async fn asset(name: Result<Path<String>, axum::extract::rejection::PathRejection>) -> Response {
    file(
        name.as_deref().ok().filter(|name| !name.ends_with(".html")).map_or("", String::as_str),
        "'none'",
    )
}

fn file(name: &str, ancestors: &str) -> Response {
    let media_type = match name.rsplit('.').next() {
        Some("html") => Some("text/html; charset=utf-8"),
        Some("js") => Some("text/javascript; charset=utf-8"),
        Some("css") => Some("text/css; charset=utf-8"),
        Some("svg") => Some("image/svg+xml"),
        _ => None,
    };
    let Some((file, media_type)) = FILES.get_file(name).zip(media_type) else {
        return Problem::new(StatusCode::NOT_FOUND, "not_found", "there is no such file")
            .into_response();
    };
    let headers = [
        (header::CONTENT_TYPE, media_type.to_owned()),
        (header::CONTENT_SECURITY_POLICY, format!("{POLICY}; frame-ancestors {ancestors}")),
        (header::REFERRER_POLICY, "no-referrer".into()),
    ];
    (headers, file.contents()).into_response()
}
