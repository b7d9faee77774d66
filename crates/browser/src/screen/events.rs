//! Parses the browser's events into values of a bounded size, and passes frames to the sink.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::controlled_tab::WORLD;
use super::login::HeldRequest;
use super::model::{Field, Notice, Picker, SelectOption};
use super::{FrameSink, PageSize};
use crate::bounded::{shorten, text};
use crate::cdp::Event;

pub const MAX_ID: usize = 64;

/// The longest report of `assist.js`, which has room for the longest list that it sends.
const MAX_REPORT: usize = 8 << 20;
const MAX_OPTIONS: usize = 5000;
const MAX_LABEL: usize = 200;
const MAX_SUGGESTIONS: usize = 100;
const MAX_SUGGESTED_VALUE: usize = 2000;
pub const MAX_COPIED: usize = 200_000;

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
    Crashed {
        session: String,
        has_crashed: bool,
    },
    /// An event of a tab that a person controls has come from `session`.
    Controlled {
        session: String,
        event: TabEvent,
    },
}

pub enum TabEvent {
    Loading {
        frame: String,
        is_loading: bool,
    },
    /// A frame with a process of its own is attached as this session.
    FrameSession(String),
    /// `assist.js` has started in this execution context.
    World(i64),
    /// `assist.js` has sent a report from the execution context `world`.
    Report {
        world: i64,
        report: Report,
    },
    FileChooser {
        node: i64,
        multiple: bool,
    },
    RequestPaused(HeldRequest),
    LoginRequired {
        request: HeldRequest,
        origin: String,
    },
}

/// What `assist.js` sends.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    Select {
        options: Vec<SelectOption>,
        left_out: u32,
    },
    /// With `is_open`, Chromium has opened its own picker, which the video does not show.
    Picker {
        picker: Picker,
        is_open: bool,
    },
    Field(Option<Field>),
    Copied(String),
    ClipboardChanged,
    /// The tab's page has the status 401. With `is_error_page`, it is Chromium's own.
    Unauthorized {
        is_error_page: bool,
    },
    Cursor(String),
}

impl ScreenEvent {
    /// Returns whether the browser waits for an answer to this event.
    pub fn needs_answer(&self) -> bool {
        use TabEvent::{LoginRequired, RequestPaused};
        matches!(
            self,
            Self::Frame { .. }
                | Self::Controlled { event: RequestPaused(_) | LoginRequired { .. }, .. }
        )
    }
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
        Some(match method.as_str() {
            "Page.screencastFrame" => self.frame(session, params.take()),
            "Target.targetCreated" | "Target.targetDestroyed" | "Target.targetInfoChanged" => {
                ScreenEvent::TabsChanged
            }
            "Page.frameNavigated" | "Page.navigatedWithinDocument" => ScreenEvent::TabsChanged,
            "Inspector.targetCrashed" => ScreenEvent::Crashed { session, has_crashed: true },
            "Inspector.targetReloadedAfterCrash" => {
                ScreenEvent::Crashed { session, has_crashed: false }
            }
            _ => ScreenEvent::Controlled { event: tab_event(&method, &params, &session)?, session },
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

fn tab_event(method: &str, params: &Value, session: &str) -> Option<TabEvent> {
    let request = || HeldRequest {
        session: session.into(),
        id: text(&params["requestId"], MAX_ID),
        frame: text(&params["frameId"], MAX_ID),
    };
    Some(match method {
        "Page.frameStartedLoading" | "Page.frameStoppedLoading" => TabEvent::Loading {
            frame: text(&params["frameId"], MAX_ID),
            is_loading: method == "Page.frameStartedLoading",
        },
        "Target.attachedToTarget" if params["targetInfo"]["type"] == "iframe" => {
            TabEvent::FrameSession(text(&params["sessionId"], MAX_ID))
        }
        "Runtime.executionContextCreated" if params["context"]["name"] == WORLD => {
            TabEvent::World(params["context"]["id"].as_i64()?)
        }
        "Page.fileChooserOpened" => TabEvent::FileChooser {
            node: params["backendNodeId"].as_i64()?,
            multiple: params["mode"] == "selectMultiple",
        },
        "Runtime.bindingCalled" => {
            let json = params["payload"].as_str().filter(|json| json.len() <= MAX_REPORT)?;
            TabEvent::Report {
                world: params["executionContextId"].as_i64()?,
                report: bounded(serde_json::from_str(json).ok()?),
            }
        }
        "Fetch.requestPaused" => TabEvent::RequestPaused(request()),
        "Fetch.authRequired" => TabEvent::LoginRequired {
            request: request(),
            origin: text(&params["authChallenge"]["origin"], 300),
        },
        _ => return None,
    })
}

/// Applies the limits of `assist.js` again, because a guest cannot be trusted to keep them.
fn bounded(mut report: Report) -> Report {
    let cut = |text: &mut String, length| *text = shorten(text, length);
    match &mut report {
        Report::Select { options, .. } => {
            options.truncate(MAX_OPTIONS);
            for option in options {
                cut(&mut option.label, MAX_LABEL);
                cut(&mut option.group, MAX_LABEL);
            }
        }
        Report::Picker { picker: Picker { kind, value, min, max, step }, .. } => {
            for text in [kind, value, min, max, step] {
                cut(text, MAX_LABEL);
            }
        }
        Report::Field(Some(field)) => {
            cut(&mut field.input_mode, 20);
            field.suggestions.truncate(MAX_SUGGESTIONS);
            for suggestion in &mut field.suggestions {
                cut(&mut suggestion.value, MAX_SUGGESTED_VALUE);
                cut(&mut suggestion.label, MAX_LABEL);
            }
        }
        Report::Copied(text) => cut(text, MAX_COPIED + 1),
        Report::Cursor(shape) => cut(shape, 20),
        Report::Field(None) | Report::ClipboardChanged | Report::Unauthorized { .. } => {}
    }
    report
}

/// Returns the notice for copied text, of which the person gets no more than the limit.
pub fn copied(text: &str) -> Notice {
    let truncated = text.encode_utf16().count() > MAX_COPIED;
    Notice::Copied { text: text.chars().take(MAX_COPIED).collect(), truncated }
}
