//! Keeps the latest console messages and requests of the tabs that an agent has used.

use std::collections::VecDeque;

use glovebox_api::page::{ConsoleMessage, NetworkRequest};
use serde_json::Value;

use crate::address::{scrub_addresses, without_credentials};
use crate::bounded::{shorten, text};
use crate::cdp::Event;

const KEPT: usize = 1000;
const MAX_TEXT: usize = 2000;

#[derive(Default)]
pub struct Logs {
    pub console: Ring<ConsoleMessage>,
    pub network: Ring<NetworkRequest>,
}

pub struct Ring<T> {
    entries: VecDeque<T>,
    dropped: u64,
}

impl<T> Default for Ring<T> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), dropped: 0 }
    }
}

impl<T: Clone> Ring<T> {
    pub fn entries(&self) -> (Vec<T>, u64) {
        (self.entries.iter().cloned().collect(), self.dropped)
    }

    fn push(&mut self, entry: T) {
        if self.entries.len() == KEPT {
            self.entries.pop_front();
            self.dropped += 1;
        }
        self.entries.push_back(entry);
    }
}

impl Logs {
    pub fn on_event(&mut self, Event { method, params, .. }: &Event) {
        match method.as_str() {
            "Runtime.consoleAPICalled" => {
                let words: Vec<_> =
                    params["args"].as_array().into_iter().flatten().take(50).map(show).collect();
                self.log(
                    &params["type"],
                    &words.join(" "),
                    &params["stackTrace"]["callFrames"][0]["url"],
                );
            }
            "Runtime.exceptionThrown" => {
                let details = &params["exceptionDetails"];
                let thrown =
                    format!("{} {}", text(&details["text"], MAX_TEXT), show(&details["exception"]));
                self.log(&"error".into(), thrown.trim(), &details["url"]);
            }
            "Log.entryAdded" => {
                let entry = &params["entry"];
                self.log(&entry["level"], &text(&entry["text"], MAX_TEXT), &entry["url"]);
            }
            "Network.requestWillBeSent" => {
                self.update(params, |earlier| earlier.status = status(&params["redirectResponse"]));
                self.network.push(NetworkRequest {
                    method: text(&params["request"]["method"], 20),
                    url: address(&params["request"]["url"]),
                    r#type: text(&params["type"], 20),
                    status: None,
                    error: None,
                    is_since_navigation: true,
                    id: text(&params["requestId"], 128),
                });
            }
            "Network.responseReceived" => {
                self.update(params, |request| request.status = status(&params["response"]))
            }
            "Network.loadingFailed" => {
                self.update(params, |request| {
                    request.error = Some(text(&params["errorText"], 200))
                });
            }
            _ => {}
        }
    }

    /// Marks all entries so far as older than a tab's latest navigation.
    pub fn begin_navigation(&mut self) {
        self.console.entries.iter_mut().for_each(|message| message.is_since_navigation = false);
        self.network.entries.iter_mut().for_each(|request| request.is_since_navigation = false);
    }

    fn log(&mut self, level: &Value, message: &str, url: &Value) {
        let level = match level.as_str() {
            Some("error" | "assert") => "error",
            Some("warning") => "warning",
            Some("debug" | "verbose") => "debug",
            _ => "info",
        };
        self.console.push(ConsoleMessage {
            level,
            text: shorten(&scrub_addresses(message), MAX_TEXT),
            url: address(url),
            is_since_navigation: true,
        });
    }

    fn update(&mut self, params: &Value, change: impl FnOnce(&mut NetworkRequest)) {
        self.network
            .entries
            .iter_mut()
            .rfind(|request| params["requestId"] == *request.id)
            .map(change);
    }
}

fn address(url: &Value) -> String {
    without_credentials(&text(url, MAX_TEXT))
}

fn status(response: &Value) -> Option<u16> {
    response["status"].as_u64()?.try_into().ok()
}

/// Returns a value as a console would show it.
pub fn show(object: &Value) -> String {
    let property =
        |one: &Value| format!("{}: {}", text(&one["name"], 100), text(&one["value"], 100));
    match (&object["value"], object["preview"]["properties"].as_array()) {
        (Value::String(words), _) => shorten(words, MAX_TEXT),
        (_, Some(properties)) if object["subtype"].is_null() || object["subtype"] == "array" => {
            format!(
                "{{{}}}",
                properties.iter().take(20).map(property).collect::<Vec<_>>().join(", ")
            )
        }
        _ if object["description"].is_string() => text(&object["description"], MAX_TEXT),
        _ if object["type"] == "undefined" => "undefined".into(),
        _ if object.is_null() => String::new(),
        (other, _) => shorten(&other.to_string(), MAX_TEXT),
    }
}
