//! Tracks who controls the browser, in which tab, and what they do there.
//!
//! This keeps an agent and a person from getting in each other's way. It is no boundary: a client
//! that may run a script in a page can do there whatever input could.

use std::time::Duration;

use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::Instant;

use super::envelope::CdpId;
use super::tab_list::TabList;
use crate::bounded::shorten;

pub const REFUSAL: &str =
    "human_in_control: a person has taken over this browser; try again when they hand it back";

/// Key presses or wheel events that come closer together than this are reported as one action.
const MERGE_WINDOW: Duration = Duration::from_secs(2);

/// The longest parameters that are read to describe a command.
const MAX_PARAMS: usize = 16 << 10;

/// How long the client that drives a page has to answer its dialog.
pub const GRACE: Duration = Duration::from_secs(5);

/// The service itself gets longer to answer a dialog, because a model has to think first.
pub const SERVICE_GRACE: Duration = Duration::from_secs(120);

/// A person can answer a dialog for as long as they keep control.
pub const PERSON_GRACE: Duration = Duration::MAX;

/// The purpose of a client of the relay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// An external CDP client.
    Client,
    /// The service itself, acting for REST and MCP.
    Service,
    /// The service itself, showing the browser to people and acting for them.
    Screen,
    /// The service itself, reading and writing storage or the clipboard in tabs that no client sees.
    /// This does not count as use of the browser.
    Storage,
    /// The service itself, applying a session's settings to each new page.
    Settings,
    /// A whole session in a shared browser, with a relay of its own.
    SharedContext,
}

/// A description of an agent's action, for the people who watch. It never holds typed text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ActionRecord {
    /// The kind of action, such as `click` or `navigate`.
    pub action: String,
    /// The action's target, such as an element or a URL.
    pub detail: String,
    /// Whether the action came as raw CDP.
    pub is_raw: bool,
    /// The error code, on the second report of an action that has failed.
    pub error: Option<&'static str>,
}

#[derive(Default)]
pub struct Control {
    pub person: watch::Sender<bool>,
    /// Whether a client has sent `Browser.close`.
    pub closing: watch::Sender<bool>,
    /// Whether a command waits for the paused browser.
    pub resume_requested: watch::Sender<bool>,
    /// This channel is marked as changed when a dialog opens or closes.
    pub dialogs: watch::Sender<()>,
    pub tabs: watch::Sender<TabList>,
    observer: Option<Box<dyn Fn(ActionRecord) + Send>>,
    last: Option<(ActionRecord, Instant)>,
}

impl Control {
    pub fn observe(&mut self, observer: Box<dyn Fn(ActionRecord) + Send>) {
        self.observer = Some(observer);
    }

    pub fn has_person(&self) -> bool {
        *self.person.borrow()
    }

    pub fn may_send_input(&self, role: Role) -> bool {
        role == Role::Storage || self.has_person() == (role == Role::Screen)
    }

    /// If this makes `role` the driver of `target`, returns how long it has to answer a dialog
    /// there.
    pub fn set_driver(&mut self, target: CdpId, role: Role) -> Option<Duration> {
        let grace = match role {
            _ if !self.may_send_input(role) => return None,
            Role::Storage | Role::Settings | Role::SharedContext => return None,
            Role::Screen => return Some(PERSON_GRACE),
            Role::Service => SERVICE_GRACE,
            Role::Client => GRACE,
        };
        self.tabs.send_if_modified(|tabs| tabs.activate(target));
        Some(grace)
    }

    pub fn report(&mut self, record: ActionRecord, now: Instant) {
        let continues =
            |(last, at): (ActionRecord, Instant)| last == record && now - at < MERGE_WINDOW;
        let last = self.last.replace((record.clone(), now));
        if !(record.is_raw && record.detail.is_empty() && last.is_some_and(continues)) {
            self.observer.iter().for_each(|observer| observer(record.clone()));
        }
    }
}

/// Returns whether a CDP method is input or navigation.
pub fn is_input(method: &str, params: &str) -> bool {
    if method == "Target.sendMessageToTarget" {
        let text = |json: &str, name: &str| {
            Some(serde_json::from_str::<serde_json::Value>(json).ok()?[name].as_str()?.to_owned())
        };
        let inner = (params.len() <= MAX_PARAMS).then(|| text(&text(params, "message")?, "method"));
        return inner.flatten().is_some_and(|method| is_input(&method, ""));
    }
    (method.starts_with("Input.") && method != "Input.setInterceptDrags")
        || matches!(
            method,
            "DOM.focus"
                | "DOM.scrollIntoViewIfNeeded"
                | "DOM.setFileInputFiles"
                | "Page.bringToFront"
                | "Page.close"
                | "Page.navigate"
                | "Page.navigateToHistoryEntry"
                | "Page.reload"
                | "Page.setDocumentContent"
                | "Page.stopLoading"
                | "Target.activateTarget"
                | "Target.closeTarget"
                | "Target.createTarget"
                | "Target.disposeBrowserContext"
        )
}

impl ActionRecord {
    /// Describes a CDP client's opening of a tab at `url`.
    pub fn opening_tab(url: &str) -> Self {
        Self { action: "navigate".into(), detail: Self::redact_url(url), is_raw: true, error: None }
    }

    pub(super) fn of_command(method: &str, params: &str) -> Option<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Params {
            r#type: String,
            url: String,
            x: f32,
            y: f32,
        }
        let read = (params.len() <= MAX_PARAMS).then(|| serde_json::from_str(params).ok());
        let Params { r#type, url, x, y } = read.flatten().unwrap_or_default();
        let (action, detail) = match (method, r#type.as_str()) {
            ("Page.navigate", _) => ("navigate", Self::redact_url(&url)),
            ("Target.createTarget", _) if url.starts_with("http") => {
                return Some(Self::opening_tab(&url));
            }
            ("Page.navigateToHistoryEntry", _) => ("navigate", "in the history".into()),
            ("Page.reload", _) => ("reload", String::new()),
            ("DOM.setFileInputFiles", _) => ("upload", String::new()),
            ("Input.insertText", _) | (_, "keyDown" | "rawKeyDown") => ("type", String::new()),
            (_, "mousePressed") => ("click", format!("at {x:.0}, {y:.0}")),
            (_, "mouseWheel") => ("scroll", String::new()),
            _ => return None,
        };
        Some(Self { action: action.into(), detail, is_raw: true, error: None })
    }

    /// Returns a URL without the parts that may hold a credential.
    pub(crate) fn redact_url(url: &str) -> String {
        let url = url.split(['?', '#']).next().unwrap_or_default();
        let (start, rest) = url.split_at(url.find("//").map_or(0, |at| at + 2));
        let authority = rest.split('/').next().unwrap_or_default();
        match url.split_once(':') {
            Some((scheme @ ("data" | "javascript"), _)) => format!("{scheme}:…"),
            _ => shorten(
                &[start, &rest[authority.rfind('@').map_or(0, |at| at + 1)..]].concat(),
                200,
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_loses_its_credentials_query_and_content() {
        let urls = ["https://u:p@a.test/@me?token=1#x", "data:text/html,secret", "u:p@a.test/x"];
        assert_eq!(
            urls.map(ActionRecord::redact_url),
            ["https://a.test/@me", "data:…", "a.test/x"]
        );
    }
}
