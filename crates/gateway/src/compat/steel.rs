//! Steel's session calls.

use axum::extract::State;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Extension, Json};
use futures_util::future::try_join_all;
use glovebox_api::Error;
use glovebox_api::NewSession;
use glovebox_api::RequestId;
use glovebox_api::Session;
use glovebox_api::SessionQuery;
use glovebox_api::page_settings::ResourceType;
use glovebox_browser::Scope;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Connect, connect_target, has_failed, steel_context};
use crate::App;
use crate::auth::{ForSession, Key};
use crate::foreign_options::ForeignOptions;
use crate::input::{Body, KeyOnly, LargeBody, Params};
use crate::origin::RequestOrigin;
use crate::problem::Problem;
use crate::routes::{Routes, ServedBy};
use crate::upgrade::Upgrade;

const BLOCKS: [(&str, ResourceType); 3] = [
    ("blockImages", ResourceType::Image),
    ("blockMedia", ResourceType::Media),
    ("blockStylesheets", ResourceType::Stylesheet),
];

pub fn routes() -> Routes {
    Routes::default()
        .undocumented(ServedBy::Request(connect_target), "/compat/steel", get(connect))
        .undocumented(ServedBy::NodeWithRoom, "/compat/steel/v1/sessions", post(create))
        .undocumented(ServedBy::AnyNode, "/compat/steel/v1/sessions", get(list))
        .undocumented(ServedBy::AnyNode, "/compat/steel/v1/sessions/release", post(release_all))
        .undocumented(ServedBy::Owner, "/compat/steel/v1/sessions/{id}", get(retrieve))
        .undocumented(ServedBy::Owner, "/compat/steel/v1/sessions/{id}/context", get(context))
        .undocumented(ServedBy::Owner, "/compat/steel/v1/sessions/{id}/release", post(release))
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Live,
    Released,
    Failed,
}

fn status(session: &Session) -> Status {
    match session.end_reason {
        None => Status::Live,
        Some(_) if has_failed(session) => Status::Failed,
        Some(_) => Status::Released,
    }
}

fn translate(mut options: ForeignOptions, request_id: &RequestId) -> Result<Value, Problem> {
    let mut block = Vec::new();
    let blocks_all = options.0.get("optimizeBandwidth").is_some_and(Value::is_boolean)
        && options.is_on("optimizeBandwidth")?;
    for (name, kind) in BLOCKS {
        block.extend(
            (blocks_all | options.is_on(&format!("optimizeBandwidth.{name}"))?).then_some(kind),
        );
    }
    let deny = options.take::<Vec<String>>("optimizeBandwidth.blockHosts")?.unwrap_or_default();
    let other_proxy = options.take::<String>("useProxy.server")?;
    let proxy = options.take::<String>("proxyUrl")?.filter(|url| !url.is_empty()).or(other_proxy);
    let is_saved = options.is_on("persistProfile")?;
    let profile =
        options.take::<String>("profileId")?.or(is_saved.then(|| format!("steel-{request_id}")));
    let body = json!({
        "timeout_s": options.take::<u64>("timeout")?.map(|ms| ms.div_ceil(1000)),
        "viewport": options.take::<glovebox_api::Viewport>("dimensions")?,
        "browser": options.take("headless")?.map(|is_headless| if is_headless { "headless" } else { "full" }),
        "save_profile": profile.as_ref().map(|_| is_saved),
        "profile": profile,
        "network": {"deny": deny, "proxy": proxy},
        "storage_state": steel_context::translate(&mut options)?,
        "settings": {"user_agent": options.take::<String>("userAgent")?, "block": block},
        "metadata": {"client": "steel"},
    });
    let stealth = ["stealthConfig.autoCaptchaSolving", "stealthConfig.humanizeInteractions"];
    options.accept_only(
        false,
        &["blockAds", "isSelenium", "solveCaptcha", "useProxy", stealth[0], stealth[1]],
    )?;
    options.accept_only(
        true,
        &["stealthConfig.skipFingerprintInjection", "debugConfig.interactive"],
    )?;
    options.accept_only(1, &["concurrency"])?;
    options.accept_only("desktop", &["deviceConfig.device"])?;
    options.finish().map(|()| body)
}

fn describe(session: &Session) -> Value {
    let spec = &session.spec;
    let viewer = session.viewer_url.as_deref().unwrap_or_default();
    let lasted =
        session.ended_at.unwrap_or_else(jiff::Timestamp::now).duration_since(session.created_at);
    let blocks =
        BLOCKS.map(|(name, kind)| (name.to_owned(), json!(spec.settings.block.contains(&kind))));
    json!({
        "id": session.id,
        "status": status(session),
        "createdAt": session.created_at,
        "duration": lasted.as_millis() as i64,
        "timeout": u64::from(spec.timeout_s) * 1000,
        "dimensions": spec.viewport,
        "headless": spec.browser == glovebox_api::BrowserKind::Headless,
        "userAgent": spec.settings.user_agent,
        "optimizeBandwidth": serde_json::Map::from_iter(blocks),
        "profileId": spec.profile,
        "persistProfile": spec.save_profile,
        "websocketUrl": session.cdp_url.as_deref().unwrap_or_default(),
        "debugUrl": viewer,
        "sessionViewerUrl": viewer,
        "creditsUsed": 0,
        "eventCount": 0,
        "proxyBytesUsed": 0,
        "proxySource": spec.network.proxy.as_ref().map(|_| "external"),
    })
}

async fn create(
    State(app): State<App>,
    Key(caller): Key,
    RequestOrigin(origin): RequestOrigin,
    Extension(request_id): Extension<RequestId>,
    _: Params<KeyOnly>,
    LargeBody(options): LargeBody<ForeignOptions>,
) -> Result<Json<Value>, Problem> {
    let body = translate(options, &request_id)?;
    Ok(Json(describe(&app.create_translated(&caller, &origin, body, request_id).await?)))
}

async fn retrieve(
    State(app): State<App>,
    ForSession(proof): ForSession,
    RequestOrigin(origin): RequestOrigin,
    _: Params<KeyOnly>,
) -> Result<Json<Value>, Problem> {
    Ok(Json(describe(&app.with_urls(&origin, &proof, app.service.sessions.get(&proof).await?))))
}

async fn context(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    _: Params<KeyOnly>,
) -> Result<Json<Value>, Problem> {
    let storage = app.service.sessions.storage(&session, request_id).await?;
    let unreadable = |_| Error::StateFailed("its localStorage is not valid Unicode".into());
    Ok(Json(steel_context::describe(&storage).map_err(unreadable)?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct SessionFilter {
    status: Option<Status>,
    cursor_id: Option<String>,
    limit: Option<u32>,
}

async fn list(
    State(app): State<App>,
    Key(caller): Key,
    RequestOrigin(origin): RequestOrigin,
    Params(which): Params<SessionFilter>,
) -> Result<Json<Value>, Problem> {
    let state = (which.status == Some(Status::Live)).then_some(glovebox_api::StateName::Running);
    let limit = which.limit.unwrap_or(100);
    let query = SessionQuery {
        state,
        includes_paused: true,
        limit: Some(limit),
        cursor: which.cursor_id,
        ..SessionQuery::default()
    };
    let wanted = |session: &Session| which.status.is_none_or(|wanted| wanted == status(session));
    let found = app.list_matching(&caller, &origin, query, wanted).await?;
    let next = found.get(limit as usize - 1).map(|last| &last.id);
    Ok(Json(
        json!({"sessions": found.iter().map(describe).collect::<Vec<_>>(), "nextCursor": next}),
    ))
}

async fn release(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    _: Params<KeyOnly>,
    Body(options): Body<ForeignOptions>,
) -> Result<Json<Value>, Problem> {
    options.finish()?;
    app.service.sessions.end(&session, request_id).await?;
    Ok(Json(json!({"success": true, "message": "The session is released."})))
}

/// A tenant's sessions that were not made through this API are not this client's to end.
async fn release_all(
    State(app): State<App>,
    Key(caller): Key,
    RequestOrigin(origin): RequestOrigin,
    Extension(request_id): Extension<RequestId>,
    _: Params<KeyOnly>,
    Body(options): Body<ForeignOptions>,
) -> Result<Json<Value>, Problem> {
    options.finish()?;
    let query = SessionQuery {
        state: Some(glovebox_api::StateName::Running),
        includes_paused: true,
        ..SessionQuery::default()
    };
    let is_theirs =
        |session: &Session| session.spec.metadata.get("client").is_some_and(|name| name == "steel");
    let end = async |session: Session| {
        app.service.sessions.end(&caller.session(&session.id)?, request_id.clone()).await
    };
    let ended = try_join_all(
        app.list_matching(&caller, &origin, query, is_theirs).await?.into_iter().map(end),
    )
    .await?;
    Ok(Json(json!({"success": true, "message": format!("Sessions released: {}.", ended.len())})))
}

async fn connect(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    Params(Connect { session_id, .. }): Params<Connect>,
    upgrade: Upgrade,
) -> Result<Response, Problem> {
    let connection = match session_id {
        Some(id) => {
            app.service.sessions.connect(&caller.session(&id)?, Scope::Browser, request_id).await?
        }
        None => {
            app.service
                .sessions
                .create_and_connect(&caller, NewSession::default(), request_id)
                .await?
        }
    };
    Ok(upgrade.accept(&app, connection))
}
