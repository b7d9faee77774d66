//! The command line's way to a running server.

use std::fs::File;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use glovebox_gateway::Origin;
use serde_json::Value;
use ureq::config::ConfigBuilder;
use ureq::http::{Method, Request, Response};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Agent, AsSendBody, Body};
use url::{Host, Url};

use crate::config::Config;
use crate::data_dir::{self, DataDir};

/// Above the longest that a server waits for a place and a browser by default.
const TIMEOUT: Duration = Duration::from_secs(600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER: u64 = 256 << 20;

/// The flags of a command that asks a server.
#[derive(clap::Args)]
pub struct Remote {
    /// The server, whose key is then GLOVEBOX_API_KEY [default: the one on the data folder]
    #[arg(long, global = true, env = "GLOVEBOX_URL", hide_env_values = true, display_order = 80)]
    pub url: Option<Origin>,
    /// Print JSON
    #[arg(long, global = true, display_order = 80)]
    pub json: bool,
}

pub struct Client {
    agent: Agent,
    url: String,
    key: String,
}

impl Client {
    /// Uses the server at `url`, else the one that runs on the data folder.
    pub fn new(url: Option<Origin>, config: &Config) -> anyhow::Result<Self> {
        let data = DataDir::locate(config)?;
        let url = url.map(|url| url.to_string()).or(data.url()).with_context(|| {
            format!(
                "no server runs on {}; start `glovebox serve`, or pass --data-dir or --url",
                data.path().display()
            )
        })?;
        let key = data_dir::key_for(&url, config)?;
        let settings = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_global(Some(TIMEOUT))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
        Ok(Self { agent: agent_for(&url, settings), key, url })
    }

    /// Sends one request. An answer without a body is null.
    pub fn call(&self, method: Method, path: &str, body: Option<&Value>) -> anyhow::Result<Value> {
        let mut response = match body {
            Some(body) => self.send(method, path, body.to_string())?,
            None => self.send(method, path, ())?,
        };
        if response.status() == 204 { Ok(Value::Null) } else { self.json(&mut response) }
    }

    /// Sends one request, whose answer is read as it comes, for however long that takes.
    pub fn stream(&self, path: &str, body: &Value) -> anyhow::Result<impl io::BufRead + use<>> {
        self.read(self.request(Method::POST, path, body.to_string())?)
    }

    /// The same for a request without a body.
    pub fn follow(&self, path: &str) -> anyhow::Result<impl io::BufRead + use<>> {
        self.read(self.request(Method::GET, path, ())?)
    }

    fn read(
        &self,
        request: Request<impl AsSendBody>,
    ) -> anyhow::Result<io::BufReader<ureq::BodyReader<'static>>> {
        let request = self.agent.configure_request(request);
        let request = request.timeout_global(None).timeout_recv_response(Some(TIMEOUT)).build();
        Ok(io::BufReader::new(self.run(request)?.into_body().into_reader()))
    }

    pub fn upload(&self, path: &str, file: File) -> anyhow::Result<()> {
        self.send(Method::PUT, path, file).map(drop)
    }

    pub fn download(&self, path: &str, sink: &mut impl Write) -> anyhow::Result<()> {
        Ok(io::copy(&mut self.send(Method::GET, path, ())?.body_mut().as_reader(), sink)
            .map(drop)?)
    }

    fn send(
        &self,
        method: Method,
        path: &str,
        body: impl AsSendBody,
    ) -> anyhow::Result<Response<Body>> {
        self.run(self.request(method, path, body)?)
    }

    fn request<B>(&self, method: Method, path: &str, body: B) -> anyhow::Result<Request<B>> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("authorization", format!("Bearer {}", self.key));
        Ok(request.body(body)?)
    }

    fn run(&self, request: Request<impl AsSendBody>) -> anyhow::Result<Response<Body>> {
        let sent = self.agent.run(request);
        let mut response = sent.map_err(|error| anyhow!("cannot reach {}: {error}", self.url))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let problem = self.json(&mut response)?;
        let field = |name| problem[name].as_str().unwrap_or("unknown");
        bail!("{} ({}, {})", field("detail"), field("code"), field("request_id"))
    }

    fn json(&self, response: &mut Response<Body>) -> anyhow::Result<Value> {
        let answer = response.body_mut().with_config().limit(MAX_ANSWER).read_json().ok();
        answer.with_context(|| {
            format!(
                "{} answered {} without JSON; is it a Glovebox server?",
                self.url,
                response.status()
            )
        })
    }
}

/// The environment's proxy is never used for a server on this machine.
pub fn agent_for(url: &str, settings: ConfigBuilder<AgentScope>) -> Agent {
    if is_loopback(url) { settings.proxy(None) } else { settings }.build().into()
}

fn is_loopback(url: &str) -> bool {
    match Url::parse(url).as_ref().ok().and_then(Url::host) {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_that_only_begins_like_loopback_is_not() {
        let own = ["http://127.0.0.1:7878", "http://localhost", "https://[::1]:1"];
        assert!(own.into_iter().all(super::is_loopback));
        let others = ["http://localhost.example", "http://127.example"];
        assert!(!others.into_iter().any(super::is_loopback));
    }
}
