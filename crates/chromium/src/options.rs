//! Makes a session's options from Chromium's switches and preferences, and from `GLOVEBOX_SESSION`.

use anyhow::{Context, anyhow, ensure};
use glovebox_api::NewSession;
use glovebox_api::network::ProxySettings;
use glovebox_api::switches::EXTENSION_DEBUGGING;
use serde_json::{Value, json};

use crate::preferences::Preferences;
use crate::switches::{Sorted, Switches};

/// What a launcher has asked for.
pub struct Sources<'a> {
    pub switches: &'a Switches,
    pub preferences: &'a Preferences,
    /// The value of `GLOVEBOX_SESSION`, which overrides the rest.
    pub own_options: Option<&'a str>,
    /// The value of `TZ`.
    pub timezone: Option<&'a str>,
}

/// The options of a launch.
pub struct Options {
    pub session: NewSession,
    /// Whether it is only a switch that has asked for full Chromium, so that the headless shell will do.
    pub may_use_shell: bool,
    /// The names of what may matter, and cannot be honoured.
    pub left_out: Vec<String>,
}

pub fn resolve(sources: &Sources<'_>) -> anyhow::Result<Options> {
    let Sorted { passed_on, mut left_out } = sources.switches.sort()?;
    left_out.extend(sources.preferences.left_out.iter().cloned());
    let own = sources.own_options.map(parse).transpose().context("GLOVEBOX_SESSION")?;
    let own = own.unwrap_or(json!({}));
    let mut options = from_launcher(sources, passed_on)?;
    // Each of these objects would replace the checkpoint's whole, its network rules included.
    if !own["from_checkpoint"].is_null() {
        ensure!(
            options["network"].is_null(),
            "a checkpoint has its own network; put the proxy in GLOVEBOX_SESSION, not --proxy-server"
        );
        let settings = options["settings"].as_object().into_iter().flatten();
        left_out.extend(settings.map(|(name, _)| format!("settings.{name}")));
        left_out.extend(options.get("viewport").map(|_| "viewport".into()));
        options = json!({});
    }
    options["metadata"]["client"] = "chromium".into();
    if !left_out.is_empty() {
        options["metadata"]["switches_left_out"] = left_out.join(" ").into();
    }
    let may_use_shell = own["browser"].is_null() && !sources.switches.has("--load-extension");
    merge(&mut options, own);
    let session = serde_path_to_error::deserialize(options).context("GLOVEBOX_SESSION")?;
    Ok(Options { session, may_use_shell, left_out })
}

/// Returns only the options that the launcher has set. `passed_on` are switches for the session's browser.
fn from_launcher(sources: &Sources<'_>, mut passed_on: Vec<String>) -> anyhow::Result<Value> {
    let Sources { switches, preferences, timezone, .. } = sources;
    let has_extensions = switches.list("--load-extension").next().is_some();
    if has_extensions {
        passed_on.push(EXTENSION_DEBUGGING.into());
    }
    let needs_full = passed_on.iter().any(|switch| switch == EXTENSION_DEBUGGING);
    let browser = match switches.value("--headless") {
        // Playwright passes this for either kind, so the server's default is taken.
        Some("" | "old") if !needs_full => None,
        _ => Some("full"),
    };
    let proxy = ProxySettings::from_chromium(
        switches
            .value("--proxy-server")
            .filter(|_| !switches.has("--no-proxy-server"))
            .unwrap_or(""),
        switches.value("--proxy-bypass-list").unwrap_or_default(),
    );
    let proxy = proxy.map_err(|why| anyhow!("--proxy-server: {why}"))?;
    let scale = switches.value("--force-device-scale-factor").map(str::parse::<f64>).transpose();
    let locale = switches.list("--accept-lang").chain(preferences.locale.as_deref());
    let locale = locale.chain(switches.list("--lang")).next();
    let settings = json!({
        "locale": locale.map(|tag| tag.replace('_', "-")),
        "timezone": timezone.and_then(timezone_name),
        "user_agent": switches.value("--user-agent").filter(|agent| !agent.is_empty()),
        "device_scale": scale.context("--force-device-scale-factor")?,
        "block": preferences.blocks_images.then_some(["image"]),
        "switches": Some(passed_on).filter(|switches| !switches.is_empty()),
    });
    Ok(without_nulls(json!({
        "browser": browser,
        "viewport": switches.value("--window-size").map(viewport).transpose()?,
        "network": proxy.map(|proxy| json!({"proxy": proxy})),
        "settings": without_nulls(settings),
    })))
}

fn without_nulls(mut object: Value) -> Value {
    object
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null()));
    object
}

/// `TZ` can also hold a POSIX rule, which a browser cannot be given. UTC is a session's default.
fn timezone_name(variable: &str) -> Option<&str> {
    let name = variable.trim_start_matches(':').rsplit("zoneinfo/").next()?;
    let name = name.trim_start_matches("posix/");
    (name.contains('/') && !name.starts_with('/') && !name.contains(',')).then_some(name)
}

fn viewport(size: &str) -> anyhow::Result<Value> {
    let sides = size.split([',', 'x']).map(|side| side.trim().parse::<u32>().ok());
    match sides.collect::<Vec<_>>()[..] {
        [Some(width), Some(height)] => Ok(json!({"width": width, "height": height})),
        _ => Err(anyhow!("--window-size must be WIDTH,HEIGHT")),
    }
}

/// Reads a session's options as a JSON body, or as the query of a connection URL.
fn parse(text: &str) -> anyhow::Result<Value> {
    if text.starts_with('{') {
        return Ok(serde_json::from_str(text)?);
    }
    let pairs = url::form_urlencoded::parse(text.trim_start_matches('?').as_bytes());
    Ok(NewSession::query_as_json(&pairs.into_owned().collect::<Vec<_>>())?)
}

/// Lays the fields of `own` over `options`, and over those of its objects such as `settings`.
fn merge(options: &mut Value, own: Value) {
    let Value::Object(own) = own else { return };
    for (name, value) in own {
        match (&mut options[name], value) {
            (Value::Object(fields), Value::Object(more)) => fields.extend(more),
            (field, value) => *field = value,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(line: &str, own: Option<&str>) -> anyhow::Result<Value> {
        let switches = Switches::parse(line.split(' ').map(Into::into).collect(), "");
        let sources = Sources {
            switches: &switches,
            preferences: &Preferences::default(),
            own_options: own,
            timezone: Some(":posix/Asia/Tokyo"),
        };
        Ok(json!(resolve(&sources)?.session))
    }

    #[test]
    fn the_variable_adds_to_the_switches_in_either_form() {
        let line = "--headless --lang=de_DE --user-agent=A --window-size=800,600";
        let json = r#"{"profile": "work", "settings": {"user_agent": "B"}}"#;
        let session = options(line, Some(json)).unwrap();
        assert_eq!(session, options(line, Some("profile=work&user_agent=B")).unwrap());
        let settings = ["locale", "user_agent", "timezone"].map(|name| &session["settings"][name]);
        assert_eq!(settings, ["de-DE", "B", "Asia/Tokyo"]);
        assert_eq!(
            [&session["viewport"]["width"], &session["browser"]],
            [&json!(800), &json!(null)]
        );
    }

    #[test]
    fn no_switch_replaces_what_a_checkpoint_has() {
        let session =
            options("--lang=de --window-size=800,600", Some("from_checkpoint=a")).unwrap();
        for name in ["browser", "network", "settings", "viewport"] {
            assert!(session[name].is_null(), "{name}");
        }
        let left_out = &session["metadata"]["switches_left_out"];
        assert_eq!(left_out, "settings.locale settings.timezone viewport");
    }

    #[test]
    fn a_fault_names_its_switch_or_its_option() {
        for (line, own, words) in [
            ("--window-size=big", None, "--window-size"),
            ("--proxy-server=ftp://a", None, "--proxy-server"),
            ("--proxy-server=a:1", Some("from_checkpoint=a"), "--proxy-server"),
            ("--headless", Some("profil=a"), "GLOVEBOX_SESSION: profil"),
            ("--headless", Some(r#"{"record": 1}"#), "GLOVEBOX_SESSION: record"),
        ] {
            let said = format!("{:#}", options(line, own).unwrap_err());
            assert!(said.contains(words), "{said}");
        }
    }
}
