//! The REST routes of a session's files.

use std::io;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequestParts, Path, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use futures_util::TryStreamExt;
use glovebox_service::model::FileEntry;
use glovebox_service::{Content, FilePath, RequestId};
use serde::Serialize;
use tokio_util::io::{ReaderStream, StreamReader};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::App;
use crate::auth::ForSession;
use crate::problem::Problem;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(list_files)).routes(routes!(
        read_file,
        write_file,
        remove_file
    ))
}

#[derive(Serialize, ToSchema)]
pub struct FileList {
    pub items: Vec<FileEntry>,
}

/// The file in the path.
pub struct Named(pub FilePath);

impl FromRequestParts<App> for Named {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        let Path::<(String, String)>((_, path)) =
            Path::from_request_parts(parts, app).await.map_err(Problem::invalid)?;
        Ok(Self(FilePath::parse(&path)?))
    }
}

/// List files
#[utoipa::path(get, path = "/v1/sessions/{id}/files", tag = "files", params(("id" = String, Path)),
    responses((status = 200, description = "All of them, by path", body = FileList)))]
async fn list_files(
    State(app): State<App>,
    ForSession(session): ForSession,
) -> Result<Json<FileList>, Problem> {
    Ok(Json(FileList { items: app.service.files(&session).await? }))
}

/// Read a file
#[utoipa::path(get, path = "/v1/sessions/{id}/files/{*path}", tag = "files",
    params(("id" = String, Path), ("path" = String, Path)),
    responses((status = 200, description = "Its bytes", content_type = "application/octet-stream")))]
async fn read_file(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    Named(path): Named,
) -> Result<impl IntoResponse, Problem> {
    Ok(attachment(app.service.read_file(&session, &path, request_id).await?))
}

pub fn attachment((file, size): (Content, u64)) -> impl IntoResponse {
    // A page may have written it, so no browser must ever show it as a page of ours.
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_DISPOSITION, "attachment".into()),
        (header::CONTENT_LENGTH, size.to_string()),
    ];
    (headers, Body::from_stream(ReaderStream::with_capacity(file, 256 << 10)))
}

/// Write a file
///
/// It is stored whole or not at all. The browser gets a copy at `/home/agent/files/PATH`.
#[utoipa::path(put, path = "/v1/sessions/{id}/files/{*path}", tag = "files",
    params(("id" = String, Path), ("path" = String, Path)),
    request_body(content_type = "application/octet-stream"),
    responses((status = 201, description = "It is stored", body = FileEntry)))]
async fn write_file(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    Named(path): Named,
    body: Body,
) -> Result<(StatusCode, Json<FileEntry>), Problem> {
    let (size, content) = content_of(body);
    Ok((
        StatusCode::CREATED,
        Json(app.service.write_file(&session, &path, size, content, request_id).await?),
    ))
}

/// The size that a body promises, and its bytes.
pub fn content_of(body: Body) -> (Option<u64>, impl tokio::io::AsyncRead + Unpin) {
    (body.size_hint().exact(), StreamReader::new(body.into_data_stream().map_err(io::Error::other)))
}

/// Delete a file
#[utoipa::path(delete, path = "/v1/sessions/{id}/files/{*path}", tag = "files",
    params(("id" = String, Path), ("path" = String, Path)),
    responses((status = 204, description = "It is gone, or never was")))]
async fn remove_file(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    Named(path): Named,
) -> Result<StatusCode, Problem> {
    app.service.remove_file(&session, &path, request_id).await?;
    Ok(StatusCode::NO_CONTENT)
}
