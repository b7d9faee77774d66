//! Defines actions and their results.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Dialog, LoadFailure};

/// One action, with the options that every action takes.
#[derive(Debug, ToSchema, Serialize)]
pub struct Step {
    /// The action to perform.
    #[serde(flatten)]
    pub action: Action,
    /// The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
    /// evaluate.
    #[schema(minimum = 1, maximum = 120_000)]
    pub timeout_ms: Option<u32>,
    /// The approximate maximum number of tokens in `changes`. The default is 2,500.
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
        let timeout_ms = number("timeout_ms")?;
        let max_tokens = number("max_tokens")?;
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

/// An action in the current tab. A `ref` is one from a snapshot, or a CSS selector that matches one
/// element of the top document.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Action {
    /// Loads a URL. One without a scheme gets `https://`, or `http://` for localhost.
    Navigate { url: String },
    /// Goes back one page in the tab's history.
    Back {},
    /// Goes forward one page in the tab's history.
    Forward {},
    /// Reloads the page.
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
    /// Presses a mouse button and holds it: on an element, at a point, or where the pointer is.
    MouseDown {
        r#ref: Option<String>,
        x: Option<f64>,
        y: Option<f64>,
        #[serde(default)]
        button: Button,
    },
    /// Releases a mouse button: on an element, at a point, or where the pointer is.
    MouseUp {
        r#ref: Option<String>,
        x: Option<f64>,
        y: Option<f64>,
        #[serde(default)]
        button: Button,
    },
    /// Replaces a field's content. Without `ref`, it types at the focus and replaces nothing.
    /// `slowly` sends a key for each character, and `submit` presses Enter.
    Type {
        r#ref: Option<String>,
        text: String,
        #[serde(default)]
        slowly: bool,
        #[serde(default)]
        submit: bool,
    },
    /// Sets several form fields: text boxes, lists and checkboxes.
    Fill { fields: Vec<Field> },
    /// Presses a key, such as `Enter` or `Control+a`, in an element or wherever the focus is.
    /// `count` is the number of presses, up to 100, and `delay_ms` is how long each holds the key.
    Press {
        key: String,
        r#ref: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        count: Option<u8>,
        #[serde(skip_serializing_if = "Option::is_none")]
        delay_ms: Option<u32>,
    },
    /// Presses a key and holds it. A held modifier applies to later actions.
    KeyDown { key: String },
    /// Releases a key.
    KeyUp { key: String },
    /// Chooses options of a `<select>`, by value or by label.
    Select { r#ref: String, values: Vec<String> },
    /// Checks a checkbox, or clears it if `checked` is false.
    Check { r#ref: String, checked: Option<bool> },
    /// Scrolls an element, the point `x`, `y` or the page by `dx`, `dy` pixels. With only a `ref`, it
    /// scrolls that element into view. Without a distance, it scrolls down one screen.
    Scroll {
        r#ref: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        x: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        y: Option<f64>,
        dx: Option<f64>,
        dy: Option<f64>,
    },
    /// Drags an element, or the point `x`, `y`, onto `to_ref` or by `dx`, `dy` pixels. `delay_ms` is
    /// how long the button is held before the pointer moves, and defaults to 600.
    Drag {
        r#ref: Option<String>,
        x: Option<f64>,
        y: Option<f64>,
        to_ref: Option<String>,
        dx: Option<f64>,
        dy: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        delay_ms: Option<u32>,
    },
    /// Gives files of the session to a file input, to the chooser that clicking an element opens,
    /// or to the chooser that is open.
    Upload { r#ref: Option<String>, paths: Vec<String> },
    /// Answers the open dialog. `text` is for a prompt.
    Dialog { accept: bool, text: Option<String> },
    /// Answers the tab's HTTP login challenge. Either value may be a secret's placeholder.
    Login { username: String, password: String },
    /// Waits for `time_ms` to pass, for `text` to appear, for `text_gone` to disappear, and for the
    /// URL to contain `url`.
    Wait {
        time_ms: Option<u32>,
        text: Option<String>,
        text_gone: Option<String>,
        url: Option<String>,
    },
    /// Runs JavaScript in the page. If the expression is a function, it is called, with the element
    /// of `ref` if one is given.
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

impl Action {
    /// Returns the refs and selectors that the action names.
    pub fn refs_mut(&mut self) -> Vec<&mut String> {
        use Action::*;
        match self {
            Select { r#ref, .. } | Check { r#ref, .. } => vec![r#ref],
            Click { r#ref, .. }
            | Hover { r#ref, .. }
            | MouseDown { r#ref, .. }
            | MouseUp { r#ref, .. }
            | Type { r#ref, .. }
            | Press { r#ref, .. }
            | Scroll { r#ref, .. }
            | Upload { r#ref, .. }
            | Evaluate { r#ref, .. } => r#ref.iter_mut().collect(),
            Drag { r#ref, to_ref, .. } => r#ref.iter_mut().chain(to_ref).collect(),
            Fill { fields } => fields.iter_mut().map(|field| &mut field.r#ref).collect(),
            Navigate { .. } | Back {} | Forward {} | Reload {} | Dialog { .. } => Vec::new(),
            KeyDown { .. } | KeyUp { .. } | Login { .. } => Vec::new(),
            Wait { .. } | Tabs { .. } | Resize { .. } => Vec::new(),
        }
    }
}

/// A field of a form, and its new value.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Field {
    /// The field's ref, or a CSS selector.
    pub r#ref: String,
    /// The new value: text, an option, a list of options, or whether a checkbox is checked.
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

/// The operation of a `tabs` action.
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
    /// The page's URL.
    pub url: String,
    /// The page's title.
    pub title: String,
    /// The page's HTTP status, if that is 400 or above.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// The edits that turn the previous snapshot into the present one. If the page is new, or the
    /// edits would not fit, this is a snapshot instead.
    pub changes: String,
    /// What `changes` cannot show, such as an action without effect or a request that has failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub notes: Vec<String>,
    /// The value that `evaluate` returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
    /// The dialog that is open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dialog: Option<Dialog>,
    /// True while a file chooser is open. The `upload` action answers it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub file_chooser: bool,
    /// Every tab. This is present after a `tabs` action, and when a tab has opened or closed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tabs: Option<Vec<Tab>>,
    /// For a list of actions, one entry for each action that was tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<Vec<StepResult>>,
    /// For a list of actions, the index of the one that failed. No later action was tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_index: Option<Option<usize>>,
}

/// The result of one action in a list.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct StepResult {
    /// Whether the action succeeded.
    pub ok: bool,
    /// The value that `evaluate` returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
    /// The error code, if the action failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<&'static str>,
    /// The rule that refused the action, if any did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<&'static str>,
    /// A readable explanation of the error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// How loading a page failed, if that is the error.
    #[serde(skip)]
    pub load_failure: Option<LoadFailure>,
}

/// A browser tab.
#[derive(Debug, Serialize, ToSchema)]
pub struct Tab {
    /// The tab's position, counted from 0 for the oldest.
    pub index: usize,
    /// The tab's URL.
    pub url: String,
    /// The tab's title.
    pub title: String,
    /// Whether snapshots and actions apply to this tab.
    pub current: bool,
}
