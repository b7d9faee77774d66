//! The use cases of seeing, and of moving files.

use glovebox_browser::page::model::{
    ConsoleMessage, NetworkRequest, ScreenshotQuery, Snapshot, SnapshotQuery,
};
use glovebox_browser::page::{self, Pages};
use glovebox_browser::{CallError, render};
use glovebox_store::blobs::Kind;
use serde_json::json;
use tokio::io::AsyncRead;

use super::Service;
use crate::files::Place;
use crate::model::{FileEntry, Log, NewSession};
use crate::session::Live;
use crate::{AuthorizedSession, Content, Error, FilePath, KeyHolder, RequestId};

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
            let scribe = self.0.audit.scribe(&session.key, json!({"session_id": live.id}));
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
        let denials = live.journal.denial_mark();
        let outcome = tokio::select! {
            outcome = render::render(&live.relay, job) => outcome,
            end = live.ended.wait() => return Err(Error::Ended(end.reason)),
        };
        let made = match (outcome, live.journal.denials_since(denials).pop()) {
            (Err(page::Error::Navigation(why)), Some(denial)) if why.contains("TUNNEL") => {
                Err(Error::Denied(denial))
            }
            (outcome, _) => live.explain(outcome).await,
        };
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

    /// The session's files, with every download that has ended.
    pub async fn files(&self, session: &AuthorizedSession) -> Result<Vec<FileEntry>, Error> {
        self.catch_up(session).await?;
        self.0.files_of(&session.id).await
    }

    /// One file, and its size.
    pub async fn read_file(
        &self,
        session: &AuthorizedSession,
        path: &FilePath,
    ) -> Result<(Content, u64), Error> {
        self.catch_up(session).await?;
        self.0.file_of(&session.id, path).await
    }

    /// Stores a file, and gives the browser a copy. `size` is what the sender has promised.
    pub async fn write_file(
        &self,
        session: &AuthorizedSession,
        path: &FilePath,
        size: Option<u64>,
        content: impl AsyncRead + Unpin,
    ) -> Result<FileEntry, Error> {
        let live = self.0.running(session).await?;
        let entry = self.0.files.write(&session.id, Place::Exactly(path), size, content).await?;
        // It may have paused meanwhile. An upload then copies the file.
        if live.tenant.rules().permit.uploads
            && live.switch.rouse().await?
            && let Err(error) = live.transfers.copy_in(path).await
        {
            live.journal.limit_enforced(
                "limits.disk_mb",
                &format!("{path} is stored, but {error}"),
                1,
            );
        }
        Ok(entry)
    }

    /// Deletes a file, if there is one.
    pub async fn remove_file(
        &self,
        session: &AuthorizedSession,
        path: &FilePath,
    ) -> Result<(), Error> {
        match self.0.running(session).await {
            Err(Error::Ended(_)) => self.0.check_is_at_hand(session, Kind::Files).await?,
            live => live?.transfers.remove_copy(path).await,
        }
        self.0.remove_file_of(&session.id, path).await
    }

    /// Also checks that the session exists, so its id is safe as a folder's name.
    pub(super) async fn catch_up(&self, session: &AuthorizedSession) -> Result<(), Error> {
        let Some(live) = self.0.if_running(session).await? else {
            return self.0.check_is_at_hand(session, Kind::Files).await;
        };
        tokio::select! {
            () = live.transfers.catch_up() => {}
            _ = live.ended.wait() => {}
        }
        Ok(())
    }
}

impl Live {
    pub(crate) async fn pages(&self) -> Result<&Pages, Error> {
        let open = async || {
            let pages = Pages::open(&self.relay, self.wallet.clone(), self.slowness).await?;
            Ok(pages.counting_refs_in(self.refs.clone()))
        };
        self.explain(self.pages.get_or_try_init(open).await).await
    }

    /// A browser that has gone ends its session, and the reason for that is the better error.
    pub(crate) async fn explain<T>(&self, outcome: Result<T, page::Error>) -> Result<T, Error> {
        match outcome {
            Err(page::Error::Browser(CallError::Gone)) => {
                Err(Error::Ended(self.ended.wait().await.reason))
            }
            Err(_) if self.relay.is_paused() && !self.switch.wakes => Err(Error::Paused("session")),
            other => Ok(other?),
        }
    }
}
