//! The REST routes of recordings and thumbnails.

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use glovebox_service::Error;
use tower_http::services::ServeFile;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::App;
use crate::auth::{ForRecording, ForSession};
use crate::problem::Problem;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(read_recording, remove_recording))
        .routes(routes!(thumbnail))
}

/// Read a recording
///
/// While the session runs, it is what has been recorded so far. `Range` is honoured.
#[utoipa::path(get, path = "/v1/sessions/{id}/recording", tag = "viewer", params(("id" = String, Path)),
    responses((status = 200, description = "All of it", content_type = "video/mp4"),
        (status = 206, description = "The range", content_type = "video/mp4")))]
async fn read_recording(
    State(app): State<App>,
    ForRecording(pass): ForRecording,
    request: Request,
) -> Result<Response, Problem> {
    let served = ServeFile::new(app.service.recording(&pass).await?).try_call(request).await;
    Ok(served.map_err(|error| Error::Internal(error.into()))?.map(Body::new))
}

/// Delete a recording
///
/// It deletes the thumbnail too. The session must have ended.
#[utoipa::path(delete, path = "/v1/sessions/{id}/recording", tag = "viewer", params(("id" = String, Path)),
    responses((status = 204, description = "They are gone, or never were")))]
async fn remove_recording(
    State(app): State<App>,
    ForSession(session): ForSession,
) -> Result<StatusCode, Problem> {
    app.service.remove_recording(&session).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Read a thumbnail
///
/// An ended session has one if it was watched, recorded or shown in the dashboard.
#[utoipa::path(get, path = "/v1/sessions/{id}/thumbnail", tag = "viewer", params(("id" = String, Path)),
    responses((status = 200, description = "At most 640 pixels wide", content_type = "image/jpeg")))]
async fn thumbnail(
    State(app): State<App>,
    ForSession(session): ForSession,
) -> Result<impl IntoResponse, Problem> {
    Ok(([(header::CONTENT_TYPE, "image/jpeg")], app.service.thumbnail(&session).await?))
}
