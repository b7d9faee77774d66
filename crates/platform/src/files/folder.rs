//! One generation of one folder. A rollback starts a new generation, and no write that began in the
//! old one lands in it.

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use glovebox_api::{EndReason, Error, FileEntry, FilePath};
use nix::libc;
use parking_lot::{Mutex, MutexGuard};
use tempfile::{NamedTempFile, TempPath};
use tokio::fs::File;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::disk::{entries_in, explain, unless_absent};
use super::{FileSettings, PARTIAL};

const MAX_FILES: usize = 1000;
const CHUNK: usize = 256 << 10;

/// How long a transfer may go without a byte.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(60);

/// A handle on one generation of a folder. Once that has been replaced, every use fails with
/// `rolled_back`.
#[derive(Clone)]
pub struct Folder(pub(super) Arc<Generation>);

/// Identifies one generation of one folder.
pub struct GenerationId(Weak<Generation>);

pub(super) struct Generation {
    path: PathBuf,
    settings: Arc<FileSettings>,
    /// Held while a file gets or loses its name, so that the counts stay true.
    pub state: Mutex<FolderState>,
}

#[derive(Default)]
pub(super) struct FolderState {
    pub is_discarded: bool,
    /// What the folder holds. It is counted once, at the first write.
    stored: Option<Usage>,
    /// What the writes in progress will add.
    reserved: Usage,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    bytes: u64,
    files: usize,
}

/// Where a new file goes.
#[derive(Clone, Copy)]
pub enum Destination<'a> {
    /// At this path, instead of any file that is there.
    Path(&'a FilePath),
    /// Among the downloads, under this name or a free one like it.
    Download(&'a str),
}

/// One write's share of the quota, which is given back when this is dropped.
struct QuotaReservation<'a> {
    folder: &'a Folder,
    own: Usage,
    /// The file that the write replaces, which does not count against it.
    replaced: Usage,
}

impl Folder {
    pub(super) fn at(path: PathBuf, settings: &Arc<FileSettings>) -> Self {
        Self(Arc::new(Generation { path, settings: Arc::clone(settings), state: Mutex::default() }))
    }

    /// Identifies this generation without keeping it open.
    pub fn generation_id(&self) -> GenerationId {
        GenerationId(Arc::downgrade(&self.0))
    }

    /// Whether this is the generation that `id` identifies.
    pub fn is(&self, id: &GenerationId) -> bool {
        id.0.as_ptr() == Arc::as_ptr(&self.0)
    }

    /// Whether a later generation has replaced this one.
    pub fn is_discarded(&self) -> bool {
        self.0.state.lock().is_discarded
    }

    /// Lists the files, by path.
    pub async fn list(&self) -> Result<Vec<FileEntry>, Error> {
        let path = self.0.path.clone();
        let listed =
            spawn_blocking(move || entries_in(&path, "")).await.map_err(Error::internal)?;
        drop(self.state()?);
        let mut entries = listed.map_err(Error::internal)?;
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }

    /// The name of each file, and its path on the disk.
    pub(crate) async fn disk_paths(&self) -> Result<Vec<(String, PathBuf)>, Error> {
        let with_path = |entry: FileEntry| (entry.path.clone(), self.0.path.join(entry.path));
        Ok(self.list().await?.into_iter().map(with_path).collect())
    }

    /// Opens a file that must exist.
    pub async fn read(&self, path: &FilePath) -> Result<(File, Metadata), Error> {
        self.find(path).await?.ok_or_else(|| Error::NoSuchFile(path.to_string()))
    }

    /// Opens a file, or returns `None` if there is none. A file that cannot be opened is an error.
    pub async fn find(&self, path: &FilePath) -> Result<Option<(File, Metadata)>, Error> {
        let mut options = File::options();
        options.read(true).custom_flags(libc::O_NOFOLLOW);
        let opened = options.open(self.disk_path(path)).await;
        drop(self.state()?);
        let Some(file) = unless_absent(opened).map_err(Error::internal)? else { return Ok(None) };
        let metadata = file.metadata().await.map_err(Error::internal)?;
        Ok(metadata.is_file().then_some((file, metadata)))
    }

    /// Stores all of `source`, or nothing. `size` is what the sender has promised, if anything.
    pub async fn write(
        &self,
        destination: Destination<'_>,
        size: Option<u64>,
        source: impl AsyncRead + Unpin,
    ) -> Result<FileEntry, Error> {
        let (path, metadata) = self.write_with_metadata(destination, size, source).await?;
        Ok(FileEntry { path: path.to_string(), size: metadata.len() })
    }

    /// Stores a file like [`write`](Self::write). The metadata is that of this file, even if another has
    /// replaced it since.
    pub async fn write_with_metadata(
        &self,
        destination: Destination<'_>,
        size: Option<u64>,
        mut source: impl AsyncRead + Unpin,
    ) -> Result<(FilePath, Metadata), Error> {
        self.count_once().await?;
        let replaced = self.usage_at(destination);
        let mut reservation = QuotaReservation { folder: self, own: Usage::default(), replaced };
        reservation.grow_to(size.unwrap_or(0))?;
        self.check_disk(size.unwrap_or(0))?;
        let partial = NamedTempFile::new_in(self.0.settings.folder.join(PARTIAL));
        let (file, partial) = partial.map_err(explain)?.into_parts();
        let mut file = File::from_std(file);
        let mut buffer = Vec::with_capacity(CHUNK);
        let mut written = 0;
        loop {
            buffer.clear();
            let read = timeout(STALL_TIMEOUT, source.read_buf(&mut buffer)).await;
            let length = read.map_err(io::Error::from).flatten().map_err(|error| {
                Error::Invalid(format!("the file did not arrive whole: {error}"))
            })?;
            if length == 0 {
                break;
            }
            written += length as u64;
            reservation.grow_to(written)?;
            self.check_disk(length as u64)?;
            file.write_all(&buffer).await.map_err(explain)?;
        }
        if size.is_some_and(|size| size != written) {
            return Err(Error::Invalid("the file did not arrive whole".into()));
        }
        file.flush().await.map_err(explain)?;
        reservation.commit(destination, partial, written)
    }

    /// Deletes a file, if there is one.
    pub fn remove(&self, path: &FilePath) -> Result<(), Error> {
        let mut state = self.state()?;
        let removed = self.usage_at(Destination::Path(path));
        if removed.files == 0 {
            return Ok(());
        }
        let disk_path = self.disk_path(path);
        std::fs::remove_file(&disk_path).map_err(Error::internal)?;
        state.stored = state.stored.map(|stored| stored.minus(removed));
        // Folders exist only for their files, so that an old one is never in a new file's way.
        for parent in disk_path.ancestors().skip(1).take(path.as_str().matches('/').count()) {
            if std::fs::remove_dir(parent).is_err() {
                break;
            }
        }
        Ok(())
    }

    /// Copies every file of `source` into this folder.
    pub async fn copy_from(&self, source: &Folder) -> Result<(), Error> {
        for entry in source.list().await? {
            let path = FilePath::parse(&entry.path)?;
            // A file that has been deleted meanwhile is left out.
            if let Some((file, metadata)) = source.find(&path).await? {
                self.write(Destination::Path(&path), Some(metadata.len()), file).await?;
            }
        }
        Ok(())
    }

    /// Locks the state, unless the generation has been replaced.
    fn state(&self) -> Result<MutexGuard<'_, FolderState>, Error> {
        let state = self.0.state.lock();
        if state.is_discarded { Err(Error::Ended(EndReason::RolledBack)) } else { Ok(state) }
    }

    async fn count_once(&self) -> Result<(), Error> {
        if self.state()?.stored.is_none() {
            let files = self.list().await?;
            let bytes = files.iter().map(|file| file.size).sum();
            // If another write has counted meanwhile, its count also has what it has stored since.
            self.state()?.stored.get_or_insert(Usage { bytes, files: files.len() });
        }
        Ok(())
    }

    /// What the file that is now at `destination` counts toward the quota.
    fn usage_at(&self, destination: Destination) -> Usage {
        let Destination::Path(path) = destination else { return Usage::default() };
        match self.disk_path(path).symlink_metadata() {
            Ok(metadata) if metadata.is_file() => Usage { bytes: metadata.len(), files: 1 },
            _ => Usage::default(),
        }
    }

    /// Gives a finished file its name.
    fn persist(&self, destination: Destination, mut partial: TempPath) -> Result<FilePath, Error> {
        let with_parents = |path: &FilePath| {
            let target = self.disk_path(path);
            std::fs::create_dir_all(target.parent().unwrap_or(Path::new("."))).map_err(explain)?;
            Ok::<_, Error>(target)
        };
        let name = match destination {
            Destination::Download(name) => name,
            Destination::Path(path) => {
                partial.persist(with_parents(path)?).map_err(|failed| explain(failed.error))?;
                return Ok(path.clone());
            }
        };
        for path in FilePath::for_download(name).take(2 * MAX_FILES) {
            match partial.persist_noclobber(with_parents(&path)?) {
                Ok(()) => return Ok(path),
                Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => {
                    partial = taken.path
                }
                Err(failed) => return Err(explain(failed.error)),
            }
        }
        Err(self.over_quota())
    }

    fn check_disk(&self, more: u64) -> Result<(), Error> {
        let settings = &self.0.settings;
        settings.disk_reserve.check(&settings.folder, more).map_err(explain)
    }

    fn disk_path(&self, path: &FilePath) -> PathBuf {
        self.0.path.join(path.as_str())
    }

    fn check_quota(&self, usage: Usage) -> Result<(), Error> {
        if usage.bytes > self.0.settings.quota || usage.files > MAX_FILES {
            return Err(self.over_quota());
        }
        Ok(())
    }

    fn over_quota(&self) -> Error {
        Error::OverQuota { megabytes: self.0.settings.quota >> 20, files: MAX_FILES }
    }
}

impl QuotaReservation<'_> {
    /// Reserves room for one file of `bytes`, or fails if the folder would pass its quota.
    fn grow_to(&mut self, bytes: u64) -> Result<(), Error> {
        let mut state = self.folder.state()?;
        let wanted = Usage { bytes: bytes.max(self.own.bytes), files: 1 };
        let reserved = state.reserved.minus(self.own).plus(wanted);
        let total = state.stored.unwrap_or_default().plus(reserved).minus(self.replaced);
        self.folder.check_quota(total)?;
        state.reserved = reserved;
        self.own = wanted;
        Ok(())
    }

    /// Names the file and counts it as stored, in one step that a rollback cannot come between.
    fn commit(
        &mut self,
        destination: Destination,
        partial: TempPath,
        bytes: u64,
    ) -> Result<(FilePath, Metadata), Error> {
        let mut state = self.folder.state()?;
        // The file that the write was to replace may have been deleted, and its room taken.
        let replaced = self.folder.usage_at(destination);
        let stored =
            state.stored.unwrap_or_default().plus(Usage { bytes, files: 1 }).minus(replaced);
        self.folder.check_quota(stored)?;
        let path = self.folder.persist(destination, partial)?;
        state.stored = Some(stored);
        state.reserved = state.reserved.minus(std::mem::take(&mut self.own));
        let metadata = self.folder.disk_path(&path).symlink_metadata().map_err(Error::internal)?;
        Ok((path, metadata))
    }
}

impl Drop for QuotaReservation<'_> {
    fn drop(&mut self) {
        let mut state = self.folder.0.state.lock();
        state.reserved = state.reserved.minus(self.own);
    }
}

impl Usage {
    fn plus(self, other: Self) -> Self {
        Self { bytes: self.bytes.saturating_add(other.bytes), files: self.files + other.files }
    }

    fn minus(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_sub(other.bytes),
            files: self.files.saturating_sub(other.files),
        }
    }
}
