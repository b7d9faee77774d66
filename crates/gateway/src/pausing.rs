//! The REST routes that pause and resume sessions and kernels.

use crate::routes::{Routes, ServedBy};
use axum::extract::State;
use axum::{Extension, Json};
use glovebox_api::RequestId;
use glovebox_api::Session;
use glovebox_api::code::Kernel;
use utoipa_axum::routes;

use crate::App;
use crate::auth::{ForSession, Key};
use crate::input::Id;
use crate::origin::RequestOrigin;
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::default()
        .documented(ServedBy::Owner, routes!(pause_session))
        .documented(ServedBy::Owner, routes!(resume_session))
        .documented(ServedBy::Owner, routes!(pause_kernel))
        .documented(ServedBy::Owner, routes!(resume_kernel))
}

/// Pause a session
///
/// On Firecracker it goes to disk, and outlasts the server. It is safe to repeat.
#[utoipa::path(post, path = "/v1/sessions/{id}/pause", tag = "sessions", params(("id" = String, Path)),
    responses((status = 200, description = "It is paused", body = Session)))]
async fn pause_session(
    State(app): State<App>,
    ForSession(session): ForSession,
    RequestOrigin(origin): RequestOrigin,
    Extension(request_id): Extension<RequestId>,
) -> Result<Json<Session>, Problem> {
    Ok(Json(app.with_urls(
        &origin,
        &session,
        app.service.sessions.set_paused(&session, true, request_id).await?,
    )))
}

/// Resume a session
///
/// The request is safe to repeat.
#[utoipa::path(post, path = "/v1/sessions/{id}/resume", tag = "sessions", params(("id" = String, Path)),
    responses((status = 200, description = "It runs", body = Session)))]
async fn resume_session(
    State(app): State<App>,
    ForSession(session): ForSession,
    RequestOrigin(origin): RequestOrigin,
    Extension(request_id): Extension<RequestId>,
) -> Result<Json<Session>, Problem> {
    Ok(Json(app.with_urls(
        &origin,
        &session,
        app.service.sessions.set_paused(&session, false, request_id).await?,
    )))
}

/// Pause a kernel
///
/// It must be between runs. It is safe to repeat.
#[utoipa::path(post, path = "/v1/kernels/{id}/pause", tag = "kernels", params(("id" = String, Path)),
    responses((status = 200, description = "It is paused", body = Kernel)))]
async fn pause_kernel(
    State(app): State<App>,
    Key(caller): Key,
    Id(id): Id,
    Extension(request_id): Extension<RequestId>,
) -> Result<Json<Kernel>, Problem> {
    Ok(Json(app.service.kernels.set_paused(&caller, &id, true, request_id).await?))
}

/// Resume a kernel
///
/// The request is safe to repeat.
#[utoipa::path(post, path = "/v1/kernels/{id}/resume", tag = "kernels", params(("id" = String, Path)),
    responses((status = 200, description = "It runs", body = Kernel)))]
async fn resume_kernel(
    State(app): State<App>,
    Key(caller): Key,
    Id(id): Id,
    Extension(request_id): Extension<RequestId>,
) -> Result<Json<Kernel>, Problem> {
    Ok(Json(app.service.kernels.set_paused(&caller, &id, false, request_id).await?))
}
