//! The folder of recordings and thumbnails, within its limits of size and age.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};
use std::{cmp, fs};

use glovebox_sandbox::DiskReserve;
use glovebox_stream::Picture;

use crate::lock;

const THUMBNAIL_WIDTH: u16 = 640;
const THUMBNAIL_QUALITY: u8 = 75;

/// What the operator decides about recordings.
#[derive(Clone, Debug)]
pub struct MediaSettings {
    /// The folder that holds them, and the thumbnails.
    pub folder: PathBuf,
    /// The most bytes of one.
    pub max_bytes: u64,
    /// The most bytes of all, beyond which the oldest are deleted.
    pub total_bytes: u64,
    /// What they leave free on the disk.
    pub disk_reserve: DiskReserve,
    /// How long they are kept after they were last written.
    pub retention: Duration,
}

/// A session's id must be one that the service made, as it becomes a file's name.
pub struct Media {
    pub(super) settings: MediaSettings,
    /// The recordings that are being written, which are never pruned.
    open: Mutex<HashSet<PathBuf>>,
}

/// Keeps a recording from being pruned.
pub(super) struct Writing<'a> {
    media: &'a Media,
    pub path: PathBuf,
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        lock(&self.media.open).remove(&self.path);
    }
}

impl Media {
    pub(super) fn open(settings: MediaSettings) -> io::Result<Self> {
        fs::create_dir_all(&settings.folder)?;
        Ok(Self { settings, open: Mutex::default() })
    }

    pub fn recording(&self, session: &str) -> PathBuf {
        self.settings.folder.join(format!("{session}.mp4"))
    }

    pub fn thumbnail(&self, session: &str) -> PathBuf {
        self.settings.folder.join(format!("{session}.jpg"))
    }

    /// The sessions that have either, some of them twice.
    pub fn sessions(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.settings.folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| Some(entry.path().file_stem()?.to_str()?.into())).collect()
    }

    pub(super) fn begin(&self, session: &str) -> Writing<'_> {
        lock(&self.open).insert(self.recording(session));
        Writing { media: self, path: self.recording(session) }
    }

    /// Fails unless the disk has room for `more` bytes besides its reserve.
    pub(super) fn check_disk(&self, more: u64) -> io::Result<()> {
        self.settings.disk_reserve.check(&self.settings.folder, more)
    }

    pub(super) fn thumbnail_age(&self, session: &str) -> Option<Duration> {
        fs::metadata(self.thumbnail(session)).ok()?.modified().ok()?.elapsed().ok()
    }

    pub(super) fn save_thumbnail(&self, session: &str, picture: &Picture) {
        let save = || {
            let jpeg =
                picture.to_jpeg(THUMBNAIL_WIDTH, THUMBNAIL_QUALITY).map_err(io::Error::other)?;
            self.check_disk(jpeg.len() as u64)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.settings.folder)?;
            file.write_all(&jpeg)?;
            io::Result::Ok(file.persist(self.thumbnail(session))?)
        };
        if let Err(error) = save() {
            tracing::warn!(%error, session, "a thumbnail could not be stored");
        }
    }

    /// Deletes what is too old, and then the oldest until the rest fits.
    pub(super) fn prune(&self) {
        let described = |entry: fs::DirEntry| {
            let found = entry.metadata().ok()?;
            Some((cmp::Reverse(found.modified().ok()?), found.len(), entry.path()))
        };
        let entries = fs::read_dir(&self.settings.folder).into_iter().flatten().flatten();
        let mut newest_first: Vec<_> = entries.filter_map(described).collect();
        newest_first.sort();
        let (now, mut total) = (SystemTime::now(), 0);
        for (cmp::Reverse(written), size, path) in newest_first {
            total += size;
            let rule = match now.duration_since(written).unwrap_or_default() {
                _ if lock(&self.open).contains(&path) => continue,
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
            let (folder, retention) = (folder.path().into(), Duration::from_secs(100));
            let media = Media::open(MediaSettings {
                folder,
                max_bytes: 0,
                total_bytes,
                disk_reserve: DiskReserve::default(),
                retention,
            })
            .unwrap();
            let ages = [("new", 0), ("older", 10), ("oldest", 20), ("expired", 200), ("open", 300)];
            for (session, age) in ages {
                let file = fs::File::create(media.recording(session)).unwrap();
                file.set_len(10).unwrap();
                file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
            }
            let _writing = media.begin("open");
            media.prune();
            ages.map(|(session, _)| media.recording(session).exists())
        };
        assert_eq!(left(1000), [true, true, true, false, true]);
        assert_eq!(left(25), [true, true, false, false, true]);
    }
}
