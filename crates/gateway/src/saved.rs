//! The REST routes of profiles and checkpoints.

use crate::routes::{Routes, ServedBy};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use glovebox_api::Page;
use glovebox_api::RequestId;
use glovebox_api::saved::{
    Checkpoint, CheckpointQuery, NewCheckpoint, Profile, Rollback, VersionQuery,
};
use glovebox_browser::storage_state::Storage;
use utoipa_axum::routes;

use crate::App;
use crate::auth::{ForSession, Key};
use crate::input::{Body, Id, Params, read_up_to};
use crate::problem::Problem;

/// Twice the limit on a profile, as a file may be indented.
const MAX_IMPORT: usize = 2 * glovebox_browser::storage_state::MAX_BYTES;

pub fn routes() -> Routes {
    Routes::default()
        .documented(ServedBy::AnyNode, routes!(list_profiles))
        .documented(ServedBy::AnyNode, routes!(export_profile, import_profile, remove_profile))
        .documented(ServedBy::AnyNode, routes!(list_profile_versions))
        .documented(ServedBy::Owner, routes!(read_storage))
        .documented(ServedBy::Owner, routes!(create_checkpoint))
        .documented(ServedBy::Owner, routes!(roll_back))
        .documented(ServedBy::AnyNode, routes!(list_checkpoints))
        .documented(ServedBy::AnyNode, routes!(remove_checkpoint))
}

/// List profiles
#[utoipa::path(get, path = "/v1/profiles", tag = "profiles",
    responses((status = 200, description = "The latest version of each, by name", body = Page<Profile>)))]
async fn list_profiles(
    State(app): State<App>,
    Key(caller): Key,
) -> Result<Json<Page<Profile>>, Problem> {
    Ok(Json(Page { items: app.service.profiles.list(&caller).await?, next_cursor: None }))
}

/// List a profile's versions
#[utoipa::path(get, path = "/v1/profiles/{name}/versions", tag = "profiles", params(("name" = String, Path)),
    responses((status = 200, description = "The latest ten and those of running sessions, newest first", body = Page<Profile>)))]
async fn list_profile_versions(
    State(app): State<App>,
    Key(caller): Key,
    Id(name): Id,
) -> Result<Json<Page<Profile>>, Problem> {
    Ok(Json(Page {
        items: app.service.profiles.versions(&caller, &name).await?,
        next_cursor: None,
    }))
}

/// Export a profile
#[utoipa::path(get, path = "/v1/profiles/{name}", tag = "profiles", params(("name" = String, Path), VersionQuery),
    responses((status = 200, description = "As Playwright's `storageState`", body = Object)))]
async fn export_profile(
    State(app): State<App>,
    Key(caller): Key,
    Id(name): Id,
    Extension(request_id): Extension<RequestId>,
    Params(VersionQuery { version }): Params<VersionQuery>,
) -> Result<impl IntoResponse, Problem> {
    Ok((
        [(header::CONTENT_TYPE, "application/json")],
        app.service.profiles.export(&caller, &name, version, request_id).await?,
    ))
}

/// Import a profile
///
/// From Playwright's `storageState`, a JSON list of cookies, or a Netscape `cookies.txt`.
#[utoipa::path(put, path = "/v1/profiles/{name}", tag = "profiles", params(("name" = String, Path)),
    request_body(content_type = "application/octet-stream"),
    responses((status = 201, description = "It is the profile's latest version", body = Profile)))]
async fn import_profile(
    State(app): State<App>,
    Key(caller): Key,
    Id(name): Id,
    Extension(request_id): Extension<RequestId>,
    request: Request,
) -> Result<(StatusCode, Json<Profile>), Problem> {
    let file = read_up_to(MAX_IMPORT, request).await?;
    Ok((
        StatusCode::CREATED,
        Json(app.service.profiles.import(&caller, &name, file, request_id).await?),
    ))
}

/// Delete a profile
#[utoipa::path(delete, path = "/v1/profiles/{name}", tag = "profiles", params(("name" = String, Path)),
    responses((status = 204, description = "Every version is gone, or never was")))]
async fn remove_profile(
    State(app): State<App>,
    Key(caller): Key,
    Id(name): Id,
    Extension(request_id): Extension<RequestId>,
) -> Result<StatusCode, Problem> {
    app.service.profiles.remove(&caller, &name, request_id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Read a session's cookies and storage
///
/// Those of its default context. The request needs the same rights as CDP.
#[utoipa::path(get, path = "/v1/sessions/{id}/storage", tag = "profiles", params(("id" = String, Path)),
    responses((status = 200, description = "As Playwright's `storageState`", body = Object)))]
async fn read_storage(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
) -> Result<Json<Storage>, Problem> {
    Ok(Json(app.service.sessions.storage(&session, request_id).await?))
}

/// Take a checkpoint
#[utoipa::path(post, path = "/v1/sessions/{id}/checkpoints", tag = "checkpoints", params(("id" = String, Path)),
    request_body = Option<NewCheckpoint>,
    responses((status = 201, description = "Sessions can name it as `from_checkpoint`", body = Checkpoint)))]
async fn create_checkpoint(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    Body(request): Body<NewCheckpoint>,
) -> Result<(StatusCode, Json<Checkpoint>), Problem> {
    Ok((
        StatusCode::CREATED,
        Json(Box::pin(app.service.checkpoints.create(&session, request, request_id)).await?),
    ))
}

/// Roll a session back
///
/// It keeps its id, its token and its links, and gets a new browser. CDP clients must connect again.
#[utoipa::path(post, path = "/v1/sessions/{id}/rollback", tag = "checkpoints", params(("id" = String, Path)),
    request_body = Rollback, responses((status = 204, description = "It is as the checkpoint was")))]
async fn roll_back(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    Body(Rollback { checkpoint_id }): Body<Rollback>,
) -> Result<StatusCode, Problem> {
    app.service.checkpoints.roll_back(&session, checkpoint_id, request_id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List checkpoints
#[utoipa::path(get, path = "/v1/checkpoints", tag = "checkpoints", params(CheckpointQuery),
    responses((status = 200, description = "Newest first", body = Page<Checkpoint>)))]
async fn list_checkpoints(
    State(app): State<App>,
    Key(caller): Key,
    Params(query): Params<CheckpointQuery>,
) -> Result<Json<Page<Checkpoint>>, Problem> {
    Ok(Json(Page {
        items: app.service.checkpoints.list(&caller, query.session_id.as_deref()).await?,
        next_cursor: None,
    }))
}

/// Delete a checkpoint
#[utoipa::path(delete, path = "/v1/checkpoints/{id}", tag = "checkpoints", params(("id" = String, Path)),
    responses((status = 204, description = "It is gone, or never was")))]
async fn remove_checkpoint(
    State(app): State<App>,
    Key(caller): Key,
    Id(id): Id,
    Extension(request_id): Extension<RequestId>,
) -> Result<StatusCode, Problem> {
    app.service.checkpoints.remove(&caller, &id, request_id).await?;
    Ok(StatusCode::NO_CONTENT)
}
