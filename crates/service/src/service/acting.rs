//! The use case of acting in a page, and its record.

use std::time::Duration;

use glovebox_browser::page;
use glovebox_browser::page::model::{Action, Step};
use serde_json::{Value, json};
use tokio::time::Instant;
use tracing::Instrument;

use super::Service;
use crate::audit::{Draft, Scribe};
use crate::model::Acted;
use crate::session::Live;
use crate::{AuthorizedSession, Error, RequestId};

/// How long an action waits for the downloads that it has started.
const DOWNLOAD_PATIENCE: Duration = Duration::from_secs(5);

/// What to do.
#[derive(serde::Serialize)]
#[serde(untagged)]
pub enum Steps {
    /// One action, whose failure is an error.
    One(Step),
    /// Several, whose failure is part of the answer.
    List(Vec<Step>),
}

impl TryFrom<Value> for Steps {
    type Error = String;

    fn try_from(body: Value) -> Result<Self, String> {
        let numbered =
            |(index, step)| Step::try_from(step).map_err(|problem| format!("[{index}]: {problem}"));
        match body {
            Value::Array(list) => {
                list.into_iter().enumerate().map(numbered).collect::<Result<_, _>>().map(Self::List)
            }
            one => one.try_into().map(Self::One),
        }
    }
}

impl Steps {
    pub(crate) fn actions(&mut self) -> impl Iterator<Item = &mut Action> {
        let all = match self {
            Self::One(step) => std::slice::from_mut(step),
            Self::List(steps) => steps,
        };
        all.iter_mut().map(|step| &mut step.action)
    }
}

/// The record of actions under way. They have had their effect even if the caller leaves.
struct Underway {
    scribe: Scribe,
    request_id: RequestId,
    began: Instant,
    kinds: Vec<Value>,
    payload: Option<Value>,
}

impl Underway {
    fn conclude(
        &mut self,
        error: Option<&str>,
        rule: Option<&str>,
        observed: Value,
    ) -> Option<Draft> {
        let (mut payload, took_ms) =
            (self.payload.take()?, self.began.elapsed().as_millis() as u64);
        payload["observed"] = observed;
        let fields =
            json!({"actions": self.kinds, "error": error, "rule": rule, "took_ms": took_ms});
        Some(self.scribe.draft("action", &self.request_id, fields).payload(Some(payload)))
    }
}

impl Drop for Underway {
    fn drop(&mut self) {
        self.conclude(Some("cancelled"), None, Value::Null).into_iter().for_each(Draft::note);
    }
}

impl Service {
    /// Acts in the session's current tab. It answers once that is in the audit log.
    pub async fn act(
        &self,
        session: &AuthorizedSession,
        mut steps: Steps,
        request_id: RequestId,
    ) -> Result<Acted, Error> {
        let (live, audit) = (self.0.running(session).await?, &self.0.audit);
        let pages = live.pages().await?;
        audit.check().and(live.control.check_agent_drives())?;
        let locators = live.explain(pages.locators(steps.actions()).await).await?;
        let mut underway = Underway {
            scribe: session.scribe(audit),
            request_id,
            began: Instant::now(),
            kinds: steps.actions().map(|action| json!(action)["type"].take()).collect(),
            payload: Some(json!({"steps": steps, "locators": locators})),
        };
        let acted = Box::pin(perform(&live, steps))
            .instrument(tracing::info_span!(target: "step", "act"))
            .await;
        let (error, rule) = match &acted {
            Ok(acted) => acted
                .page
                .results
                .iter()
                .flatten()
                .last()
                .map_or((None, None), |last| (last.code, last.rule)),
            Err(error) => (Some(error.code()), error.rule()),
        };
        if let Some(record) = underway.conclude(error, rule, observed(&acted, pages).await) {
            record.keep().await?;
        }
        acted
    }
}

/// What a replay compares.
pub async fn observed(acted: &Result<Acted, Error>, pages: &page::Pages) -> Value {
    let Acted { page, downloads, .. } = match acted {
        Ok(acted) => acted,
        Err(error) => return json!({"error": error.code()}),
    };
    let seen = if page.dialog.is_none() { pages.last_seen().await } else { None };
    let steps = || page.results.iter().flatten();
    json!({
        "url": page.url,
        "title": page.title,
        "page": seen,
        "dialog": page.dialog,
        "result": steps().map(|step| &step.result).chain([&page.result]).flatten().collect::<Vec<_>>(),
        "error": steps().find_map(|step| step.code),
        "downloads": downloads.iter().map(|one| json!([one.name, one.size])).collect::<Vec<_>>(),
    })
}

async fn perform(live: &Live, steps: Steps) -> Result<Acted, Error> {
    let (pages, downloads, mark) =
        (live.pages().await?, live.transfers.mark(), live.journal.mark());
    let outcome = match steps {
        Steps::One(step) => pages.act(step, &live.transfers).await,
        Steps::List(steps) => pages.act_all(steps, &live.transfers).await,
    };
    let denied = live.journal.denials_since(mark);
    let mut page = live.explain_load(outcome, mark).await?;
    if let Some(step) = page.results.as_mut().and_then(|steps| steps.last_mut())
        && let (Some("navigation_failed"), Some(why)) = (step.code, &mut step.detail)
    {
        live.add_cause(why, mark);
    }
    let downloads = live.transfers.since(downloads, DOWNLOAD_PATIENCE * live.slowness).await;
    Ok(Acted { page, denied, downloads })
}
