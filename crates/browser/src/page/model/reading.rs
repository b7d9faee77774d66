//! What is read of a page: snapshots, screenshots, its dialog and its logs.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::page::quote;

/// What to show of the current tab.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SnapshotQuery {
    /// About the most tokens to answer: 10,000 by default. What is in view comes first.
    #[param(minimum = 100, maximum = 10_000_000)]
    pub max_tokens: Option<u32>,
    /// The `next_cursor` of a snapshot that was cut. Apart from `max_tokens`, other options must be
    /// left out or be the same as they were.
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

impl SnapshotQuery {
    /// The first option that asks for other lines than `earlier` did.
    pub(in crate::page) fn departs_from(&self, earlier: &Self) -> Option<&'static str> {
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
    /// The script or resource that it is about, without credentials.
    pub url: String,
    /// Whether it came after the latest navigation of any tab began.
    #[serde(skip)]
    pub is_since_navigation: bool,
}

/// Something that a page requested.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct NetworkRequest {
    /// Its HTTP method.
    pub method: String,
    /// Its address, without a login or the values of parameters such as `token`.
    pub url: String,
    /// What it is for, such as `Document`, `Fetch` or `Image`.
    pub r#type: String,
    /// The status of its response, once there is one.
    pub status: Option<u16>,
    /// Why it failed, if it did.
    pub error: Option<String>,
    /// Whether it came after the latest navigation of any tab began.
    #[serde(skip)]
    pub is_since_navigation: bool,
    #[serde(skip)]
    pub(in crate::page) id: String,
}
