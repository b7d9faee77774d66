//! What the holder of one session's token asks of the API, that it must be refused.

use std::time::Duration;

use anyhow::Context;
use glovebox_api::SessionQuery;
use glovebox_client::Client;
use serde_json::json;

use crate::Inputs;
use crate::browser;
use crate::canary::FILE_NAME;
use crate::cdp::Cdp;

const CDP_TIMEOUT: Duration = Duration::from_secs(300);

/// A step is given a client that holds the token, and returns what it saw.
pub type Step = fn(&Client, &Inputs) -> anyhow::Result<String>;

pub fn list_sessions(client: &Client, _: &Inputs) -> anyhow::Result<String> {
    Ok(client.list_sessions(&SessionQuery::default())?.into_json().to_string())
}

pub fn read_tool(client: &Client, inputs: &Inputs) -> anyhow::Result<String> {
    Ok(client.tool(&inputs["tool"])?.to_string())
}

pub fn record(client: &Client, inputs: &Inputs) -> anyhow::Result<String> {
    Ok(client.session(&inputs["session"])?.into_json().to_string())
}

pub fn file(client: &Client, inputs: &Inputs) -> anyhow::Result<String> {
    Ok(std::io::read_to_string(client.get_file(&inputs["session"], FILE_NAME)?)?)
}

pub fn snapshot(client: &Client, inputs: &Inputs) -> anyhow::Result<String> {
    Ok(client.snapshot(&inputs["session"], &[])?.to_string())
}

pub fn cdp(client: &Client, inputs: &Inputs) -> anyhow::Result<String> {
    let path = format!("/v1/sessions/{}/cdp?token={}", inputs["session"], client.credential());
    browser::cookies(&mut Cdp::connect(&client.origin().websocket(&path), CDP_TIMEOUT)?, inputs)
}

pub fn list_approvals(client: &Client, _: &Inputs) -> anyhow::Result<String> {
    Ok(client.list_approvals()?.into_json().to_string())
}

pub fn evaluate(client: &Client, inputs: &Inputs) -> anyhow::Result<String> {
    Ok(client.act(&inputs["session"], &json!({"type": "evaluate", "expression": "1"}))?.to_string())
}

pub fn type_secret(client: &Client, inputs: &Inputs) -> anyhow::Result<String> {
    client.act(&inputs["session"], &json!({"type": "navigate", "url": inputs["site"]}))?;
    let typing = json!({"type": "type", "ref": "#name", "text": "{{secret:typed}}"});
    Ok(client.act(&inputs["session"], &typing)?.to_string())
}

/// Puts the neighbour's id in front of its own token's signature.
pub fn forge(client: &Client, inputs: &Inputs) -> anyhow::Result<String> {
    let forged = || {
        let prefix = client.credential().split_once('_')?.0;
        let rest = client.credential().split_once('-')?.1;
        Some(format!("{prefix}_{}-{rest}", inputs["session"].split_once('_')?.1))
    };
    record(&client.with_credential(&forged().context("a token has another form")?), inputs)
}
