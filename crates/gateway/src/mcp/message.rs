//! Reads one JSON-RPC message from a client, or words the error that answers it.

use std::sync::LazyLock;

use axum::http::HeaderMap;
use regex_lite::Regex;
use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequestParams, ClientJsonRpcMessage, ClientRequest, InitializeRequestParams,
    JsonRpcError, PaginatedRequestParams, RequestId,
};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

pub const CLIENT_ID: &str = "mcp-session-id";

/// The longest message, which has room for a file of 8 MiB.
pub const MAX_MESSAGE: usize = 12 << 20;

/// A number that is written out in full, and is long enough to pass 64 bits.
static LONG_INTEGER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[:,\[]\s*-?\d{19,}\s*[,\]}]").expect("a test uses it"));

/// What can be read of a message even if its text is not valid Unicode.
#[derive(Deserialize)]
struct Envelope {
    id: Option<RequestId>,
}

pub fn decode(bytes: &[u8]) -> Result<ClientJsonRpcMessage, Box<JsonRpcError>> {
    let refusal = |error| Box::new(JsonRpcError::new(id_of(bytes), error));
    let message = serde_json::from_slice::<ClientJsonRpcMessage>(bytes);
    // The library takes a request with wrong parameters for one with a method that it does not know.
    let is_doubtful = match &message {
        Ok(ClientJsonRpcMessage::Request(request)) => {
            matches!(request.request, ClientRequest::CustomRequest(_))
        }
        Ok(_) => false,
        Err(_) => true,
    };
    if is_doubtful {
        diagnose(bytes).map_err(refusal)?;
    }
    if let Ok(ClientJsonRpcMessage::Request(request)) = &message
        && let ClientRequest::CallToolRequest(call) = &request.request
        && call.params.arguments.iter().flat_map(Map::values).any(has_huge_number)
        && LONG_INTEGER.is_match(&String::from_utf8_lossy(bytes))
    {
        let detail = "an integer beyond 64 bits would be rounded; send it as a string";
        return Err(refusal(ErrorData::invalid_params(detail, None)));
    }
    message.map_err(|_| {
        let detail = "a message is one JSON object, with jsonrpc 2.0, a method, and in a request an id that is a string or an integer";
        refusal(ErrorData::invalid_request(detail, None))
    })
}

/// The answer to a message that is too long to send to a server, if this one is.
pub fn refuse_if_too_long(bytes: &[u8]) -> Option<String> {
    (bytes.len() > MAX_MESSAGE).then(|| {
        let detail =
            format!("a message may be at most {MAX_MESSAGE} bytes; send a large file over REST");
        let refusal = JsonRpcError::new(id_of(bytes), ErrorData::invalid_request(detail, None));
        serde_json::json!(refusal).to_string()
    })
}

/// Whether `value` holds a number that was too large to be read as an integer.
fn has_huge_number(value: &Value) -> bool {
    match value {
        Value::Number(number) => {
            number.is_f64() && number.as_f64().is_some_and(|float| float.abs() >= i64::MAX as f64)
        }
        Value::Array(items) => items.iter().any(has_huge_number),
        Value::Object(fields) => fields.values().any(has_huge_number),
        _ => false,
    }
}

fn id_of(bytes: &[u8]) -> Option<RequestId> {
    let is_object = bytes.trim_ascii_start().starts_with(b"{");
    serde_json::from_slice::<Envelope>(bytes).ok().filter(|_| is_object)?.id
}

/// Finds what is wrong with a message's JSON or its parameters.
fn diagnose(bytes: &[u8]) -> Result<(), ErrorData> {
    let not_json = |error| ErrorData::parse_error(format!("it is not JSON: {error}"), None);
    serde_json::from_slice::<IgnoredAny>(bytes).map_err(not_json)?;
    let message: Value = serde_json::from_slice(bytes).map_err(|error| {
        let detail =
            format!("a value cannot be read, as happens to text with half of an emoji: {error}");
        ErrorData::invalid_params(detail, None)
    })?;
    let params = &message["params"];
    match message["method"].as_str() {
        Some(_) if !params.is_object() && !params.is_null() => {
            Err(ErrorData::invalid_params("params must be an object", None))
        }
        Some("initialize") => check_params::<InitializeRequestParams>(params),
        Some("tools/call") => check_params::<CallToolRequestParams>(params),
        Some("tools/list") => check_params::<Option<PaginatedRequestParams>>(params),
        _ => Ok(()),
    }
}

fn check_params<T: DeserializeOwned>(params: &Value) -> Result<(), ErrorData> {
    let invalid =
        |error| ErrorData::invalid_params(format!("params: {:.500}", format!("{error}")), None);
    serde_path_to_error::deserialize::<_, T>(params).map(drop).map_err(invalid)
}

pub fn client_id(headers: &HeaderMap) -> Option<&str> {
    headers.get(CLIENT_ID).map(|id| id.to_str().unwrap_or_default())
}
