//! The session that a URL's query asks for.

mod browserless;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use glovebox_service::model::{Browser, NewSession};
use serde::Deserialize;
use serde_json::json;
use utoipa::IntoParams;

use crate::App;
use crate::input::{Params, parse_query};
use crate::problem::Problem;

/// A new session's options, as far as a URL can hold them.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Options {
    /// Its lifetime.
    timeout_s: Option<u32>,
    /// How long it may go without a command. By default, its whole lifetime.
    idle_timeout_s: Option<u32>,
    /// Pauses it after this long without a command, and has the next one resume it.
    pause_after_s: Option<u32>,
    /// Which Chromium.
    #[param(inline)]
    browser: Option<Browser>,
    /// The weakest isolation that will do.
    min_isolation: Option<String>,
    /// The size of its pages, as `WIDTHxHEIGHT`.
    viewport: Option<String>,
    /// Network patterns, separated by commas. Everything else is denied.
    allow: Option<String>,
    /// Network patterns to deny, separated by commas.
    deny: Option<String>,
    /// The names of the secrets that it may use, separated by commas.
    secrets: Option<String>,
    /// Its profile, which every context starts from.
    profile: Option<String>,
    /// With `false`, that is only read.
    save_profile: Option<bool>,
    /// The checkpoint that it starts from.
    from_checkpoint: Option<String>,
    /// A language tag such as `de-DE`.
    locale: Option<String>,
    /// An IANA name such as `Europe/Berlin`.
    timezone: Option<String>,
    /// The `User-Agent`.
    user_agent: Option<String>,
    /// Device pixels for each CSS pixel.
    device_scale: Option<f64>,
    /// The kinds of request that fail, separated by commas.
    block: Option<String>,
    /// The names of the extensions to load, separated by commas.
    extensions: Option<String>,
}

/// The session that a query asks for, with [`Options`] or with Browserless's.
pub struct Wanted(pub NewSession);

impl FromRequestParts<App> for Wanted {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        let Params(pairs) = Params::from_request_parts(parts, app).await?;
        parse(pairs).map(Self)
    }
}

/// The session that these options of a URL ask for. The error names the option at fault.
pub fn session_from_query(pairs: Vec<(String, String)>) -> Result<NewSession, String> {
    parse(pairs).map_err(|problem| problem.detail().into())
}

fn parse(pairs: Vec<(String, String)>) -> Result<NewSession, Problem> {
    let query =
        serde_urlencoded::to_string(browserless::translate(pairs)?).map_err(Problem::invalid)?;
    parse_query::<Options>(&query)?.try_into()
}

impl TryFrom<Options> for NewSession {
    type Error = Problem;

    fn try_from(options: Options) -> Result<Self, Problem> {
        let Options {
            timeout_s,
            idle_timeout_s,
            pause_after_s,
            browser,
            min_isolation,
            viewport,
            allow,
            deny,
            secrets,
            profile,
            save_profile,
            from_checkpoint,
            locale,
            timezone,
            user_agent,
            device_scale,
            block,
            extensions,
        } = options;
        let size = |text: String| {
            let (width, height) = text.split_once('x')?;
            Some(
                json!({"width": width.parse::<u32>().ok()?, "height": height.parse::<u32>().ok()?}),
            )
        };
        let invalid = || Problem::invalid("viewport must be WIDTHxHEIGHT, such as 1280x720");
        let viewport = viewport.map(|text| size(text).ok_or_else(invalid)).transpose()?;
        let list = |text: Option<String>| {
            json!(text.iter().flat_map(|t| t.split(',')).collect::<Vec<_>>())
        };
        let has_settings = device_scale.is_some()
            || [&locale, &timezone, &user_agent, &block, &extensions]
                .iter()
                .any(|one| one.is_some());
        let settings = json!({
            "locale": locale,
            "timezone": timezone,
            "user_agent": user_agent,
            "device_scale": device_scale,
            "block": list(block),
            "extensions": list(extensions),
        });
        let body = json!({
            "settings": has_settings.then_some(settings),
            "timeout_s": timeout_s,
            "idle_timeout_s": idle_timeout_s,
            "pause_after_s": pause_after_s,
            "browser": browser,
            "min_isolation": min_isolation,
            "viewport": viewport,
            "secrets": secrets.as_ref().map(|names| names.split_terminator(',').collect::<Vec<_>>()),
            "network": (allow.is_some() || deny.is_some()).then(|| json!({"allow": list(allow), "deny": list(deny)})),
            "profile": profile,
            "save_profile": save_profile,
            "from_checkpoint": from_checkpoint,
        });
        serde_path_to_error::deserialize(body).map_err(Problem::invalid)
    }
}
