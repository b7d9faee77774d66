//! The shapes of snapshots and actions in the API. Their comments are the OpenAPI descriptions.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::quote;

/// What to show of the current tab.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SnapshotQuery {
    /// About the most tokens to answer: 10,000 by default. What is in view comes first.
    #[param(minimum = 100, maximum = 10_000_000)]
    pub max_tokens: Option<u32>,
    /// The `next_cursor` of a snapshot that was cut.
    pub cursor: Option<String>,
    /// Everything, or only what can be operated.
    #[serde(default)]
    #[param(inline)]
    pub filter: Filter,
    /// Only this element and what is inside it.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// Only this many levels of lines.
    pub depth: Option<u16>,
    /// Only the lines with this text, and their context. Case and white space do not count.
    pub find: Option<String>,
    /// Lines, lines and `nodes`, or the content as Markdown.
    #[serde(default)]
    #[param(inline)]
    pub format: Format,
}

/// Which lines a snapshot has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Filter {
    /// All.
    #[default]
    All,
    /// Those of what can be operated.
    Interactive,
}

/// How a snapshot is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// Indented lines.
    #[default]
    Text,
    /// The same, with `nodes`.
    Json,
    /// The content as Markdown.
    Markdown,
}

/// A page as text. Everything in it but its structure is the page's own, and untrusted.
#[derive(Debug, Serialize, ToSchema)]
pub struct Snapshot {
    /// Its address.
    pub url: String,
    /// Its title.
    pub title: String,
    /// Its lines.
    pub text: String,
    /// Whether lines were left out.
    pub truncated: bool,
    /// The `cursor` that gets them.
    #[schema(required)]
    pub next_cursor: Option<String>,
    /// The lines as data, for `format=json`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Vec<Node>>,
    /// The dialog that blocks the page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dialog: Option<Dialog>,
}

/// One line of a snapshot.
#[derive(Debug, Serialize, ToSchema)]
pub struct Node {
    /// How many lines it is inside.
    pub depth: u16,
    /// What it is.
    pub role: String,
    /// Its name or text.
    pub name: String,
    /// Its ref.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// Such as `checked` or `disabled`.
    pub states: Vec<String>,
    /// What a field holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// What tells a nameless control apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// Where a link leads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Its place in the viewport, in CSS pixels.
    #[serde(rename = "box")]
    pub bounds: Option<Bounds>,
}

/// A rectangle.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Bounds {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

/// One action, with the options that every action takes.
#[derive(Debug, ToSchema, Serialize)]
pub struct Step {
    /// What to do.
    #[serde(flatten)]
    pub action: Action,
    /// The deadline: 5 s by default, and 30 s to navigate, wait or evaluate.
    #[schema(minimum = 1, maximum = 120_000)]
    pub timeout_ms: Option<u32>,
    /// About the most tokens of `changes`: 2,500 by default.
    #[schema(minimum = 100, maximum = 10_000_000)]
    pub max_tokens: Option<u32>,
}

impl TryFrom<Value> for Step {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let Value::Object(mut fields) = value else { return Err("an action is an object".into()) };
        let mut number = |name: &str| {
            let value = fields.remove(name).unwrap_or_default();
            serde_json::from_value(value).map_err(|error| format!("{name}: {error}"))
        };
        let (timeout_ms, max_tokens) = (number("timeout_ms")?, number("max_tokens")?);
        let error = match Action::deserialize(&fields) {
            Ok(action) => return Ok(Self { action, timeout_ms, max_tokens }),
            Err(error) => error.to_string(),
        };
        // Serde does not say which field of a tagged enum is at fault, so each is tried alone.
        let is_at_fault = |(name, value): &(&String, &Value)| {
            let alone = serde_json::json!({"type": fields.get("type"), *name: value});
            error.starts_with("invalid")
                && Action::deserialize(alone).is_err_and(|e| e.to_string() == error)
        };
        Err(fields
            .iter()
            .find(is_at_fault)
            .map_or(error.clone(), |(name, _)| format!("{name}: {error}")))
    }
}

/// Something to do in the current tab. A `ref` is one from a snapshot, or a CSS selector that
/// matches one element of the top document.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Action {
    /// Loads a URL. One without a scheme gets `https://`, or `http://` for localhost.
    Navigate { url: String },
    /// Goes back.
    Back {},
    /// Goes forward.
    Forward {},
    /// Reloads.
    Reload {},
    /// Clicks an element, or the point `x`, `y` of the viewport.
    Click {
        r#ref: Option<String>,
        x: Option<f64>,
        y: Option<f64>,
        #[serde(default)]
        button: Button,
        #[serde(default)]
        double: bool,
        #[serde(default)]
        modifiers: Vec<Modifier>,
    },
    /// Moves the pointer onto an element or a point.
    Hover { r#ref: Option<String>, x: Option<f64>, y: Option<f64> },
    /// Replaces a field's content. `slowly` sends a key for each character; `submit` presses Enter.
    Type {
        r#ref: String,
        text: String,
        #[serde(default)]
        slowly: bool,
        #[serde(default)]
        submit: bool,
    },
    /// Sets several fields, each in the way of its kind.
    Fill { fields: Vec<Field> },
    /// Presses a key, such as `Enter` or `Control+a`, in an element or wherever the focus is.
    Press { key: String, r#ref: Option<String> },
    /// Chooses options of a `<select>`, by value or by label.
    Select { r#ref: String, values: Vec<String> },
    /// Ticks a box, or clears it if `checked` is false.
    Check { r#ref: String, checked: Option<bool> },
    /// Turns the wheel by `dx`, `dy` pixels, over an element or the page. With only a ref, it brings
    /// that into view; with nothing, it goes down a screen.
    Scroll { r#ref: Option<String>, dx: Option<f64>, dy: Option<f64> },
    /// Drags an element, or the point `x`, `y`, onto `to_ref` or by `dx`, `dy` pixels.
    Drag {
        r#ref: Option<String>,
        x: Option<f64>,
        y: Option<f64>,
        to_ref: Option<String>,
        dx: Option<f64>,
        dy: Option<f64>,
    },
    /// Gives files of the session to a file input, to the chooser that clicking an element opens,
    /// or to the chooser that is open.
    Upload { r#ref: Option<String>, paths: Vec<String> },
    /// Answers the open dialog. `text` is for a prompt.
    Dialog { accept: bool, text: Option<String> },
    /// Waits for `time_ms`, for `text` to show, for `text_gone` not to, and for the address to
    /// contain `url`.
    Wait {
        time_ms: Option<u32>,
        text: Option<String>,
        text_gone: Option<String>,
        url: Option<String>,
    },
    /// Runs JavaScript in the page. A function is called, with the element of `ref` if there is one.
    Evaluate { expression: String, r#ref: Option<String> },
    /// Lists, opens, selects or closes tabs.
    Tabs {
        #[serde(default)]
        action: TabAction,
        index: Option<usize>,
        url: Option<String>,
    },
    /// Sets the size of the viewport.
    Resize { width: u32, height: u32 },
}

/// A field of a form, and its new value.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Field {
    /// The field.
    pub r#ref: String,
    /// Text, an option or a list of them, or whether a box is ticked.
    pub value: Value,
}

/// A button of the mouse.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it")]
pub enum Button {
    #[default]
    Left,
    Right,
    Middle,
}

/// A key that is held during a click.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Modifier {
    Alt,
    #[serde(alias = "ControlOrMeta")]
    Control,
    Meta,
    Shift,
}

/// What to do with tabs.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it")]
pub enum TabAction {
    #[default]
    List,
    New,
    Select,
    Close,
}

/// The page after an action, once it has settled.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Outcome {
    /// Its address.
    pub url: String,
    /// Its title.
    pub title: String,
    /// How its snapshot differs from the last one, or the snapshot of a new page.
    pub changes: String,
    /// What `evaluate` returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
    /// The dialog that is open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dialog: Option<Dialog>,
    /// Set when a file chooser is open, which `upload` answers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub file_chooser: bool,
    /// Every tab, when they were asked for or one has opened or closed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tabs: Option<Vec<Tab>>,
    /// For a list: one entry for each action that was tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<Vec<StepResult>>,
    /// For a list: the action that failed, after which none was tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_index: Option<Option<usize>>,
}

/// How one action of a list went.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct StepResult {
    /// Whether it succeeded.
    pub ok: bool,
    /// What `evaluate` returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
    /// The name of its error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<&'static str>,
    /// The rule that refused it, where a policy did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<&'static str>,
    /// Its error in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

/// A JavaScript dialog.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Dialog {
    /// `alert`, `confirm`, `prompt` or `beforeunload`.
    pub r#type: &'static str,
    /// What it says.
    pub message: String,
    /// A prompt's suggested answer.
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schema(required = false)]
    pub default_value: String,
}

impl fmt::Display for Dialog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} dialog {}", self.r#type, quote(&self.message))
    }
}

/// A tab.
#[derive(Debug, Serialize, ToSchema)]
pub struct Tab {
    /// Its place, oldest first.
    pub index: usize,
    /// Its address.
    pub url: String,
    /// Its title.
    pub title: String,
    /// Whether snapshots and actions go to it.
    pub current: bool,
}

/// What to take a picture of.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ScreenshotQuery {
    /// One element, instead of the viewport.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// The whole page, instead of the viewport.
    #[serde(default)]
    pub full_page: bool,
    /// Shrinks or enlarges it.
    #[param(minimum = 0.05, maximum = 4)]
    pub scale: Option<f64>,
    /// Draws each operable element's ref on it.
    #[serde(default)]
    pub refs: bool,
    /// Its encoding.
    #[serde(default)]
    #[param(inline)]
    pub format: ImageFormat,
}

/// How a screenshot is encoded.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it")]
pub enum ImageFormat {
    #[default]
    Png,
    Jpeg,
    Webp,
}

impl ImageFormat {
    /// Its media type.
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
            Self::Webp => "image/webp",
        }
    }
}

/// Something that a page logged or threw.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ConsoleMessage {
    /// `error`, `warning`, `info` or `debug`.
    pub level: &'static str,
    /// Its text.
    pub text: String,
    /// The script or resource that it is about.
    pub url: String,
}

/// Something that a page requested.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct NetworkRequest {
    /// Its HTTP method.
    pub method: String,
    /// Its address.
    pub url: String,
    /// What it is for, such as `Document`, `Fetch` or `Image`.
    pub r#type: String,
    /// The status of its response, once there is one.
    pub status: Option<u16>,
    /// Why it failed, if it did.
    pub error: Option<String>,
    #[serde(skip)]
    pub(super) id: String,
}
