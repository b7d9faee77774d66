//! A session's settings for its pages, and the checks of them.

mod apply;

use std::collections::{BTreeMap, BTreeSet};

use glovebox_protocol::layout;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::apply::Applied;

const MAX_TEXT: usize = 1024;
const MAX_HEADERS: usize = 64;
const MAX_HEADER_BYTES: usize = 32 << 10;

/// What a session's pages find, and what their requests carry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PageSettings {
    /// A language tag such as `de-DE`, for `Accept-Language`, `navigator.language` and `Intl`.
    pub locale: Option<String>,
    /// An IANA name such as `Europe/Berlin`.
    pub timezone: Option<String>,
    /// Where pages are told that they are, without being asked for permission.
    pub geolocation: Option<Geolocation>,
    /// The `User-Agent`.
    pub user_agent: Option<String>,
    /// Device pixels for each CSS pixel. It takes a cold start.
    #[schema(minimum = 0.5, maximum = 4)]
    pub device_scale: Option<f64>,
    /// Added to every request, to every host. A session shows only their names.
    pub headers: BTreeMap<String, String>,
    /// The kinds of request that fail.
    pub block: BTreeSet<ResourceType>,
    /// The names of extensions that the operator has installed. They take full Chromium, and a cold
    /// start.
    pub extensions: BTreeSet<String>,
}

/// A place.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Geolocation {
    /// In degrees north.
    #[schema(minimum = -90, maximum = 90)]
    pub latitude: f64,
    /// In degrees east.
    #[schema(minimum = -180, maximum = 180)]
    pub longitude: f64,
    /// In metres.
    #[serde(default)]
    #[schema(minimum = 0)]
    pub accuracy: f64,
}

/// What a request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it")]
pub enum ResourceType {
    Image,
    Media,
    Font,
    Stylesheet,
    Script,
}

impl PageSettings {
    /// The error names the field at fault. Only a browser can tell which time zones there are.
    pub fn check(&self) -> Result<(), String> {
        let is_made_of = |text: &str, signs: &str| {
            (1..=MAX_TEXT).contains(&text.len())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
        };
        let is_line = |text: &str| text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        let is_tag = |tag: &str| {
            (2..=3).contains(&tag.find('-').unwrap_or(tag.len()))
                && tag.len() <= 35
                && tag.split('-').all(|part| part.len() <= 8 && is_made_of(part, ""))
        };
        let is_place = |Geolocation { latitude, longitude, accuracy }| {
            latitude.abs() <= 90.0 && longitude.abs() <= 180.0 && accuracy >= 0.0
        };
        let is_header = |(name, value): (&String, &String)| {
            let name = name.to_ascii_lowercase();
            let is_browsers = name.starts_with("proxy-")
                || "connection content-length cookie2 host keep-alive set-cookie te trailer transfer-encoding upgrade"
                    .split(' ')
                    .any(|own| own == name);
            is_made_of(&name, "!#$%&'*+-.^_`|~") && !is_browsers && is_line(value)
        };
        let header_bytes: usize = self.headers.iter().map(|(k, v)| k.len() + v.len()).sum();
        let rules = [
            (self.locale.as_deref().is_none_or(is_tag), "locale must be a tag such as de-DE"),
            (
                self.timezone.as_deref().is_none_or(|name| is_made_of(name, "/_+-")),
                "timezone must be a name such as Europe/Berlin",
            ),
            (
                self.geolocation.is_none_or(is_place),
                "geolocation must have a latitude within 90, a longitude within 180, and no negative accuracy",
            ),
            (
                self.user_agent
                    .as_deref()
                    .is_none_or(|agent| (1..=MAX_TEXT).contains(&agent.len()) && is_line(agent)),
                "user_agent must be 1 to 1,024 characters of printable ASCII",
            ),
            (
                self.device_scale.is_none_or(|scale| (0.5..=4.0).contains(&scale)),
                "device_scale must be from 0.5 to 4",
            ),
            (
                self.headers.len() <= MAX_HEADERS && header_bytes <= MAX_HEADER_BYTES,
                "headers must be at most 64, and 32 KiB",
            ),
            (
                self.headers.iter().all(is_header),
                "headers must be printable ASCII, and none of the connection's own, such as Host",
            ),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err((*rule).into()))
    }

    /// The switches that its browser must be launched with.
    pub fn switches(&self) -> Vec<String> {
        let screen = |scale: f64| {
            let [width, height] = [1920.0, 1080.0].map(|side| (side * scale).ceil());
            format!("--screen-info={{{width}x{height} devicePixelRatio={scale}}}")
        };
        let folders: Vec<_> =
            self.extensions.iter().map(|name| format!("{}/{name}", layout::EXTENSIONS)).collect();
        let load = (!folders.is_empty()).then(|| format!("--load-extension={}", folders.join(",")));
        self.device_scale
            .filter(|scale| *scale != 1.0)
            .map(screen)
            .into_iter()
            .chain(load)
            .collect()
    }
}
