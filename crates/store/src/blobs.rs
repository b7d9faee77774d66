//! Stores files in S3 or in a shared folder.
//!
//! An object has a random key and never changes. The database says whose it is and what it is
//! called, so that a set of files appears and goes at once, and only a node with a lease can have
//! it do either.

use std::fmt;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ClientConfigKey, GetOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::io::{AsyncWriteExt, BufReader};
use url::Url;

use crate::rows::from_row;
use crate::sql::sql;
use crate::{Error, Store, keyring};

/// An upload that has not been committed after this long has been abandoned.
const ABANDONED_AFTER: Duration = Duration::from_secs(86_400);

/// The size of an upload's parts, and how many are under way.
const PART: usize = 8 << 20;
const PARTS: usize = 2;

/// A bucket and a prefix, or a folder.
#[derive(Clone, Debug)]
pub struct BlobsUrl(Url);

impl FromStr for BlobsUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = |url: &Url| {
            let is_known = match url.scheme() {
                "s3" => url.has_host() && Path::from_url_path(url.path()).is_ok(),
                scheme => scheme == "file" && url.to_file_path().is_ok(),
            };
            is_known
                && !url.authority().contains(['@', ':'])
                && url.query().or(url.fragment()).is_none()
        };
        Url::parse(text).ok().filter(is_plain).map(Self).ok_or(
            "expected s3://BUCKET/PREFIX or file:///FOLDER; an endpoint and keys go in AWS_ variables",
        )
    }
}

impl fmt::Display for BlobsUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The purpose of a set of files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An ended session's files.
    Files,
    /// A checkpoint's files.
    Checkpoint,
    /// A session's video.
    Recording,
    /// A session's last thumbnail.
    Thumbnail,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Files => "files",
            Self::Checkpoint => "checkpoint",
            Self::Recording => "recording",
            Self::Thumbnail => "thumbnail",
        }
    }
}

/// One stored file.
#[derive(Clone, Debug)]
pub struct Blob {
    object_key: String,
    /// The file's name in its set.
    pub path: String,
    /// The file's size in bytes.
    pub size: u64,
}

from_row!(Blob { object_key, path = "file_path", size = "bytes" as i64 });

/// A handle on blob storage.
#[derive(Clone)]
pub struct Blobs {
    objects: Arc<dyn ObjectStore>,
    prefix: Path,
    store: Store,
}

impl Blobs {
    /// Opens blob storage. `variables` are the environment's, of which those that start with `AWS_`
    /// count.
    pub fn open(
        BlobsUrl(url): &BlobsUrl,
        variables: impl IntoIterator<Item = (String, String)>,
        store: Store,
    ) -> Result<Self, Error> {
        if url.scheme() == "file"
            && let Ok(folder) = url.to_file_path()
        {
            let objects =
                LocalFileSystem::new_with_prefix(folder).map_err(failed)?.with_fsync(true);
            return Ok(Self { objects: Arc::new(objects), prefix: Path::default(), store });
        }
        // A long download must not run into a deadline for the whole request.
        let options = object_store::ClientOptions::new().with_timeout_disabled();
        let mut builder = AmazonS3Builder::new()
            .with_client_options(options)
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::ReadTimeout), "30s")
            .with_retry(RetryConfig {
                max_retries: 3,
                retry_timeout: Duration::from_secs(10),
                ..RetryConfig::default()
            });
        for (name, value) in variables {
            if name.starts_with("AWS_")
                && let Ok(key) = name.to_lowercase().parse()
            {
                builder = builder.with_config(key, value);
            }
        }
        let objects = builder.with_bucket_name(url.authority()).build().map_err(failed)?;
        let prefix = Path::from_url_path(url.path()).map_err(failed)?;
        Ok(Self { objects: Arc::new(objects), prefix, store })
    }

    /// Writes, reads and deletes one small object.
    pub async fn check(&self) -> Result<(), Error> {
        let path = self.object_path(&new_key());
        self.objects.put(&path, "probe".into()).await.map_err(failed)?;
        self.objects.head(&path).await.map_err(failed)?;
        self.objects.delete(&path).await.map_err(failed)
    }

    /// Adds `files`, each a name and a path on this host, to the owner's set of that kind, and
    /// deletes the names in `deleted`: all of it or none. A file that is no longer there is left
    /// out.
    pub async fn put(
        &self,
        kind: Kind,
        owner: &str,
        files: &[(String, PathBuf)],
        deleted: &[String],
    ) -> Result<(), Error> {
        let kind = kind.name();
        let mut uploaded = Vec::new();
        for (name, source) in files {
            let file = match tokio::fs::File::open(source).await {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                file => file.map_err(failed)?,
            };
            let key = new_key();
            self.store.writer.run(sql!("begin_blob", &key, kind, name, now())).await?;
            uploaded.push((self.upload(&key, file).await.map_err(failed)?, key, name));
        }
        let mut transaction = self.store.writer.begin(Some(&["blobs", owner])).await?;
        for name in
            deleted.iter().chain(uploaded.iter().map(|(.., name)| *name)).collect::<Vec<_>>()
        {
            transaction.run(sql!("drop_blobs", kind, owner, name)).await?;
        }
        for (size, key, _) in &uploaded {
            transaction.run(sql!("keep_blob", key, owner, *size as i64)).await?;
        }
        transaction.commit().await
    }

    /// Returns an owner's set, by name.
    pub async fn list(&self, kind: Kind, owner: &str) -> Result<Vec<Blob>, Error> {
        self.store.readers.all(sql!("blobs", kind.name(), owner)).await
    }

    /// Returns the bytes of a file, or of a range within it.
    pub async fn read(
        &self,
        blob: &Blob,
        range: Option<Range<u64>>,
    ) -> Result<BoxStream<'static, io::Result<Bytes>>, Error> {
        let path = self.object_path(&blob.object_key);
        let options = GetOptions::new().with_range(range);
        let found = self.objects.get_opts(&path, options).await.map_err(failed)?;
        Ok(found.into_stream().map_err(io::Error::other).boxed())
    }

    /// Deletes one file of a set, or all. Its object goes with the next [`sweep`](Self::sweep).
    pub async fn remove(&self, kind: Kind, owner: &str, name: Option<&str>) -> Result<(), Error> {
        self.store.writer.commit(sql!("drop_blobs", kind.name(), owner, name)).await.map(drop)
    }

    /// Deletes all files of a kind that were stored before `time`, except those of an existing
    /// checkpoint.
    pub async fn expire(&self, kind: Kind, time: i64) -> Result<(), Error> {
        let update = match kind {
            Kind::Checkpoint => sql!("drop_checkpoint_blobs", time),
            _ => sql!("drop_old_blobs", kind.name(), time),
        };
        self.store.writer.run(update).await.map(drop)
    }

    /// Deletes the recordings and thumbnails that are older than the newest `bytes`.
    pub async fn expire_media_beyond(&self, bytes: i64) -> Result<(), Error> {
        self.store.writer.run(sql!("drop_media_beyond", bytes)).await.map(drop)
    }

    /// Deletes the objects that nobody owns.
    pub async fn sweep(&self) -> Result<(), Error> {
        loop {
            let select = sql!("loose_blobs", now() - ABANDONED_AFTER.as_millis() as i64);
            let loose: Vec<(String,)> = self.store.readers.all(select).await?;
            if loose.is_empty() {
                return Ok(());
            }
            let deletions = loose.iter().map(async |(key,)| {
                match self.objects.delete(&self.object_path(key)).await {
                    Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
                    Err(error) => Err(failed(error)),
                }
            });
            futures_util::future::try_join_all(deletions.collect::<Vec<_>>()).await?;
            let mut transaction = self.store.writer.begin(None).await?;
            for (key,) in &loose {
                transaction.run(sql!("forget_blob", key)).await?;
            }
            transaction.commit().await?;
        }
    }

    async fn upload(&self, key: &str, file: tokio::fs::File) -> io::Result<u64> {
        let writer =
            BufWriter::with_capacity(Arc::clone(&self.objects), self.object_path(key), PART);
        let mut writer = writer.with_max_concurrency(PARTS);
        match tokio::io::copy_buf(&mut BufReader::with_capacity(1 << 20, file), &mut writer).await {
            Ok(size) => writer.shutdown().await.map(|()| size),
            Err(error) => {
                let _ = writer.abort().await;
                Err(error)
            }
        }
    }

    fn object_path(&self, key: &str) -> Path {
        key.split('/').fold(self.prefix.clone(), Path::join)
    }
}

/// Returns a random key, whose first part spreads objects over folders.
fn new_key() -> String {
    let digits = hex::encode(*keyring::random::<16>());
    format!("{}/{}", &digits[..2], &digits[2..])
}

fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}

fn failed(error: impl fmt::Display) -> Error {
    Error::Blobs(error.to_string())
}
