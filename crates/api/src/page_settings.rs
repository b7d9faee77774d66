//! Defines and checks a session's settings for its pages.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::switches;

const MAX_TEXT: usize = 1024;
const MAX_SWITCHES: usize = 32;
const MAX_HEADERS: usize = 64;
const MAX_HEADER_BYTES: usize = 32 << 10;

/// The environment that the session's pages see, and the headers that their requests carry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PageSettings {
    /// A language tag such as `de-DE`, for `Accept-Language`, `navigator.language` and `Intl`.
    pub locale: Option<String>,
    /// An IANA time zone such as `Europe/Berlin`.
    pub timezone: Option<String>,
    /// The position that pages get from the Geolocation API, without a permission prompt.
    pub geolocation: Option<Geolocation>,
    /// The `User-Agent` of requests.
    pub user_agent: Option<String>,
    /// The number of device pixels for each CSS pixel. Setting it causes a cold start.
    #[schema(minimum = 0.5, maximum = 4)]
    pub device_scale: Option<f64>,
    /// Headers to add to every request, to every host. Responses that describe the session show
    /// only their names.
    pub headers: BTreeMap<String, String>,
    /// The resource types whose requests are blocked.
    pub block: BTreeSet<ResourceType>,
    /// The names of the extensions to load, among those that the operator has installed. Extensions
    /// need full Chromium and cause a cold start.
    pub extensions: BTreeSet<String>,
    /// Switches to launch Chromium with, among those that change only what pages see or may do. They
    /// cause a cold start.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schema(max_items = 32)]
    pub switches: BTreeSet<String>,
}

/// A geographic position.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Geolocation {
    /// The latitude in degrees north.
    #[schema(minimum = -90, maximum = 90)]
    pub latitude: f64,
    /// The longitude in degrees east.
    #[schema(minimum = -180, maximum = 180)]
    pub longitude: f64,
    /// The accuracy in metres.
    #[serde(default)]
    #[schema(minimum = 0)]
    pub accuracy: f64,
}

/// The type of resource that a request loads.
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
    /// Checks the settings. The error names the field at fault. Only a browser can tell which time
    /// zones there are.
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
        if let Some(switch) = self.switches.iter().find(|switch| !switches::is_permitted(switch)) {
            return Err(format!("switches: a session cannot be launched with {switch:.80?}"));
        }
        let rules = [
            (self.switches.len() <= MAX_SWITCHES, "switches must be at most 32"),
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
}
