//! Takes values that the sandbox must not see out of a response.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream;
use glovebox_policy::secrets::Scrubber;
use http::request::Parts;
use http::{HeaderValue, Response, StatusCode, header};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body as _, Frame};

use crate::responses::BoxedBody;

/// A compressed reply could not be scrubbed, so this asks for none.
pub(crate) fn ask_for_plain_reply(head: &mut Parts) {
    head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
}

/// Returns the request for the whole of what `head` asks for a part of, if it does.
pub(crate) fn without_range(head: &Parts) -> Option<Parts> {
    let names = ["range", "request-range"];
    let mut whole =
        names.iter().any(|name| head.headers.contains_key(*name)).then(|| head.clone())?;
    names.iter().for_each(|name| drop(whole.headers.remove(*name)));
    Some(whole)
}

/// A value could not be recognised in parts of a text. Media need their ranges, and repeat no value.
pub(crate) fn is_part_of_text<B>(response: &Response<B>) -> bool {
    let kind = response.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let kind = kind.unwrap_or("text").to_ascii_lowercase();
    response.status() == StatusCode::PARTIAL_CONTENT
        && ["text", "json", "xml", "script", "multipart"].iter().any(|word| kind.contains(word))
}

/// Returns whether the request's whole purpose is to be sent back.
pub(crate) fn is_echo(head: &Parts) -> bool {
    ["TRACE", "TRACK"].iter().any(|name| head.method.as_str().eq_ignore_ascii_case(name))
}

fn has_body(response: &Response<BoxedBody>) -> bool {
    !response.body().is_end_stream() && response.status() != StatusCode::SWITCHING_PROTOCOLS
}

pub(crate) fn is_compressed(response: &Response<BoxedBody>) -> bool {
    let mut codings = response.headers().get_all(header::CONTENT_ENCODING).iter();
    has_body(response) && codings.any(|coding| coding != "identity")
}

/// Scrubs a response's head, and its body unless that is compressed.
pub(crate) fn scrub(response: Response<BoxedBody>, scrubber: Arc<Scrubber>) -> Response<BoxedBody> {
    let is_readable = has_body(&response) && !is_compressed(&response);
    let (mut head, body) = response.into_parts();
    // The host's own words for its status are dropped unread.
    head.extensions.remove::<hyper::ext::ReasonPhrase>();
    for value in head.headers.values_mut() {
        if let Some(clean) = scrubber.scrub(value.as_bytes()) {
            *value = HeaderValue::try_from(clean).unwrap_or(HeaderValue::from_static(""));
        }
    }
    if !is_readable {
        return Response::from_parts(head, body);
    }
    if !scrubber.keeps_length() {
        head.headers.remove(header::CONTENT_LENGTH);
    }
    Response::from_parts(head, scrubbed(body, scrubber))
}

struct Progress {
    body: BoxedBody,
    scrubber: Arc<Scrubber>,
    /// These bytes may be the beginning of a value.
    held: Vec<u8>,
}

/// Returns the body with its values scrubbed. Trailers are left out.
fn scrubbed(body: BoxedBody, scrubber: Arc<Scrubber>) -> BoxedBody {
    let start = Progress { body, scrubber, held: Vec::new() };
    let chunks = stream::try_unfold(Some(start), async |progress| {
        let Some(mut progress) = progress else { return Ok(None) };
        let Progress { body, scrubber, held } = &mut progress;
        let Some(frame) = body.frame().await.transpose()? else {
            return Ok(Some((Frame::data(scrubber.scrub_remainder(held).into()), None)));
        };
        held.extend(frame.into_data().unwrap_or_default());
        let clean = Bytes::from(scrubber.scrub_chunk(held));
        Ok(Some((Frame::data(clean), Some(progress))))
    });
    StreamBody::new(chunks).boxed_unsync()
}
