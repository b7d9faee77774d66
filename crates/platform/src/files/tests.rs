//! The cases that no client can bring about at will.

use tokio::io::{AsyncWriteExt, duplex};

use super::*;

async fn files(quota: u64) -> (TempDir, Files) {
    let root = TempDir::new().unwrap();
    let settings = FileSettings {
        folder: root.path().into(),
        quota,
        disk_reserve: DiskReserve::default(),
        retention: Duration::ZERO,
    };
    (root, Files::new(settings).await.unwrap())
}

fn path(text: &str) -> FilePath {
    FilePath::parse(text).unwrap()
}

async fn put(folder: &Folder, name: &str, bytes: &[u8]) -> Result<FileEntry, Error> {
    folder.write(Destination::Path(&path(name)), None, bytes).await
}

async fn names(files: &Files, id: &str) -> Vec<String> {
    files.list(id).await.unwrap().into_iter().map(|entry| entry.path).collect()
}

#[tokio::test]
async fn what_cannot_be_read_is_not_taken_for_absent() {
    let (root, files) = files(10).await;
    let folder = files.open("s");
    put(&folder, "a", b"1").await.unwrap();
    // Not even root can open a socket, or list a folder whose name is too long.
    std::os::unix::net::UnixListener::bind(root.path().join("s/socket")).unwrap();
    assert!(folder.find(&path("socket")).await.is_err());
    assert!(files.list(&"s".repeat(300)).await.is_err());

    for absent in ["b", "a/b"] {
        assert!(matches!(folder.find(&path(absent)).await, Ok(None)));
    }
    assert!(files.list("other").await.unwrap().is_empty());
}

#[tokio::test]
async fn an_open_folder_is_not_pruned() {
    let (_root, files) = files(10).await;
    let folder = files.open("s");
    put(&folder, "a", b"1").await.unwrap();
    assert!(files.unused().is_empty());
    files.remove_if_unused("s").await.unwrap();
    drop(folder);
    assert_eq!(files.unused(), ["s"]);
}

#[tokio::test]
async fn writes_in_progress_share_the_quota_and_leave_no_count_behind() {
    let (_root, files) = files(10).await;
    let folder = files.open("s");
    let (mut sender, source) = duplex(1);
    let slow_path = path("slow");
    let slow = folder.write(Destination::Path(&slow_path), Some(6), source);
    let others = async {
        sender.write_all(b"12").await.unwrap();
        assert!(put(&folder, "a", b"12345").await.is_err());
        put(&folder, "a", b"1234").await.unwrap();
        drop(sender);
    };
    assert!(tokio::join!(slow, others).0.is_err());

    folder.remove(&path("a")).unwrap();
    put(&folder, "a", b"1234567890").await.unwrap();
    put(&folder, "a", b"0987654321").await.unwrap();
}

#[tokio::test]
async fn a_write_that_began_before_a_replacement_does_not_land_after_it() {
    let (_root, files) = files(10).await;
    let old = files.open("s");
    let (mut sender, source) = duplex(1);
    let late_path = path("late");
    let late = old.write(Destination::Path(&late_path), None, source);
    let replace = async {
        sender.write_all(b"12").await.unwrap();
        let staging = files.staging().unwrap();
        put(&staging.folder, "kept", b"1").await.unwrap();
        files.replace("s", staging).unwrap();
        drop(sender);
    };
    assert!(matches!(tokio::join!(late, replace).0, Err(Error::Ended(EndReason::RolledBack))));
    assert!(old.remove(&path("kept")).is_err());
    assert_eq!(names(&files, "s").await, ["kept"]);
}

/// A folder that is listed for every write takes time quadratic in its files to fill.
#[tokio::test]
async fn a_folder_is_listed_only_for_its_first_write() {
    let (root, files) = files(10).await;
    let folder = files.open("s");
    put(&folder, "a", b"1").await.unwrap();
    // A second listing would find this, and refuse the next write.
    std::fs::write(root.path().join("s/unseen"), [0; 100]).unwrap();
    put(&folder, "b", b"1").await.unwrap();
    drop(folder);
    assert!(put(&files.open("s"), "c", b"1").await.is_err());
}
