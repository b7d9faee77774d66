//! Keeps a sandbox's working folder and a folder on the host the same, by copying what has changed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use glovebox_api::{Error, FileEntry, FilePath};
use glovebox_platform::files::{Destination, Folder, GenerationId, path_in_sandbox};
use glovebox_protocol::ListedFile;
use glovebox_sandbox::{Sandbox, guest};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use crate::environment::Environment;

/// The longest that all copying in one direction may take.
const COPY_TIMEOUT: Duration = Duration::from_secs(120);

/// The most lost files that are named. One more line says that there are others.
const MAX_LOST: usize = 20;

/// An honest guest reports far fewer skipped entries than this.
const MAX_SKIPPED: usize = 20_000;

/// A file's inode and the time of its last change.
type Version = (u64, i64, i64);

/// No file on the host has this version, so the next pull replaces or deletes the sandbox's copy.
const DISCARDED: Version = (0, 0, 0);

/// A file's two versions when the host and the sandbox last had the same content.
#[derive(Clone, Copy)]
struct Versions {
    on_host: Version,
    in_sandbox: Version,
}

/// What a [`FolderSync`] knows of each file, as a paused kernel's record stores it.
#[derive(Serialize, Deserialize)]
pub struct StoredVersions(Vec<(String, (Version, Version))>);

/// What one run has done to its folder.
#[derive(Default)]
pub struct FolderChanges {
    /// The size of each file that the run has written, by path.
    pub written: BTreeMap<String, u64>,
    /// Why files could not be kept.
    pub lost: Vec<String>,
}

/// Copies files between one sandbox and the host.
pub struct FolderSync {
    sandbox: Arc<dyn Sandbox>,
    disk_mb: u32,
    timeout: Duration,
    known: HashMap<FilePath, Versions>,
    /// The generation that the last pull was from.
    generation: Option<GenerationId>,
    changes: FolderChanges,
    /// The entries that the last listing skipped. A kernel's later runs do not name them again.
    skipped: HashSet<String>,
}

impl FolderSync {
    pub fn new(sandbox: Arc<dyn Sandbox>, environment: &Environment) -> Self {
        Self {
            sandbox,
            disk_mb: environment.factory.tier.disk_mb,
            timeout: COPY_TIMEOUT * environment.slowness(),
            known: HashMap::new(),
            generation: None,
            changes: FolderChanges::default(),
            skipped: HashSet::new(),
        }
    }

    pub fn save(&self) -> StoredVersions {
        let stored = |(path, known): (&FilePath, &Versions)| {
            (path.to_string(), (known.on_host, known.in_sandbox))
        };
        StoredVersions(self.known.iter().map(stored).collect())
    }

    pub fn restore(&mut self, StoredVersions(stored): StoredVersions) {
        for (path, (on_host, in_sandbox)) in stored {
            if let Ok(path) = FilePath::parse(&path) {
                self.known.insert(path, Versions { on_host, in_sandbox });
            }
        }
    }

    /// Copies what is new in the host's `folder` into the sandbox, and returns those files.
    pub async fn pull(&mut self, folder: &Folder) -> Result<Vec<FileEntry>, Error> {
        timeout(self.timeout, self.copy_in(folder)).await.map_err(Error::not_copied)?
    }

    /// Copies what the code has changed to the host.
    pub async fn push(&mut self, folder: &Folder) {
        let outcome = timeout(self.timeout, self.copy_out(folder)).await;
        if let Err(error) = outcome.map_err(Error::not_copied).flatten() {
            self.lose(format!("the working folder: {error}"));
        }
    }

    /// Pushes for the last time in a run.
    pub async fn finish(&mut self, folder: &Folder) -> FolderChanges {
        self.push(folder).await;
        if folder.is_discarded() {
            for path in std::mem::take(&mut self.changes.written).keys() {
                self.lose_to_rollback(path);
            }
        }
        std::mem::take(&mut self.changes)
    }

    async fn copy_in(&mut self, folder: &Folder) -> Result<Vec<FileEntry>, Error> {
        let mut entries = folder.list().await?;
        let megabytes = entries.iter().map(|entry| entry.size).sum::<u64>().div_ceil(1 << 20);
        if megabytes > self.disk_mb.into() {
            let room = self.disk_mb;
            let problem = format!(
                "its files are {megabytes} MiB, and its tier has {room} (disk_mb); delete some"
            );
            return Err(Error::Invalid(problem));
        }
        self.switch_to(folder).await?;
        let on_host: HashSet<_> = entries.iter().map(|entry| entry.path.as_str()).collect();
        let deleted: Vec<_> =
            self.known.keys().filter(|path| !on_host.contains(path.as_str())).cloned().collect();
        for path in deleted {
            guest::remove_file(&*self.sandbox, path_in_sandbox(&path))
                .await
                .map_err(Error::not_copied)?;
            self.known.remove(&path);
        }
        let mut copied = HashMap::new();
        for entry in &entries {
            let path = FilePath::parse(&entry.path)?;
            let Some((file, metadata)) = folder.find(&path).await? else { continue };
            if self.known.get(&path).is_none_or(|known| known.on_host != version(&metadata)) {
                let put = guest::put_file(
                    &*self.sandbox,
                    path_in_sandbox(&path),
                    metadata.len(),
                    None,
                    file,
                );
                put.await.map_err(Error::not_copied)?;
                copied.insert(entry.path.clone(), version(&metadata));
            }
        }
        if !copied.is_empty() {
            for file in guest::list_files(&*self.sandbox).await.map_err(Error::not_copied)?.files {
                if let Some(&on_host) = copied.get(&file.path) {
                    self.known.insert(
                        FilePath::parse(&file.path)?,
                        Versions { on_host, in_sandbox: file.version },
                    );
                }
            }
        }
        entries.retain(|entry| copied.contains_key(&entry.path));
        Ok(entries)
    }

    /// After a rollback, or with another session's folder, every file in the sandbox belongs to the
    /// earlier generation. That includes files whose copy was interrupted or refused.
    async fn switch_to(&mut self, folder: &Folder) -> Result<(), Error> {
        if self.generation.as_ref().is_some_and(|last| !folder.is(last)) {
            for file in guest::list_files(&*self.sandbox).await.map_err(Error::not_copied)?.files {
                if let Ok(path) = FilePath::parse(&file.path) {
                    let versions = Versions { on_host: DISCARDED, in_sandbox: file.version };
                    self.known.entry(path).or_insert(versions);
                }
            }
        }
        self.generation = Some(folder.generation_id());
        Ok(())
    }

    async fn copy_out(&mut self, folder: &Folder) -> Result<(), Error> {
        let mut listing = guest::list_files(&*self.sandbox).await.map_err(Error::not_copied)?;
        listing.skipped.truncate(MAX_SKIPPED);
        if listing.is_complete {
            self.delete_missing(folder, &listing).await?;
        } else {
            self.lose("the working folder has over 1,000 files, and the rest were left".into());
        }
        let named_before = std::mem::take(&mut self.skipped);
        for path in &listing.skipped {
            let path = format!("{path:.200}");
            if !named_before.contains(&path) {
                self.lose(format!("{path}: it is a link or a special file, or cannot be read"));
            }
            self.skipped.insert(path);
        }
        for file in &listing.files {
            if let Err(error) = self.copy_one_out(folder, file).await {
                self.lose(format!("{:.200}: {error}", file.path));
            }
        }
        Ok(())
    }

    /// Deletes the host's copy of each file that the code has deleted.
    async fn delete_missing(
        &mut self,
        folder: &Folder,
        listing: &guest::Listing,
    ) -> Result<(), Error> {
        let listed: HashSet<_> = listing.files.iter().map(|file| file.path.as_str()).collect();
        let skipped: HashSet<_> = listing.skipped.iter().map(Path::new).collect();
        // A file that the guest could not look at may still be there, so the host keeps its copy.
        let is_hidden = |path: &str| Path::new(path).ancestors().any(|part| skipped.contains(part));
        let is_deleted = |path: &FilePath, _: &mut _| {
            !listed.contains(path.as_str()) && !is_hidden(path.as_str())
        };
        for (path, known) in self.known.extract_if(is_deleted).collect::<Vec<_>>() {
            // A file that someone else has replaced meanwhile is not the one that the code deleted.
            if folder
                .read(&path)
                .await
                .is_ok_and(|(_, metadata)| version(&metadata) == known.on_host)
            {
                folder.remove(&path)?;
            }
        }
        Ok(())
    }

    async fn copy_one_out(&mut self, folder: &Folder, file: &ListedFile) -> Result<(), Error> {
        let path = FilePath::parse(&file.path)?;
        if self.known.get(&path).is_some_and(|known| known.in_sandbox == file.version) {
            return Ok(());
        }
        let on_host = match self.store(folder, &path).await {
            Ok(metadata) => {
                self.changes.written.insert(file.path.clone(), metadata.len());
                version(&metadata)
            }
            Err(_) if folder.is_discarded() => {
                self.lose_to_rollback(&file.path);
                DISCARDED
            }
            Err(error) => return Err(error),
        };
        self.known.insert(path, Versions { on_host, in_sandbox: file.version });
        Ok(())
    }

    async fn store(&self, folder: &Folder, path: &FilePath) -> Result<std::fs::Metadata, Error> {
        let (size, bytes) = guest::get_file(&*self.sandbox, path_in_sandbox(path))
            .await
            .map_err(Error::not_copied)?;
        // A sparse file takes no room in the sandbox, and would take all of its length here.
        if size > u64::from(self.disk_mb) << 20 {
            return Err(Error::Invalid("it is larger than the tier's disk_mb".into()));
        }
        let (_, metadata) = folder
            .write_with_metadata(Destination::Path(path), Some(size), bytes.take(size))
            .await?;
        Ok(metadata)
    }

    fn lose_to_rollback(&mut self, path: &str) {
        self.lose(format!("{path:.200}: the session was rolled back while the code ran"));
    }

    fn lose(&mut self, why: String) {
        let lost = &mut self.changes.lost;
        match lost.len() {
            _ if lost.contains(&why) => {}
            ..MAX_LOST => lost.push(why),
            MAX_LOST => lost.push(format!("more files, besides these {MAX_LOST}")),
            _ => {}
        }
    }
}

fn version(metadata: &std::fs::Metadata) -> Version {
    (metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
}
