//! Health, metrics, and the API's description of itself.

use crate::routes::{Routes, ServedBy};
use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use glovebox_api::Node;
use glovebox_api::Page;
use glovebox_api::Status;
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa_axum::routes;

use crate::App;
use crate::auth::Key;
use crate::problem::Problem;

#[derive(OpenApi)]
#[openapi(
    info(title = "Glovebox", description = "Isolated browsers for agents."),
    components(schemas(Problem))
)]
struct Document;

pub fn routes() -> Routes {
    Routes::default()
        .documented(ServedBy::AnyNode, routes!(health))
        .documented(ServedBy::AnyNode, routes!(metrics))
        .documented(ServedBy::AnyNode, routes!(describe))
        .documented(ServedBy::AnyNode, routes!(status))
        .documented(ServedBy::AnyNode, routes!(list_nodes))
}

/// The OpenAPI document, as JSON.
pub fn openapi() -> String {
    let mut document =
        json!(Document::openapi().merge_from(crate::documented_routes().0.into_openapi()));
    document["security"] = json!([{"header": []}, {"query": []}]);
    document["components"]["securitySchemes"] = json!({
        "header": {"type": "http", "scheme": "bearer"},
        "query": {"type": "apiKey", "in": "query", "name": "token"},
    });
    document["components"]["responses"]["Problem"] = json!({
        "description": "The request failed",
        "content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}},
    });
    for path in members(&mut document["paths"]) {
        for operation in members(path) {
            operation["responses"]["default"] = json!({"$ref": "#/components/responses/Problem"});
        }
    }
    widen_unsigned(&mut document);
    // The router's mark for a parameter that spans slashes is not OpenAPI's.
    format!("{document:#}\n").replace("{*path}", "{path}")
}

/// utoipa calls a `u32` an `int32` that is not negative, which leaves out half of them.
fn widen_unsigned(schema: &mut Value) {
    if schema["format"] == "int32"
        && schema["minimum"].as_f64().is_some_and(|least| least >= 0.0)
        && schema.get("maximum").is_none()
    {
        schema["format"] = "int64".into();
        schema["maximum"] = u32::MAX.into();
    }
    match schema {
        Value::Array(items) => items.iter_mut().for_each(widen_unsigned),
        other => members(other).for_each(widen_unsigned),
    }
}

fn members(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    object.as_object_mut().into_iter().flat_map(|fields| fields.values_mut())
}

/// Check health
#[utoipa::path(get, path = "/healthz", tag = "system", security(()),
    responses((status = 200, description = "Sessions can be created", body = String)))]
async fn health(State(app): State<App>) -> Result<&'static str, Problem> {
    app.service.health.check()?;
    Ok("ok\n")
}

/// Read metrics
#[utoipa::path(get, path = "/metrics", tag = "system",
    responses((status = 200, description = "In the OpenMetrics text format", body = String, content_type = "application/openmetrics-text")))]
async fn metrics(State(app): State<App>, Key(caller): Key) -> Result<impl IntoResponse, Problem> {
    let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, media_type)], app.service.health.metrics(&caller)?))
}

/// Show the server's status
#[utoipa::path(get, path = "/v1/status", tag = "system",
    responses((status = 200, description = "What it runs on, and how full it is", body = Status)))]
async fn status(State(app): State<App>, Key(caller): Key) -> Json<Status> {
    Json(app.service.health.status(&caller))
}

/// List nodes
///
/// It takes the administrator's key. Outside a fleet there is one.
#[utoipa::path(get, path = "/v1/nodes", tag = "system",
    responses((status = 200, description = "Those that have a lease, by name", body = Page<Node>)))]
async fn list_nodes(State(app): State<App>, Key(caller): Key) -> Result<Json<Page<Node>>, Problem> {
    Ok(Json(Page { items: app.service.health.nodes(&caller).await?, next_cursor: None }))
}

/// Describe this API
#[utoipa::path(get, path = "/openapi.json", tag = "system",
    responses((status = 200, description = "This document", body = Object)))]
async fn describe(_: Key) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], openapi())
}
