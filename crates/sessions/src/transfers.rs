//! Copies downloads out of a running sandbox, and a session's files into it.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use glovebox_api::{
    Download, DownloadState, Error, EventKind, FileEntry, FilePath, RequestId, page,
};
use glovebox_browser::downloads::{DownloadEvent, DownloadWatcher};
use glovebox_browser::page::Uploads;
use glovebox_platform::access::Permission;
use glovebox_platform::files::{Destination, Folder, STALL_TIMEOUT, path_in_sandbox};
use glovebox_protocol::layout;
use glovebox_sandbox::{Sandbox, guest};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{Mutex, mpsc, oneshot, watch};
use tokio::time::timeout;

use crate::context::SessionContext;
use crate::control::ControlState;

/// How many downloads are remembered, running or not.
const REMEMBERED: usize = 200;

/// The longest that a copy into a sandbox may take.
const COPY_TIMEOUT: Duration = Duration::from_secs(600);

/// The transfers of one browser.
pub struct Transfers {
    session: Arc<SessionContext>,
    /// The generation of the session's folder that belongs to this browser.
    pub folder: Folder,
    /// Clients may hold this long after the session has ended, and must not keep its sandbox alive.
    sandbox: Weak<dyn Sandbox>,
    watcher: DownloadWatcher,
    control: watch::Receiver<ControlState>,
    downloads: watch::Sender<Downloads>,
    barriers: mpsc::Sender<oneshot::Sender<()>>,
    inbox: Mutex<Inbox>,
    /// Which version of each file the sandbox has, since copying a file again would spoil an upload
    /// that a page has yet to send. It is locked during a copy, so that copies cannot overtake each other.
    copied: Arc<Mutex<HashMap<FilePath, Version>>>,
}

/// What [`Transfers::run`] listens to.
struct Inbox {
    events: mpsc::Receiver<DownloadEvent>,
    barriers: mpsc::Receiver<oneshot::Sender<()>>,
}

/// A file's inode, size and time of change, which together tell it from one that replaced it.
type Version = (u64, u64, i64, i64);

fn version(metadata: &Metadata) -> Version {
    (metadata.ino(), metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

#[derive(Default)]
pub struct Downloads {
    /// How many downloads have begun.
    count: usize,
    latest: VecDeque<KnownDownload>,
}

struct KnownDownload {
    /// The browser's id for the download.
    id: String,
    /// The viewer link that had control when the download began.
    link: Option<String>,
    download: Download,
}

impl Downloads {
    fn find(&self, id: &str) -> Option<&Download> {
        self.latest.iter().find(|known| known.id == id).map(|known| &known.download)
    }

    /// The downloads after the first `count`.
    fn after(&self, count: usize) -> impl Iterator<Item = &Download> {
        let skipped = self.latest.len().saturating_sub(self.count - count);
        self.latest.iter().skip(skipped).map(|known| &known.download)
    }

    /// Returns the downloads that began while the viewer link `link` had control.
    pub fn of_link(&self, link: &str) -> Vec<Download> {
        let own = self.latest.iter().filter(|known| known.link.as_deref() == Some(link));
        own.map(|known| known.download.clone()).collect()
    }
}

impl Transfers {
    pub fn new(
        session: Arc<SessionContext>,
        folder: Folder,
        sandbox: &Arc<dyn Sandbox>,
        watcher: DownloadWatcher,
        events: mpsc::Receiver<DownloadEvent>,
        control: watch::Receiver<ControlState>,
    ) -> Self {
        let (barriers, waiting) = mpsc::channel(1);
        Self {
            session,
            folder,
            sandbox: Arc::downgrade(sandbox),
            watcher,
            control,
            downloads: watch::Sender::default(),
            barriers,
            inbox: Mutex::new(Inbox { events, barriers: waiting }),
            copied: Arc::default(),
        }
    }

    /// Copies each download out as it ends. The session's task runs this.
    pub async fn run(&self) -> Infallible {
        let Inbox { events, barriers } = &mut *self.inbox.lock().await;
        loop {
            tokio::select! {
                biased;
                Some(event) = events.recv() => match event {
                    DownloadEvent::Started { id, name } => self.download_began(id, name),
                    DownloadEvent::Ended { id, is_complete } => self.download_ended(&id, is_complete).await,
                },
                _ = barriers.recv() => {}
            }
        }
    }

    /// Waits until every download that the browser has finished is in the folder.
    pub async fn catch_up(&self) {
        let caught_up = async {
            self.watcher.catch_up().await;
            let (barrier, passed) = oneshot::channel();
            let _ = self.barriers.send(barrier).await;
            let _ = passed.await;
        };
        let _ = timeout(STALL_TIMEOUT, caught_up).await;
    }

    /// How many downloads have begun.
    pub fn download_count(&self) -> usize {
        self.downloads.borrow().count
    }

    pub fn watch_downloads(&self) -> watch::Receiver<Downloads> {
        self.downloads.subscribe()
    }

    pub fn is_downloading(&self) -> bool {
        self.downloads.borrow().after(0).any(|download| download.state == DownloadState::Running)
    }

    /// The downloads after the first `count`, once they have ended or `wait` is over.
    pub async fn downloads_after(&self, count: usize, wait: Duration) -> Vec<Download> {
        let mut changes = self.downloads.subscribe();
        let have_ended =
            |all: &Downloads| all.after(count).all(|one| one.state != DownloadState::Running);
        let _ = timeout(wait, changes.wait_for(have_ended)).await;
        self.downloads.borrow().after(count).cloned().collect()
    }

    /// Waits until the download that the browser calls `id` has ended, if it has begun.
    pub async fn ended_download(&self, id: &str) -> Option<Download> {
        self.catch_up().await;
        let mut changes = self.downloads.subscribe();
        let is_running = |download: &Download| download.state == DownloadState::Running;
        let all = changes.wait_for(|all| !all.find(id).is_some_and(is_running)).await.ok()?;
        all.find(id).cloned()
    }

    /// Streams a file to the browser without storing it, and returns its path there.
    pub async fn send(
        &self,
        path: &FilePath,
        size: u64,
        modified: Option<SystemTime>,
        content: impl AsyncRead + Unpin,
    ) -> Result<String, Error> {
        let sandbox = self.sandbox()?;
        let inside = format!("{}/{path}", layout::UPLOADS);
        let put = guest::put_file(&*sandbox, inside.clone(), size, modified, content);
        timeout(COPY_TIMEOUT, put).await.map_err(Error::not_copied)?.map_err(Error::not_copied)?;
        Ok(inside)
    }

    /// Makes the sandbox's copy of a file the same as the stored one, and returns its path there.
    pub async fn copy_in(&self, path: &FilePath) -> Result<String, Error> {
        self.session.tenant.check_permits(Permission::Upload)?;
        if self.sync(path).await? {
            Ok(path_in_sandbox(path))
        } else {
            Err(Error::NoSuchFile(path.to_string()))
        }
    }

    /// Deletes a stored file, and then the sandbox's copy, which may also be an earlier server's.
    pub async fn remove(&self, path: &FilePath) -> Result<(), Error> {
        self.folder.remove(path)?;
        let _ = timeout(STALL_TIMEOUT, self.sync(path)).await;
        Ok(())
    }

    /// Returns whether the file exists. The copy finishes even if the caller leaves, because a later
    /// copy of the same file must not begin while the guest still writes this one.
    async fn sync(&self, path: &FilePath) -> Result<bool, Error> {
        let sandbox = self.sandbox()?;
        let folder = self.folder.clone();
        let copied = Arc::clone(&self.copied);
        let path = path.clone();
        let copy = async move {
            let mut copied = copied.lock().await;
            // The file is opened under the lock, so the last copy is always of the latest version.
            let found = folder.find(&path).await?;
            let wanted = found.as_ref().map(|(_, metadata)| version(metadata));
            if wanted.is_some() && copied.get(&path) == wanted.as_ref() {
                return Ok(true);
            }
            copied.remove(&path);
            let inside = path_in_sandbox(&path);
            let Some((file, metadata)) = found else {
                let _ = timeout(STALL_TIMEOUT, guest::remove_file(&*sandbox, inside)).await;
                return Ok(false);
            };
            let put = timeout(
                COPY_TIMEOUT,
                guest::put_file(&*sandbox, inside, metadata.len(), None, file),
            );
            put.await.map_err(Error::not_copied)?.map_err(Error::not_copied)?;
            copied.insert(path, version(&metadata));
            Ok(true)
        };
        tokio::spawn(copy).await.map_err(Error::internal)?
    }

    fn sandbox(&self) -> Result<Arc<dyn Sandbox>, Error> {
        self.sandbox.upgrade().ok_or_else(|| Error::not_copied("the session has ended"))
    }

    fn download_began(&self, id: String, name: String) {
        let state = DownloadState::Running;
        let download = Download { name, state, path: None, size: None, detail: None };
        let link = self.control.borrow().controlling_link().map(String::from);
        self.downloads.send_modify(|all| {
            all.count += 1;
            all.latest.push_back(KnownDownload { id, link, download });
            all.latest.drain(..all.latest.len().saturating_sub(REMEMBERED));
        });
    }

    async fn download_ended(&self, id: &str, is_complete: bool) {
        let name = match self.downloads.borrow().find(id).cloned() {
            Some(download) if download.state != DownloadState::Running => return,
            Some(download) => download.name,
            None => String::new(),
        };
        let download = if is_complete {
            match self.copy_out(id, &name).await {
                Ok(file) => self.record_saved(name, file),
                Err(error) => self.record_failed(name, error.rule(), error.to_string()),
            }
        } else {
            let detail =
                "it was cancelled or broke off, or the sandbox's disk is full (limits.disk_mb)";
            self.record_failed(name, None, detail.into())
        };
        self.downloads.send_modify(|all| {
            if let Some(known) = all.latest.iter_mut().find(|known| known.id == id) {
                known.download = download;
            }
        });
    }

    fn record_saved(&self, name: String, FileEntry { path, size }: FileEntry) -> Download {
        self.session.events.record(&EventKind::DownloadSaved { path: path.clone(), size });
        Download {
            name,
            state: DownloadState::Saved,
            path: Some(path),
            size: Some(size),
            detail: None,
        }
    }

    fn record_failed(&self, name: String, rule: Option<&str>, detail: String) -> Download {
        let request_id = RequestId::random().to_string();
        tracing::info!(session = self.session.id, rule, request_id, detail, "a download failed");
        self.session.events.record(&EventKind::DownloadFailed {
            name: name.clone(),
            rule: rule.map(Into::into),
            detail: detail.clone(),
            request_id,
        });
        Download {
            name,
            state: DownloadState::Failed,
            path: None,
            size: None,
            detail: Some(detail),
        }
    }

    async fn copy_out(&self, id: &str, name: &str) -> Result<FileEntry, Error> {
        let sandbox = self.sandbox()?;
        let inside = format!("{}/{id}", layout::DOWNLOADS);
        if let Err(refusal) = self.session.tenant.check_permits(Permission::Download) {
            let _ = timeout(STALL_TIMEOUT, guest::remove_file(&*sandbox, inside)).await;
            return Err(refusal);
        }
        let taken = timeout(STALL_TIMEOUT, guest::take_file(&*sandbox, inside)).await;
        let (size, bytes) = taken.map_err(Error::not_copied)?.map_err(Error::not_copied)?;
        self.folder.write(Destination::Download(name), Some(size), bytes.take(size)).await
    }
}

#[async_trait]
impl Uploads for Transfers {
    async fn stage(&self, path: &str) -> Result<String, page::Error> {
        let staged = async { self.copy_in(&FilePath::parse(path)?).await };
        staged.await.map_err(|error| match error {
            Error::Refused { rule, detail } => page::Error::Forbidden { rule, detail },
            _ => page::Error::Invalid(format!("paths: {error}")),
        })
    }
}
