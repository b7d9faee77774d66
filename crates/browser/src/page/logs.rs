//! Keeps the latest console messages of the tabs that an agent has used.

use std::collections::VecDeque;

use glovebox_api::page::ConsoleMessage;
use serde_json::Value;

use crate::address::{scrub_addresses, without_credentials};
use crate::bounded::{shorten, text};
use crate::cdp::Event;

const KEPT: usize = 1000;
const MAX_TEXT: usize = 2000;

#[derive(Default)]
pub struct Console {
    messages: VecDeque<ConsoleMessage>,
    dropped: u64,
}

impl Console {
    /// Returns the messages, oldest first, and how many older ones were let go.
    pub fn entries(&self) -> (Vec<ConsoleMessage>, u64) {
        (self.messages.iter().cloned().collect(), self.dropped)
    }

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
            _ => {}
        }
    }

    /// Marks all messages so far as older than a tab's latest navigation.
    pub fn begin_navigation(&mut self) {
        self.messages.iter_mut().for_each(|message| message.is_since_navigation = false);
    }

    fn log(&mut self, level: &Value, message: &str, url: &Value) {
        let level = match level.as_str() {
            Some("error" | "assert") => "error",
            Some("warning") => "warning",
            Some("debug" | "verbose") => "debug",
            _ => "info",
        };
        if self.messages.len() == KEPT {
            self.messages.pop_front();
            self.dropped += 1;
        }
        self.messages.push_back(ConsoleMessage {
            level,
            text: shorten(&scrub_addresses(message), MAX_TEXT),
            url: without_credentials(&text(url, MAX_TEXT)),
            is_since_navigation: true,
        });
    }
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
