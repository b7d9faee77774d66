//! Keeps a sandbox's working folder and a folder on the host the same, by copying what has changed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use glovebox_protocol::ListedFile;
use glovebox_sandbox::{Sandbox, guest};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::Terms;
use crate::files::{Files, Place, in_sandbox};
use crate::model::FileEntry;
use crate::{Error, FilePath};

/// The longest that all copying in one direction may take.
const PATIENCE: Duration = Duration::from_secs(120);

/// The most lost files that are named. One more line says that there are others.
const MAX_LOST: usize = 20;

/// An honest guest reports far fewer skipped entries than this.
const MAX_SKIPPED: usize = 20_000;

/// A file's inode and the time of its last change.
type Version = (u64, i64, i64);

/// What a mirror knows of each file, in a form that can be stored.
pub type Known = Vec<(String, (Version, Version))>;

pub struct Mirror {
    files: Arc<Files>,
    sandbox: Arc<dyn Sandbox>,
    disk_mb: u32,
    patience: Duration,
    /// Each file's version on the host and in the sandbox, when the two were last the same.
    known: HashMap<FilePath, (Version, Version)>,
    /// What the present run has changed, and what of that could not be kept.
    changed: BTreeMap<String, u64>,
    lost: Vec<String>,
    /// The entries that the last listing skipped. A kernel's later runs do not name them again.
    skipped: HashSet<String>,
}

impl Mirror {
    pub fn new(files: Arc<Files>, sandbox: Arc<dyn Sandbox>, terms: &Terms) -> Self {
        let (disk_mb, patience) = (terms.recipe.tier.disk_mb, PATIENCE * terms.slowness());
        let (known, changed, lost) = Default::default();
        Self { files, sandbox, disk_mb, patience, known, changed, lost, skipped: HashSet::new() }
    }

    pub fn known(&self) -> Known {
        self.known.iter().map(|(path, versions)| (path.as_str().into(), *versions)).collect()
    }

    /// The same, for a sandbox that another mirror has served.
    pub fn knowing(self, known: Known) -> Self {
        let parsed = |(path, versions): (String, _)| Some((FilePath::parse(&path).ok()?, versions));
        Self { known: known.into_iter().filter_map(parsed).collect(), ..self }
    }

    /// Copies what is new in the host's `folder` into the sandbox, and says what that was.
    pub async fn pull(&mut self, folder: &str) -> Result<Vec<FileEntry>, Error> {
        timeout(self.patience, self.copy_in(folder)).await.map_err(Error::not_copied)?
    }

    /// Copies what the code has changed to the host.
    pub async fn push(&mut self, folder: &str) {
        if let Err(error) =
            timeout(self.patience, self.copy_out(folder)).await.map_err(Error::not_copied).flatten()
        {
            self.lose(format!("the working folder: {error}"));
        }
    }

    /// Pushes, and returns what the run has changed and what of that was lost.
    pub async fn finish(&mut self, folder: &str) -> (Vec<FileEntry>, Vec<String>) {
        self.push(folder).await;
        let changed = std::mem::take(&mut self.changed)
            .into_iter()
            .map(|(path, size)| FileEntry { path, size });
        (changed.collect(), std::mem::take(&mut self.lost))
    }

    async fn copy_in(&mut self, folder: &str) -> Result<Vec<FileEntry>, Error> {
        let entries = self.files.list(folder).await?;
        let megabytes = entries.iter().map(|entry| entry.size).sum::<u64>().div_ceil(1 << 20);
        if megabytes > self.disk_mb.into() {
            let room = self.disk_mb;
            return Err(Error::Invalid(format!(
                "its files are {megabytes} MiB, and its tier has {room} (disk_mb); delete some"
            )));
        }
        let is_gone =
            |path: &FilePath, _: &mut _| entries.iter().all(|entry| entry.path != path.as_str());
        for (path, _) in self.known.extract_if(is_gone).collect::<Vec<_>>() {
            guest::remove_file(&*self.sandbox, in_sandbox(&path))
                .await
                .map_err(Error::not_copied)?;
        }
        let mut copied = HashMap::new();
        for entry in &entries {
            let path = FilePath::parse(&entry.path)?;
            let Some((file, found)) = self.files.find(folder, &path).await? else { continue };
            if self.known.get(&path).is_none_or(|(on_host, _)| *on_host != version(&found)) {
                guest::put_file(&*self.sandbox, in_sandbox(&path), found.len(), file)
                    .await
                    .map_err(Error::not_copied)?;
                copied.insert(&entry.path, (path, version(&found)));
            }
        }
        let new =
            entries.iter().filter(|entry| copied.contains_key(&entry.path)).cloned().collect();
        if !copied.is_empty() {
            for listed in guest::list_files(&*self.sandbox).await.map_err(Error::not_copied)?.files
            {
                self.known.extend(
                    copied
                        .remove(&listed.path)
                        .map(|(path, on_host)| (path, (on_host, listed.version))),
                );
            }
        }
        Ok(new)
    }

    async fn copy_out(&mut self, folder: &str) -> Result<(), Error> {
        let guest::Listing { files: listed, is_whole, mut skipped } =
            guest::list_files(&*self.sandbox).await.map_err(Error::not_copied)?;
        skipped.truncate(MAX_SKIPPED);
        // A file that the guest could not look at may still be there, so the host keeps its copy.
        let is_hidden = |path: &FilePath| {
            skipped.iter().any(|skipped| Path::new(path.as_str()).starts_with(skipped))
        };
        let is_gone = |path: &FilePath, _: &mut _| {
            is_whole && !is_hidden(path) && listed.iter().all(|file| file.path != path.as_str())
        };
        for (path, (on_host, _)) in self.known.extract_if(is_gone).collect::<Vec<_>>() {
            // One that someone else has replaced meanwhile is not the one that the code deleted.
            if self
                .files
                .read(folder, &path)
                .await
                .is_ok_and(|(_, found)| version(&found) == on_host)
            {
                self.files.remove(folder, &path).await?;
            }
        }
        if !is_whole {
            self.lose("the working folder has over 1,000 files, and the rest were left".into());
        }
        let named_before = std::mem::take(&mut self.skipped);
        for path in skipped {
            let path = format!("{path:.200}");
            if !named_before.contains(&path) {
                self.lose(format!("{path}: it is a link or a special file, or cannot be read"));
            }
            self.skipped.insert(path);
        }
        for file in &listed {
            if let Err(error) = self.copy_one_out(folder, file).await {
                self.lose(format!("{:.200}: {error}", file.path));
            }
        }
        Ok(())
    }

    async fn copy_one_out(&mut self, folder: &str, file: &ListedFile) -> Result<(), Error> {
        let path = FilePath::parse(&file.path)?;
        if self.known.get(&path).is_some_and(|(_, inside)| *inside == file.version) {
            return Ok(());
        }
        let (size, bytes) =
            guest::get_file(&*self.sandbox, in_sandbox(&path)).await.map_err(Error::not_copied)?;
        // A sparse file takes no room in the sandbox, and would take all of its length here.
        if size > u64::from(self.disk_mb) << 20 {
            return Err(Error::Invalid("it is larger than the tier's disk_mb".into()));
        }
        self.files.write(folder, Place::Exactly(&path), Some(size), bytes.take(size)).await?;
        let (_, found) = self.files.read(folder, &path).await?;
        self.known.insert(path, (version(&found), file.version));
        self.changed.insert(file.path.clone(), size);
        Ok(())
    }

    fn lose(&mut self, why: String) {
        match self.lost.len() {
            _ if self.lost.contains(&why) => {}
            ..MAX_LOST => self.lost.push(why),
            MAX_LOST => self.lost.push(format!("more files, besides these {MAX_LOST}")),
            _ => {}
        }
    }
}

fn version(found: &std::fs::Metadata) -> Version {
    (found.ino(), found.ctime(), found.ctime_nsec())
}
