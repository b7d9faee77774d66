//! Turns a request for a session into its spec: checks each option, and fills in the defaults.

use std::ops::RangeInclusive;

use glovebox_api::ids::EXTENSION_PREFIX;
use glovebox_api::page_settings::PageSettings;
use glovebox_api::scopes::{self, ScopeRequest};
use glovebox_api::{BrowserKind, Error, NewSession, SessionSpec, Start, Viewport, check_range};
use glovebox_browser::settings::switches;
use glovebox_platform::clock;
use glovebox_policy::Isolation;
use glovebox_policy::secrets::check_name;
use glovebox_policy::tenant::Rules;
use serde_json::{Map, Value};

use crate::network;
use crate::pool::BrowserPool;

const VIEWPORT_SIDE: RangeInclusive<u32> = 100..=8192;
const MAX_EXTENSIONS: usize = 32;
const MAX_METADATA_BYTES: usize = 16 << 10;
const MAX_METADATA_DEPTH: usize = 32;

/// The operator's defaults for a session's options.
#[derive(Clone, Copy, Debug)]
pub struct SessionDefaults {
    /// A session's lifetime in seconds.
    pub timeout_s: u32,
    /// How many seconds a session may go unused.
    pub idle_timeout_s: u32,
}

/// Makes the spec of the session that `request` asks for. What only the started browser can tell, such
/// as its version, is left empty.
pub fn resolve(
    request: NewSession,
    defaults: SessionDefaults,
    rules: &Rules,
    pool: &BrowserPool,
) -> Result<SessionSpec, Error> {
    let limits = rules.limits;
    let backend = pool.backend().describe();
    if let Some(wanted) = request.min_isolation.filter(|&wanted| wanted > backend.isolation) {
        return Err(Error::IsolationUnavailable { wanted, have: backend.isolation });
    }
    let viewport = request.viewport.unwrap_or(Viewport::DEFAULT);
    check_range("viewport.width", viewport.width, VIEWPORT_SIDE)?;
    check_range("viewport.height", viewport.height, VIEWPORT_SIDE)?;

    let settings = request.settings.unwrap_or_default();
    settings.check().map_err(|problem| Error::Invalid(format!("settings.{problem}")))?;
    check_extensions(&settings, request.browser, pool)?;
    let for_extensions = (!settings.extensions.is_empty()).then_some(BrowserKind::Full);
    let browser = request.browser.or(for_extensions).unwrap_or(pool.settings().default_browser);

    let longest = limits.max_timeout_s;
    let check_seconds = |name, seconds| check_range(name, seconds, 1..=longest);
    let timeout_s = request.timeout_s.unwrap_or(defaults.timeout_s.min(longest));
    check_seconds("timeout_s", timeout_s)?;
    // A session that pauses when it is idle is not ended for that, unless it asks to be.
    let default_idle_s = request.pause_after_s.map_or(defaults.idle_timeout_s, |_| timeout_s);
    let idle_timeout_s = request.idle_timeout_s.unwrap_or(default_idle_s.min(longest));
    check_seconds("idle_timeout_s", idle_timeout_s)?;
    if let Some(seconds) = request.pause_after_s {
        check_seconds("pause_after_s", seconds)?;
    }

    if let Some(name) = &request.profile {
        check_name(name).map_err(|problem| Error::Invalid(format!("profile: {problem}")))?;
        if request.from_checkpoint.is_some() {
            return Err(Error::Invalid("give profile or from_checkpoint, and not both".into()));
        }
    } else if request.profile_version.is_some() || request.save_profile.is_some() {
        return Err(Error::Invalid("profile_version and save_profile need a profile".into()));
    }

    if request.storage_state.is_some()
        && (request.profile.is_some() || request.from_checkpoint.is_some())
    {
        let problem = "storage_state cannot be added to a profile or a checkpoint";
        return Err(Error::Invalid(problem.into()));
    }
    let network = request.network.unwrap_or_default();
    network::authorities(&network)?;

    let own_scopes = ScopeRequest { scope: request.scope, read_only: request.read_only };
    let scopes = scopes::stack(request.inherited_scopes, rules, own_scopes.resolve(rules)?)?;
    let secrets = request.secrets.unwrap_or_default();
    // What a shared browser cannot give, or cannot keep to one session, takes stronger isolation.
    let is_shared = request.min_isolation == Some(Isolation::Shared)
        && limits.sessions_per_browser > 1
        && browser == BrowserKind::Headless
        && switches(&settings).is_empty()
        && network.ca_certs.is_empty()
        && secrets.is_empty()
        && scopes.is_empty()
        && request.pause_after_s.is_none();
    Ok(SessionSpec {
        isolation: if is_shared { Isolation::Shared } else { backend.isolation },
        backend: backend.name.into(),
        emulated: backend.emulated,
        browser,
        timeout_s,
        idle_timeout_s,
        pause_after_s: request.pause_after_s,
        viewport,
        network,
        scopes,
        settings,
        secrets,
        save_profile: request.save_profile.unwrap_or(request.profile.is_some()),
        profile: request.profile,
        profile_version: request.profile_version,
        from_checkpoint: request.from_checkpoint,
        record: request.record.unwrap_or(false),
        metadata: check_metadata(request.metadata.unwrap_or_default())?,
        expires_at: clock::now(),
        start: Start::Cold,
        image: None,
        missing_layers: Vec::new(),
        browser_version: String::new(),
    })
}

fn check_extensions(
    settings: &PageSettings,
    browser: Option<BrowserKind>,
    pool: &BrowserPool,
) -> Result<(), Error> {
    let installed = &pool.settings().extensions;
    let is_unknown =
        |name: &&String| !installed.contains_key(*name) && !name.starts_with(EXTENSION_PREFIX);
    let problem = match settings.extensions.iter().find(is_unknown) {
        Some(name) => format!(
            "there is no {name:.64?} in browser.extensions_dir, which has {:?}",
            installed.keys()
        ),
        None if browser == Some(BrowserKind::Headless) && !settings.extensions.is_empty() => {
            "they need the full browser, as the headless shell has none".into()
        }
        None if settings.extensions.len() > MAX_EXTENSIONS => {
            format!("a session can have at most {MAX_EXTENSIONS}")
        }
        None => return Ok(()),
    };
    Err(Error::Invalid(format!("settings.extensions: {problem}")))
}

fn check_metadata(metadata: Map<String, Value>) -> Result<Map<String, Value>, Error> {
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
