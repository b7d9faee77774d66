//! The REST routes of a session's files.

use std::io;
use std::time::SystemTime;

use crate::routes::{Routes, ServedBy};
use axum::body::{Body, HttpBody};
use axum::extract::rejection::PathRejection;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use futures_util::TryStreamExt;
use glovebox_api::FilePath;
use glovebox_api::RequestId;
use glovebox_api::transfers::{UploadQuery, Uploaded};
use glovebox_api::{Download, FileEntry};
use glovebox_platform::archive::FileContent;
use glovebox_sessions::NewUpload;
use serde::Serialize;
use tokio_util::io::{ReaderStream, StreamReader};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::App;
use crate::auth::ForSession;
use crate::input::Params;
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::default()
        .documented(ServedBy::Owner, routes!(list_files))
        .documented(ServedBy::Owner, routes!(read_file, write_file, remove_file))
        .documented(ServedBy::Owner, routes!(upload_file))
        .documented(ServedBy::Owner, routes!(show_download))
}

#[derive(Serialize, ToSchema)]
pub struct FileList {
    pub items: Vec<FileEntry>,
}

/// The file in the path.
pub struct PathOfFile(pub FilePath);

impl FromRequestParts<App> for PathOfFile {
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
    Ok(Json(FileList { items: app.service.files.list(&session).await? }))
}

/// Read a file
#[utoipa::path(get, path = "/v1/sessions/{id}/files/{*path}", tag = "files",
    params(("id" = String, Path), ("path" = String, Path)),
    responses((status = 200, description = "Its bytes", content_type = "application/octet-stream")))]
async fn read_file(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    PathOfFile(path): PathOfFile,
) -> Result<impl IntoResponse, Problem> {
    Ok(attachment(app.service.files.read(&session, &path, request_id).await?))
}

pub fn attachment(FileContent { bytes, size }: FileContent) -> impl IntoResponse {
    // A page may have written the file, so no browser must ever show it as a page of ours.
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_DISPOSITION, "attachment".into()),
        (header::CONTENT_LENGTH, size.to_string()),
    ];
    (headers, Body::from_stream(ReaderStream::with_capacity(bytes, 256 << 10)))
}

/// Write a file
///
/// The file is stored whole or not at all. The browser gets a copy at `/home/agent/files/PATH`.
#[utoipa::path(put, path = "/v1/sessions/{id}/files/{*path}", tag = "files",
    params(("id" = String, Path), ("path" = String, Path)),
    request_body(content_type = "application/octet-stream"),
    responses((status = 201, description = "It is stored", body = FileEntry)))]
async fn write_file(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    PathOfFile(path): PathOfFile,
    body: Body,
) -> Result<(StatusCode, Json<FileEntry>), Problem> {
    let (size, content) = content_of(body);
    Ok((
        StatusCode::CREATED,
        Json(app.service.files.write(&session, &path, size, content, request_id).await?),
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
    PathOfFile(path): PathOfFile,
) -> Result<StatusCode, Problem> {
    app.service.files.remove(&session, &path, request_id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Give the browser a file
///
/// The file is streamed into the sandbox for a CDP client to upload, and is not stored. The request needs
/// a `Content-Length`.
#[utoipa::path(put, path = "/v1/sessions/{id}/uploads/{*path}", tag = "files",
    params(("id" = String, Path), ("path" = String, Path), UploadQuery),
    request_body(content_type = "application/octet-stream"),
    responses((status = 201, description = "The browser has it", body = Uploaded)))]
async fn upload_file(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    PathOfFile(path): PathOfFile,
    Params(UploadQuery { modified }): Params<UploadQuery>,
    body: Body,
) -> Result<(StatusCode, Json<Uploaded>), Problem> {
    let (size, content) = content_of(body);
    let size = size.ok_or_else(|| Problem::invalid("the request needs a Content-Length"))?;
    let modified = modified.map(SystemTime::try_from).transpose().map_err(Problem::invalid)?;
    let file = NewUpload { path, size, modified };
    let path = app.service.files.upload(&session, file, content, request_id).await?;
    Ok((StatusCode::CREATED, Json(Uploaded { path })))
}

/// Find a download
///
/// By the `guid` of its CDP events, among the latest 200. The request waits until the download has ended.
#[utoipa::path(get, path = "/v1/sessions/{id}/downloads/{guid}", tag = "files",
    params(("id" = String, Path), ("guid" = String, Path)),
    responses((status = 200, description = "It is saved, or has failed", body = Download)))]
async fn show_download(
    State(app): State<App>,
    ForSession(session): ForSession,
    ids: Result<Path<(String, String)>, PathRejection>,
) -> Result<Json<Download>, Problem> {
    let Path((_, guid)) = ids.map_err(Problem::invalid)?;
    Ok(Json(app.service.files.download(&session, &guid).await?))
}
