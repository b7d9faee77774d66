//! Copies downloads out of a running sandbox, and a session's files into it.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use async_trait::async_trait;
use glovebox_browser::downloads::{News, Watcher};
use glovebox_browser::page;
use glovebox_protocol::layout;
use glovebox_sandbox::{Sandbox, guest};
use tokio::io::AsyncReadExt;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;

use super::{FilePath, Files, Place, STALL, in_sandbox, lock};
use crate::access::{Crossing, Tenant};
use crate::events::Journal;
use crate::model::{Download, DownloadState, FileEntry, Happening};
use crate::{Error, RequestId};

/// How many downloads are remembered, running or not.
const REMEMBERED: usize = 200;

/// The longest that a copy into a sandbox may take.
const COPY_TIMEOUT: Duration = Duration::from_secs(600);

/// One running session's transfers.
pub struct Transfers {
    session: String,
    tenant: Arc<Tenant>,
    files: Arc<Files>,
    /// Clients may hold this long after the session has ended, and must not keep its sandbox.
    sandbox: Weak<dyn Sandbox>,
    journal: Arc<Journal>,
    watcher: Watcher,
    downloads: watch::Sender<Downloads>,
    barriers: mpsc::Sender<oneshot::Sender<()>>,
    /// Which version of each file the sandbox has. Copying it again would spoil a pending upload.
    staged: Mutex<HashMap<FilePath, (u64, i64, i64)>>,
}

/// What [`Transfers::run`] listens to.
pub struct Inbox {
    news: mpsc::Receiver<News>,
    barriers: mpsc::Receiver<oneshot::Sender<()>>,
}

#[derive(Default)]
struct Downloads {
    begun: usize,
    latest: VecDeque<(String, Download)>,
}

impl Downloads {
    fn since(&self, mark: usize) -> impl Iterator<Item = &Download> {
        self.latest
            .iter()
            .skip(self.latest.len().saturating_sub(self.begun - mark))
            .map(|(_, download)| download)
    }
}

impl Transfers {
    pub fn new(
        (session, tenant): (String, Arc<Tenant>),
        files: Arc<Files>,
        sandbox: Arc<dyn Sandbox>,
        journal: Arc<Journal>,
        (watcher, news): (Watcher, mpsc::Receiver<News>),
    ) -> (Self, Inbox) {
        let (barriers, waiting) = mpsc::channel(1);
        let ((downloads, staged), sandbox) = (Default::default(), Arc::downgrade(&sandbox));
        (
            Self { session, tenant, files, sandbox, journal, watcher, downloads, barriers, staged },
            Inbox { news, barriers: waiting },
        )
    }

    /// Copies each download out as it ends.
    pub async fn run(&self, mut inbox: Inbox) -> Infallible {
        loop {
            tokio::select! {
                biased;
                Some(news) = inbox.news.recv() => self.hear(news).await,
                _ = inbox.barriers.recv() => {}
            }
        }
    }

    /// Waits until every download that the browser has finished is in the folder.
    pub async fn catch_up(&self) {
        let passed = async {
            self.watcher.catch_up().await;
            let (barrier, passed) = oneshot::channel();
            let _ = self.barriers.send(barrier).await;
            let _ = passed.await;
        };
        let _ = timeout(STALL, passed).await;
    }

    /// How many downloads have begun.
    pub fn mark(&self) -> usize {
        self.downloads.borrow().begun
    }

    pub fn is_downloading(&self) -> bool {
        self.downloads.borrow().since(0).any(|one| one.state == DownloadState::Running)
    }

    /// Those begun after `mark`, once they have ended or `patience` has.
    pub async fn since(&self, mark: usize, patience: Duration) -> Vec<Download> {
        let mut changes = self.downloads.subscribe();
        let all_ended =
            |all: &Downloads| all.since(mark).all(|one| one.state != DownloadState::Running);
        let _ = timeout(patience, changes.wait_for(all_ended)).await;
        self.downloads.borrow().since(mark).cloned().collect()
    }

    /// Gives the sandbox its own copy of a file, and returns its path there.
    pub async fn copy_in(&self, path: &FilePath) -> Result<String, Error> {
        self.tenant.check_permits(Crossing::Upload)?;
        let (file, found) = self.files.read(&self.session, path).await?;
        let (version, inside) =
            ((found.ino(), found.mtime(), found.mtime_nsec()), in_sandbox(path));
        if lock(&self.staged).get(path) != Some(&version) {
            let copied = timeout(
                COPY_TIMEOUT,
                guest::put_file(&*self.sandbox()?, inside.clone(), found.len(), file),
            )
            .await;
            copied.map_err(Error::not_copied)?.map_err(Error::not_copied)?;
            lock(&self.staged).insert(path.clone(), version);
        }
        Ok(inside)
    }

    /// The copy may also be an earlier server's.
    pub async fn remove_copy(&self, path: &FilePath) {
        lock(&self.staged).remove(path);
        if let Ok(sandbox) = self.sandbox() {
            let _ = timeout(STALL, guest::remove_file(&*sandbox, in_sandbox(path))).await;
        }
    }

    fn sandbox(&self) -> Result<Arc<dyn Sandbox>, Error> {
        self.sandbox.upgrade().ok_or_else(|| Error::not_copied("the session has ended"))
    }

    async fn hear(&self, news: News) {
        let (id, whole) = match news {
            News::Ended { id, whole } => (id, whole),
            News::Begun { id, name } => {
                let download = Download {
                    name,
                    state: DownloadState::Running,
                    path: None,
                    size: None,
                    detail: None,
                };
                return self.downloads.send_modify(|all| {
                    all.begun += 1;
                    all.latest.push_back((id, download));
                    all.latest.drain(..all.latest.len().saturating_sub(REMEMBERED));
                });
            }
        };
        let known = self
            .downloads
            .borrow()
            .latest
            .iter()
            .find(|(other, _)| *other == id)
            .map(|(_, known)| known.clone());
        if known.as_ref().is_some_and(|known| known.state != DownloadState::Running) {
            return;
        }
        let name = known.map(|known| known.name).unwrap_or_default();
        let outcome = match whole {
            true => {
                self.copy_out(&id, &name).await.map_err(|error| (error.rule(), error.to_string()))
            }
            false => Err((
                None,
                "it was cancelled or broke off, or the sandbox's disk is full (limits.disk_mb)"
                    .into(),
            )),
        };
        self.journal.record(&match outcome.clone() {
            Ok(FileEntry { path, size }) => Happening::DownloadSaved { path, size },
            Err((rule, detail)) => {
                let request_id = RequestId::random().to_string();
                tracing::info!(
                    session = self.session,
                    rule,
                    request_id,
                    detail,
                    "a download failed"
                );
                Happening::DownloadFailed { name, rule: rule.map(Into::into), detail, request_id }
            }
        });
        self.downloads.send_modify(|all| {
            let Some((_, download)) = all.latest.iter_mut().find(|(other, _)| *other == id) else {
                return;
            };
            match outcome {
                Ok(file) => {
                    (download.state, download.path, download.size) =
                        (DownloadState::Saved, Some(file.path), Some(file.size))
                }
                Err((_, detail)) => {
                    (download.state, download.detail) = (DownloadState::Failed, Some(detail))
                }
            }
        });
    }

    async fn copy_out(&self, id: &str, name: &str) -> Result<FileEntry, Error> {
        let (sandbox, inside) = (self.sandbox()?, format!("{}/{id}", layout::DOWNLOADS));
        if let Err(refusal) = self.tenant.check_permits(Crossing::Download) {
            let _ = timeout(STALL, guest::remove_file(&*sandbox, inside)).await;
            return Err(refusal);
        }
        let taken = timeout(STALL, guest::take_file(&*sandbox, inside)).await;
        let (size, bytes) = taken.map_err(Error::not_copied)?.map_err(Error::not_copied)?;
        self.files.write(&self.session, Place::Download(name), Some(size), bytes.take(size)).await
    }
}

#[async_trait]
impl page::Uploads for Transfers {
    async fn stage(&self, path: &str) -> Result<String, page::Error> {
        let staged = async { self.copy_in(&FilePath::parse(path)?).await };
        staged.await.map_err(|error| match error {
            Error::Refused { rule, detail } => page::Error::Forbidden { rule, detail },
            _ => page::Error::Invalid(format!("paths: {error}")),
        })
    }
}
