//! Reads logged requests in full, with the bodies that the browser still has.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_api::page::{CallError, Error, Exchange, HttpMessage};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::traffic::LoggedRequest;
use super::{Pages, har};
use crate::address::scrub_body;

/// The longest body that the browser keeps, and the most bytes of bodies that it keeps for a tab.
pub const MAX_BODY: usize = 4 << 20;
pub const MAX_TAB_BODIES: usize = 16 << 20;

/// The most bytes of bodies in one HAR file.
const MAX_HAR_BODIES: usize = 32 << 20;

/// How long the browser gets to give up bodies. A tab that is blocked gives none.
const BODIES_TIMEOUT: Duration = Duration::from_secs(10);

const NOT_KEPT: &str = "the browser no longer has it, or it is over 4 MiB";
const NOT_TEXT: &str = "it is not text";
const OVER_LIMIT: &str = "the bodies of later requests have reached the limit of 32 MiB";

/// What is left of one call's limits on bodies.
struct BodyLimits {
    bytes: usize,
    deadline: Instant,
}

impl Pages {
    /// Returns the headers and bodies of the request with this index.
    pub async fn exchange(&self, index: u64) -> Result<Exchange, Error> {
        let is_wanted = |request: &&LoggedRequest| request.summary.index == index;
        let request = self.state.borrow().traffic.requests().find(is_wanted).cloned();
        let request = request.ok_or_else(|| {
            Error::Invalid(format!("the list of requests has none with the index {index}"))
        })?;
        self.with_bodies(&request, &mut self.body_limits()).await
    }

    /// Returns every logged request as an HTTP Archive.
    pub async fn har(&self) -> Result<Value, Error> {
        self.catch_up().await?;
        let requests: Vec<_> = self.state.borrow().traffic.requests().cloned().collect();
        let dropped = self.state.borrow().traffic.dropped();
        let mut limits = self.body_limits();
        let mut entries = Vec::new();
        // The latest requests matter most, so they get their bodies first.
        for request in requests.iter().rev() {
            entries.push(har::entry(request, self.with_bodies(request, &mut limits).await?));
        }
        entries.reverse();
        Ok(har::archive(entries, dropped))
    }

    fn body_limits(&self) -> BodyLimits {
        let deadline = Instant::now() + BODIES_TIMEOUT * self.slowness;
        BodyLimits { bytes: MAX_HAR_BODIES, deadline }
    }

    async fn with_bodies(
        &self,
        logged: &LoggedRequest,
        limits: &mut BodyLimits,
    ) -> Result<Exchange, Error> {
        let mut request = HttpMessage { headers: logged.headers.clone(), ..HttpMessage::default() };
        if logged.has_body {
            let body = match &logged.body {
                Some(body) => Ok(body.clone()),
                None => self.fetch_body(logged, "Network.getRequestPostData", limits).await?,
            };
            self.set_body(&mut request, body).await?;
        }
        let mut response = None;
        if let Some(answer) = &logged.response {
            let mut message =
                HttpMessage { headers: answer.headers.clone(), ..HttpMessage::default() };
            if !answer.is_redirect {
                let body = self.fetch_body(logged, "Network.getResponseBody", limits).await?;
                self.set_body(&mut message, body).await?;
            }
            response = Some(message);
        }
        Ok(Exchange { summary: logged.summary.clone(), request, response })
    }

    /// Returns a body's text, or the reason that there is none.
    async fn fetch_body(
        &self,
        request: &LoggedRequest,
        method: &str,
        limits: &mut BodyLimits,
    ) -> Result<Result<String, &'static str>, Error> {
        if limits.bytes == 0 {
            return Ok(Err(OVER_LIMIT));
        }
        let call = self.cdp.call(&request.session, method, json!({"requestId": request.id}));
        let answer = match timeout_at(limits.deadline, call).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(gone @ CallError::Gone)) => return Err(gone.into()),
            _ => return Ok(Err(NOT_KEPT)),
        };
        let body = answer["body"].as_str().or(answer["postData"].as_str());
        let Some(body) = body.filter(|body| body.len() <= 2 * MAX_BODY) else {
            return Ok(Err(NOT_KEPT));
        };
        // Secrets cannot be found in a binary body, so none is passed on.
        let text = match answer["base64Encoded"] == true {
            true => BASE64_STANDARD.decode(body).ok().and_then(|all| String::from_utf8(all).ok()),
            false => Some(body.to_owned()),
        };
        let text = text.filter(|text| !text.contains('\0'));
        limits.bytes = limits.bytes.saturating_sub(text.as_ref().map_or(0, String::len));
        Ok(text.ok_or(NOT_TEXT))
    }

    async fn set_body(
        &self,
        message: &mut HttpMessage,
        body: Result<String, &'static str>,
    ) -> Result<(), Error> {
        match body {
            Ok(mut text) => {
                self.typed_secrets.mask(&mut text);
                let scrub = tokio::task::spawn_blocking(move || scrub_body(&text));
                message.body = Some(scrub.await.map_err(|_| CallError::Gone)?);
            }
            Err(reason) => message.body_left_out = Some(reason),
        }
        Ok(())
    }
}
