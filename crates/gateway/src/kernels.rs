//! The REST routes of kernels.

use crate::routes::{Routes, ServedBy};
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use glovebox_api::FileEntry;
use glovebox_api::Page;
use glovebox_api::RequestId;
use glovebox_api::code::{Kernel, NewKernel};
use utoipa_axum::routes;

use crate::App;
use crate::auth::Key;
use crate::files::{FileList, PathOfFile, attachment, content_of};
use crate::input::{Body, Id};
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::default()
        .documented(ServedBy::OwnerNamedInBody, routes!(create_kernel))
        .documented(ServedBy::AnyNode, routes!(list_kernels))
        .documented(ServedBy::Owner, routes!(show_kernel, end_kernel))
        .documented(ServedBy::Owner, routes!(interrupt_kernel))
        .documented(ServedBy::Owner, routes!(list_kernel_files))
        .documented(
            ServedBy::Owner,
            routes!(read_kernel_file, write_kernel_file, remove_kernel_file),
        )
}

/// Create a kernel
#[utoipa::path(post, path = "/v1/kernels", tag = "kernels", request_body = NewKernel,
    responses((status = 201, description = "Runs can name it as `kernel_id`", body = Kernel)))]
async fn create_kernel(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    Body(request): Body<NewKernel>,
) -> Result<(StatusCode, Json<Kernel>), Problem> {
    Ok((
        StatusCode::CREATED,
        Json(Box::pin(app.service.kernels.create(&caller, request, request_id)).await?),
    ))
}

/// List kernels
#[utoipa::path(get, path = "/v1/kernels", tag = "kernels",
    responses((status = 200, description = "All that have not ended, oldest first", body = Page<Kernel>)))]
async fn list_kernels(
    State(app): State<App>,
    Key(caller): Key,
) -> Result<Json<Page<Kernel>>, Problem> {
    Ok(Json(Page { items: app.service.kernels.list(&caller).await?, next_cursor: None }))
}

/// Show a kernel
#[utoipa::path(get, path = "/v1/kernels/{id}", tag = "kernels", params(("id" = String, Path)),
    responses((status = 200, description = "Running or ended", body = Kernel)))]
async fn show_kernel(
    State(app): State<App>,
    Key(caller): Key,
    Id(id): Id,
) -> Result<Json<Kernel>, Problem> {
    Ok(Json(app.service.kernels.get(&caller, &id)?))
}

/// End a kernel
///
/// The request is safe to repeat.
#[utoipa::path(delete, path = "/v1/kernels/{id}", tag = "kernels", params(("id" = String, Path)),
    responses((status = 204, description = "It is reclaimed")))]
async fn end_kernel(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    Id(id): Id,
) -> Result<StatusCode, Problem> {
    app.service.kernels.end(&caller, &id, request_id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Interrupt a kernel
#[utoipa::path(post, path = "/v1/kernels/{id}/interrupt", tag = "kernels", params(("id" = String, Path)),
    responses((status = 204, description = "Its run, if it has one, is being stopped")))]
async fn interrupt_kernel(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    Id(id): Id,
) -> Result<StatusCode, Problem> {
    app.service.kernels.interrupt(&caller, &id, request_id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List a kernel's files
#[utoipa::path(get, path = "/v1/kernels/{id}/files", tag = "kernels", params(("id" = String, Path)),
    responses((status = 200, description = "As its last run left them", body = FileList)))]
async fn list_kernel_files(
    State(app): State<App>,
    Key(caller): Key,
    Id(id): Id,
) -> Result<Json<FileList>, Problem> {
    Ok(Json(FileList { items: app.service.kernels.files(&caller, &id)?.list().await? }))
}

/// Read a kernel's file
#[utoipa::path(get, path = "/v1/kernels/{id}/files/{*path}", tag = "kernels",
    params(("id" = String, Path), ("path" = String, Path)),
    responses((status = 200, description = "Its bytes", content_type = "application/octet-stream")))]
async fn read_kernel_file(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    Id(id): Id,
    PathOfFile(path): PathOfFile,
) -> Result<impl IntoResponse, Problem> {
    let folder = app.service.kernels.files(&caller, &id)?;
    Ok(attachment(folder.read(&path, request_id).await?))
}

/// Write a kernel's file
///
/// Its next run finds it in the working folder.
#[utoipa::path(put, path = "/v1/kernels/{id}/files/{*path}", tag = "kernels",
    params(("id" = String, Path), ("path" = String, Path)),
    request_body(content_type = "application/octet-stream"),
    responses((status = 201, description = "It is stored", body = FileEntry)))]
async fn write_kernel_file(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    Id(id): Id,
    PathOfFile(path): PathOfFile,
    body: axum::body::Body,
) -> Result<(StatusCode, Json<FileEntry>), Problem> {
    let folder = app.service.kernels.files(&caller, &id)?;
    let (size, content) = content_of(body);
    let entry = folder.write(&path, size, content, request_id).await?;
    Ok((StatusCode::CREATED, Json(entry)))
}

/// Delete a kernel's file
#[utoipa::path(delete, path = "/v1/kernels/{id}/files/{*path}", tag = "kernels",
    params(("id" = String, Path), ("path" = String, Path)),
    responses((status = 204, description = "It is gone, or never was")))]
async fn remove_kernel_file(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    Id(id): Id,
    PathOfFile(path): PathOfFile,
) -> Result<StatusCode, Problem> {
    app.service.kernels.files(&caller, &id)?.remove(&path, request_id).await?;
    Ok(StatusCode::NO_CONTENT)
}
