//! Each session's folder on the host, within a quota.
//!
//! Only this module writes there, and only regular files, so a folder holds no link. No sandbox
//! ever sees one: files are copied in and out.

mod path;
#[cfg(test)]
mod tests;
pub(crate) mod transfers;

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use glovebox_protocol::layout;
use glovebox_sandbox::DiskReserve;
use nix::libc;
use tempfile::TempPath;
use tokio::fs::{self, File};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

pub use self::path::FilePath;
use crate::model::FileEntry;
use crate::{Error, lock};

const MAX_FILES: usize = 1000;
const CHUNK: usize = 256 << 10;

/// How long a transfer may go without a byte.
const STALL: Duration = Duration::from_secs(60);

/// Where files are written before they get their name.
const PARTIAL: &str = "partial";

/// What the operator decides about files.
#[derive(Clone, Debug)]
pub struct FileSettings {
    /// The folder that holds each session's own.
    pub folder: PathBuf,
    /// The most bytes of one session.
    pub quota: u64,
    /// What files, recordings and saved state leave free on the disk.
    pub disk_reserve: DiskReserve,
    /// How long they outlast it.
    pub retention: Duration,
}

pub(crate) struct Files {
    pub settings: FileSettings,
    /// The usage of each session that is being written to, with what is under way.
    usage: Mutex<HashMap<String, Tally>>,
    /// The folders of sessions and runs that are starting.
    reserved: Mutex<HashSet<String>>,
}

/// Keeps a folder from being taken for nobody's, until this is dropped.
pub(crate) struct Reservation<'a> {
    files: &'a Files,
    name: String,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        lock(&self.files.reserved).remove(&self.name);
    }
}

#[derive(Clone, Copy, Default)]
struct Usage {
    bytes: u64,
    files: usize,
}

/// It is kept for as long as it has claims.
struct Tally {
    total: Usage,
    claims: usize,
}

/// One write's share of a session's usage, which is given back unless the file is kept.
struct Claim<'a> {
    files: &'a Files,
    session: &'a str,
    own: Usage,
}

/// A folder that is being filled, and is deleted unless it becomes a session's.
pub(crate) struct Staging {
    /// What stands for a session's id while it is written to.
    pub name: String,
    folder: tempfile::TempDir,
}

/// Where a new file goes.
pub(crate) enum Place<'a> {
    /// At this path, instead of any file that is there.
    Exactly(&'a FilePath),
    /// Among the downloads, under this name or a free one like it.
    Download(&'a str),
}

impl Files {
    pub async fn open(settings: FileSettings) -> io::Result<Self> {
        let _ = fs::remove_dir_all(settings.folder.join(PARTIAL)).await;
        fs::create_dir_all(settings.folder.join(PARTIAL)).await?;
        Ok(Self { settings, usage: Mutex::default(), reserved: Mutex::default() })
    }

    pub async fn list(&self, session: &str) -> Result<Vec<FileEntry>, Error> {
        let folder = self.settings.folder.join(session);
        let listed =
            spawn_blocking(move || entries_in(&folder, "")).await.map_err(Error::internal)?;
        let mut entries = listed.map_err(Error::internal)?;
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }

    pub async fn read(&self, session: &str, path: &FilePath) -> Result<(File, Metadata), Error> {
        self.find(session, path).await?.ok_or_else(|| Error::NoSuchFile(path.clone()))
    }

    /// The same, with `None` if there is no such file. One that cannot be opened is an error.
    pub async fn find(
        &self,
        session: &str,
        path: &FilePath,
    ) -> Result<Option<(File, Metadata)>, Error> {
        let mut options = File::options();
        let opened =
            options.read(true).custom_flags(libc::O_NOFOLLOW).open(self.place(session, path)).await;
        let Some(file) = unless_absent(opened).map_err(Error::internal)? else { return Ok(None) };
        let found = file.metadata().await.map_err(Error::internal)?;
        Ok(found.is_file().then_some((file, found)))
    }

    /// Fails unless the data folder's disk has room for `more` bytes besides its reserve.
    pub fn check_disk(&self, more: u64) -> Result<(), Error> {
        self.settings.disk_reserve.check(&self.settings.folder, more).map_err(stored)
    }

    /// The same for a profile, so that a disk full of files does not cost anyone a login.
    pub fn check_disk_for_profile(&self, more: u64) -> Result<(), Error> {
        self.settings.disk_reserve.check_essential(&self.settings.folder, more).map_err(stored)
    }

    /// Stores all of `source`, or nothing. `size` is what it has promised, if anything.
    pub async fn write(
        &self,
        session: &str,
        place: Place<'_>,
        size: Option<u64>,
        mut source: impl AsyncRead + Unpin,
    ) -> Result<FileEntry, Error> {
        let replaced = match place {
            Place::Exactly(path) => self.find(session, path).await?.map(|(_, old)| old.len()),
            Place::Download(_) => None,
        };
        let mut claim = self.claim(session).await?;
        claim.grow(Usage { bytes: size.unwrap_or(0), files: 1 }, replaced)?;
        self.check_disk(size.unwrap_or(0))?;
        let partial = tempfile::NamedTempFile::new_in(self.settings.folder.join(PARTIAL));
        let (file, partial) = partial.map_err(stored)?.into_parts();
        let (mut file, mut buffer, mut written) = (File::from_std(file), vec![0; CHUNK], 0);
        loop {
            let read =
                timeout(STALL, source.read(&mut buffer)).await.map_err(io::Error::from).flatten();
            let length = read.map_err(|error| {
                Error::Invalid(format!("the file did not arrive whole: {error}"))
            })?;
            if length == 0 {
                break;
            }
            written += length as u64;
            claim.grow(
                Usage { bytes: written.saturating_sub(claim.own.bytes), files: 0 },
                replaced,
            )?;
            self.check_disk(length as u64)?;
            file.write_all(&buffer[..length]).await.map_err(stored)?;
        }
        if size.is_some_and(|size| size != written) {
            return Err(Error::Invalid("the file did not arrive whole".into()));
        }
        file.flush().await.map_err(stored)?;
        let path = self.name(session, place, partial)?;
        // The folder now counts the new file, and no longer the one that it replaced.
        claim.own = replaced.map_or(Usage::default(), |bytes| Usage { bytes, files: 1 });
        Ok(FileEntry { path: path.to_string(), size: written })
    }

    pub async fn remove(&self, session: &str, path: &FilePath) -> Result<(), Error> {
        let Some((_, found)) = self.find(session, path).await? else { return Ok(()) };
        let (mut claim, place) = (self.claim(session).await?, self.place(session, path));
        if fs::remove_file(&place).await.is_ok() {
            claim.own = Usage { bytes: found.len(), files: 1 };
        }
        // Folders exist only for their files, so that an old one is never in a new file's way.
        let folders = place.ancestors().skip(1).take(path.as_str().matches('/').count());
        folders.take_while(|folder| std::fs::remove_dir(folder).is_ok()).for_each(drop);
        Ok(())
    }

    /// Gives `to`, which has none, the files of `from`.
    pub async fn copy(&self, from: &str, to: &str) -> Result<(), Error> {
        for FileEntry { path, .. } in self.list(from).await? {
            let path = FilePath::parse(&path)?;
            // One that has been deleted meanwhile is no longer among them.
            if let Some((file, found)) = self.find(from, &path).await? {
                self.write(to, Place::Exactly(&path), Some(found.len()), file).await?;
            }
        }
        Ok(())
    }

    pub fn staging(&self) -> Result<Staging, Error> {
        let folder = tempfile::tempdir_in(self.settings.folder.join(PARTIAL)).map_err(stored)?;
        let name = folder.path().file_name().unwrap_or_default().to_string_lossy();
        Ok(Staging { name: format!("{PARTIAL}/{name}"), folder })
    }

    /// Gives its files to a session that has none. One that has got some meanwhile keeps those.
    pub fn install(&self, staging: Staging, session: &str) {
        // An empty one is deleted instead.
        if std::fs::remove_dir(staging.folder.path()).is_err() {
            let _ = std::fs::rename(staging.folder.path(), self.settings.folder.join(session));
        }
    }

    /// The name and the place of each of a session's files.
    pub async fn places(&self, session: &str) -> Result<Vec<(String, PathBuf)>, Error> {
        let (folder, entries) = (self.settings.folder.join(session), self.list(session).await?);
        Ok(entries.into_iter().map(|entry| (entry.path.clone(), folder.join(entry.path))).collect())
    }

    pub fn has_folder(&self, session: &str) -> bool {
        self.settings.folder.join(session).exists()
    }

    /// For a new id, whose folder may be filled before the id is known anywhere else.
    pub fn reserve(&self, id: &str) -> Reservation<'_> {
        lock(&self.reserved).insert(id.into());
        Reservation { files: self, name: id.into() }
    }

    /// The sessions that have a folder, but for those that are reserved.
    pub fn sessions(&self) -> Vec<String> {
        let entries = std::fs::read_dir(&self.settings.folder).into_iter().flatten().flatten();
        entries
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter(|name| name != PARTIAL && !lock(&self.reserved).contains(name))
            .collect()
    }

    /// Nobody sees a part of them go.
    pub async fn remove_all(&self, session: &str) -> io::Result<()> {
        let doomed = self.settings.folder.join(PARTIAL).join(crate::ids::new_id("old"));
        fs::rename(self.settings.folder.join(session), &doomed).await?;
        fs::remove_dir_all(doomed).await
    }

    fn name(
        &self,
        session: &str,
        place: Place<'_>,
        mut partial: TempPath,
    ) -> Result<FilePath, Error> {
        let make_room = |path: &FilePath| {
            let target = self.place(session, path);
            target.parent().map_or(Ok(()), std::fs::create_dir_all).map(|()| target).map_err(stored)
        };
        let name = match place {
            Place::Download(name) => name,
            Place::Exactly(path) => {
                return partial
                    .persist(make_room(path)?)
                    .map(|()| path.clone())
                    .map_err(|failed| stored(failed.error));
            }
        };
        for path in FilePath::for_download(name).take(2 * MAX_FILES) {
            match partial.persist_noclobber(make_room(&path)?) {
                Ok(()) => return Ok(path),
                Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => {
                    partial = taken.path
                }
                Err(failed) => return Err(stored(failed.error)),
            }
        }
        Err(self.over_quota())
    }

    async fn claim<'a>(&'a self, session: &'a str) -> Result<Claim<'a>, Error> {
        let stored = self.list(session).await?;
        let stored =
            Usage { bytes: stored.iter().map(|file| file.size).sum(), files: stored.len() };
        let unclaimed = Tally { total: stored, claims: 0 };
        lock(&self.usage).entry(session.into()).or_insert(unclaimed).claims += 1;
        Ok(Claim { files: self, session, own: Usage::default() })
    }

    fn place(&self, session: &str, path: &FilePath) -> PathBuf {
        self.settings.folder.join(session).join(path.as_str())
    }

    fn over_quota(&self) -> Error {
        Error::OverQuota { megabytes: self.settings.quota >> 20, files: MAX_FILES }
    }
}

impl Claim<'_> {
    /// A file that is being `replaced` does not count against its replacement.
    fn grow(&mut self, more: Usage, replaced: Option<u64>) -> Result<(), Error> {
        let mut all = lock(&self.files.usage);
        let Tally { total, .. } = all.get_mut(self.session).expect("a claim keeps its tally");
        let after = Usage {
            bytes: total.bytes.saturating_add(more.bytes),
            files: total.files + more.files,
        };
        let most_bytes = self.files.settings.quota + replaced.unwrap_or(0);
        if after.bytes > most_bytes || after.files > MAX_FILES + usize::from(replaced.is_some()) {
            return Err(self.files.over_quota());
        }
        *total = after;
        self.own = Usage { bytes: self.own.bytes + more.bytes, files: self.own.files + more.files };
        Ok(())
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let mut all = lock(&self.files.usage);
        let Some(Tally { total, claims }) = all.get_mut(self.session) else { return };
        *total = Usage {
            bytes: total.bytes.saturating_sub(self.own.bytes),
            files: total.files.saturating_sub(self.own.files),
        };
        *claims -= 1;
        if *claims == 0 {
            all.remove(self.session);
        }
    }
}

/// Where a sandbox has its copy of a file.
pub(crate) fn in_sandbox(path: &FilePath) -> String {
    format!("{}/{path}", layout::FILES)
}

/// What is deleted meanwhile is left out.
fn entries_in(folder: &Path, prefix: &str) -> io::Result<Vec<FileEntry>> {
    let mut entries = Vec::new();
    for entry in unless_absent(std::fs::read_dir(folder))?.into_iter().flatten() {
        let Some(entry) = unless_absent(entry)? else { continue };
        let path = format!("{prefix}{}", entry.file_name().to_string_lossy());
        match unless_absent(entry.metadata())? {
            Some(found) if found.is_dir() => {
                entries.extend(entries_in(&entry.path(), &format!("{path}/"))?)
            }
            Some(found) if found.is_file() => entries.push(FileEntry { path, size: found.len() }),
            _ => {}
        }
    }
    Ok(entries)
}

/// A path that runs through a file, or ends in a link, names nothing either.
fn unless_absent<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome.as_ref().map_err(io::Error::raw_os_error) {
        Err(Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP)) => Ok(None),
        _ => outcome.map(Some),
    }
}

fn stored(error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::IsADirectory
        | ErrorKind::NotADirectory
        | ErrorKind::AlreadyExists
        | ErrorKind::DirectoryNotEmpty => {
            Error::Invalid("the path runs through a file, or is a folder; choose another".into())
        }
        ErrorKind::StorageFull => Error::DiskFull,
        _ => Error::internal(error),
    }
}
