//! The use cases of seeing what a browser shows.

use glovebox_browser::page::model::{
    ConsoleMessage, NetworkRequest, ScreenshotQuery, Snapshot, SnapshotQuery,
};
use glovebox_browser::render;
use serde_json::json;

use super::Service;
use crate::model::{Log, NewSession};
use crate::{AuthorizedSession, Error, KeyHolder, RequestId};

impl Service {
    /// Describes the session's current tab.
    pub async fn snapshot(
        &self,
        session: &AuthorizedSession,
        query: SnapshotQuery,
        request_id: RequestId,
    ) -> Result<Snapshot, Error> {
        let (live, is_new) = (self.0.running(session).await?, query.cursor.is_none());
        let pages = live.pages().await?;
        self.0.audit.check()?;
        let snapshot = live.explain(pages.snapshot(query).await).await?;
        let scribe = session.scribe(&self.0.audit);
        if is_new && snapshot.dialog.is_none() {
            let seen = json!({"observed": {"url": snapshot.url, "page": pages.last_seen().await}});
            scribe.draft("snapshot", &request_id, json!({})).payload(Some(seen)).note();
        } else {
            scribe.draft("snapshot_continued", &request_id, json!({})).note();
        }
        Ok(snapshot)
    }

    /// A picture of the session's current tab.
    pub async fn screenshot(
        &self,
        session: &AuthorizedSession,
        query: &ScreenshotQuery,
        request_id: RequestId,
    ) -> Result<Vec<u8>, Error> {
        let live = self.0.running(session).await?;
        let picture = live.explain(live.pages().await?.screenshot(query).await).await?;
        self.record_export(session, "screenshot_taken", &request_id).await?;
        Ok(picture)
    }

    /// The session's current tab, printed.
    pub async fn pdf(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<Vec<u8>, Error> {
        let live = self.0.running(session).await?;
        let document = live.explain(live.pages().await?.pdf().await).await?;
        self.record_export(session, "pdf_printed", &request_id).await?;
        Ok(document)
    }

    /// Carries out a job in a session of its own.
    pub async fn render(
        &self,
        who: &KeyHolder,
        request: NewSession,
        job: render::Job,
        request_id: RequestId,
    ) -> Result<render::Rendered, Error> {
        who.key.need_cdp()?;
        let (_, live, leash) =
            self.0.create(who, self.never_idle(who, request), request_id).await?;
        let mark = live.journal.mark();
        let outcome = tokio::select! {
            outcome = render::render(&live.relay, job) => outcome,
            end = live.ended.wait() => return Err(Error::Ended(end.reason)),
        };
        let made = live.explain_load(outcome, mark).await;
        drop(leash);
        made
    }

    /// What the session's pages have logged.
    pub async fn console(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<Log<ConsoleMessage>, Error> {
        let live = self.0.running(session).await?;
        let (items, dropped) = live.explain(live.pages().await?.console().await).await?;
        self.record_export(session, "console_read", &request_id).await?;
        Ok(Log { items, dropped })
    }

    /// What the session's pages have requested.
    pub async fn requests(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<Log<NetworkRequest>, Error> {
        let live = self.0.running(session).await?;
        let (items, dropped) = live.explain(live.pages().await?.network().await).await?;
        self.record_export(session, "requests_read", &request_id).await?;
        Ok(Log { items, dropped })
    }
}
