//! The use cases of seeing, acting, and moving files.

use std::time::Duration;

use glovebox_browser::CallError;
use glovebox_browser::page::model::{
    ConsoleMessage, NetworkRequest, ScreenshotQuery, Snapshot, SnapshotQuery, Step,
};
use glovebox_browser::page::{self, Pages};
use tokio::fs::File;
use tokio::io::AsyncRead;

use super::Service;
use crate::files::Place;
use crate::model::{Acted, FileEntry, Log};
use crate::session::Live;
use crate::{AuthorizedSession, Error, FilePath};

/// How long an action waits for the downloads that it has started.
const DOWNLOAD_PATIENCE: Duration = Duration::from_secs(5);

/// What to do.
pub enum Steps {
    /// One action, whose failure is an error.
    One(Step),
    /// Several, whose failure is part of the answer.
    List(Vec<Step>),
}

impl Service {
    /// Describes the session's current tab.
    pub async fn snapshot(
        &self,
        session: &AuthorizedSession,
        query: SnapshotQuery,
    ) -> Result<Snapshot, Error> {
        let live = self.0.running(session).await?;
        live.explain(live.pages().await?.snapshot(query).await).await
    }

    /// Acts in the session's current tab.
    pub async fn act(&self, session: &AuthorizedSession, steps: Steps) -> Result<Acted, Error> {
        let live = self.0.running(session).await?;
        let (pages, downloads, denials) =
            (live.pages().await?, live.transfers.mark(), live.journal.denial_mark());
        live.control.check_agent_drives()?;
        let outcome = match steps {
            Steps::One(step) => pages.act(step, &live.transfers).await,
            Steps::List(steps) => pages.act_all(steps, &live.transfers).await,
        };
        let denied = live.journal.denials_since(denials);
        let page = match (outcome, denied.last()) {
            (Err(page::Error::Navigation(why)), Some(denial)) if why.contains("TUNNEL") => {
                return Err(Error::Denied(denial.clone()));
            }
            (outcome, _) => live.explain(outcome).await?,
        };
        Ok(Acted {
            page,
            denied,
            downloads: live.transfers.since(downloads, DOWNLOAD_PATIENCE * live.slowness).await,
        })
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
        self.0.files.list(&session.id).await
    }

    /// One file, and its size.
    pub async fn read_file(
        &self,
        session: &AuthorizedSession,
        path: &FilePath,
    ) -> Result<(File, u64), Error> {
        self.catch_up(session).await?;
        self.0.files.read(&session.id, path).await.map(|(file, found)| (file, found.len()))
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
        if let Err(error) = live.transfers.copy_in(path).await {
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
        if let Some(live) = self.0.if_running(session).await? {
            live.transfers.remove_copy(path).await;
        }
        self.0.files.remove(&session.id, path).await
    }

    /// Also checks that the session exists, so its id is safe as a folder's name.
    pub(super) async fn catch_up(&self, session: &AuthorizedSession) -> Result<(), Error> {
        let Some(live) = self.0.if_running(session).await? else { return Ok(()) };
        tokio::select! {
            () = live.transfers.catch_up() => {}
            _ = live.ended.wait() => {}
        }
        Ok(())
    }
}

impl Live {
    async fn pages(&self) -> Result<&Pages, Error> {
        self.explain(self.pages.get_or_try_init(|| Pages::open(&self.relay, self.slowness)).await)
            .await
    }

    /// A browser that has gone ends its session, and the reason for that is the better error.
    async fn explain<T>(&self, outcome: Result<T, page::Error>) -> Result<T, Error> {
        match outcome {
            Err(page::Error::Browser(CallError::Gone)) => {
                Err(Error::Ended(self.ended.wait().await.reason))
            }
            other => Ok(other?),
        }
    }
}
