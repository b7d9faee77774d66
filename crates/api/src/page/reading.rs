//! Defines what is read of a page: snapshots, screenshots, its dialog and its logs.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::quote;

/// The options of a snapshot of the current tab.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SnapshotQuery {
    /// The approximate maximum number of tokens to return. The default is 10,000. Content in the
    /// viewport comes first.
    #[param(minimum = 100, maximum = 10_000_000)]
    pub max_tokens: Option<u32>,
    /// The `next_cursor` of a truncated snapshot. Apart from `max_tokens`, other options must be
    /// left out or be the same as they were.
    pub cursor: Option<String>,
    /// Whether to return all lines, or only those of interactive elements.
    #[serde(default)]
    #[param(inline)]
    pub filter: Filter,
    /// Limits the snapshot to this element and its descendants.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// Limits the snapshot to this many levels of nesting.
    pub depth: Option<u16>,
    /// Limits the snapshot to the lines that contain this text, with their context. Case and white
    /// space are ignored.
    pub find: Option<String>,
    /// The format: `text` for indented lines, `json` to add `nodes`, or `markdown`.
    #[serde(default)]
    #[param(inline)]
    pub format: Format,
}

impl SnapshotQuery {
    /// Returns the first option that asks for other lines than `earlier` did.
    pub fn departs_from(&self, earlier: &Self) -> Option<&'static str> {
        let options = [
            ("filter", self.filter != Filter::default() && self.filter != earlier.filter),
            ("format", self.format != Format::default() && self.format != earlier.format),
            ("ref", self.reference.is_some() && self.reference != earlier.reference),
            ("depth", self.depth.is_some() && self.depth != earlier.depth),
            ("find", self.find.is_some() && self.find != earlier.find),
        ];
        options.into_iter().find_map(|(name, differs)| differs.then_some(name))
    }
}

/// Which lines a snapshot has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Filter {
    /// All lines.
    #[default]
    All,
    /// Only the lines of interactive elements.
    Interactive,
}

/// The format of a snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// Indented lines.
    #[default]
    Text,
    /// Indented lines, and the same lines as data in `nodes`.
    Json,
    /// The content as Markdown.
    Markdown,
}

/// A page as text. Everything except the structure comes from the page, and is untrusted.
#[derive(Debug, Serialize, ToSchema)]
pub struct Snapshot {
    /// The page's URL.
    pub url: String,
    /// The page's title.
    pub title: String,
    /// The page's HTTP status, if that is 400 or above.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// The snapshot's text.
    pub text: String,
    /// Whether lines were left out.
    pub truncated: bool,
    /// The `cursor` that fetches the lines that were left out.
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
    /// The line's nesting depth.
    pub depth: u16,
    /// The element's role, such as `button` or `link`.
    pub role: String,
    /// The element's accessible name, or its text.
    pub name: String,
    /// The ref by which actions address the element.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// The element's states, such as `checked` or `disabled`.
    pub states: Vec<String>,
    /// The value of a form field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// Text that identifies a control that has no name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The words that no person sees, if the line has other words too. A line whose whole name is
    /// unseen has the state `unseen` instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unseen: Option<String>,
    /// The target URL of a link.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The element's bounding box in the viewport, in CSS pixels.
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

/// A JavaScript dialog.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Dialog {
    /// The dialog's type: `alert`, `confirm`, `prompt` or `beforeunload`.
    pub r#type: &'static str,
    /// The dialog's message.
    pub message: String,
    /// The default text of a prompt.
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schema(required = false)]
    pub default_value: String,
}

impl fmt::Display for Dialog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} dialog {}", self.r#type, quote(&self.message))
    }
}

/// The options of a screenshot.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ScreenshotQuery {
    /// Captures this element instead of the viewport.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// Captures the whole page instead of the viewport.
    #[serde(default)]
    pub full_page: bool,
    /// The factor by which the image is scaled.
    #[param(minimum = 0.05, maximum = 4)]
    pub scale: Option<f64>,
    /// Draws the ref of each interactive element on the image.
    #[serde(default)]
    pub refs: bool,
    /// The image format.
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
    /// Returns the format's media type.
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
            Self::Webp => "image/webp",
        }
    }
}

/// A console message, or an exception that a page threw.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ConsoleMessage {
    /// The message's level: `error`, `warning`, `info` or `debug`.
    pub level: &'static str,
    /// The message's text.
    pub text: String,
    /// The URL of the script or resource that the message is about, without credentials.
    pub url: String,
    /// Whether the message came after the latest navigation of any tab began.
    #[serde(skip)]
    pub is_since_navigation: bool,
}
