//! Actions, and what they answer.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::Dialog;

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
    /// Clicks an element, or the point `x`, `y` of the viewport. `count` is the number of clicks, up
    /// to 10, and `delay_ms` is how long each holds the button down.
    Click {
        r#ref: Option<String>,
        x: Option<f64>,
        y: Option<f64>,
        #[serde(default)]
        button: Button,
        #[serde(default)]
        double: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        count: Option<u8>,
        #[serde(skip_serializing_if = "Option::is_none")]
        delay_ms: Option<u32>,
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
