//! Extractors that turn a request's credential into a proof of permission.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::header;
use axum::http::request::Parts;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use glovebox_api::Error;
use glovebox_platform::access::AuthorizedRecording;
use glovebox_platform::access::AuthorizedSession;
use glovebox_platform::access::Caller;
use glovebox_platform::access::KeyHolder;
use glovebox_platform::access::LinkHolder;
use percent_encoding::percent_decode_str;

use crate::App;
use crate::input::split_query;
use crate::markers::{Counted, FailFast};
use crate::problem::Problem;
use glovebox_platform::access::{AdmissionMode, session_of_token};

/// Anyone with a valid key, or a session's own token.
pub struct Anyone(pub Caller);

/// Someone with an API key.
pub struct Key(pub KeyHolder);

/// Someone who may use the session in the path.
pub struct ForSession(pub AuthorizedSession);

/// Someone with a link to that session's viewer.
pub struct ForLink(pub LinkHolder);

/// Someone who may read that session's recording.
pub struct ForRecording(pub AuthorizedRecording);

/// Anyone with a valid credential, who has yet to prove anything about the session in the path.
pub struct AboutSession {
    pub caller: Caller,
    pub id: String,
}

/// Who has sent a request, and about which session, for the record of a refusal.
pub struct Sender {
    pub caller: Caller,
    pub session_id: Option<String>,
}

/// A request's extension, in which authentication leaves its [`Sender`].
pub type SenderCell = Arc<OnceLock<Sender>>;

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
    let in_protocol = || key_in_protocol(parts).map(Into::into);
    bearer(parts).map(Into::into).or_else(in_query).or_else(in_protocol)
}

/// The session that a request's token claims to be for. Only that session's node may be able to check it.
pub fn session_of_request(parts: &Parts) -> Option<String> {
    session_of_token(&credential(parts)?)
}

fn authenticate(parts: &Parts, app: &App, session_id: Option<&str>) -> Result<Caller, Error> {
    let caller = app.service.access.identify(&credential(parts).ok_or(Error::Unauthorized)?)?;
    if let Some(sender) = parts.extensions.get::<SenderCell>() {
        let _ =
            sender.set(Sender { caller: caller.clone(), session_id: session_id.map(Into::into) });
    }
    match parts.extensions.get() {
        Some(Counted) => caller.check_valid(),
        None => caller.admit(),
    }
    .map(|()| caller)
}

impl FromRequestParts<App> for Key {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        Ok(Self::of(&Anyone::from_request_parts(parts, app).await?.0, parts)?)
    }
}

impl Key {
    /// Fails unless the caller of this request has a key.
    pub fn of(caller: &Caller, parts: &Parts) -> Result<Self, Error> {
        let mut key = caller.key_holder()?;
        if parts.extensions.get::<FailFast>().is_some() {
            key.admission_mode = AdmissionMode::FailFast;
        }
        Ok(Self(key))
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

impl FromRequestParts<App> for AboutSession {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        let params = RawPathParams::from_request_parts(parts, app).await.ok();
        let id = params.iter().flatten().find(|(name, _)| *name == "id").map(|(_, id)| id);
        let caller = authenticate(parts, app, id)?;
        Ok(Self { caller, id: id.ok_or(Error::NotFound)?.into() })
    }
}

/// Asks the caller for a proof about the session in the path.
async fn prove<T>(
    parts: &mut Parts,
    app: &App,
    proof: fn(&Caller, &str) -> Result<T, Error>,
) -> Result<T, Problem> {
    let AboutSession { caller, id } = AboutSession::from_request_parts(parts, app).await?;
    Ok(proof(&caller, &id)?)
}

fn bearer(parts: &Parts) -> Option<&str> {
    let (scheme, credential) =
        parts.headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| credential.trim())
}

/// The subprotocols that a WebSocket's client offers.
pub fn offered_protocols(parts: &Parts) -> impl Iterator<Item = &str> {
    let lists = parts.headers.get_all(header::SEC_WEBSOCKET_PROTOCOL).into_iter();
    lists.filter_map(|list| list.to_str().ok()).flat_map(|list| list.split(',')).map(str::trim)
}

/// A web page can set no other header of a WebSocket, and a key in the URL would be in proxies' logs.
fn key_in_protocol(parts: &Parts) -> Option<String> {
    let encoded = offered_protocols(parts).find_map(|name| name.strip_prefix("glovebox.key."))?;
    String::from_utf8(URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()
}
