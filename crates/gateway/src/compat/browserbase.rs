//! Browserbase's session calls.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use glovebox_browser::{Scope, Viewport};
use glovebox_service::model::{self, EndReason, NewSession, Session, SessionQuery};
use glovebox_service::{AuthorizedSession, Error, RequestId};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Connect, has_failed};
use crate::auth::{Anyone, ForSession, Key};
use crate::foreign::Options;
use crate::input::{Body, KeyOnly, Params};
use crate::origin::Reached;
use crate::problem::Problem;
use crate::upgrade::Upgrade;
use crate::{App, Origin};

pub fn routes() -> Router<App> {
    Router::new()
        .route("/compat/browserbase", get(connect))
        .route("/compat/browserbase/v1/sessions", post(create).get(list))
        .route("/compat/browserbase/v1/sessions/{id}", get(retrieve).post(release))
        .route("/compat/browserbase/v1/sessions/{id}/debug", get(debug))
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Status {
    Pending,
    Running,
    Error,
    TimedOut,
    Completed,
}

fn status(session: &Session) -> Status {
    match session.end_reason {
        None => Status::Running,
        Some(EndReason::Timeout | EndReason::IdleTimeout) => Status::TimedOut,
        Some(_) if has_failed(session) => Status::Error,
        Some(_) => Status::Completed,
    }
}

fn translate(mut options: Options) -> Result<Value, Problem> {
    let (profile, is_saved) = (
        options.take::<String>("browserSettings.context.id")?,
        options.is_on("browserSettings.context.persist")?,
    );
    let body = json!({
        "timeout_s": options.take::<u32>("timeout")?,
        "viewport": {
            "width": options.take("browserSettings.viewport.width")?.unwrap_or(Viewport::DEFAULT.width),
            "height": options.take("browserSettings.viewport.height")?.unwrap_or(Viewport::DEFAULT.height),
        },
        "record": options.take::<bool>("browserSettings.recordSession")?,
        "save_profile": profile.as_ref().map(|_| is_saved),
        "profile": profile,
        "metadata": {
            "client": "browserbase",
            "keepAlive": options.is_on("keepAlive")?,
            "projectId": options.take::<String>("projectId")?,
            "userMetadata": options.take::<Map<_, _>>("userMetadata")?,
        },
    });
    for name in
        ["advancedStealth", "blockAds", "ignoreCertificateErrors", "solveCaptchas", "verified"]
    {
        options.only(false, &[&format!("browserSettings.{name}")])?;
    }
    options.only(false, &["proxies"])?;
    options.only(true, &["browserSettings.logSession"])?;
    options.only("linux", &["browserSettings.os"])?;
    options.finish().map(|()| body)
}

/// A session that was made through our own API outlives its connections.
fn is_kept_alive(session: &Session) -> bool {
    session.facts.metadata.get("keepAlive") != Some(&json!(false))
}

fn describe(session: &Session) -> Value {
    let note = |name| session.facts.metadata.get(name);
    json!({
        "id": session.id,
        "status": status(session),
        "createdAt": session.created_at,
        "startedAt": session.created_at,
        "updatedAt": session.ended_at.unwrap_or(session.created_at),
        "expiresAt": session.facts.expires_at,
        "endedAt": session.ended_at,
        "keepAlive": is_kept_alive(session),
        "projectId": note("projectId").and_then(Value::as_str).unwrap_or_default(),
        "userMetadata": note("userMetadata"),
        "contextId": session.facts.profile,
        "proxyBytes": 0,
    })
}

impl App {
    fn with_connect_url(
        &self,
        origin: &Origin,
        proof: &AuthorizedSession,
        session: &Session,
    ) -> Value {
        let mut described = describe(session);
        if session.end_reason.is_none() && proof.may_use_cdp() {
            let path = format!("/compat/browserbase?token={}", self.service.token(proof));
            described["connectUrl"] = origin.websocket(&path).into();
        }
        described
    }
}

async fn create(
    State(app): State<App>,
    Key(who): Key,
    Reached(origin): Reached,
    Extension(request_id): Extension<RequestId>,
    _: Params<KeyOnly>,
    Body(options): Body<Options>,
) -> Result<(StatusCode, Json<Value>), Problem> {
    let session = app.create_theirs((&who, &origin), translate(options)?, request_id).await?;
    Ok((
        StatusCode::CREATED,
        Json(app.with_connect_url(&origin, &who.session(&session.id)?, &session)),
    ))
}

async fn retrieve(
    State(app): State<App>,
    ForSession(proof): ForSession,
    Reached(origin): Reached,
    _: Params<KeyOnly>,
) -> Result<Json<Value>, Problem> {
    Ok(Json(app.with_connect_url(&origin, &proof, &app.service.session(&proof).await?)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Which {
    status: Option<Status>,
}

async fn list(
    State(app): State<App>,
    Key(who): Key,
    Reached(origin): Reached,
    Params(which): Params<Which>,
) -> Result<Json<Value>, Problem> {
    let state = (which.status == Some(Status::Running)).then_some(model::State::Running);
    let wanted = |session: &Session| which.status.is_none_or(|wanted| wanted == status(session));
    let found = app
        .matching(
            (&who, &origin),
            SessionQuery { state, or_paused: true, ..SessionQuery::default() },
            wanted,
        )
        .await?;
    Ok(Json(found.iter().map(describe).collect()))
}

async fn release(
    State(app): State<App>,
    ForSession(proof): ForSession,
    Extension(request_id): Extension<RequestId>,
    _: Params<KeyOnly>,
    Body(mut options): Body<Options>,
) -> Result<Json<Value>, Problem> {
    if options.take::<String>("status")?.as_deref() != Some("REQUEST_RELEASE") {
        return Err(Problem::invalid("status must be REQUEST_RELEASE"));
    }
    options.take::<String>("projectId")?;
    options.finish()?;
    app.service.end(&proof, request_id).await?;
    Ok(Json(describe(&app.service.session(&proof).await?)))
}

/// The viewer shows every tab, so each page has the same link.
async fn debug(
    State(app): State<App>,
    ForSession(proof): ForSession,
    Reached(origin): Reached,
    _: Params<KeyOnly>,
) -> Result<Json<Value>, Problem> {
    let targets = app.service.tabs(&proof).await?.list().await?;
    let session = app.with_urls(&origin, &proof, app.service.session(&proof).await?);
    let viewer = session.viewer_url;
    let pages = targets.into_iter().filter(|target| target.r#type == "page").map(|page| {
        json!({"id": page.target_id, "url": page.url, "title": page.title, "faviconUrl": "", "debuggerUrl": viewer, "debuggerFullscreenUrl": viewer})
    });
    let pages: Vec<_> = pages.collect();
    Ok(Json(
        json!({"debuggerUrl": viewer, "debuggerFullscreenUrl": viewer, "wsUrl": session.cdp_url, "pages": pages}),
    ))
}

async fn connect(
    State(app): State<App>,
    Anyone(caller): Anyone,
    Extension(request_id): Extension<RequestId>,
    Params(Connect { session_id, .. }): Params<Connect>,
    upgrade: Upgrade,
) -> Result<Response, Problem> {
    let (service, named) = (&app.service, session_id.map(|id| caller.session(&id)).transpose()?);
    let connection: Result<_, Error> = match named.or_else(|| caller.own_session()) {
        None => {
            service
                .create_and_connect(&caller.key_holder()?, NewSession::default(), request_id)
                .await
        }
        Some(proof) if is_kept_alive(&service.session(&proof).await?) => {
            service.connect(&proof, Scope::Browser, request_id).await
        }
        Some(proof) => service.connect_leashed(&proof, request_id).await,
    };
    Ok(upgrade.accept(&app, connection?))
}
