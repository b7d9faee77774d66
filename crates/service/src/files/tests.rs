//! The cases that no client can bring about at will.

use tempfile::TempDir;

use super::*;

async fn files(quota: u64) -> (TempDir, Files) {
    let folder = TempDir::new().unwrap();
    let settings = FileSettings {
        folder: folder.path().into(),
        quota,
        disk_reserve: DiskReserve::default(),
        retention: Duration::ZERO,
    };
    (folder, Files::open(settings).await.unwrap())
}

async fn put(files: &Files, session: &str, path: &str, bytes: &[u8]) -> Result<FileEntry, Error> {
    files.write(session, Place::Exactly(&FilePath::parse(path)?), None, bytes).await
}

#[tokio::test]
async fn what_cannot_be_read_is_not_taken_for_absent() {
    let (folder, files) = files(10).await;
    put(&files, "s", "a", b"1").await.unwrap();
    // Not even root can open a socket, or list a folder whose name is too long.
    std::os::unix::net::UnixListener::bind(folder.path().join("s/socket")).unwrap();
    assert!(files.find("s", &FilePath::parse("socket").unwrap()).await.is_err());
    assert!(files.list(&"s".repeat(300)).await.is_err());

    for absent in ["b", "a/b"] {
        assert!(matches!(files.find("s", &FilePath::parse(absent).unwrap()).await, Ok(None)));
    }
    assert!(files.list("other").await.unwrap().is_empty());
}

#[tokio::test]
async fn a_reserved_folder_is_not_offered_for_pruning() {
    let (_folder, files) = files(10).await;
    let reservation = files.reserve("s");
    put(&files, "s", "a", b"1").await.unwrap();
    assert!(files.sessions().is_empty());
    drop(reservation);
    assert_eq!(files.sessions(), ["s"]);
}

#[tokio::test]
async fn writes_under_way_share_the_quota_and_leave_no_count_behind() {
    let (_folder, files) = files(10).await;
    let mut under_way = files.claim("s").await.unwrap();
    under_way.grow(Usage { bytes: 6, files: 1 }, None).unwrap();
    assert!(put(&files, "s", "a", b"12345").await.is_err());
    put(&files, "s", "a", b"1234").await.unwrap();
    drop(under_way);

    files.remove_all("s").await.unwrap();
    put(&files, "s", "a", b"1234567890").await.unwrap();
}
