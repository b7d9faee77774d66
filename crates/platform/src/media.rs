//! The folder of recordings and thumbnails, within its limits of size and age.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{cmp, fs};

use glovebox_sandbox::DiskReserve;
use parking_lot::Mutex;

/// What the operator decides about recordings.
#[derive(Clone, Debug)]
pub struct MediaSettings {
    /// The folder that holds recordings and thumbnails.
    pub folder: PathBuf,
    /// The most bytes of one recording.
    pub max_bytes: u64,
    /// The most bytes of all files together, beyond which the oldest are deleted.
    pub total_bytes: u64,
    /// What the files leave free on the disk.
    pub disk_reserve: DiskReserve,
    /// How long a file is kept after it was last written.
    pub retention: Duration,
}

/// The recordings and thumbnails on this host. A session's id becomes a file's name, so it must be one
/// that the server has made.
#[derive(Clone)]
pub struct MediaStore {
    /// The operator's settings.
    pub settings: MediaSettings,
    /// The recordings that are being written, which are never pruned.
    open: Arc<Mutex<HashSet<PathBuf>>>,
}

/// Keeps a recording from being pruned.
pub struct OpenRecording<'a> {
    media: &'a MediaStore,
    /// The file to write.
    pub path: PathBuf,
}

impl Drop for OpenRecording<'_> {
    fn drop(&mut self) {
        self.media.open.lock().remove(&self.path);
    }
}

impl MediaStore {
    /// Makes the folder, if it does not exist.
    pub fn open(settings: MediaSettings) -> io::Result<Self> {
        fs::create_dir_all(&settings.folder)?;
        Ok(Self { settings, open: Arc::default() })
    }

    /// The path of a session's recording.
    pub fn recording(&self, session: &str) -> PathBuf {
        self.settings.folder.join(format!("{session}.mp4"))
    }

    /// The path of a session's thumbnail.
    pub fn thumbnail(&self, session: &str) -> PathBuf {
        self.settings.folder.join(format!("{session}.jpg"))
    }

    /// The sessions that have a recording or a thumbnail. One that has both is listed twice.
    pub fn sessions(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.settings.folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| Some(entry.path().file_stem()?.to_str()?.into())).collect()
    }

    /// Keeps a session's recording from being pruned while it is written.
    pub fn begin_recording(&self, session: &str) -> OpenRecording<'_> {
        self.open.lock().insert(self.recording(session));
        OpenRecording { media: self, path: self.recording(session) }
    }

    /// Fails unless the disk has room for `more` bytes besides its reserve.
    pub fn check_disk(&self, more: u64) -> io::Result<()> {
        self.settings.disk_reserve.check(&self.settings.folder, more)
    }

    /// How long ago a session's thumbnail was stored, if it has one.
    pub fn thumbnail_age(&self, session: &str) -> Option<Duration> {
        fs::metadata(self.thumbnail(session)).ok()?.modified().ok()?.elapsed().ok()
    }

    /// Stores a session's thumbnail, whole or not at all.
    pub fn save_thumbnail(&self, session: &str, jpeg: &[u8]) -> io::Result<()> {
        self.check_disk(jpeg.len() as u64)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.settings.folder)?;
        file.write_all(jpeg)?;
        file.persist(self.thumbnail(session))?;
        Ok(())
    }

    /// Deletes what is too old, and then the oldest until the rest fits.
    pub fn prune(&self) {
        let described = |entry: fs::DirEntry| {
            let found = entry.metadata().ok()?;
            Some((cmp::Reverse(found.modified().ok()?), found.len(), entry.path()))
        };
        let entries = fs::read_dir(&self.settings.folder).into_iter().flatten().flatten();
        let mut newest_first: Vec<_> = entries.filter_map(described).collect();
        newest_first.sort();
        let now = SystemTime::now();
        let mut total = 0;
        for (cmp::Reverse(written), size, path) in newest_first {
            total += size;
            let rule = match now.duration_since(written).unwrap_or_default() {
                _ if self.open.lock().contains(&path) => continue,
                age if age > self.settings.retention => "recordings.retention_s",
                _ if total > self.settings.total_bytes => "recordings.total_mb",
                _ => continue,
            };
            let file = path.file_name().unwrap_or_default().to_string_lossy();
            match fs::remove_file(&path) {
                Ok(()) => tracing::info!(%file, rule, "deleted old media"),
                Err(error) => tracing::warn!(%file, %error, "old media could not be deleted"),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_old_go_and_then_the_oldest_but_never_one_that_is_being_written() {
        let folder = tempfile::tempdir().unwrap();
        let left = |total_bytes| {
            let media = MediaStore::open(MediaSettings {
                folder: folder.path().into(),
                max_bytes: 0,
                total_bytes,
                disk_reserve: DiskReserve::default(),
                retention: Duration::from_secs(100),
            })
            .unwrap();
            let ages = [("new", 0), ("older", 10), ("oldest", 20), ("expired", 200), ("open", 300)];
            for (session, age) in ages {
                let file = fs::File::create(media.recording(session)).unwrap();
                file.set_len(10).unwrap();
                file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
            }
            let _writing = media.begin_recording("open");
            media.prune();
            ages.map(|(session, _)| media.recording(session).exists())
        };
        assert_eq!(left(1000), [true, true, true, false, true]);
        assert_eq!(left(25), [true, true, false, false, true]);
    }
}
