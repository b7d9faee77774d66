//! Tests sets of files, in a folder and in S3.

use futures_util::TryStreamExt;
use glovebox_store::blobs::{Blob, Blobs, BlobsUrl, Kind};
use glovebox_store::saved::CheckpointRow;
use glovebox_store::{Error, Keyring, Store};
use tempfile::TempDir;

use crate::servers::{Database, s3_variables};

macro_rules! in_both {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            use super::*;

            #[tokio::test]
            async fn in_a_folder() {
                $case(Harness::new(Database::sqlite(), None).await).await;
            }

            #[tokio::test]
            #[ignore = "it needs SeaweedFS's weed on the PATH, and then --include-ignored"]
            async fn in_s3() {
                $case(Harness::new(Database::postgres().await, Some(s3_variables())).await).await;
            }
        }
    )*};
}

in_both!(
    a_set_comes_back_whatever_its_names_and_sizes,
    a_set_changes_whole_or_not_at_all,
    what_is_deleted_or_has_expired_is_swept_away,
);

struct Harness {
    blobs: Blobs,
    store: (Store, Keyring),
    folders: [TempDir; 2],
    _database: Database,
}

impl Harness {
    async fn new(database: Database, s3: Option<Vec<(String, String)>>) -> Self {
        let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let store = database.open().await;
        let url = format!(
            "{}{}",
            if s3.is_some() { "s3://glovebox" } else { "file://" },
            folders[0].path().display()
        );
        let blobs =
            Blobs::open(&url.parse().unwrap(), s3.unwrap_or_default(), store.0.clone()).unwrap();
        blobs.check().await.unwrap();
        Self { blobs, store, folders, _database: database }
    }

    async fn put(&self, kind: Kind, owner: &str, files: &[(&str, &[u8])]) {
        let write = |(index, (name, bytes)): (usize, &(&str, &[u8]))| {
            let path = self.folders[1].path().join(index.to_string());
            std::fs::write(&path, bytes).unwrap();
            (name.to_string(), path)
        };
        let files: Vec<_> = files.iter().enumerate().map(write).collect();
        self.blobs.put(kind, owner, &files, &[]).await.unwrap();
    }

    async fn read(
        &self,
        blob: &Blob,
        range: Option<std::ops::Range<u64>>,
    ) -> Result<Vec<u8>, Error> {
        let chunks: Vec<_> = self.blobs.read(blob, range).await?.try_collect().await.unwrap();
        Ok(chunks.concat())
    }

    async fn names(&self, kind: Kind, owner: &str) -> Vec<String> {
        self.blobs.list(kind, owner).await.unwrap().into_iter().map(|blob| blob.path).collect()
    }
}

async fn a_set_comes_back_whatever_its_names_and_sizes(harness: Harness) {
    let large: Vec<_> = (0..251).cycle().take(20 << 20).collect();
    let long = "文".repeat(340);
    let files = [("a b#1", &b""[..]), ("downloads/%2F?.csv", b"small"), (&long, &large)];
    harness.put(Kind::Files, "a", &files).await;
    let stored = harness.blobs.list(Kind::Files, "a").await.unwrap();
    assert_eq!(stored.len(), files.len());
    for (blob, (name, bytes)) in stored.iter().zip(files) {
        assert_eq!((blob.path.as_str(), blob.size), (name, bytes.len() as u64));
        assert!(harness.read(blob, None).await.unwrap() == bytes, "{name}");
    }
    assert_eq!(harness.read(&stored[1], Some(1..3)).await.unwrap(), b"ma");
    assert!(harness.names(Kind::Checkpoint, "a").await.is_empty());
}

async fn a_set_changes_whole_or_not_at_all(harness: Harness) {
    harness.put(Kind::Files, "a", &[("one", b"1"), ("two", b"2")]).await;
    let folder = harness.folders[1].path();
    let with_a_folder = [("new".into(), folder.join("0")), ("unreadable".into(), folder.into())];
    assert!(harness.blobs.put(Kind::Files, "a", &with_a_folder, &["one".into()]).await.is_err());
    assert_eq!(harness.names(Kind::Files, "a").await, ["one", "two"]);
    harness.put(Kind::Files, "a", &[("three", b"3"), ("two", b"22")]).await;
    harness.blobs.put(Kind::Files, "a", &[], &["one".into()]).await.unwrap();
    let set = harness.blobs.list(Kind::Files, "a").await.unwrap();
    let set: Vec<_> = set.iter().map(|blob| (blob.path.as_str(), blob.size)).collect();
    assert_eq!(set, [("three", 1), ("two", 2)]);
}

async fn what_is_deleted_or_has_expired_is_swept_away(harness: Harness) {
    let Harness { blobs, store: (store, keyring), .. } = &harness;
    let mut before = Vec::new();
    let sets = [
        (Kind::Files, "deleted", false),
        (Kind::Files, "kept", true),
        (Kind::Checkpoint, "recorded", true),
        (Kind::Checkpoint, "unrecorded", false),
        (Kind::Recording, "large", false),
    ];
    for (kind, owner, _) in sets {
        harness.put(kind, owner, &[("file", b"12345")]).await;
        before.extend(blobs.list(kind, owner).await.unwrap());
    }
    let row = CheckpointRow {
        id: "recorded".into(),
        name: String::new(),
        session_id: String::new(),
        created_at: 0,
        size: 0,
    };
    store.add_checkpoint(keyring, "t", &row, b"").await.unwrap();

    blobs.remove(Kind::Files, "deleted", Some("file")).await.unwrap();
    blobs.expire(Kind::Files, 1).await.unwrap();
    blobs.expire(Kind::Checkpoint, i64::MAX).await.unwrap();
    blobs.expire_media_beyond(4).await.unwrap();
    blobs.sweep().await.unwrap();
    for ((kind, owner, stays), blob) in sets.into_iter().zip(&before) {
        assert_eq!(harness.names(kind, owner).await.len(), usize::from(stays), "{owner}");
        assert_eq!(harness.read(blob, None).await.is_ok(), stays, "{owner}");
    }
}

#[test]
fn a_url_with_keys_or_an_endpoint_is_refused() {
    for bad in
        ["s3://key:secret@bucket", "s3://host:9000/bucket", "https://bucket", "file://a/b", "s3:"]
    {
        assert!(bad.parse::<BlobsUrl>().is_err(), "{bad}");
    }
}
