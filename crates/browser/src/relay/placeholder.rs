//! Answers Playwright for a blank tab that does not exist yet.
//!
//! Playwright attaches to every tab when it connects, and waits until each has answered a dozen
//! commands. A blank tab's answers to those are always the same. The commands are kept, and are sent to
//! the real tab if that is ever opened. Any other command needs the real tab.

use serde_json::{Value, json};

use super::command::Command;
use super::envelope::CdpId;

/// These commands change settings, and have an empty result and no event.
const SILENT: [&str; 10] = [
    "Emulation.setEmulatedMedia",
    "Emulation.setFocusEmulationEnabled",
    "Inspector.enable",
    "Log.enable",
    "Network.enable",
    "Page.enable",
    "Page.setFontFamilies",
    "Page.setInterceptFileChooserDialog",
    "Runtime.runIfWaitingForDebugger",
    "Target.setAutoAttach",
];

const LIFECYCLE: [&str; 5] =
    ["commit", "DOMContentLoaded", "load", "networkAlmostIdle", "networkIdle"];

/// A new renderer numbers its JavaScript contexts from 1.
const MAIN_WORLD: u32 = 1;
pub const ISOLATED_WORLD: u32 = 2;

const MAX_PARAMS_BYTES: usize = 4 << 10;

/// One client's session with the tab.
pub struct Placeholder {
    /// The client's own session, which has attached to the tab.
    pub parent: CdpId,
    pub session: CdpId,
    tab: CdpId,
    loader: CdpId,
    /// The commands that have been answered, in order.
    pub answered: Vec<Answered>,
}

#[derive(Clone)]
pub struct Answered {
    pub method: String,
    pub params: Value,
}

impl Placeholder {
    pub fn new(parent: CdpId, tab: CdpId) -> Self {
        Self {
            parent,
            session: CdpId::random(),
            tab,
            loader: CdpId::random(),
            answered: Vec::new(),
        }
    }

    /// Returns whether a command of a browser's session is the one with which Playwright finds tabs.
    pub fn is_wanted_by(command: &Command) -> bool {
        let all = json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true});
        command.method() == "Target.setAutoAttach" && params_of(command) == Some(all)
    }

    /// Returns the event that announces the tab, which is in the default `context`.
    pub fn attached(&self, context: CdpId) -> String {
        let target = json!({
            "targetId": self.tab.as_str(),
            "type": "page",
            "title": "about:blank",
            "url": "about:blank",
            "attached": true,
            "canAccessOpener": false,
            "browserContextId": context.as_str(),
        });
        let session = self.session.as_str();
        let params = format!(
            r#"{{"sessionId":"{session}","targetInfo":{target},"waitingForDebugger":false}}"#
        );
        event("Target.attachedToTarget", &params, self.parent)
    }

    /// Returns whether the command, sent in `session`, ends this session.
    pub fn is_ended_by(&self, session: CdpId, command: &Command) -> bool {
        session == self.parent
            && command.method() == "Target.detachFromTarget"
            && command.param("sessionId").as_deref() == Some(self.session.as_str())
    }

    /// Returns the messages that answer such a command, whose wire id is `id`.
    pub fn detached(&self, id: i32) -> Vec<String> {
        let session = self.session.as_str();
        let params = format!(r#"{{"sessionId":"{session}","targetId":"{}"}}"#, self.tab.as_str());
        vec![
            event("Target.detachedFromTarget", &params, self.parent),
            reply(id, &json!({}), self.parent),
        ]
    }

    /// Each command is answered at most once, and only as Playwright sends it.
    pub fn can_answer(&self, command: &Command) -> bool {
        let has = |method: &str| self.answered.iter().any(|one| one.method == method);
        let Some(params) = params_of(command).filter(|_| !has(command.method())) else {
            return false;
        };
        match command.method() {
            "Page.getFrameTree" => true,
            "Page.setLifecycleEventsEnabled" => params["enabled"] == true,
            "Runtime.enable" => has("Page.getFrameTree") && has("Page.setLifecycleEventsEnabled"),
            "Page.addScriptToEvaluateOnNewDocument" => {
                params["source"] == "" && params["runImmediately"] != true
            }
            "Page.createIsolatedWorld" => {
                has("Runtime.enable") && params["frameId"] == self.tab.as_str()
            }
            method => SILENT.contains(&method),
        }
    }

    /// Returns the events and the reply for a command that it [can answer](Self::can_answer).
    pub fn answer(&mut self, id: i32, command: &Command) -> Vec<String> {
        let params = params_of(command).unwrap_or_default();
        let mut messages = Vec::new();
        let mut result = json!({});
        match command.method() {
            "Page.getFrameTree" => result["frameTree"]["frame"] = self.frame(),
            "Page.setLifecycleEventsEnabled" => {
                messages.extend(LIFECYCLE.map(|name| self.lifecycle_event(name)));
            }
            "Runtime.enable" => messages.push(self.world_created(MAIN_WORLD, "")),
            "Page.addScriptToEvaluateOnNewDocument" => result["identifier"] = "1".into(),
            "Page.createIsolatedWorld" => {
                let name = params["worldName"].as_str().unwrap_or_default();
                messages.push(self.world_created(ISOLATED_WORLD, name));
                result["executionContextId"] = ISOLATED_WORLD.into();
            }
            _ => {}
        }
        messages.push(reply(id, &result, self.session));
        self.answered.push(Answered { method: command.method().into(), params });
        messages
    }

    fn frame(&self) -> Value {
        json!({
            "id": self.tab.as_str(),
            "loaderId": self.loader.as_str(),
            "url": "about:blank",
            "domainAndRegistry": "",
            "securityOrigin": "://",
            "mimeType": "text/html",
            "secureContextType": "InsecureScheme",
            "crossOriginIsolatedContextType": "NotIsolated",
            "gatedAPIFeatures": [],
        })
    }

    fn lifecycle_event(&self, name: &str) -> String {
        let frame = self.tab.as_str();
        let params = json!({"frameId": frame, "loaderId": self.loader.as_str(), "name": name, "timestamp": 0});
        event("Page.lifecycleEvent", &params.to_string(), self.session)
    }

    fn world_created(&self, id: u32, name: &str) -> String {
        let is_default = id == MAIN_WORLD;
        let kind = if is_default { "default" } else { "isolated" };
        let context = json!({
            "id": id,
            "origin": "://",
            "name": name,
            "uniqueId": format!("0.{id}"),
            "auxData": {"isDefault": is_default, "type": kind, "frameId": self.tab.as_str()},
        });
        let params = json!({"context": context}).to_string();
        event("Runtime.executionContextCreated", &params, self.session)
    }
}

fn params_of(command: &Command) -> Option<Value> {
    let params = Some(command.params()).filter(|params| params.len() <= MAX_PARAMS_BYTES)?;
    serde_json::from_str(params).ok()
}

/// The router reads a message's keys in the order that Chromium writes them.
fn event(method: &str, params: &str, session: CdpId) -> String {
    format!(r#"{{"method":"{method}","params":{params},"sessionId":"{}"}}"#, session.as_str())
}

fn reply(id: i32, result: &Value, session: CdpId) -> String {
    format!(r#"{{"id":{id},"result":{result},"sessionId":"{}"}}"#, session.as_str())
}
