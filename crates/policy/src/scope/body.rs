//! Parses a request's body into the fields that rules and people read.

use std::borrow::Cow;

use memchr::memmem;
use url::form_urlencoded;

use super::form::{FormField, MAX_FIELDS, parse_form};
use super::json::Json;
use super::method::is_method_field;
use super::multipart;
use super::request::Request;

const FORM: &str = "application/x-www-form-urlencoded";

/// The names of the charsets that read ASCII as ASCII begin like this.
const ASCII_BASED: [&str; 7] =
    ["us-ascii", "iso-8859-", "windows-125", "euc-", "gb", "big5", "shift_jis"];

/// A parsed body takes many times its size in memory, so a longer one is not parsed.
const MAX_TEXT_BYTES: usize = 4 << 20;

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
    /// The body's fields cannot be known.
    Unreadable {
        /// This says what is wrong with the body.
        why: &'static str,
        /// This is false if no reading of the body has a field that overrides the request's method.
        may_name_method: bool,
    },
}

impl Body {
    /// Stands for a body that is too long to be read.
    pub const TOO_LONG: Self = Self::opaque("its body is too long to read");

    /// Parses the body of `request`.
    pub fn parse(request: Request, bytes: &[u8]) -> Self {
        if bytes.is_empty() {
            return Self::Empty;
        }
        let ContentType { kind, parameters } = match ContentType::of(request) {
            Ok(content_type) => content_type,
            Err(why) => return Self::opaque(why),
        };
        if kind == "multipart/form-data" {
            return multipart::parse(parameters, bytes).map_or_else(Self::opaque, Self::Form);
        }
        let Some(charset) = charset_of(parameters).filter(|_| !kind.contains("multipart")) else {
            return Self::opaque("its content type could be read as another");
        };
        let parsed = parse_text(&kind, bytes).and_then(|body| match charset {
            Charset::AsciiBased if !body.is_ascii(bytes) => Err("its text is not in UTF-8"),
            _ => Ok(body),
        });
        parsed
            .unwrap_or_else(|why| Self::Unreadable { why, may_name_method: may_name_method(bytes) })
    }

    fn is_ascii(&self, bytes: &[u8]) -> bool {
        let is_ascii = |field: &FormField| field.name.is_ascii() && field.value.is_ascii();
        bytes.is_ascii() && self.top_level_fields().iter().all(is_ascii)
    }

    const fn opaque(why: &'static str) -> Self {
        Self::Unreadable { why, may_name_method: true }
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

struct ContentType<'a> {
    /// The media type in lower case, which is empty if the request names none.
    kind: String,
    parameters: &'a str,
}

impl<'a> ContentType<'a> {
    fn of(request: Request<'a>) -> Result<Self, &'static str> {
        if request.header("content-encoding").any(|coding| coding != b"identity") {
            return Err("its body is compressed");
        }
        let mut all = request.header("content-type");
        let text =
            str::from_utf8(all.next().unwrap_or_default()).ok().filter(|_| all.next().is_none());
        let text = text.ok_or("it has no single content type")?;
        let (kind, parameters) = text.split_once(';').unwrap_or((text, ""));
        Ok(Self { kind: kind.trim().to_ascii_lowercase(), parameters })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Charset {
    Utf8,
    /// The charset agrees with UTF-8 only about ASCII.
    AsciiBased,
}

/// Returns the charset that a content type's parameters name, unless they could change how ASCII is read.
fn charset_of(parameters: &str) -> Option<Charset> {
    let parameters = parameters.to_ascii_lowercase().replace(['"', ' ', '\t'], "");
    // Some servers look for a media type anywhere in the header.
    if [",", "multipart", "x-www-form", "/json", "/graphql"]
        .iter()
        .any(|kind| parameters.contains(kind))
    {
        return None;
    }
    let mut charsets = parameters.split(';').filter(|parameter| parameter.contains("charset"));
    let Some(first) = charsets.next() else { return Some(Charset::Utf8) };
    match first.strip_prefix("charset=").filter(|_| charsets.next().is_none())? {
        "utf-8" | "utf8" => Some(Charset::Utf8),
        name => {
            ASCII_BASED.iter().any(|start| name.starts_with(start)).then_some(Charset::AsciiBased)
        }
    }
}

fn parse_text(kind: &str, bytes: &[u8]) -> Result<Body, &'static str> {
    match kind {
        _ if bytes.len() > MAX_TEXT_BYTES => Err("its body is over 4 MiB"),
        // Some servers read JSON whatever the content type says.
        FORM if bytes.contains(&b'{') && bytes.contains(&b'"') => Err("its form could be JSON"),
        FORM => match parse_form(bytes) {
            fields if fields.len() > MAX_FIELDS => Err("its form has over 1,000 fields"),
            fields => Ok(Body::Form(fields)),
        },
        "application/graphql" => {
            String::from_utf8(bytes.into()).map(Body::GraphQl).map_err(|_| "its body is not text")
        }
        _ if kind == "application/json" || kind.ends_with("+json") => {
            serde_json::from_slice(bytes).map(Body::Json).map_err(|_| "its body is not valid JSON")
        }
        _ => Err("its body is not a form or JSON"),
    }
}

/// Returns whether these bytes, read as a form or as JSON, could have a field that overrides the method.
fn may_name_method(bytes: &[u8]) -> bool {
    let pairs = bytes.split(|byte| matches!(byte, b'&' | b';'));
    let mut names = pairs.filter_map(|pair| Some(&pair[..memchr::memchr(b'=', pair)?]));
    let is_method = |name| form_urlencoded::parse(name).any(|(name, _)| is_method_field(&name));
    // The last four begin the JSON escapes of letters, which no encoder needs.
    let in_json = ["\"_method\"", r"\u004", r"\u005", r"\u006", r"\u007"];
    names.any(is_method)
        || in_json.iter().any(|text| memmem::find(bytes, text.as_bytes()).is_some())
}
