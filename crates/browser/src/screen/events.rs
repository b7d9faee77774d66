//! Parses the browser's events into values of a bounded size, and passes frames to the sink.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::input::{RemoteRef, WORLD};
use super::model::{Notice, SelectOption};
use super::{FrameSink, PageSize};
use crate::bounded::{shorten, text};
use crate::cdp::Event;

pub const MAX_ID: usize = 64;

/// The longest report of `assist.js`, which has room for the longest list that it sends.
const MAX_REPORT: usize = 8 << 20;
const MAX_OPTIONS: usize = 5000;
const MAX_LABEL: usize = 200;
const MAX_COPIED: usize = 200_000;

pub enum ScreenEvent {
    /// A frame has arrived. It is new unless it is the same as the one before.
    Frame {
        session: String,
        run: i64,
        page_size: PageSize,
        is_new: bool,
    },
    /// The tabs, or the history of the one that is shown, may have changed.
    TabsChanged,
    Loading {
        frame: String,
        is_loading: bool,
    },
    Crashed {
        session: String,
        has_crashed: bool,
    },

    /// A frame with a process of its own is attached as this session.
    FrameSession(String),
    /// `assist.js` has started in a new execution context.
    World(RemoteRef),
    Cursor(String),
    /// A notice, with the world that reported it, or the input that opened the chooser.
    Notice(Notice, RemoteRef),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Report {
    Select { options: Vec<SelectOption>, left_out: u32 },
    Copied(String),
    Cursor(String),
}

pub struct EventParser {
    sink: Arc<dyn FrameSink>,
    last_frame: String,
}

impl EventParser {
    pub fn new(sink: Arc<dyn FrameSink>) -> Self {
        Self { sink, last_frame: String::new() }
    }

    pub fn parse(&mut self, Event { method, mut params, session }: Event) -> Option<ScreenEvent> {
        let session = shorten(&session, MAX_ID);
        let remote = |id: &Value| Some(RemoteRef { session: session.clone(), id: id.as_i64()? });
        Some(match method.as_str() {
            "Page.screencastFrame" => self.frame(session, params.take()),
            "Target.targetCreated" | "Target.targetDestroyed" | "Target.targetInfoChanged" => {
                ScreenEvent::TabsChanged
            }
            "Page.frameNavigated" | "Page.navigatedWithinDocument" => ScreenEvent::TabsChanged,
            "Page.frameStartedLoading" | "Page.frameStoppedLoading" => ScreenEvent::Loading {
                frame: text(&params["frameId"], MAX_ID),
                is_loading: method == "Page.frameStartedLoading",
            },
            "Inspector.targetCrashed" => ScreenEvent::Crashed { session, has_crashed: true },
            "Inspector.targetReloadedAfterCrash" => {
                ScreenEvent::Crashed { session, has_crashed: false }
            }

            "Target.attachedToTarget" if params["targetInfo"]["type"] == "iframe" => {
                ScreenEvent::FrameSession(text(&params["sessionId"], MAX_ID))
            }
            "Runtime.executionContextCreated" if params["context"]["name"] == WORLD => {
                ScreenEvent::World(remote(&params["context"]["id"])?)
            }
            "Page.fileChooserOpened" => {
                let multiple = params["mode"] == "selectMultiple";
                ScreenEvent::Notice(
                    Notice::FileChooser { multiple },
                    remote(&params["backendNodeId"])?,
                )
            }
            "Runtime.bindingCalled" => {
                report(params["payload"].as_str()?, remote(&params["executionContextId"])?)?
            }
            _ => return None,
        })
    }

    fn frame(&mut self, session: String, mut params: Value) -> ScreenEvent {
        let data = match params.get_mut("data").map(Value::take) {
            Some(Value::String(data)) => data,
            _ => "?".into(),
        };
        let is_new = data != self.last_frame;
        if is_new {
            let max_bytes = self.sink.max_bytes();
            self.sink.submit(super::decode(&data, max_bytes));
            self.last_frame = if data.len() < max_bytes { data } else { String::new() };
        }
        let side = |name: &str| params["metadata"][name].as_f64().unwrap_or(0.0).clamp(0.0, 1e5);
        let run = params["sessionId"].as_i64().unwrap_or(0);
        ScreenEvent::Frame {
            session,
            run,
            page_size: PageSize { width: side("deviceWidth"), height: side("deviceHeight") },
            is_new,
        }
    }
}

fn report(json: &str, world: RemoteRef) -> Option<ScreenEvent> {
    let notice =
        match serde_json::from_str(Some(json).filter(|json| json.len() <= MAX_REPORT)?).ok()? {
            Report::Cursor(shape) => return Some(ScreenEvent::Cursor(shorten(&shape, 20))),
            Report::Copied(text) => {
                let truncated = text.encode_utf16().count() > MAX_COPIED;
                Notice::Copied { text: text.chars().take(MAX_COPIED).collect(), truncated }
            }
            Report::Select { options, left_out } => {
                let bounded = |SelectOption { label, group, disabled, selected }| {
                    let label = shorten(&label, MAX_LABEL);
                    let group = shorten(&group, MAX_LABEL);
                    SelectOption { label, group, disabled, selected }
                };
                let options = options.into_iter().take(MAX_OPTIONS).map(bounded).collect();
                Notice::Select { options, left_out }
            }
        };
    Some(ScreenEvent::Notice(notice, world))
}
