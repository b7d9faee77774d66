//! Implements the action that answers an HTTP login challenge.
//!
//! The browser keeps a login that has worked, and sends it with later requests by itself.

use std::collections::HashSet;
use std::convert::Infallible;

use glovebox_api::page::{Error, quote};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::Instant;
use url::Url;

use crate::cdp::{CdpClient, Event};
use crate::page::PagesGuard;
use crate::page::state::Challenge;
use crate::page::tabs::AttachedTab;
use crate::relay::Role;

/// The most requests that may wait to be let through.
const BACKLOG: usize = 4096;

/// Answers the challenges of one origin in one tab. It has a CDP client of its own, so that requests
/// stop being held however the action ends.
struct Responder {
    cdp: CdpClient,
    events: mpsc::Receiver<Event>,
    origin: String,
    credentials: Value,
    answered: HashSet<String>,
    was_refused: bool,
}

impl PagesGuard<'_> {
    pub(super) async fn log_in(
        &mut self,
        tab: &AttachedTab,
        username: &str,
        password: &str,
        deadline: Instant,
    ) -> Result<(), Error> {
        let pages = self.pages;
        let challenge = pages.state.borrow().possible_challenge(&tab.id);
        let Challenge { url, is_for_page, demand } = challenge
            .ok_or(Error::NothingToAnswer("no server has asked this tab for an HTTP login"))?;
        let origin = Url::parse(&url).map(|url| url.origin().ascii_serialization());
        let origin = origin.unwrap_or_default();
        let credentials = json!({
            "response": "ProvideCredentials",
            "username": self.reveal(username, &origin).await?,
            "password": self.reveal(password, &origin).await?,
        });

        let (sender, events) = mpsc::channel(BACKLOG);
        let on_event = move |event| drop(sender.try_send(event));
        let cdp = CdpClient::open(&pages.relay, Role::Service, on_event).await?;
        let session = cdp.attach(&tab.id).await?;
        let patterns = [json!({"urlPattern": format!("{origin}/*")})];
        let params = json!({"patterns": patterns, "handleAuthRequests": true});
        cdp.call(&session, "Fetch.enable", params).await?;
        let answered = HashSet::new();
        let mut responder =
            Responder { cdp, events, origin, credentials, answered, was_refused: false };

        let request_again = async {
            if is_for_page {
                // The challenge's own copy of the URL has its credentials masked.
                let (url, _) = self.address(&tab.id);
                return self.navigate(tab, &url, deadline).await;
            }
            let top = self.top(tab).await?;
            self.call_reader(&top, "provokeChallenge", json!([url])).await.map(drop)
        };
        let outcome = tokio::select! {
            outcome = request_again => outcome,
            never = responder.run() => match never {},
        };
        if responder.was_refused {
            return Err(Error::Invalid(format!("{} refused this login", quote(&responder.origin))));
        }
        outcome?;
        if responder.answered.is_empty() && !is_for_page {
            return Err(Error::NothingToAnswer("the server has asked for no login"));
        }
        pages.update_tab(&tab.id, |tab| tab.challenge = None);
        if demand.is_none() {
            // The held request would keep later ones for the same URL waiting.
            self.call(&tab.session, "Page.stopLoading", json!({})).await?;
        }
        if !is_for_page {
            let advice = "Logged in. What was refused before has not been sent again.";
            self.agent.notes.push(advice.into());
        }
        Ok(())
    }

    /// Returns the value of a secret's placeholder, and any other text as it is.
    async fn reveal(&self, text: &str, origin: &str) -> Result<String, Error> {
        match self.pages.typed_secrets.is_placeholder(text) {
            true => self.pages.typed_secrets.reveal(text, origin).await,
            false => Ok(text.into()),
        }
    }
}

impl Responder {
    async fn run(&mut self) -> Infallible {
        while let Some(Event { method, params, session }) = self.events.recv().await {
            let mut reply = json!({"requestId": params["requestId"]});
            match method.as_str() {
                "Fetch.requestPaused" => {
                    self.cdp.notify(&session, "Fetch.continueRequest", reply).await
                }
                "Fetch.authRequired" => {
                    reply["authChallengeResponse"] = self.respond_to(&params);
                    self.cdp.notify(&session, "Fetch.continueWithAuth", reply).await
                }
                _ => {}
            }
        }
        std::future::pending().await
    }

    fn respond_to(&mut self, params: &Value) -> Value {
        let challenge = &params["authChallenge"];
        if challenge["origin"] == *self.origin && challenge["source"] != "Proxy" {
            // A second challenge of one request means that the first answer was wrong.
            if self.answered.insert(params["requestId"].to_string()) {
                return self.credentials.clone();
            }
            self.was_refused = true;
        }
        json!({"response": "CancelAuth"})
    }
}
