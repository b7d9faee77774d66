//! Reads the browser's events into news of a bounded size, and hands frames to the audience.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::Audience;
use super::hands::{Place, WORLD};
use super::model::{Choice, Notice};
use crate::bounded::{shorten, text};
use crate::link::Event;

pub const MAX_ID: usize = 64;

/// The longest report of `assist.js`, which has room for the longest list that it sends.
const MAX_REPORT: usize = 8 << 20;
const MAX_OPTIONS: usize = 5000;
const MAX_LABEL: usize = 200;
const MAX_COPIED: usize = 200_000;

pub enum Heard {
    /// A frame, which is new unless it is the same as the one before.
    Frame {
        session: String,
        run: i64,
        page_size: (f64, f64),
        is_new: bool,
    },
    /// The tabs, or the history of the one that is shown, may have changed.
    Moved,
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
    /// `assist.js` has a new place to run.
    World(Place),
    Cursor(String),
    /// With the world that reported it, or the input that opened the chooser.
    Notice(Notice, Place),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Report {
    Select { options: Vec<Choice>, left_out: u32 },
    Copied(String),
    Cursor(String),
}

pub struct Ear {
    audience: Arc<dyn Audience>,
    last_frame: String,
}

impl Ear {
    pub fn new(audience: Arc<dyn Audience>) -> Self {
        Self { audience, last_frame: String::new() }
    }

    pub fn hear(&mut self, Event { method, mut params, session }: Event) -> Option<Heard> {
        let session = shorten(&session, MAX_ID);
        let place = |id: &Value| Some(Place { session: session.clone(), id: id.as_i64()? });
        Some(match method.as_str() {
            "Page.screencastFrame" => self.frame(session, params.take()),
            "Target.targetCreated" | "Target.targetDestroyed" | "Target.targetInfoChanged" => {
                Heard::Moved
            }
            "Page.frameNavigated" | "Page.navigatedWithinDocument" => Heard::Moved,
            "Page.frameStartedLoading" | "Page.frameStoppedLoading" => Heard::Loading {
                frame: text(&params["frameId"], MAX_ID),
                is_loading: method == "Page.frameStartedLoading",
            },
            "Inspector.targetCrashed" => Heard::Crashed { session, has_crashed: true },
            "Inspector.targetReloadedAfterCrash" => Heard::Crashed { session, has_crashed: false },

            "Target.attachedToTarget" if params["targetInfo"]["type"] == "iframe" => {
                Heard::FrameSession(text(&params["sessionId"], MAX_ID))
            }
            "Runtime.executionContextCreated" if params["context"]["name"] == WORLD => {
                Heard::World(place(&params["context"]["id"])?)
            }
            "Page.fileChooserOpened" => {
                let multiple = params["mode"] == "selectMultiple";
                Heard::Notice(Notice::FileChooser { multiple }, place(&params["backendNodeId"])?)
            }
            "Runtime.bindingCalled" => {
                report(params["payload"].as_str()?, place(&params["executionContextId"])?)?
            }
            _ => return None,
        })
    }

    fn frame(&mut self, session: String, mut params: Value) -> Heard {
        let data = match params.get_mut("data").map(Value::take) {
            Some(Value::String(data)) => data,
            _ => "?".into(),
        };
        let is_new = data != self.last_frame;
        if is_new {
            let max_bytes = self.audience.limits().1;
            self.audience.show(super::decode(&data, max_bytes));
            self.last_frame = if data.len() < max_bytes { data } else { String::new() };
        }
        let side = |name: &str| params["metadata"][name].as_f64().unwrap_or(0.0).clamp(0.0, 1e5);
        let run = params["sessionId"].as_i64().unwrap_or(0);
        Heard::Frame {
            session,
            run,
            page_size: (side("deviceWidth"), side("deviceHeight")),
            is_new,
        }
    }
}

fn report(json: &str, world: Place) -> Option<Heard> {
    let notice =
        match serde_json::from_str(Some(json).filter(|json| json.len() <= MAX_REPORT)?).ok()? {
            Report::Cursor(shape) => return Some(Heard::Cursor(shorten(&shape, 20))),
            Report::Copied(text) => {
                let truncated = text.encode_utf16().count() > MAX_COPIED;
                Notice::Copied { text: text.chars().take(MAX_COPIED).collect(), truncated }
            }
            Report::Select { options, left_out } => {
                let bounded = |Choice { label, group, disabled, selected }| {
                    let (label, group) = (shorten(&label, MAX_LABEL), shorten(&group, MAX_LABEL));
                    Choice { label, group, disabled, selected }
                };
                let options = options.into_iter().take(MAX_OPTIONS).map(bounded).collect();
                Notice::Select { options, left_out }
            }
        };
    Some(Heard::Notice(notice, world))
}
