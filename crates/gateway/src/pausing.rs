//! The REST routes that pause and resume sessions and kernels.

use axum::extract::State;
use axum::{Extension, Json};
use glovebox_service::RequestId;
use glovebox_service::model::Session;
use glovebox_service::model::code::Kernel;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::App;
use crate::auth::{ForSession, Key};
use crate::input::Id;
use crate::origin::Reached;
use crate::problem::Problem;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(pause_session))
        .routes(routes!(resume_session))
        .routes(routes!(pause_kernel))
        .routes(routes!(resume_kernel))
}

/// Pause a session
///
/// On Firecracker it goes to disk, and outlasts the server. It is safe to repeat.
#[utoipa::path(post, path = "/v1/sessions/{id}/pause", tag = "sessions", params(("id" = String, Path)),
    responses((status = 200, description = "It is paused", body = Session)))]
async fn pause_session(
    State(app): State<App>,
    ForSession(session): ForSession,
    Reached(origin): Reached,
    Extension(request_id): Extension<RequestId>,
) -> Result<Json<Session>, Problem> {
    Ok(Json(app.with_urls(
        &origin,
        &session,
        app.service.set_paused(&session, true, request_id).await?,
    )))
}

/// Resume a session
///
/// It is safe to repeat.
#[utoipa::path(post, path = "/v1/sessions/{id}/resume", tag = "sessions", params(("id" = String, Path)),
    responses((status = 200, description = "It runs", body = Session)))]
async fn resume_session(
    State(app): State<App>,
    ForSession(session): ForSession,
    Reached(origin): Reached,
    Extension(request_id): Extension<RequestId>,
) -> Result<Json<Session>, Problem> {
    Ok(Json(app.with_urls(
        &origin,
        &session,
        app.service.set_paused(&session, false, request_id).await?,
    )))
}

/// Pause a kernel
///
/// It must be between runs. It is safe to repeat.
#[utoipa::path(post, path = "/v1/kernels/{id}/pause", tag = "kernels", params(("id" = String, Path)),
    responses((status = 200, description = "It is paused", body = Kernel)))]
async fn pause_kernel(
    State(app): State<App>,
    Key(who): Key,
    Id(id): Id,
    Extension(request_id): Extension<RequestId>,
) -> Result<Json<Kernel>, Problem> {
    Ok(Json(app.service.set_kernel_paused(&who, &id, true, request_id).await?))
}

/// Resume a kernel
///
/// It is safe to repeat.
#[utoipa::path(post, path = "/v1/kernels/{id}/resume", tag = "kernels", params(("id" = String, Path)),
    responses((status = 200, description = "It runs", body = Kernel)))]
async fn resume_kernel(
    State(app): State<App>,
    Key(who): Key,
    Id(id): Id,
    Extension(request_id): Extension<RequestId>,
) -> Result<Json<Kernel>, Problem> {
    Ok(Json(app.service.set_kernel_paused(&who, &id, false, request_id).await?))
}
