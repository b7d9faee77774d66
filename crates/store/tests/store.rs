//! The store, on a real database file.

#![allow(clippy::unwrap_used)]

use glovebox_store::{Error, NewEvent, SessionRow, Store};
use tempfile::TempDir;

async fn open(folder: &TempDir) -> Result<Store, Error> {
    Store::open(&folder.path().join("test.db"), "node".into()).await
}

async fn with_sessions(ids: &[&str]) -> (TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = open(&folder).await.unwrap();
    for id in ids {
        store.insert_session("tenant", id, 1, "{}").await.unwrap();
    }
    (folder, store)
}

fn ids(rows: &[SessionRow]) -> Vec<&str> {
    rows.iter().map(|row| row.id.as_str()).collect()
}

#[tokio::test]
async fn the_first_end_stands_and_survives_a_restart() {
    let (folder, store) = with_sessions(&["a", "b"]).await;
    store.end_session("a", 2, "first", "").await.unwrap();
    store.end_session("a", 3, "second", "").await.unwrap();
    store.close().await;

    let store = open(&folder).await.unwrap();
    let row = store.session("tenant", "a").await.unwrap().unwrap();
    assert_eq!(row.end_reason.as_deref(), Some("first"));
    assert_eq!(store.open_sessions().await.unwrap(), [("b".into(), "tenant".into())]);
}

#[tokio::test]
async fn lists_page_and_filter_within_one_tenant() {
    let (_folder, store) = with_sessions(&["a", "b", "c"]).await;
    store.end_session("b", 2, "deleted", "").await.unwrap();
    let first = store.sessions("tenant", (None, None), i64::MAX, 2).await.unwrap();
    assert_eq!(ids(&first), ["c", "b"]);
    assert_eq!(ids(&store.sessions("tenant", (None, None), first[1].seq, 2).await.unwrap()), ["a"]);
    assert_eq!(
        ids(&store.sessions("tenant", (Some(false), None), i64::MAX, 9).await.unwrap()),
        ["c", "a"]
    );
    assert!(store.sessions("other", (None, None), i64::MAX, 9).await.unwrap().is_empty());
    assert!(store.session("other", "a").await.unwrap().is_none());
}

#[tokio::test]
async fn pruning_takes_old_sessions_with_their_events_and_no_running_one() {
    let (_folder, store) = with_sessions(&["old", "running"]).await;
    let event = |id: &str| NewEvent { session_id: id.into(), happened_at: 1, body: "{}".into() };
    store.append_events(&[event("old"), event("running")]).await.unwrap();
    store.end_session("old", 2, "deleted", "").await.unwrap();
    store.prune(3).await.unwrap();
    assert_eq!(
        ids(&store.sessions("tenant", (None, None), i64::MAX, 9).await.unwrap()),
        ["running"]
    );
    assert!(store.events("old", 0, 9).await.unwrap().is_empty());
    assert_eq!(store.events("running", 0, 9).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_newer_database_is_refused() {
    let (folder, store) = with_sessions(&[]).await;
    store.close().await;
    let url = format!("sqlite://{}", folder.path().join("test.db").display());
    let raw = sqlx::SqlitePool::connect(&url).await.unwrap();
    sqlx::query("UPDATE _sqlx_migrations SET version = version + 900").execute(&raw).await.unwrap();
    assert!(matches!(open(&folder).await, Err(Error::TooNew(901..))));
}
