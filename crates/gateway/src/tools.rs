//! The REST routes of the tool registry.

use crate::routes::{Routes, ServedBy};
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use glovebox_api::Page;
use glovebox_api::RequestId;
use glovebox_api::code::{NewCall, ToolResult};
use glovebox_api::tools::Declaration;
use utoipa_axum::routes;

use crate::App;
use crate::auth::Key;
use crate::input::{Body, Id};
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::default()
        .documented(ServedBy::AnyNode, routes!(list_tools, declare_tool))
        .documented(ServedBy::AnyNode, routes!(show_tool, remove_tool))
        .documented(ServedBy::NodeWithRoom, routes!(call_tool))
}

/// List tools
#[utoipa::path(get, path = "/v1/tools", tag = "tools",
    responses((status = 200, description = "All of them, by name", body = Page<Declaration>)))]
async fn list_tools(
    State(app): State<App>,
    Key(caller): Key,
) -> Result<Json<Page<Declaration>>, Problem> {
    Ok(Json(Page { items: app.service.tools.list(&caller)?, next_cursor: None }))
}

/// Declare a tool
///
/// It replaces any of the same name, and outlasts the server.
#[utoipa::path(post, path = "/v1/tools", tag = "tools", request_body = Declaration,
    responses((status = 201, description = "It can be called", body = Declaration)))]
async fn declare_tool(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    Body(declaration): Body<Declaration>,
) -> Result<(StatusCode, Json<Declaration>), Problem> {
    app.service.runs.declare_tool(&caller, declaration.clone(), request_id).await?;
    Ok((StatusCode::CREATED, Json(declaration)))
}

/// Show a tool
#[utoipa::path(get, path = "/v1/tools/{name}", tag = "tools", params(("name" = String, Path)),
    responses((status = 200, description = "As it was declared", body = Declaration)))]
async fn show_tool(
    State(app): State<App>,
    Key(caller): Key,
    Id(name): Id,
) -> Result<Json<Declaration>, Problem> {
    Ok(Json(app.service.tools.get(&caller, &name)?))
}

/// Delete a tool
#[utoipa::path(delete, path = "/v1/tools/{name}", tag = "tools", params(("name" = String, Path)),
    responses((status = 204, description = "It is gone, or never was")))]
async fn remove_tool(
    State(app): State<App>,
    Key(caller): Key,
    Id(name): Id,
    Extension(request_id): Extension<RequestId>,
) -> Result<StatusCode, Problem> {
    app.service.tools.remove(&caller, &name, request_id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Call a tool
#[utoipa::path(post, path = "/v1/tools/{name}/calls", tag = "tools", params(("name" = String, Path)),
    request_body = NewCall, responses((status = 200, description = "Whatever its handler did", body = ToolResult)))]
async fn call_tool(
    State(app): State<App>,
    Key(caller): Key,
    Id(name): Id,
    Extension(request_id): Extension<RequestId>,
    Body(call): Body<NewCall>,
) -> Result<Json<ToolResult>, Problem> {
    Ok(Json(
        Box::pin(app.service.runs.call_tool(&caller, &name, call.arguments.into(), request_id))
            .await?,
    ))
}
