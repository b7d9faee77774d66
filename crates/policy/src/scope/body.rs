//! Parses a request's body into the fields that rules and people read.

use std::borrow::Cow;

use url::form_urlencoded;

use super::json::Json;
use super::multipart;
use super::request::Request;

const FORM: &str = "application/x-www-form-urlencoded";

/// A body with more fields than this is not read. Servers drop the fields beyond their own limits,
/// which start here.
pub(super) const MAX_FIELDS: usize = 1000;

/// What a request's body holds.
#[derive(Debug)]
pub enum Body {
    /// The request has no body.
    Empty,
    /// The body is a form, whether URL-encoded or multipart.
    Form(Vec<FormField>),
    /// The body is JSON.
    Json(Json),
    /// The body is the text of a GraphQL document.
    GraphQl(String),
    /// The body's fields cannot be known, for this reason.
    Unreadable(&'static str),
}

/// A field of a form or of a query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FormField {
    /// The field's name, decoded.
    pub name: String,
    /// The field's value, decoded. That of a file is its name and its size.
    pub value: String,
    /// Whether every server sees this field. Only some split a form at semicolons, or read a file as a
    /// field.
    pub is_certain: bool,
}

impl Body {
    /// Stands for a body that is too long to be read.
    pub const TOO_LONG: Self = Self::Unreadable("its body is too long to read");

    /// Parses the body of `request`.
    pub fn parse(request: Request, bytes: &[u8]) -> Self {
        if bytes.is_empty() {
            return Self::Empty;
        }
        match parse_nonempty(request, bytes) {
            Ok(Self::Form(fields)) if fields.len() > MAX_FIELDS => {
                Self::Unreadable("its form has over 1,000 fields")
            }
            Ok(body) => body,
            Err(why) => Self::Unreadable(why),
        }
    }

    /// Returns a form's fields, or those of a JSON object that are text.
    pub(super) fn top_level_fields(&self) -> Cow<'_, [FormField]> {
        match self {
            Self::Form(fields) => fields.into(),
            Self::Json(json) => json.text_fields().into(),
            _ => Vec::new().into(),
        }
    }
}

/// Returns whether frameworks would look for fields in the request's body.
pub(super) fn may_have_fields(request: Request) -> bool {
    let is_opaque = |value: &[u8]| {
        let value = String::from_utf8_lossy(value).to_ascii_lowercase();
        !value.trim().is_empty()
            && !["form", "multipart", "json"].iter().any(|word| value.contains(word))
    };
    let mut types = request.header("content-type").peekable();
    request.has_body && (types.peek().is_none() || !types.all(is_opaque))
}

fn parse_nonempty(request: Request, bytes: &[u8]) -> Result<Body, &'static str> {
    if request.header("content-encoding").any(|coding| coding != b"identity") {
        return Err("its body is compressed");
    }
    let types: Vec<_> = request.header("content-type").collect();
    let [content_type] = types[..] else { return Err("it has no single content type") };
    let content_type = str::from_utf8(content_type).map_err(|_| "its content type is not text")?;
    let (kind, parameters) = content_type.split_once(';').unwrap_or((content_type, ""));
    let kind = kind.trim().to_ascii_lowercase();
    if kind == "multipart/form-data" {
        return multipart::parse(parameters, bytes).map(Body::Form);
    }
    let parameters = parameters.trim().to_ascii_lowercase().replace('"', "");
    if !matches!(parameters.as_str(), "" | "charset=utf-8") {
        return Err("its content type has a parameter other than charset=utf-8");
    }
    match kind.as_str() {
        // Some servers read JSON whatever the content type says.
        FORM if bytes.contains(&b'{') && bytes.contains(&b'"') => Err("its form could be JSON"),
        FORM => Ok(Body::Form(parse_form(bytes))),
        "application/graphql" => {
            String::from_utf8(bytes.into()).map(Body::GraphQl).map_err(|_| "its body is not text")
        }
        _ if kind == "application/json" || kind.ends_with("+json") => {
            serde_json::from_slice(bytes).map(Body::Json).map_err(|_| "its body is not valid JSON")
        }
        _ => Err("its body is not a form or JSON"),
    }
}

/// Parses a query or a URL-encoded form. It stops just past the limit of fields.
pub(super) fn parse_form(bytes: &[u8]) -> Vec<FormField> {
    let fields = |bytes, is_certain| {
        form_urlencoded::parse(bytes).map(move |(name, value)| FormField {
            name: name.into(),
            value: value.into(),
            is_certain,
        })
    };
    let pairs = bytes.split(|byte| *byte == b'&').filter(|pair| pair.contains(&b';'));
    let pieces = pairs.flat_map(|pair| pair.split(|byte| *byte == b';'));
    let uncertain = pieces.flat_map(|piece| fields(piece, false));
    fields(bytes, true).chain(uncertain).take(MAX_FIELDS + 1).collect()
}
