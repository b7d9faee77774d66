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
        if is_new && snapshot.dialog.is_none() {
            let seen = json!({"observed": {"url": snapshot.url, "page": pages.last_seen().await}});
            let scribe = session.key.scribe(&self.0.audit, json!({"session_id": live.id}));
            scribe.draft("snapshot", &request_id, json!({})).payload(Some(seen)).note();
        }
        Ok(snapshot)
    }

    /// A picture of the session's current tab.
    pub async fn screenshot(
        &self,
        session: &AuthorizedSession,
        query: &ScreenshotQuery,
    ) -> Result<Vec<u8>, Error> {
        let live = self.0.running(session).await?;
        live.explain(live.pages().await?.screenshot(query).await).await
    }

    /// The session's current tab, printed.
    pub async fn pdf(&self, session: &AuthorizedSession) -> Result<Vec<u8>, Error> {
        let live = self.0.running(session).await?;
        live.explain(live.pages().await?.pdf().await).await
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
    pub async fn console(&self, session: &AuthorizedSession) -> Result<Log<ConsoleMessage>, Error> {
        let live = self.0.running(session).await?;
        let (items, dropped) = live.explain(live.pages().await?.console().await).await?;
        Ok(Log { items, dropped })
    }

    /// What the session's pages have requested.
    pub async fn requests(
        &self,
        session: &AuthorizedSession,
    ) -> Result<Log<NetworkRequest>, Error> {
        let live = self.0.running(session).await?;
        let (items, dropped) = live.explain(live.pages().await?.network().await).await?;
        Ok(Log { items, dropped })
    }
}
