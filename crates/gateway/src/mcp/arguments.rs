//! Turns a tool's arguments, which are Playwright MCP's, into one of the service's requests.

use glovebox_api::HumanRequest;
use glovebox_api::code::NewRun;
use glovebox_api::documents::DocumentQuery;
use glovebox_api::page::{ScreenshotQuery, SnapshotQuery, Step};
use rmcp::model::Tool;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

/// Playwright MCP's arguments that describe a call to the person who permits it, and ask for nothing.
const DESCRIPTIONS: [&str; 3] = ["element", "startElement", "endElement"];

/// What a field of `browser_fill_form` may have. Its `name`, `type` and `element` only describe it.
const FIELD_KEYS: [&str; 6] = ["target", "ref", "value", "name", "type", "element"];

/// The names that its older versions use.
const OLDER_NAMES: [(&str, &str); 3] =
    [("ref", "target"), ("startRef", "startTarget"), ("endRef", "endTarget")];

pub enum Call {
    Act(Step),
    Snapshot { query: SnapshotQuery, filename: Option<String> },
    Screenshot { query: ScreenshotQuery, in_css_pixels: bool, filename: Option<String> },
    Pdf { filename: Option<String> },
    Console(ConsoleFilter),
    Requests(RequestFilter),
    Request(RequestCall),
    Har { filename: Option<String> },
    Files(FileCall),
    Document { query: DocumentQuery, as_picture: bool },
    Human(HumanRequest),
    Code(Box<NewRun>),
    Playwright(PlaywrightCall),
    Checkpoint,
    Rollback(String),
    Close,
}

#[derive(Deserialize)]
pub struct ConsoleFilter {
    pub level: Option<String>,
    pub all: Option<bool>,
}

#[derive(Deserialize)]
pub struct RequestFilter {
    #[serde(default, rename = "static")]
    pub with_static: bool,
    pub filter: Option<String>,
    pub all: Option<bool>,
}

#[derive(Deserialize)]
pub struct RequestCall {
    pub index: u64,
    pub part: Option<RequestPart>,
    pub filename: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RequestPart {
    RequestHeaders,
    RequestBody,
    ResponseHeaders,
    ResponseBody,
}

/// A function that takes Playwright's `page`, or the name of a file that has one.
#[derive(Deserialize)]
pub struct PlaywrightCall {
    pub code: Option<String>,
    pub filename: Option<String>,
    pub timeout_s: Option<u32>,
}

#[derive(Deserialize)]
pub struct FileCall {
    pub path: Option<String>,
    pub text: Option<String>,
    pub base64: Option<String>,
}

/// Removes the argument that names the call's session, which no tool's own schema has.
pub fn take_session_id(arguments: &mut Map<String, Value>) -> Result<Option<String>, String> {
    let id = arguments.remove(super::SESSION_ID).unwrap_or_default();
    serde_json::from_value(id).map_err(|_| "session_id must be a string".into())
}

pub fn read(tool: &Tool, mut arguments: Map<String, Value>) -> Result<Call, String> {
    arguments.retain(|name, value| !value.is_null() && !DESCRIPTIONS.contains(&name.as_str()));
    for (old, new) in OLDER_NAMES {
        if let Some(value) = arguments.remove(old)
            && *arguments.entry(new).or_insert(value.clone()) != value
        {
            return Err(format!("give either {old} or {new}"));
        }
    }
    check_names(tool, &arguments)?;
    check_types(tool, &arguments)?;
    let args = Value::Object(arguments);
    let filename = parse(args["filename"].clone())?;
    Ok(match tool.name.trim_start_matches("browser_") {
        "close" => Call::Close,
        "checkpoint" => Call::Checkpoint,
        "rollback" => Call::Rollback(parse(args["id"].clone())?),
        "run_code" if tool.name == "run_code" => Call::Code(parse(args)?),
        "run_code" => Call::Playwright(parse(args)?),
        "request_human" => Call::Human(parse(args)?),
        "snapshot" if args["boxes"] == true && args["format"] == "markdown" => {
            return Err("Markdown has no refs, and so no boxes; leave out one of the two".into());
        }
        "snapshot" => {
            let has_boxes =
                args["boxes"] == true && (args["format"].is_null() || args["format"] == "text");
            let format = if has_boxes { &json!("json") } else { &args["format"] };
            let query = json!({
                "ref": args["target"], "filter": args["filter"], "format": format,
                "max_tokens": args["maxTokens"], "cursor": args["cursor"], "depth": args["depth"],
            });
            Call::Snapshot { query: parse(query)?, filename }
        }
        "find" => Call::Snapshot { query: parse(json!({"find": args["text"]}))?, filename },
        "take_screenshot" => screenshot(&args, filename)?,
        "pdf_save" => Call::Pdf { filename },
        "console_messages" => Call::Console(parse(args)?),
        "network_requests" => Call::Requests(parse(args)?),
        "network_request" => Call::Request(parse(args)?),
        "har_save" => Call::Har { filename },
        "read_document" => {
            let query = json!({"path": args["path"], "ref": args["target"], "page": args["page"], "max_tokens": args["maxTokens"]});
            Call::Document { query: parse(query)?, as_picture: args["picture"] == true }
        }
        "files" => Call::Files(parse(args)?),
        verb => {
            check_fields(&args["fields"])?;
            Call::Act(without_nulls(action(verb, &args)).try_into()?)
        }
    })
}

fn action(verb: &str, args: &Value) -> Value {
    let target = &args["target"];
    let difference = |end: &str, start: &str| Some(args[end].as_f64()? - args[start].as_f64()?);
    match verb {
        "navigate" => json!({"type": "navigate", "url": args["url"]}),
        "navigate_back" => json!({"type": "back"}),
        "navigate_forward" => json!({"type": "forward"}),
        "click" => {
            json!({"type": "click", "ref": target, "double": args["doubleClick"], "button": args["button"], "modifiers": args["modifiers"]})
        }
        "mouse_click_xy" => {
            json!({"type": "click", "x": args["x"], "y": args["y"], "button": args["button"], "count": args["clickCount"], "delay_ms": args["delay"]})
        }
        "mouse_drag_xy" => json!({
            "type": "drag", "x": args["startX"], "y": args["startY"],
            "dx": difference("endX", "startX"), "dy": difference("endY", "startY"),
        }),
        "mouse_wheel" => {
            json!({"type": "scroll", "ref": target, "x": args["x"], "y": args["y"], "dx": args["deltaX"], "dy": args["deltaY"]})
        }
        "mouse_move_xy" => json!({"type": "hover", "x": args["x"], "y": args["y"]}),
        "mouse_down" | "mouse_up" => json!({"type": verb, "ref": target, "button": args["button"]}),
        "keydown" => json!({"type": "key_down", "key": args["key"]}),
        "keyup" => json!({"type": "key_up", "key": args["key"]}),
        "login" => {
            json!({"type": "login", "username": args["username"], "password": args["password"]})
        }
        "hover" => json!({"type": "hover", "ref": target}),
        "type" => {
            json!({"type": "type", "ref": target, "text": args["text"], "submit": args["submit"], "slowly": args["slowly"]})
        }
        "fill_form" => {
            let field = |one: &Value| json!({"ref": one.get("target").or(one.get("ref")), "value": one["value"]});
            json!({"type": "fill", "fields": args["fields"].as_array().map(|all| all.iter().map(field).collect::<Value>())})
        }
        "press_key" => {
            json!({"type": "press", "key": args["key"], "count": args["count"], "delay_ms": args["delay"]})
        }
        "select_option" => json!({"type": "select", "ref": target, "values": args["values"]}),
        "drag" => {
            json!({"type": "drag", "ref": args["startTarget"], "to_ref": args["endTarget"], "dx": args["dx"], "dy": args["dy"], "delay_ms": args["delay"]})
        }
        "file_upload" => {
            json!({"type": "upload", "ref": target, "paths": args.get("paths").unwrap_or(&json!([]))})
        }
        "handle_dialog" => {
            json!({"type": "dialog", "accept": args["accept"], "text": args["promptText"]})
        }
        "wait_for" => {
            let time_ms = args["time"].as_f64().map(|seconds| (seconds * 1000.0) as i64);
            json!({"type": "wait", "time_ms": time_ms, "text": args["text"], "text_gone": args["textGone"]})
        }
        "evaluate" => json!({"type": "evaluate", "expression": args["function"], "ref": target}),
        "tabs" => {
            json!({"type": "tabs", "action": args["action"], "index": args["index"], "url": args["url"]})
        }
        "resize" => json!({"type": "resize", "width": args["width"], "height": args["height"]}),
        other => json!({"type": other}),
    }
}

fn check_names(tool: &Tool, arguments: &Map<String, Value>) -> Result<(), String> {
    let schema = Value::Object((*tool.input_schema).clone());
    let known: Vec<_> = schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(Map::keys)
        .map(String::as_str)
        .collect();
    if let Some(name) = arguments.keys().find(|name| !known.contains(&name.as_str())) {
        return Err(format!("{} takes no {name:.40}; it takes: {}", tool.name, known.join(", ")));
    }
    let mut required =
        schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    required
        .find(|name| !arguments.contains_key(*name))
        .map_or(Ok(()), |name| Err(format!("{} needs {name}", tool.name)))
}

fn check_types(tool: &Tool, arguments: &Map<String, Value>) -> Result<(), String> {
    let Some(properties) = tool.input_schema.get("properties") else { return Ok(()) };
    for (name, value) in arguments {
        let (fits, wanted) = match properties[name]["type"].as_str() {
            Some("string") => (value.is_string(), "a string"),
            Some("boolean") => (value.is_boolean(), "true or false"),
            Some("number" | "integer") => (value.is_number(), "a number"),
            Some("array") => (value.is_array(), "a list"),
            _ => continue,
        };
        if !fits {
            return Err(format!("{name} must be {wanted}"));
        }
    }
    Ok(())
}

fn check_fields(fields: &Value) -> Result<(), String> {
    for field in fields.as_array().into_iter().flatten().filter_map(Value::as_object) {
        if let Some(key) = field.keys().find(|key| !FIELD_KEYS.contains(&key.as_str())) {
            return Err(format!("a field takes no {key:.40}; it takes: target, value"));
        }
        if field.get("ref").zip(field.get("target")).is_some_and(|(old, new)| old != new) {
            return Err("give a field either ref or target".into());
        }
    }
    Ok(())
}

fn screenshot(args: &Value, filename: Option<String>) -> Result<Call, String> {
    let scale = match &args["scale"] {
        word if word == "css" || word == "device" => &Value::Null,
        factor if factor.is_number() || factor.is_null() => factor,
        _ => return Err("scale must be a number, css or device".into()),
    };
    let ending = filename.as_deref().and_then(|name| name.rsplit_once('.'));
    let by_name = match ending.map(|(_, ending)| ending.to_ascii_lowercase()).as_deref() {
        Some("jpg" | "jpeg") => json!("jpeg"),
        Some("webp") => json!("webp"),
        _ => Value::Null,
    };
    let format = args.get("type").unwrap_or(&by_name);
    let query = json!({"ref": args["target"], "format": format, "full_page": args["fullPage"], "refs": args["refs"], "scale": scale});
    Ok(Call::Screenshot { query: parse(query)?, in_css_pixels: args["scale"] == "css", filename })
}

fn parse<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(without_nulls(value)).map_err(|error| error.to_string())
}

fn without_nulls(mut value: Value) -> Value {
    value.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, field| !field.is_null()));
    value
}
