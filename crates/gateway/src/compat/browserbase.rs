//! Browserbase's session calls.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Extension, Json};
use glovebox_api::EndReason;
use glovebox_api::NewSession;
use glovebox_api::RequestId;
use glovebox_api::Session;
use glovebox_api::SessionQuery;
use glovebox_api::Viewport;
use glovebox_api::switches::EXTENSION_DEBUGGING;
use glovebox_browser::Scope;
use glovebox_platform::access::AuthorizedSession;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Connect, browserbase_proxies, connect_target, has_failed, own_cdp};
use crate::App;
use crate::auth::{Anyone, ForSession, Key};
use crate::foreign_options::ForeignOptions;
use crate::input::{Body, KeyOnly, Params};
use crate::origin::RequestOrigin;
use crate::problem::Problem;
use crate::routes::{Routes, ServedBy};
use crate::upgrade::Upgrade;
use crate::urls::may_use_cdp;
use glovebox_api::Origin;

pub fn routes() -> Routes {
    Routes::default()
        .undocumented(ServedBy::Request(connect_target), "/compat/browserbase", get(connect))
        .undocumented(ServedBy::NodeWithRoom, "/compat/browserbase/v1/sessions", post(create))
        .undocumented(ServedBy::AnyNode, "/compat/browserbase/v1/sessions", get(list))
        .undocumented(
            ServedBy::Owner,
            "/compat/browserbase/v1/sessions/{id}",
            get(retrieve).post(release),
        )
        .undocumented(ServedBy::Owner, "/compat/browserbase/v1/sessions/{id}/debug", get(debug))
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

fn translate(mut options: ForeignOptions) -> Result<Value, Problem> {
    let profile = options.take::<String>("browserSettings.context.id")?;
    let is_saved = options.is_on("browserSettings.context.persist")?;
    let mut extensions = Vec::new();
    for path in ["extensionId", "browserSettings.extensionId"] {
        extensions.extend(options.take::<String>(path)?);
    }
    // Stagehand looks for its extension through CDP.
    let switches = Vec::from_iter((!extensions.is_empty()).then_some(EXTENSION_DEBUGGING));
    let body = json!({
        "network": {"proxy": browserbase_proxies::translate(&mut options)?},
        "settings": {"extensions": extensions, "switches": switches},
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
        options.accept_only(false, &[&format!("browserSettings.{name}")])?;
    }
    options.accept_only(true, &["browserSettings.logSession"])?;
    options.accept_only("linux", &["browserSettings.os"])?;
    options.finish().map(|()| body)
}

/// A session that was made through our own API outlives its connections.
fn is_kept_alive(session: &Session) -> bool {
    session.spec.metadata.get("keepAlive") != Some(&json!(false))
}

fn describe(session: &Session) -> Value {
    let note = |name| session.spec.metadata.get(name);
    json!({
        "id": session.id,
        "status": status(session),
        "createdAt": session.created_at,
        "startedAt": session.created_at,
        "updatedAt": session.ended_at.unwrap_or(session.created_at),
        "expiresAt": session.spec.expires_at,
        "endedAt": session.ended_at,
        "keepAlive": is_kept_alive(session),
        "projectId": note("projectId").and_then(Value::as_str).unwrap_or_default(),
        "userMetadata": note("userMetadata"),
        "contextId": session.spec.profile,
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
        if session.end_reason.is_none() && may_use_cdp(proof, session) {
            let path =
                format!("/compat/browserbase?token={}", self.service.tokens.for_session(proof));
            described["connectUrl"] = origin.websocket(&path).into();
        }
        described
    }
}

async fn create(
    State(app): State<App>,
    Key(caller): Key,
    RequestOrigin(origin): RequestOrigin,
    Extension(request_id): Extension<RequestId>,
    _: Params<KeyOnly>,
    Body(options): Body<ForeignOptions>,
) -> Result<(StatusCode, Json<Value>), Problem> {
    let session = app.create_translated(&caller, &origin, translate(options)?, request_id).await?;
    Ok((
        StatusCode::CREATED,
        Json(app.with_connect_url(&origin, &caller.session(&session.id)?, &session)),
    ))
}

async fn retrieve(
    State(app): State<App>,
    ForSession(proof): ForSession,
    RequestOrigin(origin): RequestOrigin,
    _: Params<KeyOnly>,
) -> Result<Json<Value>, Problem> {
    Ok(Json(app.with_connect_url(&origin, &proof, &app.service.sessions.get(&proof).await?)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SessionFilter {
    status: Option<Status>,
}

async fn list(
    State(app): State<App>,
    Key(caller): Key,
    RequestOrigin(origin): RequestOrigin,
    Params(which): Params<SessionFilter>,
) -> Result<Json<Value>, Problem> {
    let state = (which.status == Some(Status::Running)).then_some(glovebox_api::StateName::Running);
    let wanted = |session: &Session| which.status.is_none_or(|wanted| wanted == status(session));
    let found = app
        .list_matching(
            &caller,
            &origin,
            SessionQuery { state, includes_paused: true, ..SessionQuery::default() },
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
    Body(mut options): Body<ForeignOptions>,
) -> Result<Json<Value>, Problem> {
    if options.take::<String>("status")?.as_deref() != Some("REQUEST_RELEASE") {
        return Err(Problem::invalid("status must be REQUEST_RELEASE"));
    }
    options.take::<String>("projectId")?;
    options.finish()?;
    app.service.sessions.end(&proof, request_id).await?;
    Ok(Json(describe(&app.service.sessions.get(&proof).await?)))
}

/// The viewer shows every tab, so each page has the same link.
async fn debug(
    State(app): State<App>,
    ForSession(proof): ForSession,
    RequestOrigin(origin): RequestOrigin,
    _: Params<KeyOnly>,
) -> Result<Json<Value>, Problem> {
    let targets = app.service.sessions.tabs(&proof).await?.list().await?;
    let session = app.with_urls(&origin, &proof, app.service.sessions.get(&proof).await?);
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
    RequestOrigin(origin): RequestOrigin,
    Extension(request_id): Extension<RequestId>,
    Params(Connect { session_id, .. }): Params<Connect>,
    upgrade: Upgrade,
) -> Result<Response, Problem> {
    let sessions = &app.service.sessions;
    let named = session_id.map(|id| caller.session(&id)).transpose()?;
    let Some(proof) = named.or_else(|| caller.own_session()) else {
        let holder = caller.key_holder()?;
        let connection = sessions.create_and_connect(&holder, NewSession::default(), request_id);
        return Ok(upgrade.accept(&app, connection.await?));
    };
    let session = sessions.get(&proof).await?;
    let mut connection = match is_kept_alive(&session) {
        true => sessions.connect(&proof, Scope::Browser, request_id).await?,
        false => sessions.connect_as_owner(&proof, request_id).await?,
    };
    if let Some(endpoint) = own_cdp::endpoint(&app, &origin, &session) {
        connection.add_endpoint(endpoint);
    }
    Ok(upgrade.accept(&app, connection))
}
