//! Browserless's options in a query.

use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_api::Viewport;
use serde_json::{Map, Value};

use crate::foreign_options::ForeignOptions;
use crate::problem::Problem;

/// The names in a query that are theirs, besides Chromium's switches.
const NAMES: [&str; 9] = [
    "externalProxyServer",
    "timeout",
    "launch",
    "headless",
    "stealth",
    "blockAds",
    "humanlike",
    "record",
    "ignoreHTTPSErrors",
];

/// Scripts pass these out of habit, and every session has them or has no need of them.
const HARMLESS_SWITCHES: [&str; 6] = [
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-extensions",
    "--hide-scrollbars",
    "--mute-audio",
    "--no-first-run",
];

/// Replaces their options in a query with ours.
pub fn translate(query: Vec<(String, String)>) -> Result<Vec<(String, String)>, Problem> {
    let mut ours = Vec::new();
    let mut fields = Map::new();
    let mut switches = Vec::new();
    for (name, value) in query {
        match name.as_str() {
            "launch" => fields.extend(launch(&value)?),
            _ if NAMES.contains(&&*name) => {
                drop(fields.insert(name, value.parse().unwrap_or(value.into())))
            }
            _ if name.starts_with("--") => switches.push((name, value)),
            _ => ours.push((name, value)),
        }
    }
    let mut options = ForeignOptions(fields);
    let mut set = |name: &str, value: String| ours.push((name.into(), value));
    if let Some(ms) = options.take::<u64>("timeout")? {
        set("timeout_s", ms.div_ceil(1000).to_string());
    }
    if let Some(url) = options.take("externalProxyServer")? {
        set("proxy", url);
    }
    match options.take::<Value>("headless")? {
        None | Some(Value::Bool(true)) => {}
        Some(kind) if kind == "shell" => set("browser", "headless".into()),
        Some(kind) if kind == false || kind == "new" => set("browser", "full".into()),
        Some(_) => return Err(Problem::invalid("headless must be true, false, new or shell")),
    }
    if let Some(Viewport { width, height }) = options.take("defaultViewport")? {
        set("viewport", format!("{width}x{height}"));
    }
    for switch in options.take::<Vec<String>>("args")?.unwrap_or_default() {
        let (name, value) = switch.split_once('=').unwrap_or((&switch, ""));
        switches.push((name.into(), value.into()));
    }
    for (name, value) in switches {
        match name.as_str() {
            "--window-size" => set("viewport", value.replace(',', "x")),
            "--proxy-server" => set("proxy", value),
            "--lang" => set("locale", value),
            "--user-agent" => set("user_agent", value),
            _ if HARMLESS_SWITCHES.contains(&&*name) => {}
            _ => return Err(Problem::unsupported(name)),
        }
    }
    options
        .accept_only(false, &["stealth", "blockAds", "humanlike", "record", "ignoreHTTPSErrors"])?;
    options.finish().map(|()| ours)
}

/// Reads the option `launch`, which is JSON, as it is or in base64.
fn launch(text: &str) -> Result<Map<String, Value>, Problem> {
    let json = BASE64_STANDARD.decode(text.replace(' ', "+")).unwrap_or_else(|_| text.into());
    serde_json::from_slice(&json).map_err(|error| Problem::invalid(format!("launch: {error}")))
}
