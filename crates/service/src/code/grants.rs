//! Carries out a run's calls to the host, as far as it was granted them.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use async_trait::async_trait;
use glovebox_exec::host_api::{Host, Refusal};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::Order;
use super::mirror::Mirror;
use crate::audit::Scribe;
use crate::{Error, RequestId, Service, Steps, lock};

/// The grant of a run's own session.
pub const BROWSER: &str = "browser";

const MAX_CALLS: u32 = 10_000;

pub struct Grants<'a> {
    service: &'a Service,
    order: &'a Order,
    scribe: &'a Scribe,
    mirror: &'a Mutex<Mirror>,
    folder: &'a str,
    calls: AtomicU32,
}

impl<'a> Grants<'a> {
    pub fn new(
        service: &'a Service,
        order: &'a Order,
        scribe: &'a Scribe,
        mirror: &'a Mutex<Mirror>,
        folder: &'a str,
    ) -> Self {
        Self { service, order, scribe, mirror, folder, calls: AtomicU32::new(0) }
    }

    async fn browse(&self, name: &str, arguments: Value) -> Result<Value, Error> {
        let session = self.order.session.as_ref().ok_or(Error::NotFound)?;
        if name == "browser_snapshot" {
            let query = serde_json::from_value(arguments)
                .map_err(|error| Error::Invalid(error.to_string()))?;
            return Ok(json!(self.service.snapshot(session, query, RequestId::random()).await?));
        }
        // An upload needs what the code has just written, and the code what has been downloaded.
        let (step, mut mirror) =
            (arguments.try_into().map_err(Error::Invalid)?, self.mirror.lock().await);
        mirror.push(self.folder).await;
        let acted = self.service.act(session, Steps::One(step), RequestId::random()).await?;
        mirror.pull(self.folder).await?;
        Ok(json!(acted))
    }
}

#[async_trait]
impl Host for Grants<'_> {
    async fn call(&self, name: &str, arguments: Value) -> Result<Value, Refusal> {
        let refusal = |error: Error| Refusal { code: error.code(), detail: error.to_string() };
        let grant =
            if matches!(name, "browser_action" | "browser_snapshot") { BROWSER } else { name };
        if self.calls.fetch_add(1, Relaxed) >= MAX_CALLS {
            return Err(Refusal {
                code: "too_many_calls",
                detail: format!("a run may call the host {MAX_CALLS} times"),
            });
        }
        if !self.order.tools.iter().any(|granted| granted == grant) {
            let request_id = RequestId::random();
            tracing::info!(tool = format!("{grant:.64}"), rule = "exec.tools", %request_id, "denied");
            let fields = json!({"rule": "exec.tools", "route": "host API"});
            lock(&self.order.who.key.refusals)
                .note(|| self.scribe.draft("request_denied", &request_id, fields));
            let detail =
                format!("{grant:.64} is not among the run's tools (exec.tools, {request_id})");
            return Err(Refusal { code: "not_granted", detail });
        }
        self.order.who.key.admit().map_err(refusal)?;
        if name != grant {
            return Box::pin(self.browse(name, arguments)).await.map_err(refusal);
        }
        let called = self.service.call_tool(&self.order.who, name, arguments, RequestId::random());
        let called = Box::pin(called).await.map_err(refusal)?;
        match called.failure() {
            None => Ok(called.result),
            Some(detail) => Err(Refusal { code: "tool_failed", detail }),
        }
    }
}
