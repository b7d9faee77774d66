//! Reads a client's command, and changes the few that must not reach the browser as they are.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use glovebox_api::Viewport;
use glovebox_protocol::layout;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::MAX_COMMAND;
use super::control::{self, ActionRecord};
use super::envelope::CdpId;
use super::hidden::HELPER_URL;
use super::overrides::Setting;

pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const SERVER_ERROR: i32 = -32000;
pub const NO_SESSION: i32 = -32001;

/// The ids that the relay gives to commands. All have ten digits.
pub const WIRE_IDS: Range<i32> = 1_000_000_000..i32::MAX;

const WIRE_START: &[u8] = b"{\"id\":0000000000,\"method\":";
const WIRE_PARAMS: &[u8] = b",\"params\":";
const WIRE_ID: Range<usize> = 6..16;
/// The bytes to reserve for the session id, the closing brace and the terminator.
const WIRE_END: usize = 64;

/// A command that is ready to be sent but for its id and session.
#[derive(Debug)]
pub struct Command {
    pub id: i32,
    /// The session that the client named, if it named one.
    pub session: Option<CdpId>,
    pub kind: Kind,
    /// Whether the command is input or navigation, which only a person may send while they have
    /// control.
    pub is_input: bool,
    pub record: Option<Box<ActionRecord>>,
    wire: Vec<u8>,
    /// Where the parameters start in `wire`.
    params_start: usize,
}

/// What a command means to the relay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    /// The command can make a page open a dialog.
    Drives,
    AcceptsDialog,
    DismissesDialog,
    /// The command's session can no longer answer a dialog, and is not told when that closes.
    DisablesPage,
    ClosesBrowser,
    /// The command lets its own session's paused target run.
    Resumes,
    /// The command carries a command for a session below its own, which may resume that one.
    Wraps,
    /// The relay answers the command with success and does not send it.
    Acknowledged,
    ClearsCookies,
    CreatesContext,
    DisposesContext,
    OpensHelperTab,
    /// The command changes state that its session shares with others.
    Overrides(Setting),
}

/// A CDP error that the relay answers itself.
#[derive(Debug)]
pub struct CommandError {
    pub id: Option<i32>,
    pub session: Option<CdpId>,
    pub code: i32,
    pub message: String,
}

#[derive(Deserialize)]
struct Parsed<'a> {
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<Cow<'a, str>>,
    params: Option<&'a RawValue>,
    #[serde(borrow, rename = "sessionId")]
    session: Option<Cow<'a, str>>,
}

type Params = BTreeMap<String, Box<RawValue>>;

/// A command's new parameters, `None` if they are unchanged, or the reason that it is refused.
type Edited = Result<Option<Box<RawValue>>, &'static str>;

impl Command {
    pub fn parse(message: &[u8], new_tab_size: Option<&Viewport>) -> Result<Self, CommandError> {
        Self::parse_with(message, |method, params| edit(method, params, new_tab_size))
    }

    /// Parses a command that another relay has already edited.
    pub fn parse_edited(message: &[u8]) -> Result<Self, CommandError> {
        Self::parse_with(message, |_, _| Ok(None))
    }

    fn parse_with(
        message: &[u8],
        edit: impl FnOnce(&str, Option<&RawValue>) -> Edited,
    ) -> Result<Self, CommandError> {
        let parsed: Parsed = serde_json::from_slice(message).map_err(|error| CommandError {
            id: None,
            session: None,
            code: PARSE_ERROR,
            message: format!("Message is not a JSON command, at column {}", error.column()),
        })?;
        let id = parsed.id.and_then(|id| id.get().parse().ok());
        let named = parsed.session.filter(|session| !session.is_empty());
        let session = named.as_ref().and_then(|session| CdpId::parse(session.as_bytes()));
        let refuse =
            |code, message: &str| CommandError { id, session, code, message: message.into() };

        let id = id.ok_or_else(|| refuse(INVALID_REQUEST, "Message must have a 32-bit 'id'"))?;
        let method =
            parsed.method.ok_or_else(|| refuse(INVALID_REQUEST, "Message must have a 'method'"))?;
        if named.is_some() && session.is_none() {
            return Err(refuse(NO_SESSION, "Session with given id not found."));
        }
        if parsed.params.is_some_and(|params| !params.get().starts_with('{')) {
            return Err(refuse(INVALID_REQUEST, "Message's 'params' must be an object"));
        }
        if parsed.params.is_some_and(|params| !crate::json::chromium_can_parse(params.get())) {
            return Err(refuse(
                PARSE_ERROR,
                "Message is over 290 deep, or has a number out of range",
            ));
        }
        let edited = edit(&method, parsed.params);
        let edited = edited.map_err(|message| refuse(SERVER_ERROR, message))?;
        let params = edited.as_deref().or(parsed.params);

        let method_json = json!(method).to_string();
        let params_json = params.map_or("{}", RawValue::get);
        let parts = [WIRE_START, method_json.as_bytes(), WIRE_PARAMS, params_json.as_bytes()];
        let length = parts.iter().map(|part| part.len()).sum::<usize>() + WIRE_END;
        if length > MAX_COMMAND {
            return Err(refuse(SERVER_ERROR, "Message is over the limit of 100 MiB"));
        }
        let mut wire = Vec::with_capacity(length);
        parts.iter().for_each(|part| wire.extend_from_slice(part));
        let kind = kind(&method, params);
        let is_input = kind == Kind::AcceptsDialog || control::is_input(&method, params_json);
        let record = is_input
            .then(|| ActionRecord::of_command(&method, params_json))
            .flatten()
            .map(Box::new);
        let params_start = wire.len() - params_json.len();
        Ok(Self { id, session, kind, is_input, record, wire, params_start })
    }

    /// Returns the name of the command's method.
    pub fn method(&self) -> &str {
        let quoted = &self.wire[WIRE_START.len()..self.params_start - WIRE_PARAMS.len()];
        str::from_utf8(quoted).unwrap_or_default().trim_matches('"')
    }

    /// Returns the command's parameters as JSON.
    pub fn params(&self) -> &str {
        str::from_utf8(&self.wire[self.params_start..]).unwrap_or_default()
    }

    /// Replaces the command's parameters with this JSON.
    pub fn set_params(&mut self, params: &str) {
        self.wire.truncate(self.params_start);
        self.wire.extend_from_slice(params.as_bytes());
    }

    /// Returns the parameter `name`, if it is a string.
    pub fn param(&self, name: &str) -> Option<String> {
        let params: Params = serde_json::from_str(self.params()).ok()?;
        serde_json::from_str(text(&params, name)).ok()
    }

    /// Returns the browser context that the parameters name.
    pub fn context(&self) -> Option<CdpId> {
        CdpId::parse(self.param("browserContextId")?.as_bytes())
    }

    /// Returns whether the context that this command creates is to end with its session.
    pub fn disposes_on_detach(&self) -> bool {
        let params = serde_json::from_str::<Params>(self.params());
        params.is_ok_and(|params| text(&params, "disposeOnDetach") == "true")
    }

    /// Returns the bytes for the pipe.
    pub fn into_wire(self, id: i32, session: Option<CdpId>) -> Vec<u8> {
        let mut wire = self.wire;
        wire[WIRE_ID].copy_from_slice(format!("{id:010}").as_bytes());
        if let Some(session) = session {
            wire.extend_from_slice(b",\"sessionId\":\"");
            wire.extend_from_slice(session.as_str().as_bytes());
            wire.push(b'"');
        }
        wire.extend_from_slice(b"}\0");
        wire
    }
}

impl CommandError {
    pub fn into_reply(self) -> Bytes {
        let error = json!({"code": self.code, "message": self.message});
        reply(self.id, self.session, "error", error)
    }
}

/// Returns an empty, successful reply.
pub fn success(id: i32, session: Option<CdpId>) -> Bytes {
    result(id, session, json!({}))
}

/// Returns a successful reply.
pub fn result(id: i32, session: Option<CdpId>, value: Value) -> Bytes {
    reply(Some(id), session, "result", value)
}

fn reply(id: Option<i32>, session: Option<CdpId>, key: &str, value: Value) -> Bytes {
    let mut reply = json!({ key: value });
    if let Some(id) = id {
        reply["id"] = id.into();
    }
    if let Some(session) = session {
        reply["sessionId"] = session.as_str().into();
    }
    reply.to_string().into()
}

fn kind(method: &str, params: Option<&RawValue>) -> Kind {
    match method {
        "Page.disable" => Kind::DisablesPage,
        "Browser.close" => Kind::ClosesBrowser,
        "Runtime.runIfWaitingForDebugger" => Kind::Resumes,
        "Target.sendMessageToTarget" => Kind::Wraps,
        // This is the older way to choose a download folder, which is not a client's to choose.
        "Page.setDownloadBehavior" => Kind::Acknowledged,
        "Page.handleJavaScriptDialog" => match fields(params).as_ref().map(|p| text(p, "accept")) {
            Some("false") => Kind::DismissesDialog,
            _ => Kind::AcceptsDialog,
        },
        "Runtime.evaluate" | "Runtime.callFunctionOn" | "Page.navigate" | "Page.reload" => {
            Kind::Drives
        }
        "Storage.clearCookies" | "Network.clearBrowserCookies" => Kind::ClearsCookies,
        "Target.createBrowserContext" => Kind::CreatesContext,
        "Target.disposeBrowserContext" => Kind::DisposesContext,
        "Target.createTarget" if params.is_some_and(|p| p.get().contains(HELPER_URL)) => {
            Kind::OpensHelperTab
        }
        _ if method.starts_with("Input.") => Kind::Drives,
        _ => Setting::changed_by(method).map_or(Kind::Plain, Kind::Overrides),
    }
}

/// Returns new parameters for a command that needs them. None of this is a guard: it keeps clients
/// from surprising each other, and the sandbox holds whatever they send.
fn edit(method: &str, params: Option<&RawValue>, new_tab_size: Option<&Viewport>) -> Edited {
    let is_edited = matches!(
        method,
        "Target.createBrowserContext" | "Browser.setDownloadBehavior" | "Page.setDownloadBehavior"
    ) || (method == "Target.createTarget" && new_tab_size.is_some());
    let Some(mut params) = is_edited.then(|| fields(params)).flatten() else { return Ok(None) };
    let changes = match (method, new_tab_size) {
        ("Target.createBrowserContext", _) => match params.contains_key("disposeOnDetach") {
            true => vec![],
            false => vec![("disposeOnDetach", json!(true))],
        },
        ("Target.createTarget", Some(size)) => match params.contains_key("width") {
            true => vec![],
            false => vec![("width", json!(size.width)), ("height", json!(size.height))],
        },
        // A client may refuse downloads in a context that it made, but not in the shared one.
        _ if text(&params, "behavior") == "\"deny\"" => {
            match params.contains_key("browserContextId") {
                true => vec![],
                false => {
                    return Err("Downloads can be denied only in a context of the client's own, \
                            since other clients share the default one.");
                }
            }
        }
        _ => vec![("behavior", json!("allowAndName")), ("downloadPath", json!(layout::DOWNLOADS))],
    };
    for (name, value) in changes {
        params.extend(to_raw_value(&value).map(|value| (name.into(), value)));
    }
    Ok(to_raw_value(&params).ok())
}

/// Parses a command's parameters. Returns `None` if their names are not Unicode, which is true of
/// no real command.
fn fields(params: Option<&RawValue>) -> Option<Params> {
    serde_json::from_str(params.map_or("{}", RawValue::get)).ok()
}

fn text<'a>(params: &'a Params, name: &str) -> &'a str {
    params.get(name).map_or("", |value| value.get())
}
