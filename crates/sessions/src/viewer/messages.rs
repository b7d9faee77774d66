//! What a viewer and the server say to each other. `docs/viewer.md` lists it.

use bytes::Bytes;
use glovebox_api::{Download, EndReason, Error, Event, EventKind, LinkAccess};
use glovebox_browser::screen::model::{Field, View, ViewerInput};
use glovebox_stream::webrtc::IceServer;
use glovebox_stream::{Codec, Frame};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// One message for a viewer.
pub enum Outgoing {
    /// A message in JSON.
    Text(String),
    /// One byte that is 1 for a keyframe, and then the frame.
    Frame(Bytes),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum FromViewer {
    /// Starts WebRTC, instead of any earlier connection.
    Offer {
        sdp: String,
    },
    /// Starts frames on this socket, or stops them.
    Frames {
        codec: Option<Codec>,
    },
    Ack {},
    Keyframe {},
    Take {},
    Release {
        #[serde(default)]
        note: String,
    },
    /// Leaves a note for the agent. The viewer sends it again until it gets `noted` with this id.
    Note {
        text: String,
        id: String,
    },
    Input {
        gesture: ViewerInput,
    },
    /// Answers the file chooser with files that this link has uploaded.
    Files {
        names: Vec<String>,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToViewer<'a> {
    Hello {
        access: LinkAccess,
        expires_at: Timestamp,
        webrtc: bool,
        ice_server: Option<IceServer>,
    },
    View(&'a View),
    Room {
        control: Driver,
        /// This is set while the person who has control is not connected.
        is_holder_away: bool,
        reason: Option<&'a str>,
        is_agent_waiting: bool,
        viewers: usize,
    },
    Noted {
        id: String,
    },
    /// These downloads began while this link had control.
    Downloads {
        items: Vec<Download>,
    },
    Field {
        field: Option<&'a Field>,
    },
    /// The browser is being replaced. This is the last message, and the viewer should connect again.
    RolledBack {},
    Events {
        items: Vec<&'a Event>,
    },
    Cursor {
        shape: &'a str,
    },
    Answer {
        sdp: String,
    },
    /// WebRTC has failed, or cannot begin.
    NoWebrtc {
        detail: String,
    },
    /// A message was refused.
    Error {
        code: &'static str,
        detail: String,
    },
    /// The last message.
    Closed {
        code: &'static str,
        detail: String,
        end_reason: Option<EndReason>,
    },
}

/// Who has control, as one viewer sees it.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Driver {
    Agent,
    You,
    Other,
}

impl ToViewer<'_> {
    pub fn closed(why: &Error) -> Self {
        let end_reason = if let Error::Ended(reason) = why { Some(*reason) } else { None };
        Self::Closed { code: why.code(), detail: why.to_string(), end_reason }
    }
}

impl Outgoing {
    pub(super) fn json(message: &impl Serialize) -> Self {
        Self::Text(serde_json::to_string(message).unwrap_or_default())
    }

    pub(super) fn error(error: &Error) -> Self {
        Self::json(&ToViewer::Error { code: error.code(), detail: error.to_string() })
    }

    pub(super) fn frame(frame: &Frame) -> Self {
        Self::Frame([&[u8::from(frame.is_key)], &frame.data[..]].concat().into())
    }
}

/// Whether an event is one for a viewer's list.
pub fn is_listed(event: &Event) -> bool {
    use EventKind::*;
    !matches!(
        event.kind,
        ClientConnected { .. }
            | ClientDisconnected { .. }
            | ClientDropped { .. }
            | EventsTruncated { .. }
            | NoteLeft { .. }
    )
}
