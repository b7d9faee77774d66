//! The REST routes of runs.

use std::convert::Infallible;

use crate::routes::{Routes, ServedBy};
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use axum::{Extension, Json};
use futures_util::{StreamExt, stream};
use glovebox_api::RequestId;
use glovebox_api::code::{NewRun, Run, RunQuery};
use glovebox_runs::Progress;
use glovebox_runs::RunHandle;
use serde_json::json;
use utoipa_axum::routes;

use crate::App;
use crate::auth::Key;
use crate::files::{FileList, PathOfFile, attachment};
use crate::input::{Body, Id, Params};
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::default()
        .documented(ServedBy::OwnerNamedInBody, routes!(exec))
        .documented(ServedBy::Owner, routes!(show_run, cancel_run))
        .documented(ServedBy::Owner, routes!(list_run_files))
        .documented(ServedBy::Owner, routes!(read_run_file))
}

/// Run code
///
/// Whatever the code does, the answer is 200. A client that leaves before the answer cancels the run.
#[utoipa::path(post, path = "/v1/exec", tag = "code", request_body = NewRun, responses(
    (status = 200, description = "It has ended", content((Run = "application/json"), ("text/event-stream"))),
    (status = 202, description = "It goes on as a job", body = Run)))]
async fn exec(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    Body(request): Body<NewRun>,
) -> Result<Response, Problem> {
    let is_streamed = request.stream;
    let handle = Box::pin(app.service.runs.start(&caller, request, request_id)).await?;
    if is_streamed {
        return Ok(events(handle));
    }
    let run = handle.wait().await;
    let status = if run.state == glovebox_api::StateName::Ended {
        StatusCode::OK
    } else {
        StatusCode::ACCEPTED
    };
    Ok((status, Json(run)).into_response())
}

fn events(handle: RunHandle) -> Response {
    let event = |name, data: serde_json::Value| {
        Ok::<_, Infallible>(Event::default().event(name).data(data.to_string()))
    };
    let started = stream::iter([event("started", json!({"id": handle.id()}))]);
    let rest = stream::unfold(Some(handle), move |handle| async move {
        let mut handle = handle?;
        Some(match handle.next().await {
            Progress::Stdout(text) => (event("stdout", json!({"text": text})), Some(handle)),
            Progress::Stderr(text) => (event("stderr", json!({"text": text})), Some(handle)),
            Progress::Ended(run) => (event("result", json!(run)), None),
        })
    });
    Sse::new(started.chain(rest)).keep_alive(KeepAlive::default()).into_response()
}

/// Show a run
#[utoipa::path(get, path = "/v1/exec/{id}", tag = "code", params(("id" = String, Path), RunQuery),
    responses((status = 200, description = "Running or ended", body = Run)))]
async fn show_run(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    Id(id): Id,
    Params(query): Params<RunQuery>,
) -> Result<Json<Run>, Problem> {
    Ok(Json(app.service.runs.get(&caller, &id, query.wait_s, request_id).await?))
}

/// Cancel a run
///
/// The request is safe to repeat. In a kernel, it interrupts the run and keeps the kernel.
#[utoipa::path(delete, path = "/v1/exec/{id}", tag = "code", params(("id" = String, Path)),
    responses((status = 200, description = "It has ended", body = Run)))]
async fn cancel_run(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    Id(id): Id,
) -> Result<Json<Run>, Problem> {
    Ok(Json(app.service.runs.cancel(&caller, &id, request_id).await?))
}

/// List a run's files
///
/// A run in a session or a kernel leaves its files there instead.
#[utoipa::path(get, path = "/v1/exec/{id}/files", tag = "code", params(("id" = String, Path)),
    responses((status = 200, description = "All of them, by path", body = FileList)))]
async fn list_run_files(
    State(app): State<App>,
    Key(caller): Key,
    Id(id): Id,
) -> Result<Json<FileList>, Problem> {
    Ok(Json(FileList { items: app.service.runs.files(&caller, &id)?.list().await? }))
}

/// Read a run's file
#[utoipa::path(get, path = "/v1/exec/{id}/files/{*path}", tag = "code",
    params(("id" = String, Path), ("path" = String, Path)),
    responses((status = 200, description = "Its bytes", content_type = "application/octet-stream")))]
async fn read_run_file(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    Id(id): Id,
    PathOfFile(path): PathOfFile,
) -> Result<impl IntoResponse, Problem> {
    let folder = app.service.runs.files(&caller, &id)?;
    Ok(attachment(folder.read(&path, request_id).await?))
}
