//! Defines the request and response for the actions of computer-use models.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::Acted;

/// An action as a computer-use model has written it. Give at most one of `anthropic`, `openai` and
/// `gemini`. Without any, the request only takes a screenshot.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ComputerRequest {
    /// A `tool_use` block of Anthropic's computer tool, or only its `input`.
    #[schema(value_type = Option<Object>)]
    pub anthropic: Option<Value>,
    /// A `computer_call` item of OpenAI's, or only one action.
    #[schema(value_type = Option<Object>)]
    pub openai: Option<Value>,
    /// A function call of Gemini's, with its `name` and `args`.
    #[schema(value_type = Option<Object>)]
    pub gemini: Option<Value>,
    /// Whether the user has agreed to an action for which the provider asks for confirmation.
    #[serde(default)]
    pub confirmed: bool,
}

/// The screen after a computer-use action.
#[derive(Debug, Serialize, ToSchema)]
pub struct ComputerResult {
    /// What the action has changed.
    #[serde(flatten)]
    pub acted: Acted,
    /// The screenshot, as a PNG in base64. There is none while a dialog blocks the page.
    #[schema(required)]
    pub screenshot: Option<String>,
    /// The width in pixels of the screen that the model's coordinates refer to.
    pub width: u32,
    /// The height in pixels of that screen.
    pub height: u32,
    /// The pointer's `x` and `y` on that screen.
    pub cursor: [u32; 2],
}
