//! Defines what a viewer is shown beside the frames, and what it may send.

use serde::{Deserialize, Serialize};

pub use crate::relay::Dialog;

/// The browser's state. Every string in it is a page's own, and bounded.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct View {
    /// The open tabs, oldest first.
    pub tabs: Vec<Tab>,
    /// The id of the tab that is shown.
    pub current: String,
    /// The state of the tab that is shown.
    #[serde(flatten)]
    pub page: PageState,
    /// The part of the view that only the person in control gets.
    #[serde(skip)]
    pub controller: ControllerView,
}

/// A tab.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Tab {
    pub id: String,
    pub title: String,
    pub url: String,
    #[serde(skip)]
    pub(super) context: String,
    #[serde(skip)]
    pub(super) opener: String,
}

impl Tab {
    /// Hides the query and the fragment, where sites put tokens, from someone who may only watch.
    pub fn hide_query(&mut self) {
        let is_inline = ["data:", "javascript:"].iter().any(|scheme| self.url.starts_with(scheme));
        let separators: &[char] = if is_inline { &[':'] } else { &['?', '#'] };
        let Some(end) = self.url.find(separators) else { return };
        self.url.replace_range(end + 1.., "…");
        // Chromium makes the address the title of a page that has none.
        if let Some(end) = self.title.find(separators) {
            let first_word = self.title[..end].split(' ').next().unwrap_or_default();
            if first_word.contains('/') || self.url.starts_with(first_word) {
                self.title.replace_range(end + 1.., "…");
            }
        }
    }
}

/// The state of the tab that is shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct PageState {
    /// Whether the page is loading, which is known only while a person has control.
    pub is_loading: bool,
    pub has_crashed: bool,
    pub can_go_back: bool,
    pub can_go_forward: bool,
    pub dialog: Option<Dialog>,
}

/// What the page asks of the person who has control, or gives them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ControllerView {
    /// The number of the person's turn in control.
    pub turn: Option<u64>,
    /// The CSS name of the pointer's shape.
    pub cursor: String,
    /// The latest notice, and how many there have been.
    pub notice: Option<(u64, std::sync::Arc<Notice>)>,
}

/// Something that the video cannot show.
#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Notice {
    /// A drop-down list has opened. `left_out` counts the options beyond the limit.
    Select { options: Vec<SelectOption>, left_out: u32 },
    /// A file chooser has opened.
    FileChooser { multiple: bool },
    /// The person has copied or cut this text, or the start of it.
    Copied { text: String, truncated: bool },
    /// What the person asked for cannot be done.
    Error { detail: &'static str },
}

/// An option of a drop-down list.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct SelectOption {
    pub label: String,
    pub group: String,
    pub disabled: bool,
    pub selected: bool,
}

/// Input from the person in control. `x` and `y` are shares of the picture, from 0 to 1, and
/// `modifiers` is the sum of Alt 1, Control 2, Meta 4 and Shift 8.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum ViewerInput {
    /// The mouse moves, or a button does. The numbers are those of a DOM `MouseEvent`.
    Mouse { phase: Phase, x: f32, y: f32, button: u8, buttons: u8, clicks: u8, modifiers: u8 },
    /// The wheel turns, by pixels.
    Wheel { x: f32, y: f32, dx: f32, dy: f32, modifiers: u8 },
    /// The fingers that are down now.
    Touch { phase: Phase, points: Vec<TouchPoint> },
    /// A key moves. `text` is what it types.
    Key {
        down: bool,
        key: String,
        code: String,
        key_code: u8,
        text: String,
        modifiers: u8,
        repeat: bool,
    },
    /// Text is pasted, or an input method commits it.
    Text {
        text: String,
        #[serde(default)]
        pasted: bool,
    },
    /// An input method shows unfinished text.
    Compose { text: String },
    /// The address bar is used.
    Navigate { url: String },
    /// Goes back.
    Back {},
    /// Goes forward.
    Forward {},
    /// Reloads.
    Reload {},
    /// Stops loading.
    Stop {},
    /// Opens a tab.
    NewTab {},
    /// Shows a tab.
    SelectTab { id: String },
    /// Closes a tab.
    CloseTab { id: String },
    /// Answers the dialog.
    Dialog { accept: bool, text: String },
    /// Picks an option of the open drop-down list.
    Choose { index: u32 },
}

/// The phase of a pointer event.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it")]
pub enum Phase {
    Down,
    Move,
    Up,
    Cancel,
}

/// One point of a touch event.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "the names say it")]
pub struct TouchPoint {
    pub id: u8,
    pub x: f32,
    pub y: f32,
}
