//! Reads what a client of Playwright's protocol asks for, from its URL and its headers.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use glovebox_api::network::ProxySettings;
use glovebox_api::{BrowserKind, NewSession, switches};
use glovebox_runs::{ClientVersion, DriverOptions};
use glovebox_service::PlaywrightRequest;
use serde::Deserialize;
use serde_json::Value;

use super::exposure;
use crate::problem::Problem;
use crate::url_options::SessionFromUrl;

/// The longest list of switches that a session's metadata names, in characters.
const MAX_LEFT_OUT: usize = 1000;

pub struct FromClient(pub PlaywrightRequest);

/// The launch options that Playwright's own server honours too. The others name the client's files, or
/// are about a process of its own.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LaunchOptions {
    args: Vec<String>,
    channel: Option<String>,
    headless: Option<bool>,
    proxy: Option<Value>,
    slow_mo: Option<f64>,
}

impl<S: Sync> FromRequestParts<S> for FromClient {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let SessionFromUrl(mut session) = SessionFromUrl::from_request_parts(parts, state).await?;
        let header = |name| {
            let bytes = parts.headers.get(name).map(|value| value.as_bytes());
            String::from_utf8_lossy(bytes.unwrap_or_default())
        };
        let browser = header("x-playwright-browser");
        if !matches!(&*browser, "" | "chromium") {
            return Err(Problem::unsupported(format!("{browser:.20}; every session is Chromium")));
        }
        let options = match &*header("x-playwright-launch-options") {
            "" => LaunchOptions::default(),
            json => serde_json::from_str(json)
                .map_err(|error| Problem::invalid(format!("launch options: {error}")))?,
        };
        let driver = DriverOptions { slow_mo: options.slow_mo };
        options.apply_to(&mut session)?;
        let exposure = exposure::translate(&header("x-playwright-proxy"))
            .map_err(|why| Problem::invalid(format!("exposeNetwork: {why}")))?;
        let version = version_in(&header("user-agent"));
        Ok(Self(PlaywrightRequest { session, version, options: driver, exposure }))
    }
}

impl LaunchOptions {
    /// Fills in the options that the URL has left open. A checkpoint brings its own.
    fn apply_to(self, session: &mut NewSession) -> Result<(), Problem> {
        if session.from_checkpoint.is_some() {
            return Ok(());
        }
        let is_shell = self.channel.is_none_or(|channel| channel == "chromium-headless-shell");
        if self.headless == Some(false) || !is_shell {
            session.browser.get_or_insert(BrowserKind::Full);
        }
        // Older configurations name a proxy like this, so that each context can have its own.
        let is_real = |proxy: &Value| {
            !proxy["server"].as_str().is_some_and(|server| server.ends_with("per-context"))
        };
        if let Some(proxy) = self.proxy.filter(is_real) {
            let proxy = ProxySettings::deserialize(proxy)
                .map_err(|error| Problem::invalid(format!("launch options: proxy: {error}")))?;
            session.network.get_or_insert_default().proxy.get_or_insert(proxy);
        }
        let (permitted, left_out): (Vec<_>, Vec<_>) =
            self.args.into_iter().partition(|switch| switches::is_permitted(switch));
        if !permitted.is_empty() {
            session.settings.get_or_insert_default().switches.extend(permitted);
        }
        if !left_out.is_empty() {
            // A value may be a credential.
            let names: Vec<_> = left_out.iter().filter_map(|one| one.split('=').next()).collect();
            let names = format!("{:.MAX_LEFT_OUT$}", names.join(" "));
            session
                .metadata
                .get_or_insert_default()
                .insert("switches_left_out".into(), names.into());
        }
        Ok(())
    }
}

/// Every language's client begins its `User-Agent` like `Playwright/1.58.2 (x64; …`.
fn version_in(user_agent: &str) -> Option<ClientVersion> {
    let mut numbers = user_agent.strip_prefix("Playwright/")?.split('.').map(str::parse);
    Some(ClientVersion { major: numbers.next()?.ok()?, minor: numbers.next()?.ok()? })
}
