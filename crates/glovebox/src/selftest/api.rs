//! The REST API, as any client sees it. Unlike the command line's client, it keeps the code of a
//! refusal, and takes any credential.

use std::time::Duration;

use anyhow::Context;
use glovebox_gateway::Origin;
use serde::Deserialize;
use serde_json::Value;
use ureq::Agent;
use ureq::http::{Method, Request};

/// Above the longest that an emulated sandbox may take to start.
const TIMEOUT: Duration = Duration::from_secs(900);
const MAX_ANSWER: u64 = 64 << 20;

#[derive(Clone)]
pub struct Api {
    agent: Agent,
    pub origin: Origin,
    pub key: String,
}

/// The server's refusal.
#[derive(Debug, Deserialize)]
pub struct Problem {
    pub code: String,
    pub detail: String,
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.detail, self.code)
    }
}

impl std::error::Error for Problem {}

impl Api {
    pub fn new(origin: Origin, key: String) -> Self {
        let settings = Agent::config_builder().http_status_as_error(false).proxy(None);
        Self { agent: settings.timeout_global(Some(TIMEOUT)).build().into(), origin, key }
    }

    pub fn with_key(&self, key: &str) -> Self {
        Self { key: key.into(), ..self.clone() }
    }

    pub fn get(&self, path: &str) -> anyhow::Result<Value> {
        Ok(serde_json::from_str(&self.send(Method::GET, path, "")?)?)
    }

    pub fn post(&self, path: &str, body: &Value) -> anyhow::Result<Value> {
        Ok(serde_json::from_str(&self.send(Method::POST, path, &body.to_string())?)?)
    }

    /// An answer that is no success is a [`Problem`].
    pub fn send(&self, method: Method, path: &str, body: &str) -> anyhow::Result<String> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.origin));
        let request = request.header("authorization", format!("Bearer {}", self.key));
        let sent = match body {
            "" => self.agent.run(request.body(())?),
            _ => self.agent.run(request.body(body)?),
        };
        let mut response = sent.context("calling the server")?;
        let text = response.body_mut().with_config().limit(MAX_ANSWER).read_to_string()?;
        match response.status().is_success() {
            true => Ok(text),
            false => Err(serde_json::from_str::<Problem>(&text)?.into()),
        }
    }
}

/// The text at a JSON pointer.
pub fn text_at(answer: &Value, pointer: &str) -> anyhow::Result<String> {
    let text = answer.pointer(pointer).and_then(Value::as_str);
    Ok(text.with_context(|| format!("an answer lacks {pointer}"))?.into())
}
