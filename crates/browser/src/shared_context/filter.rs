//! Makes one context look like the default one, and hides those of other sessions. It has no I/O.
//!
//! This keeps sessions from getting in each other's way. It is no boundary.

use std::collections::{HashMap, HashSet, VecDeque};
use std::net::SocketAddrV4;

use bytes::{Bytes, BytesMut};
use glovebox_protocol::layout::ProxyAddress;
use serde_json::{Value, json};

use super::ContextConfig;
use crate::bounded::text;
use crate::relay::envelope::{self, Head};

/// The most of each kind of id that is remembered, and the most download events that are held.
const MAX_IDS: usize = 65_536;
const MAX_HELD: usize = 256;
const MAX_ID: usize = 64;

/// A message that is longer than this is not about targets, and is not parsed.
const MAX_READ: usize = 8 << 20;

/// The id of the filter's own commands. Those of the relay above it have ten digits.
const OWN_ID: i32 = 1;

/// Without a context, these methods mean the default one. Only browser-level sessions may name a
/// context for the cookie methods.
const COOKIE_METHODS: [&str; 3] =
    ["Storage.clearCookies", "Storage.getCookies", "Storage.setCookies"];
const CONTEXT_METHODS: [&str; 6] = [
    "Browser.cancelDownload",
    "Browser.grantPermissions",
    "Browser.resetPermissions",
    "Browser.setDownloadBehavior",
    "Browser.setPermission",
    "Target.createTarget",
];

pub struct Filter {
    config: ContextConfig,
    default: String,
    /// The contexts that the session's clients have created.
    contexts: HashSet<String>,
    targets: HashSet<String>,
    downloads: HashSet<String>,
    browser_sessions: HashSet<String>,
    /// The CDP sessions in other sessions' targets, which are being detached.
    foreign_sessions: HashSet<String>,
    /// The start events of downloads from frames that may belong to any session.
    held: VecDeque<(String, BytesMut)>,
    /// The methods of the commands whose answers matter.
    awaited: HashMap<i32, &'static str>,
}

/// What becomes of a message from the browser.
#[derive(Debug, PartialEq)]
pub enum Routing {
    /// These messages go to the session.
    Pass(Vec<BytesMut>),
    /// These commands go back to the browser.
    Answer(Vec<String>),
}

const DROP: Routing = Routing::Pass(Vec::new());

pub fn set_proxy(options: &mut Value, config: &ContextConfig) {
    // The session's own relay has already given a context with a proxy that proxy's number.
    let given = options["proxyServer"].as_str().and_then(|text| text.parse::<SocketAddrV4>().ok());
    let address = given.map_or(ProxyAddress::DEFAULT, |given| (*given.ip()).into());
    options["proxyServer"] =
        ProxyAddress { session: config.number, ..address }.proxy_server().into();
    options["proxyBypassList"] = "<-loopback>".into();
}

impl Filter {
    pub fn new(default: String, config: ContextConfig) -> Self {
        Self {
            config,
            default,
            contexts: HashSet::new(),
            targets: HashSet::new(),
            downloads: HashSet::new(),
            browser_sessions: HashSet::new(),
            foreign_sessions: HashSet::new(),
            held: VecDeque::new(),
            awaited: HashMap::new(),
        }
    }

    pub fn contexts(&self) -> Vec<String> {
        self.contexts.iter().chain([&self.default]).cloned().collect()
    }

    /// Rewrites a command for this session's context. `message` is as a relay writes it: the id,
    /// the method, and an object of parameters.
    pub fn command(&mut self, mut message: BytesMut) -> Bytes {
        let named = |method: &&str| {
            let name =
                message.get(WIRE_METHOD..).and_then(|rest| rest.strip_prefix(method.as_bytes()));
            name.is_some_and(|rest| rest.starts_with(b"\""))
        };
        let others = [
            "DOM.setFileInputFiles",
            "Target.createBrowserContext",
            "Target.getBrowserContexts",
            "Target.getTargets",
        ];
        let method = COOKIE_METHODS.into_iter().chain(CONTEXT_METHODS).chain(others).find(named);
        let Some((method, Ok(mut command))) =
            method.map(|method| (method, crate::json::parse::<Value>(&mut message)))
        else {
            return message.freeze();
        };
        let is_browsers = command["sessionId"]
            .as_str()
            .is_none_or(|session| self.browser_sessions.contains(session));
        if method.starts_with("Target.")
            && method != "Target.createTarget"
            && self.awaited.len() < MAX_IDS
        {
            self.awaited.extend(command["id"].as_i64().map(|id| (id as i32, method)));
        }
        let params = &mut command["params"];
        if CONTEXT_METHODS.contains(&method) || (is_browsers && COOKIE_METHODS.contains(&method)) {
            match &mut params["browserContextId"] {
                context @ Value::Null => *context = self.default.as_str().into(),
                context if !self.owns(context) => *context = "another session's".into(),
                _ => {}
            }
        }
        let paths = match method {
            "Target.createBrowserContext" => {
                set_proxy(params, &self.config);
                &mut [][..]
            }
            "Browser.setDownloadBehavior" => {
                params.get_mut("downloadPath").map(std::slice::from_mut).unwrap_or_default()
            }
            "DOM.setFileInputFiles" => {
                params["files"].as_array_mut().map(Vec::as_mut_slice).unwrap_or_default()
            }
            _ => &mut [],
        };
        for path in paths {
            *path = self.config.relocate(path.as_str().unwrap_or_default()).into();
        }
        command.to_string().into()
    }

    pub fn message(&mut self, message: BytesMut) -> Routing {
        match envelope::head(&message) {
            Some(Head::Reply(OWN_ID)) => DROP,
            Some(Head::Reply(id)) => match self.awaited.remove(&id) {
                Some(method) => Routing::Pass(vec![self.reply(id, method, message)]),
                None => Routing::Pass(vec![message]),
            },
            Some(Head::Event(method))
                if method.starts_with(b"Target.") || method.starts_with(b"Browser.download") =>
            {
                self.event(message)
            }
            _ => Routing::Pass(vec![message]),
        }
    }

    fn owns(&self, context: &Value) -> bool {
        context.as_str().is_some_and(|id| id == self.default || self.contexts.contains(id))
    }

    /// The browser's own target is in no context.
    fn shows(&self, target: &Value) -> bool {
        target["type"] == "browser" || self.owns(&target["browserContextId"])
    }

    fn reply(&mut self, id: i32, method: &str, mut message: BytesMut) -> BytesMut {
        let Some(mut result) = read(&mut message).get_mut("result").map(Value::take) else {
            return message;
        };
        match method {
            "Target.createBrowserContext" => {
                remember(&mut self.contexts, &result["browserContextId"])
            }
            "Target.getBrowserContexts" => {
                let all = result["browserContextIds"].as_array().into_iter().flatten();
                let made: Vec<_> =
                    all.filter(|id| self.owns(id) && **id != *self.default).collect();
                result =
                    json!({"browserContextIds": made, "defaultBrowserContextId": self.default});
            }
            _ => {
                let all = result["targetInfos"].as_array().into_iter().flatten();
                result = json!({"targetInfos": all.filter(|target| self.shows(target)).collect::<Vec<_>>()});
            }
        }
        let session =
            envelope::session(&message).map(|id| format!(",\"sessionId\":\"{}\"", id.as_str()));
        format!("{{\"id\":{id},\"result\":{result}{}}}", session.unwrap_or_default())
            .as_str()
            .into()
    }

    fn event(&mut self, mut message: BytesMut) -> Routing {
        let event = read(&mut message);
        let id = |name: &str| text(&event["params"][name], MAX_ID);
        let params = &event["params"];
        let target = &params["targetInfo"];
        let mut earlier = Vec::new();
        let is_shown = match event["method"].as_str().unwrap_or_default() {
            "Target.attachedToTarget" if !self.shows(target) => return self.detach_foreign(&event),
            "Target.attachedToTarget" if target["type"] == "browser" => {
                remember(&mut self.browser_sessions, &params["sessionId"]);
                true
            }
            "Target.attachedToTarget" | "Target.targetCreated" | "Target.targetInfoChanged" => self
                .shows(target)
                .then(|| remember(&mut self.targets, &target["targetId"]))
                .is_some(),
            "Target.detachedFromTarget" => {
                self.browser_sessions.remove(&id("sessionId"));
                !self.foreign_sessions.remove(&id("sessionId"))
            }
            "Target.targetDestroyed" | "Target.targetCrashed" => {
                self.targets.contains(&id("targetId"))
            }
            "Browser.downloadWillBegin" if self.targets.contains(&id("frameId")) => {
                remember(&mut self.downloads, &params["guid"]);
                true
            }
            "Browser.downloadWillBegin" => {
                self.held.push_back((id("guid"), message));
                self.held.drain(..self.held.len().saturating_sub(MAX_HELD));
                return DROP;
            }
            "Browser.downloadProgress" => {
                let folder = format!("{}/", self.config.home);
                let is_in_folder =
                    params["filePath"].as_str().is_some_and(|path| path.starts_with(&folder));
                if is_in_folder {
                    let (begun, rest): (VecDeque<_>, _) =
                        self.held.drain(..).partition(|(guid, _)| *guid == id("guid"));
                    self.held = rest;
                    earlier.extend(begun.into_iter().map(|(_, message)| message));
                }
                is_in_folder || self.downloads.contains(&id("guid"))
            }
            _ => true,
        };
        earlier.extend(is_shown.then_some(message));
        Routing::Pass(earlier)
    }

    /// A client that attaches to every new page would hold up those of other sessions.
    fn detach_foreign(&mut self, event: &Value) -> Routing {
        let foreign = &event["params"]["sessionId"];
        let parent = &event["sessionId"];
        remember(&mut self.foreign_sessions, foreign);
        let commands = [
            json!({"id": OWN_ID, "method": "Runtime.runIfWaitingForDebugger", "sessionId": foreign}),
            json!({"id": OWN_ID, "method": "Target.detachFromTarget", "params": {"sessionId": foreign}, "sessionId": parent}),
        ];
        Routing::Answer(commands.iter().map(Value::to_string).collect())
    }
}

/// Where the name of the method starts in a command that a relay has written.
const WIRE_METHOD: usize = r#"{"id":0000000000,"method":""#.len();

fn read(message: &mut [u8]) -> Value {
    (message.len() <= MAX_READ)
        .then(|| crate::json::parse(message).ok())
        .flatten()
        .unwrap_or_default()
}

fn remember(ids: &mut HashSet<String>, id: &Value) {
    if ids.len() < MAX_IDS {
        ids.insert(text(id, MAX_ID));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter() -> Filter {
        Filter::new("MINE".into(), ContextConfig { number: 7, home: "/home/agent/7".into() })
    }

    fn sent(filter: &mut Filter, method: &str, params: Value) -> Value {
        let wire = format!(r#"{{"id":1000000000,"method":"{method}","params":{params}}}"#);
        serde_json::from_slice::<Value>(&filter.command(wire.as_str().into())).unwrap()["params"]
            .take()
    }

    fn passed(filter: &mut Filter, method: &str, params: Value) -> usize {
        match filter
            .message(json!({"method": method, "params": params}).to_string().as_str().into())
        {
            Routing::Pass(messages) => messages.len(),
            Routing::Answer(commands) => panic!("it was answered with {commands:?}"),
        }
    }

    #[test]
    fn commands_get_the_sessions_context_proxy_and_folder() {
        let filter = &mut filter();
        assert_eq!(
            sent(filter, "Storage.getCookies", json!({})),
            json!({"browserContextId": "MINE"})
        );
        assert_ne!(
            sent(filter, "Storage.getCookies", json!({"browserContextId": "OTHER"}))["browserContextId"],
            "OTHER"
        );
        assert_eq!(
            sent(filter, "Target.createBrowserContext", json!({}))["proxyServer"],
            "127.0.0.7:3128"
        );
        let files =
            sent(filter, "DOM.setFileInputFiles", json!({"files": ["/home/agent/files/a"]}));
        assert_eq!(files["files"][0], "/home/agent/7/files/a");
    }

    #[test]
    fn a_download_from_an_unknown_frame_is_told_only_once_it_is_in_the_sessions_folder() {
        let filter = &mut filter();
        for (guid, path, told) in
            [("a", "/home/agent/70/downloads/a", 0), ("b", "/home/agent/7/downloads/b", 2)]
        {
            assert_eq!(
                passed(filter, "Browser.downloadWillBegin", json!({"guid": guid, "frameId": "F"})),
                0
            );
            assert_eq!(passed(filter, "Browser.downloadProgress", json!({"guid": guid})), 0);
            assert_eq!(
                passed(filter, "Browser.downloadProgress", json!({"guid": guid, "filePath": path})),
                told
            );
        }
    }
}
