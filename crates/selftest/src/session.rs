//! A browser session on the server under test.

use anyhow::Context;
use glovebox_api::NewSession;
use glovebox_client::Client;
use serde_json::Value;

pub struct Session {
    pub id: String,
    pub cdp_url: String,
    pub token: String,
    pub record: Value,
}

impl Session {
    pub fn start(client: &Client, options: &NewSession) -> anyhow::Result<Self> {
        let answer = client.create_session(options).context("starting a browser")?;
        let session = answer.parse()?;
        let cdp_url = session.cdp_url.context("a session has no cdp_url")?;
        let token = cdp_url.split_once("token=").context("a cdp_url has no token")?.1.into();
        Ok(Self { id: session.id, cdp_url, token, record: answer.into_json() })
    }
}
