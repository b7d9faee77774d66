//! The command line's way to a running server.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use glovebox_gateway::Origin;
use serde_json::Value;
use ureq::Agent;
use ureq::http::{Method, Request};
use ureq::tls::{RootCerts, TlsConfig};

use crate::config::Config;
use crate::data_dir::{self, DataDir};

/// Above the longest that a server waits for a place and a browser by default.
const TIMEOUT: Duration = Duration::from_secs(600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Client {
    agent: Agent,
    url: String,
    key: String,
}

impl Client {
    /// Uses the server at `url`, else the one that runs on the data folder.
    pub fn new(url: Option<Origin>, config: &Config) -> anyhow::Result<Self> {
        let data = DataDir::locate(config)?;
        let local = data.url();
        let url = url.map(|url| url.to_string()).or(local.clone()).with_context(|| {
            format!(
                "no server runs on {}; start `glovebox serve`, or pass --data-dir or --url",
                data.path().display()
            )
        })?;
        // The folder's key goes to the folder's server, and to no other.
        let is_local =
            local.is_some_and(|local| local == url.replace("//localhost:", "//127.0.0.1:"));
        let key = match data_dir::key_from_environment()? {
            None if is_local => data.stored_key()?,
            key => key,
        };
        let settings = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_global(Some(TIMEOUT))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
        let is_loopback =
            ["//127.", "//localhost", "//[::1]"].iter().any(|host| url.contains(host));
        let settings = if is_local || is_loopback { settings.proxy(None) } else { settings };
        Ok(Self {
            agent: settings.build().into(),
            key: key.context("set GLOVEBOX_API_KEY to the server's key")?,
            url,
        })
    }

    /// Sends one request. An answer without a body is null.
    pub fn call(&self, method: Method, path: &str, body: Option<&Value>) -> anyhow::Result<Value> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("authorization", format!("Bearer {}", self.key))
            .header("content-type", "application/json");
        let sent = match body {
            Some(body) => self.agent.run(request.body(body.to_string())?),
            None => self.agent.run(request.body(())?),
        };
        let mut response = sent.map_err(|error| anyhow!("cannot reach {}: {error}", self.url))?;
        let status = response.status();
        if status == 204 {
            return Ok(Value::Null);
        }
        let answer: Value = response.body_mut().read_json().ok().with_context(|| {
            format!("{} answered {status} without JSON; is it a Glovebox server?", self.url)
        })?;
        if !status.is_success() {
            let field = |name| answer[name].as_str().unwrap_or("unknown");
            bail!("{} ({}, {})", field("detail"), field("code"), field("request_id"));
        }
        Ok(answer)
    }
}
