//! Makes a session's options from Chromium's switches and from `GLOVEBOX_SESSION`.

use anyhow::{Context, anyhow};
use glovebox_api::NewSession;
use glovebox_api::network::ProxySettings;
use glovebox_api::switches::EXTENSION_DEBUGGING;
use serde_json::{Value, json};

use crate::switches::{Sorted, Switches};

/// The options of a launch.
pub struct Options {
    pub session: NewSession,
    /// Whether it is only a switch that has asked for full Chromium, so that the headless shell will do.
    pub may_use_shell: bool,
}

/// `own` is the value of `GLOVEBOX_SESSION`, which overrides the switches. `timezone` is that of `TZ`.
pub fn resolve(
    switches: &Switches,
    sorted: Sorted,
    own: Option<&str>,
    timezone: Option<&str>,
) -> anyhow::Result<Options> {
    let mut options = from_switches(switches, sorted)?;
    // `TZ` can also hold a file's path or a POSIX rule, neither of which a browser can be given.
    let is_name = |zone: &&str| {
        *zone == "UTC" || (zone.contains('/') && !zone.starts_with('/') && !zone.contains(','))
    };
    options["settings"]["timezone"] =
        timezone.map(|zone| zone.trim_start_matches(':')).filter(is_name).into();
    let own = own.map(parse).transpose().context("GLOVEBOX_SESSION")?.unwrap_or(json!({}));
    let may_use_shell = own["browser"].is_null() && !switches.has("--load-extension");
    merge(&mut options, own);
    let session = serde_path_to_error::deserialize(options).context("GLOVEBOX_SESSION")?;
    Ok(Options { session, may_use_shell })
}

fn from_switches(switches: &Switches, sorted: Sorted) -> anyhow::Result<Value> {
    let Sorted { mut passed_on, left_out } = sorted;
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
    let scale = switches.value("--force-device-scale-factor").map(str::parse::<f64>).transpose();
    let locale = switches.list("--accept-lang").chain(switches.list("--lang")).next();
    let mut options = json!({
        "browser": browser,
        "viewport": switches.value("--window-size").map(viewport).transpose()?,
        "network": {"proxy": proxy.map_err(|why| anyhow!("--proxy-server: {why}"))?},
        "settings": {
            "locale": locale.map(|tag| tag.replace('_', "-")),
            "user_agent": switches.value("--user-agent").filter(|agent| !agent.is_empty()),
            "device_scale": scale.context("--force-device-scale-factor")?,
            "switches": passed_on,
        },
        "metadata": {"client": "chromium"},
    });
    if !left_out.is_empty() {
        options["metadata"]["switches_left_out"] = left_out.join(" ").into();
    }
    Ok(options)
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
        let switches = Switches::parse(line.split(' ').map(Into::into).collect());
        Ok(json!(resolve(&switches, switches.sort("")?, own, Some("Asia/Tokyo"))?.session))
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
    fn a_fault_names_its_switch_or_its_option() {
        for (line, own, words) in [
            ("--window-size=big", None, "--window-size"),
            ("--proxy-server=ftp://a", None, "--proxy-server"),
            ("--headless", Some("profil=a"), "GLOVEBOX_SESSION: profil"),
            ("--headless", Some(r#"{"record": 1}"#), "GLOVEBOX_SESSION: record"),
        ] {
            let said = format!("{:#}", options(line, own).unwrap_err());
            assert!(said.contains(words), "{said}");
        }
    }
}
