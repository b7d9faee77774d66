//! The REST routes of the requests that wait for a person's approval.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use glovebox_api::approvals::{Approval, ApprovalAnswer};
use glovebox_api::{Page, RequestId};
use utoipa_axum::routes;

use crate::App;
use crate::auth::Key;
use crate::input::{Body, Id};
use crate::problem::Problem;
use crate::routes::{Routes, ServedBy};

pub fn routes() -> Routes {
    Routes::default()
        .documented(ServedBy::AnyNode, routes!(list_approvals))
        .documented(ServedBy::Owner, routes!(show_approval))
        .documented(ServedBy::Owner, routes!(answer_approval))
}

/// List the requests that wait for approval
///
/// This needs the scope `approve`.
#[utoipa::path(get, path = "/v1/approvals", tag = "scopes",
    responses((status = 200, description = "Oldest first", body = Page<Approval>)))]
async fn list_approvals(
    State(app): State<App>,
    Key(caller): Key,
) -> Result<Json<Page<Approval>>, Problem> {
    Ok(Json(Page { items: app.service.approvals.list(&caller).await?, next_cursor: None }))
}

/// Show a request that waits for approval
#[utoipa::path(get, path = "/v1/approvals/{id}", tag = "scopes", params(("id" = String, Path)),
    responses((status = 200, description = "It waits", body = Approval)))]
async fn show_approval(
    State(app): State<App>,
    Key(caller): Key,
    Id(id): Id,
) -> Result<Json<Approval>, Problem> {
    Ok(Json(app.service.approvals.get(&caller, &id)?))
}

/// Approve a request, or refuse it
///
/// An approval releases the request once. Only the first answer counts, and a later one gets 404.
#[utoipa::path(post, path = "/v1/approvals/{id}", tag = "scopes", params(("id" = String, Path)),
    request_body = ApprovalAnswer, responses((status = 204, description = "The answer has taken effect")))]
async fn answer_approval(
    State(app): State<App>,
    Key(caller): Key,
    Id(id): Id,
    Extension(request_id): Extension<RequestId>,
    Body(answer): Body<ApprovalAnswer>,
) -> Result<StatusCode, Problem> {
    app.service.approvals.answer(&caller, &id, answer.approve, request_id).await?;
    Ok(StatusCode::NO_CONTENT)
}
