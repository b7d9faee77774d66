//! The REST routes of the audit log, and of replays from it.

use crate::routes::{Routes, ServedBy};
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use glovebox_api::Page;
use glovebox_api::RequestId;
use glovebox_api::security::{
    AuditQuery, AuditRecord, Erased, NewReplay, NewVerification, Replay, Verification,
};
use utoipa_axum::routes;

use crate::App;
use crate::auth::Key;
use crate::input::{Body, Id, Params};
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::default()
        .documented(ServedBy::AnyNode, routes!(search_audit))
        .documented(ServedBy::AnyNode, routes!(export_audit))
        .documented(ServedBy::AnyNode, routes!(verify_audit))
        .documented(ServedBy::AnyNode, routes!(read_payload))
        .documented(ServedBy::AnyNode, routes!(erase_payloads))
        .documented(ServedBy::OwnerNamedInBody, routes!(replay))
}

/// Search the audit log
#[utoipa::path(get, path = "/v1/audit", tag = "audit", params(AuditQuery),
    responses((status = 200, description = "Newest first", body = Page<AuditRecord>)))]
async fn search_audit(
    State(app): State<App>,
    Key(caller): Key,
    Params(query): Params<AuditQuery>,
) -> Result<Json<Page<AuditRecord>>, Problem> {
    Ok(Json(app.service.audit.list(&caller, query).await?))
}

/// Export the audit log
///
/// It takes no `limit` and no `cursor`.
#[utoipa::path(get, path = "/v1/audit/export", tag = "audit", params(AuditQuery),
    responses((status = 200, description = "One record a line, oldest first", content_type = "application/jsonl")))]
async fn export_audit(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    Params(query): Params<AuditQuery>,
) -> Result<impl IntoResponse, Problem> {
    let lines = app.service.audit.export(&caller, query, request_id).await?;
    Ok(([(header::CONTENT_TYPE, "application/jsonl")], axum::body::Body::from_stream(lines)))
}

/// Verify the audit log
///
/// It reads every record that the key may read. A log that is broken is still answered with 200.
#[utoipa::path(post, path = "/v1/audit/verify", tag = "audit", request_body = Option<NewVerification>,
    responses((status = 200, description = "Whether every chain is whole, or where one breaks", body = Verification)))]
async fn verify_audit(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    Body(request): Body<NewVerification>,
) -> Result<Json<Verification>, Problem> {
    Ok(Json(app.service.audit.verify(&caller, request, request_id).await?))
}

/// Read a record's payload
///
/// Reading it is recorded.
#[utoipa::path(get, path = "/v1/audit/{hash}/payload", tag = "audit", params(("hash" = String, Path)),
    responses((status = 200, description = "Decrypted", body = Object)))]
async fn read_payload(
    State(app): State<App>,
    Key(caller): Key,
    Id(hash): Id,
    Extension(request_id): Extension<RequestId>,
) -> Result<impl IntoResponse, Problem> {
    Ok((
        [(header::CONTENT_TYPE, "application/json")],
        app.service.audit.payload(&caller, &hash, request_id).await?,
    ))
}

/// Erase payloads
///
/// The records that match stay, and their chains stay whole. It takes no `limit` and no `cursor`.
#[utoipa::path(delete, path = "/v1/audit/payloads", tag = "audit", params(AuditQuery),
    responses((status = 200, description = "They are gone", body = Erased)))]
async fn erase_payloads(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    Params(query): Params<AuditQuery>,
) -> Result<Json<Erased>, Problem> {
    Ok(Json(app.service.audit.erase_payloads(&caller, query, request_id).await?))
}

/// Replay a run or a session
///
/// It really does everything again, with the same network and secrets.
#[utoipa::path(post, path = "/v1/replays", tag = "audit", request_body = NewReplay,
    responses((status = 200, description = "What differs", body = Replay)))]
async fn replay(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    Body(request): Body<NewReplay>,
) -> Result<Json<Replay>, Problem> {
    Ok(Json(app.service.replays.replay(&caller, request, request_id).await?))
}
