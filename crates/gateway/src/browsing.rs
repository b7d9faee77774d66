//! The REST routes of seeing and acting.

use crate::routes::{Routes, ServedBy};
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use glovebox_api::Acted;
use glovebox_api::Log;
use glovebox_api::RequestId;
use glovebox_api::computer::{ComputerRequest, ComputerResult};
use glovebox_api::documents::{Document, DocumentQuery};
use glovebox_api::page::{
    ConsoleMessage, Exchange, NetworkRequest, ScreenshotQuery, Snapshot, SnapshotQuery, Step,
};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::App;
use crate::auth::ForSession;
use crate::input::{AnyJson, Body, Params};
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::default()
        .documented(ServedBy::Owner, routes!(snapshot))
        .documented(ServedBy::Owner, routes!(act))
        .documented(ServedBy::Owner, routes!(screenshot))
        .documented(ServedBy::Owner, routes!(pdf))
        .documented(ServedBy::Owner, routes!(console))
        .documented(ServedBy::Owner, routes!(requests))
        .documented(ServedBy::Owner, routes!(exchange))
        .documented(ServedBy::Owner, routes!(har))
        .documented(ServedBy::Owner, routes!(computer))
        .documented(ServedBy::Owner, routes!(document))
        .documented(ServedBy::Owner, routes!(document_picture))
}

/// One action, or a list that stops at the first failure.
#[derive(ToSchema, serde::Serialize)]
#[serde(untagged)]
#[expect(dead_code, reason = "it describes the body in the OpenAPI file")]
enum Actions {
    One(Step),
    List(Vec<Step>),
}

/// Describe the current tab
#[utoipa::path(get, path = "/v1/sessions/{id}/snapshot", tag = "browsing",
    params(("id" = String, Path), SnapshotQuery),
    responses((status = 200, description = "What a person would see and could operate", body = Snapshot)))]
async fn snapshot(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    Params(query): Params<SnapshotQuery>,
) -> Result<Json<Snapshot>, Problem> {
    Ok(Json(app.service.browsing.snapshot(&session, query, request_id).await?))
}

/// Act in the current tab
#[utoipa::path(post, path = "/v1/sessions/{id}/actions", tag = "browsing", params(("id" = String, Path)),
    request_body = Actions, responses((status = 200, description = "What changed", body = Acted)))]
async fn act(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    AnyJson(body): AnyJson,
) -> Result<Json<Acted>, Problem> {
    Ok(Json(
        app.service
            .browsing
            .act(&session, body.try_into().map_err(Problem::invalid)?, request_id)
            .await?,
    ))
}

/// Take a screenshot
#[utoipa::path(get, path = "/v1/sessions/{id}/screenshot", tag = "browsing",
    params(("id" = String, Path), ScreenshotQuery),
    responses((status = 200, description = "The picture", content(("image/png"), ("image/jpeg"), ("image/webp")))))]
async fn screenshot(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    Params(query): Params<ScreenshotQuery>,
) -> Result<impl IntoResponse, Problem> {
    Ok((
        [(header::CONTENT_TYPE, query.format.media_type())],
        app.service.browsing.screenshot(&session, &query, request_id).await?,
    ))
}

/// Print the current tab
#[utoipa::path(get, path = "/v1/sessions/{id}/pdf", tag = "browsing", params(("id" = String, Path)),
    responses((status = 200, description = "The document", content_type = "application/pdf")))]
async fn pdf(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
) -> Result<impl IntoResponse, Problem> {
    let headers =
        [(header::CONTENT_TYPE, "application/pdf"), (header::CONTENT_DISPOSITION, "attachment")];
    Ok((headers, app.service.browsing.pdf(&session, request_id).await?))
}

/// List console messages
#[utoipa::path(get, path = "/v1/sessions/{id}/console", tag = "browsing", params(("id" = String, Path)),
    responses((status = 200, description = "The latest 1,000", body = Log<ConsoleMessage>)))]
async fn console(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
) -> Result<Json<Log<ConsoleMessage>>, Problem> {
    Ok(Json(app.service.browsing.console(&session, request_id).await?))
}

/// List requests
///
/// A tab's requests are noted from the first snapshot or action in it.
#[utoipa::path(get, path = "/v1/sessions/{id}/network", tag = "browsing", params(("id" = String, Path)),
    responses((status = 200, description = "The latest 1,000", body = Log<NetworkRequest>)))]
async fn requests(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
) -> Result<Json<Log<NetworkRequest>>, Problem> {
    Ok(Json(app.service.browsing.requests(&session, request_id).await?))
}

/// Read one request
///
/// Returns its headers and bodies, with credentials masked.
#[utoipa::path(get, path = "/v1/sessions/{id}/network/{index}", tag = "browsing",
    params(("id" = String, Path), ("index" = u64, Path, minimum = 1)),
    responses((status = 200, description = "The request and its response", body = Exchange)))]
async fn exchange(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    path: Result<Path<(String, u64)>, PathRejection>,
) -> Result<Json<Exchange>, Problem> {
    let Path((_, index)) = path.map_err(Problem::invalid)?;
    Ok(Json(app.service.browsing.exchange(&session, index, request_id).await?))
}

/// Export requests as a HAR file
#[utoipa::path(get, path = "/v1/sessions/{id}/har", tag = "browsing", params(("id" = String, Path)),
    responses((status = 200, description = "An HTTP Archive, with credentials masked", body = Object)))]
async fn har(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
) -> Result<Json<serde_json::Value>, Problem> {
    Ok(Json(app.service.browsing.har(&session, request_id).await?))
}

/// Carry out a computer-use model's action
#[utoipa::path(post, path = "/v1/sessions/{id}/computer", tag = "browsing", params(("id" = String, Path)),
    request_body = Option<ComputerRequest>,
    responses((status = 200, description = "The screen after the action", body = ComputerResult)))]
async fn computer(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    Body(request): Body<ComputerRequest>,
) -> Result<Json<ComputerResult>, Problem> {
    Ok(Json(Box::pin(app.service.browsing.use_computer(&session, request, request_id)).await?))
}

/// Read a document
///
/// The document is a PDF, xlsx or docx file, and is parsed in a sandbox.
#[utoipa::path(get, path = "/v1/sessions/{id}/document", tag = "browsing",
    params(("id" = String, Path), DocumentQuery),
    responses((status = 200, description = "The text of some pages", body = Document)))]
async fn document(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    Params(query): Params<DocumentQuery>,
) -> Result<Json<Document>, Problem> {
    Ok(Json(app.service.documents.text(&session, &query, request_id).await?))
}

/// Draw a page of a document
#[utoipa::path(get, path = "/v1/sessions/{id}/document/picture", tag = "browsing",
    params(("id" = String, Path), DocumentQuery),
    responses((status = 200, description = "The picture of the page", content_type = "image/png")))]
async fn document_picture(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    Params(query): Params<DocumentQuery>,
) -> Result<impl IntoResponse, Problem> {
    let picture = app.service.documents.picture(&session, &query, request_id).await?;
    Ok(([(header::CONTENT_TYPE, "image/png")], picture))
}
