//! Checks a request for a session against the server's limits, and fills in the defaults.

use std::ops::RangeInclusive;

use glovebox_browser::settings::PageSettings;
use glovebox_policy::Isolation;
use glovebox_policy::network::SessionRules;
use glovebox_policy::secrets::check_name;
use glovebox_policy::tenant::Limits;
use glovebox_sandbox::Description;
use serde_json::{Map, Value};

use crate::model::{Browser, NewSession, Viewport};
use crate::{Error, Settings};

const VIEWPORT_SIDE: RangeInclusive<u32> = 100..=8192;
const MAX_METADATA_BYTES: usize = 16 << 10;
const MAX_METADATA_DEPTH: usize = 32;

/// A request that can be carried out.
pub struct Plan {
    pub timeout_s: u32,
    pub idle_timeout_s: u32,
    pub pause_after_s: Option<u32>,
    pub browser: Browser,
    pub is_shared: bool,
    pub viewport: Viewport,
    pub settings: PageSettings,
    pub network: SessionRules,
    pub secrets: Vec<String>,
    pub profile: Option<String>,
    pub save_profile: bool,
    pub from_checkpoint: Option<String>,
    pub limits: Limits,
    pub record: bool,
    pub metadata: Map<String, Value>,
}

impl Plan {
    pub fn new(
        request: NewSession,
        settings: &Settings,
        limits: Limits,
        backend: &Description,
    ) -> Result<Self, Error> {
        if let Some(wanted) = request.min_isolation.filter(|&wanted| wanted > backend.isolation) {
            return Err(Error::IsolationUnavailable { wanted, have: backend.isolation });
        }
        let longest = limits.max_timeout_s;
        let seconds = |name, asked: Option<u32>, default: u32| {
            within(name, asked.unwrap_or(default.min(longest)), 1..=longest)
        };
        let glovebox_browser::Viewport { width, height } = glovebox_browser::Viewport::DEFAULT;
        let viewport = request.viewport.unwrap_or(Viewport { width, height });
        within("viewport.width", viewport.width, VIEWPORT_SIDE)?;
        within("viewport.height", viewport.height, VIEWPORT_SIDE)?;
        let pages = request.settings.unwrap_or_default();
        pages.check().map_err(|problem| Error::Invalid(format!("settings.{problem}")))?;
        check_extensions(&pages, request.browser, settings)?;
        let browser = request.browser.or((!pages.extensions.is_empty()).then_some(Browser::Full));
        let browser = browser.unwrap_or(settings.default_browser);
        let secrets = request.secrets.unwrap_or_default();
        // What a shared browser cannot give, or cannot keep to one session, takes a stronger one.
        let is_shared = request.min_isolation == Some(Isolation::Shared)
            && limits.sessions_per_browser > 1
            && browser == Browser::Headless
            && pages.switches().is_empty()
            && secrets.is_empty()
            && request.pause_after_s.is_none();
        let timeout_s = seconds("timeout_s", request.timeout_s, settings.timeout_s)?;
        // One that pauses when it is idle is not ended for that, unless it asks to be.
        let usual_idle_s = request.pause_after_s.map_or(settings.idle_timeout_s, |_| timeout_s);
        let pause_after_s =
            request.pause_after_s.map(|asked| within("pause_after_s", asked, 1..=longest));
        if let Some(name) = &request.profile {
            check_name(name).map_err(|problem| Error::Invalid(format!("profile: {problem}")))?;
            if request.from_checkpoint.is_some() {
                return Err(Error::Invalid("give profile or from_checkpoint, and not both".into()));
            }
        } else if request.profile_version.is_some() || request.save_profile.is_some() {
            return Err(Error::Invalid("profile_version and save_profile need a profile".into()));
        }
        Ok(Self {
            save_profile: request.save_profile.unwrap_or(request.profile.is_some()),
            profile: request.profile,
            from_checkpoint: request.from_checkpoint,
            timeout_s,
            idle_timeout_s: seconds("idle_timeout_s", request.idle_timeout_s, usual_idle_s)?,
            pause_after_s: pause_after_s.transpose()?,
            browser,
            is_shared,
            viewport,
            settings: pages,
            network: request.network.unwrap_or_default(),
            secrets,
            limits,
            record: request.record.unwrap_or(false),
            metadata: bounded(request.metadata.unwrap_or_default())?,
        })
    }
}

fn check_extensions(
    pages: &PageSettings,
    browser: Option<Browser>,
    settings: &Settings,
) -> Result<(), Error> {
    let installed = &settings.extensions;
    let problem = match pages.extensions.iter().find(|name| !installed.contains_key(*name)) {
        Some(name) => format!(
            "there is no {name:.64?} in browser.extensions_dir, which has {:?}",
            installed.keys()
        ),
        None if browser == Some(Browser::Headless) && !pages.extensions.is_empty() => {
            "they need the full browser, as the headless shell has none".into()
        }
        None => return Ok(()),
    };
    Err(Error::Invalid(format!("settings.extensions: {problem}")))
}

pub fn within(name: &str, value: u32, range: RangeInclusive<u32>) -> Result<u32, Error> {
    let (low, high) = (range.start(), range.end());
    match range.contains(&value) {
        true => Ok(value),
        false => Err(Error::Invalid(format!("{name} must be from {low} to {high}, not {value}"))),
    }
}

fn bounded(metadata: Map<String, Value>) -> Result<Map<String, Value>, Error> {
    let bytes = serde_json::to_vec(&metadata).map_err(Error::internal)?.len();
    if bytes > MAX_METADATA_BYTES {
        let problem = format!("metadata must be at most {MAX_METADATA_BYTES} bytes, not {bytes}");
        return Err(Error::Invalid(problem));
    }
    if metadata.values().any(|value| depth(value) >= MAX_METADATA_DEPTH) {
        return Err(Error::Invalid(format!("metadata must be at most {MAX_METADATA_DEPTH} deep")));
    }
    Ok(metadata)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
