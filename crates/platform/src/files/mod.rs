//! The host's folders of files, each within a quota. A session, a run, a kernel and a checkpoint each
//! have one, named by their id.
//!
//! Only this module writes there, and only regular files, so a folder holds no link. No sandbox ever
//! sees a folder: files are copied in and out.

mod disk;
mod folder;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fs::Metadata;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use glovebox_api::ids::new_id;
use glovebox_api::{EndReason, Error, FileEntry, FilePath};
use glovebox_sandbox::DiskReserve;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::fs::{self, File};

use self::disk::{explain, unless_absent};
use self::folder::Generation;
pub use self::folder::{Destination, Folder, GenerationId, STALL_TIMEOUT};

/// The folder in which files and folders are written before they get their names.
const PARTIAL: &str = "partial";

/// What the operator decides about files.
#[derive(Clone, Debug)]
pub struct FileSettings {
    /// The folder that holds all the others.
    pub folder: PathBuf,
    /// The most bytes in one folder.
    pub quota: u64,
    /// What files, recordings and saved state leave free on the disk.
    pub disk_reserve: DiskReserve,
    /// How long files outlast their session or run.
    pub retention: Duration,
}

/// All folders.
#[derive(Clone)]
pub struct Files {
    settings: Arc<FileSettings>,
    /// The present generation of each folder that someone has open.
    open: Arc<Mutex<HashMap<String, Weak<Generation>>>>,
}

/// A folder that is being filled. It is deleted unless it [replaces](Files::replace) another.
pub struct Staging {
    /// The folder to write to.
    pub folder: Folder,
    directory: TempDir,
}

impl Files {
    /// Clears away what an earlier server has left half written.
    pub async fn new(settings: FileSettings) -> std::io::Result<Self> {
        let _ = fs::remove_dir_all(settings.folder.join(PARTIAL)).await;
        fs::create_dir_all(settings.folder.join(PARTIAL)).await?;
        Ok(Self { settings: settings.into(), open: Arc::default() })
    }

    /// The operator's settings.
    pub fn settings(&self) -> &FileSettings {
        &self.settings
    }

    /// Opens the present generation of a folder, which need not exist yet. A folder that is open is
    /// never [unused](Self::unused). `id` must be one that the server has made.
    pub fn open(&self, id: &str) -> Folder {
        let mut open = self.open.lock();
        if let Some(generation) = open.get(id).and_then(Weak::upgrade) {
            return Folder(generation);
        }
        if open.len() == open.capacity() {
            open.retain(|_, generation| generation.strong_count() > 0);
        }
        let folder = Folder::at(self.settings.folder.join(id), &self.settings);
        open.insert(id.into(), Arc::downgrade(&folder.0));
        folder
    }

    /// Lists a folder, all from one generation.
    pub async fn list(&self, id: &str) -> Result<Vec<FileEntry>, Error> {
        loop {
            match self.open(id).list().await {
                Err(Error::Ended(EndReason::RolledBack)) => continue,
                outcome => return outcome,
            }
        }
    }

    /// Opens a file of a folder's present generation.
    pub async fn read(&self, id: &str, path: &FilePath) -> Result<(File, Metadata), Error> {
        loop {
            match self.open(id).read(path).await {
                Err(Error::Ended(EndReason::RolledBack)) => continue,
                outcome => return outcome,
            }
        }
    }

    /// Whether a folder exists on this host's disk.
    pub fn exists(&self, id: &str) -> bool {
        self.settings.folder.join(id).exists()
    }

    /// The ids of the folders that exist and that nobody has open.
    pub fn unused(&self) -> Vec<String> {
        let entries = std::fs::read_dir(&self.settings.folder).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names.filter(|name| name != PARTIAL && !is_open(&self.open.lock(), name)).collect()
    }

    /// Makes an empty folder that has no id yet.
    pub fn staging(&self) -> Result<Staging, Error> {
        let directory = TempDir::new_in(self.settings.folder.join(PARTIAL)).map_err(explain)?;
        Ok(Staging { folder: Folder::at(directory.path().into(), &self.settings), directory })
    }

    /// Starts a new generation of a folder, with the files of `staging`. From then on every use of the
    /// old generation fails, also a write that has begun. After an error nothing has changed.
    pub fn replace(&self, id: &str, staging: Staging) -> Result<Folder, Error> {
        let path = self.settings.folder.join(id);
        // An empty folder is not kept, so that the archive does not take it for the true copy.
        let has_files = std::fs::remove_dir(staging.directory.path()).is_err();
        let mut open = self.open.lock();
        let old_files = self.discard(&mut open, id, || match has_files {
            true => std::fs::rename(staging.directory.path(), &path),
            false => Ok(()),
        })?;
        tokio::spawn(delete(old_files));
        let folder = Folder::at(path, &self.settings);
        open.insert(id.into(), Arc::downgrade(&folder.0));
        Ok(folder)
    }

    /// Deletes a folder. Nobody sees only a part of it go.
    pub async fn remove(&self, id: &str) -> Result<(), Error> {
        let old_files = self.discard(&mut self.open.lock(), id, || Ok(()))?;
        delete(old_files).await
    }

    /// Deletes a folder, unless someone has it open.
    pub async fn remove_if_unused(&self, id: &str) -> Result<(), Error> {
        let old_files = {
            let mut open = self.open.lock();
            if is_open(&open, id) {
                return Ok(());
            }
            self.discard(&mut open, id, || Ok(()))?
        };
        delete(old_files).await
    }

    /// Ends a folder's generation and returns where its files now are, unless `install` fails to put
    /// others in their place. It only renames, so it works on a full disk too.
    fn discard(
        &self,
        open: &mut HashMap<String, Weak<Generation>>,
        id: &str,
        install: impl FnOnce() -> std::io::Result<()>,
    ) -> Result<PathBuf, Error> {
        let path = self.settings.folder.join(id);
        let old_files = self.settings.folder.join(PARTIAL).join(new_id("old_"));
        let generation = open.get(id).and_then(Weak::upgrade);
        // While this is held, no write of the old generation can give its file a name.
        let mut state = generation.as_ref().map(|generation| generation.state.lock());
        let moved = unless_absent(std::fs::rename(&path, &old_files)).map_err(explain)?;
        if let Err(error) = install() {
            if moved.is_some() {
                std::fs::rename(&old_files, &path).map_err(explain)?;
            }
            return Err(explain(error));
        }
        if let Some(state) = &mut state {
            state.is_discarded = true;
        }
        open.remove(id);
        Ok(old_files)
    }

    /// Fails unless the disk has room for `more` bytes besides its reserve.
    pub fn check_disk(&self, more: u64) -> Result<(), Error> {
        self.settings.disk_reserve.check(&self.settings.folder, more).map_err(explain)
    }

    /// Checks the disk against the smaller reserve that a profile must leave, so that a disk full of
    /// files does not cost anyone a login.
    pub fn check_disk_for_profile(&self, more: u64) -> Result<(), Error> {
        self.settings.disk_reserve.check_essential(&self.settings.folder, more).map_err(explain)
    }
}

/// Where a sandbox has its copy of a file.
pub fn path_in_sandbox(path: &FilePath) -> String {
    format!("{}/{path}", glovebox_protocol::layout::FILES)
}

fn is_open(open: &HashMap<String, Weak<Generation>>, id: &str) -> bool {
    open.get(id).is_some_and(|generation| generation.strong_count() > 0)
}

async fn delete(files: PathBuf) -> Result<(), Error> {
    unless_absent(fs::remove_dir_all(files).await).map(drop).map_err(Error::internal)
}
