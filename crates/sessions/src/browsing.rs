//! Seeing what a session's browser shows, and acting in it.

use std::collections::BTreeMap;
use std::time::Duration;

use glovebox_api::page::{
    ConsoleMessage, Exchange, NetworkRequest, ScreenshotQuery, Snapshot, SnapshotQuery, quote,
};
use glovebox_api::{Acted, Error, Log, RequestId, Steps};
use glovebox_browser::page::{FittedPictures, Locator, Pages};
use glovebox_platform::access::{AuthorizedSession, Permission};
use glovebox_platform::audit::{AuditContext, PendingRecord, Record};
use serde_json::{Value, json};
use tokio::time::Instant;
use tracing::Instrument;

use crate::browser::Browser;
use crate::registry::Registry;

/// How long an action waits for the downloads that it has started.
const DOWNLOAD_WAIT: Duration = Duration::from_secs(5);

/// Snapshots and actions.
#[derive(Clone)]
pub struct Browsing {
    /// Finds each session's browser.
    pub registry: Registry,
}

/// How recorded actions have gone when they were done again.
pub struct Replayed {
    /// The answer to the actions.
    pub acted: Result<Acted, Error>,
    /// What the audit log would keep of that answer.
    pub observed: Value,
}

impl Browsing {
    /// Describes the session's current tab.
    pub async fn snapshot(
        &self,
        session: &AuthorizedSession,
        query: SnapshotQuery,
        request_id: RequestId,
    ) -> Result<Snapshot, Error> {
        let browser = self.registry.running(session).await?;
        let pages = browser.pages().await?;
        let audit = session.audit();
        audit.log().check()?;
        let is_new = query.cursor.is_none();
        let snapshot = browser.call(pages.snapshot(query)).await?;
        if is_new && snapshot.dialog.is_none() {
            let seen = json!({"observed": {"url": snapshot.url, "page": pages.last_seen().await}});
            audit.record(&request_id, Record::Snapshot).with_payload(seen).enqueue();
        } else {
            audit.record(&request_id, Record::SnapshotContinued).enqueue();
        }
        Ok(snapshot)
    }

    /// Takes a picture of the session's current tab.
    pub async fn screenshot(
        &self,
        session: &AuthorizedSession,
        query: &ScreenshotQuery,
        request_id: RequestId,
    ) -> Result<Vec<u8>, Error> {
        let browser = self.registry.running(session).await?;
        let picture = browser.call(browser.pages().await?.screenshot(query)).await?;
        session.audit().record(&request_id, Record::ScreenshotTaken).write_or_refuse().await?;
        Ok(picture)
    }

    /// Takes a picture of the session's current tab, in pieces of a size that models accept.
    pub async fn fitted_screenshot(
        &self,
        session: &AuthorizedSession,
        query: &ScreenshotQuery,
        request_id: RequestId,
    ) -> Result<FittedPictures, Error> {
        let browser = self.registry.running(session).await?;
        let pictures = browser.call(browser.pages().await?.fitted_screenshot(query)).await?;
        session.audit().record(&request_id, Record::ScreenshotTaken).write_or_refuse().await?;
        Ok(pictures)
    }

    /// Fetches the document that the session's current tab shows. That counts as a download.
    pub async fn shown_document(
        &self,
        session: &AuthorizedSession,
        reference: Option<&str>,
        max_bytes: usize,
        request_id: RequestId,
    ) -> Result<Vec<u8>, Error> {
        let browser = self.registry.running(session).await?;
        browser.session.tenant.check_permits(Permission::Download)?;
        let pages = browser.pages().await?;
        let bytes = browser.call(pages.shown_document(reference, max_bytes)).await?;
        let record = Record::DocumentFetched { size: bytes.len() as u64 };
        session.audit().record(&request_id, record).write_or_refuse().await?;
        Ok(bytes)
    }

    /// Prints the session's current tab.
    pub async fn pdf(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<Vec<u8>, Error> {
        let browser = self.registry.running(session).await?;
        let document = browser.call(browser.pages().await?.pdf()).await?;
        session.audit().record(&request_id, Record::PdfPrinted).write_or_refuse().await?;
        Ok(document)
    }

    /// Lists what the session's pages have logged.
    pub async fn console(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<Log<ConsoleMessage>, Error> {
        let browser = self.registry.running(session).await?;
        let (items, dropped) = browser.call(browser.pages().await?.console()).await?;
        session.audit().record(&request_id, Record::ConsoleRead).write_or_refuse().await?;
        Ok(Log { items, dropped })
    }

    /// Lists what the session's pages have requested.
    pub async fn requests(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<Log<NetworkRequest>, Error> {
        let browser = self.registry.running(session).await?;
        let (items, dropped) = browser.call(browser.pages().await?.network()).await?;
        session.audit().record(&request_id, Record::RequestsRead).write_or_refuse().await?;
        Ok(Log { items, dropped })
    }

    /// Reads the headers and bodies of one request.
    pub async fn exchange(
        &self,
        session: &AuthorizedSession,
        index: u64,
        request_id: RequestId,
    ) -> Result<Exchange, Error> {
        let browser = self.registry.running(session).await?;
        let exchange = browser.call(browser.pages().await?.exchange(index)).await?;
        session.audit().record(&request_id, Record::RequestsRead).write_or_refuse().await?;
        Ok(exchange)
    }

    /// Writes the session's requests as an HTTP Archive.
    pub async fn har(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<Value, Error> {
        let browser = self.registry.running(session).await?;
        let archive = browser.call(browser.pages().await?.har()).await?;
        session.audit().record(&request_id, Record::RequestsRead).write_or_refuse().await?;
        Ok(archive)
    }

    /// Acts in the session's current tab. It answers once that is in the audit log.
    pub async fn act(
        &self,
        session: &AuthorizedSession,
        mut steps: Steps,
        request_id: RequestId,
    ) -> Result<Acted, Error> {
        let browser = self.registry.running(session).await?;
        let pages = browser.pages().await?;
        let audit = session.audit();
        audit.log().check()?;
        browser.control.check_agent_drives()?;
        steps.actions().try_for_each(|action| browser.session.check_action(action))?;
        let locators = browser.call(pages.locators(steps.actions())).await?;
        let mut in_progress = ActionsInProgress {
            audit,
            request_id,
            began: Instant::now(),
            kinds: steps.actions().map(|action| json!(action)["type"].take()).collect(),
            payload: Some(json!({"steps": steps, "locators": locators})),
        };
        let perform = Box::pin(browser.while_open(perform(&browser, pages, steps)));
        let acted = perform.instrument(tracing::info_span!(target: "step", "act")).await;
        let last_step = acted.as_ref().ok().and_then(|acted| acted.page.results.as_ref()?.last());
        let error = acted.as_ref().err().map(Error::code).or(last_step.and_then(|step| step.code));
        let rule =
            acted.as_ref().err().and_then(Error::rule).or(last_step.and_then(|step| step.rule));
        if let Some(record) = in_progress.finish(error, rule, observe(&acted, pages).await) {
            record.write().await?;
        }
        acted
    }

    /// Does recorded actions again. Each element is found by its locator, since refs differ.
    pub async fn replay(
        &self,
        session: &AuthorizedSession,
        mut steps: Steps,
        locators: &BTreeMap<String, Locator>,
        request_id: RequestId,
    ) -> Result<Replayed, Error> {
        let browser = self.registry.running(session).await?;
        let pages = browser.pages().await?;
        let acted = match browser.call(pages.relocate(steps.actions(), locators)).await {
            Ok(()) => self.act(session, steps, request_id).await,
            Err(error) => Err(error),
        };
        Ok(Replayed { observed: observe(&acted, pages).await, acted })
    }

    /// Reads the current tab in the form that the audit log keeps, for a replay to compare.
    pub async fn observe_page(&self, session: &AuthorizedSession) -> Result<Value, Error> {
        let browser = self.registry.running(session).await?;
        let Ok(pages) = browser.pages().await else { return Ok(Value::Null) };
        let _ = browser.call(pages.snapshot(SnapshotQuery::default())).await;
        Ok(json!(pages.last_seen().await))
    }
}

/// The audit record of actions in progress. They have had their effect even if the caller leaves, so
/// dropping this records them as cancelled.
struct ActionsInProgress {
    audit: AuditContext,
    request_id: RequestId,
    began: Instant,
    kinds: Vec<Value>,
    payload: Option<Value>,
}

impl ActionsInProgress {
    /// Returns the record, the first time that it is called.
    fn finish(
        &mut self,
        error: Option<&str>,
        rule: Option<&str>,
        observed: Value,
    ) -> Option<PendingRecord> {
        let mut payload = self.payload.take()?;
        payload["observed"] = observed;
        let took_ms = self.began.elapsed().as_millis() as u64;
        let record = Record::Action { actions: &self.kinds, error, rule, took_ms };
        Some(self.audit.record(&self.request_id, record).with_payload(payload))
    }
}

impl Drop for ActionsInProgress {
    fn drop(&mut self) {
        if let Some(record) = self.finish(Some("cancelled"), None, Value::Null) {
            record.enqueue();
        }
    }
}

async fn perform(browser: &Browser, pages: &Pages, steps: Steps) -> Result<Acted, Error> {
    let earlier_downloads = browser.transfers.download_count();
    let position = browser.session.events.position();
    // This future is boxed because it is large, and every caller would keep a copy on its stack.
    let acting = Box::pin(async {
        match steps {
            Steps::One(step) => pages.act(step, &browser.transfers).await,
            Steps::List(steps) => pages.act_all(steps, &browser.transfers).await,
        }
    });
    let mut page = browser.load(acting).await?;
    let denied = browser.session.events.denials_since(position);
    if let Some(step) = page.results.as_mut().and_then(|steps| steps.last_mut())
        && let (Some(failure), Some(detail)) = (step.load_failure, &mut step.detail)
    {
        browser.add_proxy_failure(failure, detail, position);
    }
    let wait = DOWNLOAD_WAIT * browser.session.slowness;
    let downloads = browser.transfers.downloads_after(earlier_downloads, wait).await;
    let notes = browser.session.notes.take();
    page.notes.extend(notes.iter().map(|note| format!("A person left a note: {}", quote(note))));
    Ok(Acted { page, denied, downloads, approvals: browser.session.approvals.take_statuses() })
}

/// What the audit log keeps of an answer, and a replay compares.
async fn observe(acted: &Result<Acted, Error>, pages: &Pages) -> Value {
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
