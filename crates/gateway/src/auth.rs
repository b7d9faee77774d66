//! Extractors that turn a request's credential into a proof of permission.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::header;
use axum::http::request::Parts;
use glovebox_service::{AuthorizedSession, Caller, Error, KeyHolder, LinkHolder, RecordingPass};
use percent_encoding::percent_decode_str;

use crate::App;
use crate::marks::{Counted, Hasty};
use crate::problem::Problem;

/// Anyone with a valid key, or a session's own token.
pub struct Anyone(pub Caller);

/// Someone with an API key.
pub struct Key(pub KeyHolder);

/// Someone who may use the session in the path.
pub struct ForSession(pub AuthorizedSession);

/// Someone with a link to its viewer.
pub struct ForLink(pub LinkHolder);

/// Someone who may read its recording.
pub struct ForRecording(pub RecordingPass);

/// Who has sent a request, and about which session, for the record of a refusal.
#[derive(Clone, Default)]
pub struct Sender(pub Arc<OnceLock<(Caller, Option<String>)>>);

impl FromRequestParts<App> for Anyone {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        Ok(Self(authenticate(parts, app, None)?.client()?))
    }
}

/// The key or the token that a request has come with.
pub fn credential(parts: &Parts) -> Option<Cow<'_, str>> {
    // A plus sign stays one: it can be part of a key, and a space cannot.
    let in_query = || Some(percent_decode_str(split_query(parts).0?).decode_utf8_lossy());
    bearer(parts).map(Into::into).or_else(in_query)
}

fn authenticate(parts: &Parts, app: &App, session_id: Option<&str>) -> Result<Caller, Error> {
    let caller = app.service.identify(&credential(parts).ok_or(Error::Unauthorized)?)?;
    if let Some(Sender(sender)) = parts.extensions.get() {
        let _ = sender.set((caller.clone(), session_id.map(Into::into)));
    }
    match parts.extensions.get() {
        Some(Counted) => app.service.readmit(&caller),
        None => app.service.admit(&caller),
    }
    .map(|()| caller)
}

impl FromRequestParts<App> for Key {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        let who = Anyone::from_request_parts(parts, app).await?.0.key_holder()?;
        Ok(Self(who.hasty(parts.extensions.get::<Hasty>().is_some())))
    }
}

impl FromRequestParts<App> for ForSession {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        prove(parts, app, Caller::session).await.map(Self)
    }
}

impl FromRequestParts<App> for ForLink {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        prove(parts, app, Caller::link).await.map(Self)
    }
}

impl FromRequestParts<App> for ForRecording {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        prove(parts, app, Caller::recording).await.map(Self)
    }
}

/// Asks the caller for a proof about the session in the path.
async fn prove<T>(
    parts: &mut Parts,
    app: &App,
    proof: fn(&Caller, &str) -> Result<T, Error>,
) -> Result<T, Problem> {
    let params = RawPathParams::from_request_parts(parts, app).await.ok();
    let id = params.iter().flatten().find(|(name, _)| *name == "id").map(|(_, id)| id);
    Ok(proof(&authenticate(parts, app, id)?, id.ok_or(Error::NotFound)?)?)
}

fn bearer(parts: &Parts) -> Option<&str> {
    let (scheme, credential) =
        parts.headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| credential.trim())
}

/// The query's `token`, and its other parts as they were written.
pub fn split_query(parts: &Parts) -> (Option<&str>, Vec<&str>) {
    let query = parts.uri.query().unwrap_or_default();
    let mut rest: Vec<_> = query.split('&').filter(|part| !part.is_empty()).collect();
    let at = rest.iter().rposition(|part| part.starts_with("token="));
    (at.and_then(|at| rest.remove(at).strip_prefix("token=")), rest)
}
