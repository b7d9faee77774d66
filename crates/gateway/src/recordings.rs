//! The REST routes of recordings and thumbnails.

use crate::routes::{Routes, ServedBy};
use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use glovebox_api::RequestId;
use http_range_header::parse_range_header;
use tokio_util::io::ReaderStream;
use utoipa_axum::routes;

use crate::App;
use crate::auth::{ForRecording, ForSession};
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::default()
        .documented(ServedBy::Owner, routes!(read_recording, remove_recording))
        .documented(ServedBy::Owner, routes!(thumbnail))
}

/// Read a recording
///
/// While the session runs, it is what has been recorded so far. `Range` is honoured.
#[utoipa::path(get, path = "/v1/sessions/{id}/recording", tag = "viewer", params(("id" = String, Path)),
    responses((status = 200, description = "All of it", content_type = "video/mp4"),
        (status = 206, description = "The range", content_type = "video/mp4")))]
async fn read_recording(
    State(app): State<App>,
    ForRecording(proof): ForRecording,
    Extension(request_id): Extension<RequestId>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let recording = app.service.viewing.recording(&proof, request_id).await?;
    let size = recording.size;
    let asked = headers.get(header::RANGE).map(|text| {
        let ranges = parse_range_header(text.to_str().ok()?).ok()?.validate(size).ok()?;
        let [range] = &ranges[..] else { return None };
        Some(*range.start()..range.end() + 1).filter(|range| range.end <= size)
    });
    let (status, range) = match asked {
        None => (StatusCode::OK, 0..size),
        Some(Some(range)) => (StatusCode::PARTIAL_CONTENT, range),
        Some(None) => {
            let whole = [(header::CONTENT_RANGE, format!("bytes */{size}"))];
            return Ok((StatusCode::RANGE_NOT_SATISFIABLE, whole).into_response());
        }
    };
    let part = (status != StatusCode::OK).then(|| {
        [(header::CONTENT_RANGE, format!("bytes {}-{}/{size}", range.start, range.end - 1))]
    });
    let headers = [
        (header::CONTENT_TYPE, "video/mp4".to_owned()),
        (header::ACCEPT_RANGES, "bytes".into()),
        (header::CONTENT_LENGTH, (range.end - range.start).to_string()),
    ];
    let bytes = ReaderStream::with_capacity(recording.read(range).await?.bytes, 64 << 10);
    Ok((status, headers, part, Body::from_stream(bytes)).into_response())
}

/// Delete a recording
///
/// It deletes the thumbnail too. It takes an API key, and the session must have ended.
#[utoipa::path(delete, path = "/v1/sessions/{id}/recording", tag = "viewer", params(("id" = String, Path)),
    responses((status = 204, description = "They are gone, or never were")))]
async fn remove_recording(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
) -> Result<StatusCode, Problem> {
    app.service.viewing.remove_recording(&session, request_id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Read a thumbnail
///
/// An ended session has one if it was watched, recorded or shown in the console.
#[utoipa::path(get, path = "/v1/sessions/{id}/thumbnail", tag = "viewer", params(("id" = String, Path)),
    responses((status = 200, description = "At most 640 pixels wide", content_type = "image/jpeg")))]
async fn thumbnail(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
) -> Result<impl IntoResponse, Problem> {
    Ok((
        [(header::CONTENT_TYPE, "image/jpeg")],
        app.service.viewing.thumbnail(&session, request_id).await?,
    ))
}
