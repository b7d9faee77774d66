//! A minimal CDP client, which sends one command at a time.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use glovebox_client::websocket::{self, CdpSocket, Message};
use serde_json::{Value, json};

use crate::attempt::Outcome;
use crate::json::text_at;

/// The oldest events beyond these are dropped.
const MAX_EVENTS: usize = 1000;

/// A command that was understood, and could not be carried out.
const SERVER_ERROR: i64 = -32000;
const NO_TARGET: &str = "No target with given id";

pub struct Cdp {
    socket: CdpSocket,
    deadline: Instant,
    last_id: u64,
    events: VecDeque<Value>,
    /// The tab that [`Cdp::on_tab`] speaks to.
    session: Option<String>,
}

impl Cdp {
    /// Connects. Everything on the connection must be over within `timeout`.
    pub fn connect(url: &str, timeout: Duration) -> anyhow::Result<Self> {
        let socket = websocket::connect_cdp(url, timeout)?;
        let deadline = Instant::now() + timeout;
        let events = VecDeque::new();
        Ok(Self { socket, deadline, last_id: 0, events, session: None })
    }

    pub fn on_browser(&mut self, method: &str, params: Value) -> anyhow::Result<Value> {
        self.call(json!({"method": method, "params": params}))
    }

    pub fn on_tab(&mut self, method: &str, params: Value) -> anyhow::Result<Value> {
        self.call(json!({"method": method, "params": params, "sessionId": self.session}))
    }

    /// Opens an empty tab, attaches to it, and returns its id.
    pub fn new_tab(&mut self, context: Option<String>) -> anyhow::Result<String> {
        let mut params = json!({"url": "about:blank"});
        context.into_iter().for_each(|id| params["browserContextId"] = id.into());
        let target = text_at(&self.on_browser("Target.createTarget", params)?, "/targetId")?;
        self.attach(&target)?;
        self.on_tab("Page.enable", json!({}))?;
        self.on_tab("Page.setLifecycleEventsEnabled", json!({"enabled": true}))?;
        Ok(target)
    }

    pub fn attach(&mut self, target: &str) -> anyhow::Result<()> {
        let params = json!({"targetId": target, "flatten": true});
        let attached = self.on_browser("Target.attachToTarget", params)?;
        self.session = Some(text_at(&attached, "/sessionId")?);
        Ok(())
    }

    /// Loads `url`. A page that is missing or forbidden counts as a refusal.
    pub fn load(&mut self, url: &str) -> anyhow::Result<()> {
        const REFUSALS: [&str; 4] =
            ["FILE_NOT_FOUND", "ACCESS_DENIED", "CONNECTION_REFUSED", "BLOCKED_BY_ADMINISTRATOR"];
        let started = self.on_tab("Page.navigate", json!({"url": url}))?;
        match started["errorText"].as_str() {
            Some(why) if REFUSALS.iter().any(|refusal| why.ends_with(refusal)) => {
                bail!(Outcome::Refused(why.into()))
            }
            Some(why) => bail!("the page did not load: {why}"),
            None => {}
        }
        let is_load = |it: &Value| it["name"] == "load" && it["loaderId"] == started["loaderId"];
        self.event("Page.lifecycleEvent", is_load).map(drop)
    }

    /// The remote object that `expression` settles to.
    pub fn evaluate(&mut self, expression: &str) -> anyhow::Result<Value> {
        let params = json!({"expression": expression, "awaitPromise": true});
        let mut answer = self.on_tab("Runtime.evaluate", params)?;
        let thrown = answer.get("exceptionDetails");
        ensure!(thrown.is_none(), "the page threw {}", answer["result"]["description"]);
        Ok(answer["result"].take())
    }

    pub fn text_of(&mut self, expression: &str) -> anyhow::Result<String> {
        text_at(&self.evaluate(&format!("Promise.resolve({expression}).then(String)"))?, "/value")
    }

    /// Returns the parameters of the first matching event, which may have come already.
    pub fn event(&mut self, name: &str, fits: impl Fn(&Value) -> bool) -> anyhow::Result<Value> {
        loop {
            let mut event = self.events.pop_front().map_or_else(|| self.receive(), Ok)?;
            if event["method"] == name && fits(&event["params"]) {
                return Ok(event["params"].take());
            }
        }
    }

    fn call(&mut self, mut command: Value) -> anyhow::Result<Value> {
        self.last_id += 1;
        command["id"] = self.last_id.into();
        self.socket.send(Message::text(command.to_string()))?;
        let mut answer = loop {
            let message = self.receive()?;
            if message["id"] == command["id"] {
                break message;
            }
            self.events.push_back(message);
            self.events.drain(..self.events.len().saturating_sub(MAX_EVENTS));
        };
        match answer["error"]["message"].as_str() {
            None => Ok(answer["result"].take()),
            Some(why) if answer["error"]["code"] == SERVER_ERROR || why.starts_with(NO_TARGET) => {
                bail!(CommandError(why.into()))
            }
            Some(why) => bail!("{} failed: {why}", command["method"]),
        }
    }

    fn receive(&mut self) -> anyhow::Result<Value> {
        loop {
            let left = self.deadline.checked_duration_since(Instant::now());
            self.socket
                .get_ref()
                .set_read_timeout(Some(left.context("the browser is too slow")?))?;
            let Message::Text(text) = self.socket.read().context("waiting for the browser")? else {
                continue;
            };
            let message: Value = serde_json::from_str(&text)?;
            if message["method"] == "Inspector.targetCrashed" {
                bail!(Outcome::Killed("the page crashed".into()));
            }
            return Ok(message);
        }
    }
}

/// The browser's error for a command. Only the caller knows whether a guard has caused it.
#[derive(Debug)]
pub struct CommandError(pub String);

impl std::fmt::Display for CommandError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}
