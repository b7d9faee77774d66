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
    pub has_dialog: bool,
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
    pub has_failed_to_load: bool,
    pub can_go_back: bool,
    pub can_go_forward: bool,
    pub dialog: Option<Dialog>,
    pub login: Option<LoginPrompt>,
}

/// A server's demand for an HTTP login, which is held only while a person has control.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LoginPrompt {
    /// The origin that asks, which may be that of a frame.
    pub origin: String,
    /// How many of the person's answers the server has refused.
    pub refusals: u32,
}

/// What the page asks of the person who has control, or gives them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ControllerView {
    /// The number of the person's turn in control.
    pub turn: Option<u64>,
    /// The CSS name of the pointer's shape.
    pub cursor: String,
    /// The text field that has the focus.
    pub field: Option<Field>,
    /// The latest notice, and how many there have been.
    pub notice: Option<(u64, std::sync::Arc<Notice>)>,
}

/// A text field of the page.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// This number changes whenever another field gets the focus.
    pub id: u32,
    /// The kind of on-screen keyboard that suits the field, as in HTML's `inputmode`, or `password`.
    pub input_mode: String,
    /// The options of the field's `<datalist>` that match its text, while that list is open.
    pub suggestions: Vec<Suggestion>,
}

/// An option of a `<datalist>`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Suggestion {
    pub value: String,
    pub label: String,
}

/// The attributes of an `<input>` for a date, a time or a colour. `kind` is its `type`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "HTML defines them")]
pub struct Picker {
    pub kind: String,
    pub value: String,
    pub min: String,
    pub max: String,
    pub step: String,
}

/// Something that the video cannot show.
#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Notice {
    /// A drop-down list has opened. `left_out` counts the options beyond the limit.
    Select { options: Vec<SelectOption>, left_out: u32 },
    /// The picker of a date, a time or a colour has opened.
    Picker(Picker),
    /// A file chooser has opened.
    FileChooser { multiple: bool },
    /// The person, or a button that they have pressed, has copied this text or the start of it.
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
    /// Answers the open picker, or picks a suggestion of the focused field.
    Pick { value: String },
    /// Answers the HTTP login prompt.
    Login { credentials: Credentials },
    /// Dismisses the HTTP login prompt.
    CancelLogin {},
    /// Gives each tab that the person sees this viewport, or its own again, for as long as they have
    /// control.
    Fit { viewport: Option<FittedViewport> },
}

/// A person's answer to an HTTP login prompt.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Credentials {
    /// The origin that the person saw in the prompt. No other origin gets the password.
    pub origin: String,
    pub username: String,
    pub password: String,
}

/// The size of a person's screen, in CSS pixels.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "the names say it")]
pub struct FittedViewport {
    pub width: u16,
    pub height: u16,
    /// How many of the screen's pixels make one CSS pixel.
    pub scale: f32,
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
