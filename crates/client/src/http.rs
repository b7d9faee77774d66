//! Sends HTTP requests, and turns refusals into errors.

use std::io::{BufRead, BufReader};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::config::ConfigBuilder;
use ureq::http::{Method, Request, Response};
use ureq::typestate::AgentScope;
use ureq::{Agent, AsSendBody, Body};
use url::{Host, Url};

use crate::Client;
use crate::error::{Error, Problem, Result};

const MAX_JSON_BYTES: u64 = 256 << 20;

/// What the client's timeout applies to.
#[derive(Clone, Copy)]
pub(crate) enum Deadline {
    WholeAnswer,
    /// A stream may go on for any time once it has begun.
    StartOfAnswer,
}

impl Client {
    pub(crate) fn get(&self, path: &str) -> Result<Value> {
        self.call(Method::GET, path, ())
    }

    pub(crate) fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.call(Method::POST, path, body.to_string())
    }

    pub(crate) fn delete(&self, path: &str) -> Result<()> {
        self.call(Method::DELETE, path, ()).map(drop)
    }

    /// Sends a request whose answer is JSON. An answer without a body is null.
    pub(crate) fn call(&self, method: Method, path: &str, body: impl AsSendBody) -> Result<Value> {
        let response = self.send(method, path, body, Deadline::WholeAnswer)?;
        if response.status() == 204 { Ok(Value::Null) } else { self.read_json(response) }
    }

    pub(crate) fn download(&self, path: &str, deadline: Deadline) -> Result<impl BufRead + use<>> {
        self.send(Method::GET, path, (), deadline).map(into_reader)
    }

    pub(crate) fn send(
        &self,
        method: Method,
        path: &str,
        body: impl AsSendBody,
        deadline: Deadline,
    ) -> Result<Response<Body>> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.origin))
            .header("authorization", self.authorization())
            .body(body)
            .map_err(|error| Error::unreachable(&self.origin, error))?;
        let request = self.agent.configure_request(request);
        let request = match deadline {
            Deadline::WholeAnswer => request.timeout_global(Some(self.timeout)),
            Deadline::StartOfAnswer => request.timeout_recv_response(Some(self.timeout)),
        };
        let sent = self.agent.run(request.build());
        let response = sent.map_err(|error| Error::unreachable(&self.origin, error))?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status => Err(Problem::new(status, &self.read_json(response)?).into()),
        }
    }

    fn read_json(&self, mut response: Response<Body>) -> Result<Value> {
        let json = response.body_mut().with_config().limit(MAX_JSON_BYTES).read_json();
        json.map_err(|_| Error::NotJson {
            server: self.origin.to_string(),
            status: response.status(),
        })
    }
}

/// Makes `text` one part of a path or a query.
pub(crate) fn encode(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

pub(crate) fn into_reader(response: Response<Body>) -> impl BufRead {
    BufReader::new(response.into_body().into_reader())
}

/// Builds an HTTP agent for `url`. The environment's proxy is never used for this machine.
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
