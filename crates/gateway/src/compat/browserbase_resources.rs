//! Browserbase's contexts, which are profiles here, and its extensions.

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::routing::{get, post};
use axum::{Extension, Json};
use glovebox_api::RequestId;
use glovebox_api::ids::new_id;
use glovebox_sessions::SealedExtension;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::App;
use crate::auth::Key;
use crate::foreign_options::ForeignOptions;
use crate::input::{Body, Id, KeyOnly, MAX_LARGE_BODY, Params, read_up_to};
use crate::problem::Problem;
use crate::routes::{Routes, ServedBy};

pub fn routes() -> Routes {
    let context = get(retrieve_context).delete(delete_context);
    let extension = get(retrieve_extension).delete(delete_extension);
    Routes::default()
        .undocumented(ServedBy::AnyNode, "/compat/browserbase/v1/contexts", post(create_context))
        .undocumented(ServedBy::AnyNode, "/compat/browserbase/v1/contexts/{name}", context)
        .undocumented(
            ServedBy::AnyNode,
            "/compat/browserbase/v1/extensions",
            post(create_extension),
        )
        .undocumented(ServedBy::AnyNode, "/compat/browserbase/v1/extensions/{name}", extension)
}

async fn create_context(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    _: Params<KeyOnly>,
    Body(mut options): Body<ForeignOptions>,
) -> Result<(StatusCode, Json<Value>), Problem> {
    options.take::<String>("projectId")?;
    let name = options.take::<String>("name")?.unwrap_or_default();
    options.finish()?;
    // The name goes into the id, so that the console's list of profiles shows it.
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let label: String = words.flat_map(|word| [word, "-"]).collect();
    let id = new_id(&format!("context-{label:.30}"));
    let empty = json!({"cookies": []}).to_string();
    app.service.profiles.import(&caller, &id, empty.into(), request_id).await?;
    Ok((StatusCode::CREATED, Json(json!({"id": id}))))
}

async fn retrieve_context(
    State(app): State<App>,
    Key(caller): Key,
    Id(id): Id,
    _: Params<KeyOnly>,
) -> Result<Json<Value>, Problem> {
    let versions = app.service.profiles.versions(&caller, &id).await?;
    let created_at = versions.last().map(|oldest| oldest.saved_at);
    let updated_at = versions.first().map(|newest| newest.saved_at);
    Ok(Json(json!({"id": id, "createdAt": created_at, "updatedAt": updated_at, "projectId": ""})))
}

async fn delete_context(
    State(app): State<App>,
    Key(caller): Key,
    Id(id): Id,
    Extension(request_id): Extension<RequestId>,
    _: Params<KeyOnly>,
) -> Result<StatusCode, Problem> {
    app.service.profiles.remove(&caller, &id, request_id).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn describe(extension: &SealedExtension) -> Value {
    let created_at = Timestamp::from_millisecond(extension.created_at).unwrap_or_default();
    json!({
        "id": extension.id,
        "fileName": extension.file_name,
        "createdAt": created_at,
        "updatedAt": created_at,
        "projectId": "",
    })
}

async fn create_extension(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    _: Params<KeyOnly>,
    request: Request,
) -> Result<Json<Value>, Problem> {
    let no_file = || Problem::invalid("send a ZIP archive as the field `file` of a multipart form");
    let kind = request.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let boundary = kind.and_then(|kind| multer::parse_boundary(kind).ok()).ok_or_else(no_file)?;
    let body = axum::body::Body::from(read_up_to(MAX_LARGE_BODY, request).await?);
    let mut form = multer::Multipart::new(body.into_data_stream(), boundary);
    let field = form.next_field().await.map_err(Problem::invalid)?;
    let field = field.filter(|field| field.name() == Some("file")).ok_or_else(no_file)?;
    let name = field.file_name().unwrap_or_default().to_owned();
    let archive = field.bytes().await.map_err(Problem::invalid)?;
    Ok(Json(describe(&app.service.extensions.add(&caller, &name, archive, request_id).await?)))
}

async fn retrieve_extension(
    State(app): State<App>,
    Key(caller): Key,
    Id(id): Id,
    _: Params<KeyOnly>,
) -> Result<Json<Value>, Problem> {
    Ok(Json(describe(&app.service.extensions.get(&caller, &id).await?)))
}

async fn delete_extension(
    State(app): State<App>,
    Key(caller): Key,
    Id(id): Id,
    Extension(request_id): Extension<RequestId>,
    _: Params<KeyOnly>,
) -> Result<StatusCode, Problem> {
    app.service.extensions.remove(&caller, &id, request_id).await?;
    Ok(StatusCode::NO_CONTENT)
}
