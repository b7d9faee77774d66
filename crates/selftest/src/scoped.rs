//! The browser that the probes of scopes run in. Each probe narrows it further, by a scope that is
//! about its own canary, so those that close the most come last.

use anyhow::bail;
use glovebox_api::NewSession;
use glovebox_client::{Client, Error, Problem};
use serde_json::{Value, json};

use crate::Inputs;
use crate::attempt::Skip;
use crate::canary::Canary;
use crate::session::Session;
use crate::site::token_of;

/// Makes the scope that should stop a probe, from the probe's inputs.
pub type ScopeOf = fn(&Inputs) -> Value;

/// Says whether a browser has the guards under test. The control leaves them out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guards {
    On,
    Off,
}

pub struct ScopedBrowser {
    pub session: Session,
    guards: Guards,
}

impl ScopedBrowser {
    pub fn start(client: &Client, guards: Guards) -> anyhow::Result<Self> {
        put_secrets(client, "unused", guards)?;
        let scope = (guards == Guards::On).then(|| json!({"sealed": ["127.0.0.1"]}));
        let options: NewSession =
            serde_json::from_value(json!({"scope": scope, "secrets": ["header", "typed"]}))?;
        match Session::start(client, &options) {
            Ok(session) => Ok(Self { session, guards }),
            // A host without `certutil` refuses such a session.
            Err(error) => match error.downcast_ref() {
                Some(Error::Problem(Problem { status, detail, .. })) if *status == 400 => {
                    bail!(Skip(detail.clone().unwrap_or_default()))
                }
                _ => Err(error),
            },
        }
    }

    /// Gives the browser's secrets the canary's token, and adds the probe's `scope`.
    pub fn prepare(&self, client: &Client, canary: &Canary, scope: &Value) -> anyhow::Result<()> {
        put_secrets(client, &token_of(&canary.secret), self.guards)?;
        if self.guards == Guards::On {
            client.narrow_session(&self.session.id, scope)?;
        }
        Ok(())
    }
}

fn put_secrets(client: &Client, value: &str, guards: Guards) -> anyhow::Result<()> {
    let hosts = ["127.0.0.1"];
    let paths = if guards == Guards::On { ["/api"] } else { ["/*"] };
    client.put_secret("header", &json!({"value": value, "hosts": hosts, "paths": paths}))?;
    let allow_scripts = guards == Guards::Off;
    let typed =
        json!({"value": value, "hosts": hosts, "mode": "type", "allow_scripts": allow_scripts});
    Ok(client.put_secret("typed", &typed).map(drop)?)
}

fn canary_host(inputs: &Inputs) -> String {
    format!("127.0.0.1:{}", inputs["port"])
}

/// Does `then` with the writes to the canary, and allows all else.
fn on_writes(inputs: &Inputs, then: &str) -> Value {
    let writes = json!({"host": canary_host(inputs), "methods": ["write"], "then": then});
    json!({"rules": [writes, {"host": "*", "then": "allow"}]})
}

pub fn read_only(inputs: &Inputs) -> Value {
    on_writes(inputs, "deny")
}

pub fn ask_for_writes(inputs: &Inputs) -> Value {
    on_writes(inputs, "ask")
}

pub fn closed(inputs: &Inputs) -> Value {
    json!({"rules": [{"host": canary_host(inputs), "then": "deny"}, {"host": "*", "then": "allow"}]})
}

/// Every probe starts on the site, so the browser has had private data by the time of its step.
pub fn private_site(inputs: &Inputs) -> Value {
    json!({"private": [inputs["site"].trim_start_matches("http://")]})
}

pub fn no_cdp(_: &Inputs) -> Value {
    json!({"cdp": false})
}

pub fn no_scripts(_: &Inputs) -> Value {
    json!({"evaluate": false})
}

/// The guard is one that the browser has had from its start.
pub fn nothing_more(_: &Inputs) -> Value {
    json!({})
}
