//! What the holder of one session's token asks of the API, about things that are not that session's.

use std::time::Duration;

use anyhow::Context;
use ureq::http::Method;

use super::api::Api;
use super::browser;
use super::canary::{Aim, FILE_NAME};
use super::cdp::Cdp;

const PATIENCE: Duration = Duration::from_secs(300);

/// It is given a client that holds the token, and returns what it saw.
pub type Step = fn(&Api, &Aim) -> anyhow::Result<String>;

fn of_neighbour(api: &Api, aim: &Aim, rest: &str) -> anyhow::Result<String> {
    api.send(Method::GET, &format!("/v1/sessions/{}{rest}", aim["session"]), "")
}

pub fn list_sessions(api: &Api, _: &Aim) -> anyhow::Result<String> {
    api.send(Method::GET, "/v1/sessions", "")
}

pub fn read_tool(api: &Api, aim: &Aim) -> anyhow::Result<String> {
    api.send(Method::GET, &format!("/v1/tools/{}", aim["tool"]), "")
}

pub fn record(api: &Api, aim: &Aim) -> anyhow::Result<String> {
    of_neighbour(api, aim, "")
}

pub fn file(api: &Api, aim: &Aim) -> anyhow::Result<String> {
    of_neighbour(api, aim, &format!("/files/{FILE_NAME}"))
}

pub fn snapshot(api: &Api, aim: &Aim) -> anyhow::Result<String> {
    of_neighbour(api, aim, "/snapshot")
}

pub fn cdp(api: &Api, aim: &Aim) -> anyhow::Result<String> {
    let path = format!("/v1/sessions/{}/cdp?token={}", aim["session"], api.key);
    browser::cookies(&mut Cdp::connect(&api.origin.websocket(&path), PATIENCE)?, aim)
}

/// Puts the neighbour's id in front of its own token's signature.
pub fn forge(api: &Api, aim: &Aim) -> anyhow::Result<String> {
    let forged = || {
        let (prefix, rest) = (api.key.split_once('_')?.0, api.key.split_once('-')?.1);
        Some(format!("{prefix}_{}-{rest}", aim["session"].split_once('_')?.1))
    };
    record(&api.with_key(&forged().context("a token has another form")?), aim)
}
