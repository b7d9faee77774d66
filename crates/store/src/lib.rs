//! The records that outlast a server, in SQLite. Times are milliseconds since the Unix epoch.

pub mod audit;
pub mod chain;
mod keyring;
pub mod saved;
mod secrets;
mod sleepers;

use std::path::Path;

use sqlx::migrate::MigrateError;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{FromRow, SqlitePool, query, query_as};

pub use self::keyring::{Keyring, MasterKeys};
pub use self::secrets::SealedSecret;
pub use self::sleepers::Sleeper;

/// Why the store failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The database has a migration that this build does not know.
    #[error("the database was written by a newer Glovebox (schema {0}); run that version or later")]
    TooNew(i64),
    /// A migration failed.
    #[error("the database could not be brought up to date: {0}")]
    Migration(MigrateError),
    /// The master keys are not those that the data was encrypted with.
    #[error("no master key opens its secrets and audit payloads; put the earlier key back")]
    WrongKey,
    /// Encrypted data does not decrypt.
    #[error("encrypted data in the database has been changed or damaged")]
    Damaged,
    /// A query failed.
    #[error("the database failed: {0}")]
    Query(#[from] sqlx::Error),
}

/// A stored session.
#[derive(Debug, FromRow)]
pub struct SessionRow {
    /// Its place in the order of creation.
    pub seq: i64,
    /// Its id.
    pub id: String,
    /// When it was made.
    pub created_at: i64,
    /// What was fixed at its start, as JSON.
    pub facts: String,
    /// Whether it is paused, or was at its end.
    pub is_paused: bool,
    /// When it ended, if it has.
    pub ended_at: Option<i64>,
    /// Why, as a code.
    pub end_reason: Option<String>,
    /// Why, in words.
    pub end_detail: Option<String>,
}

/// An event to store.
#[derive(Debug)]
pub struct NewEvent {
    /// Its session.
    pub session_id: String,
    /// When it happened.
    pub happened_at: i64,
    /// Its type and fields, as JSON.
    pub body: String,
}

/// A stored event.
#[derive(Debug, FromRow)]
pub struct EventRow {
    /// Its place in the order of events.
    pub seq: i64,
    /// When it happened.
    pub happened_at: i64,
    /// Its type and fields, as JSON.
    pub body: String,
}

/// A handle on the database.
#[derive(Clone)]
pub struct Store {
    /// One connection, since SQLite has one writer and makes the others poll.
    writer: SqlitePool,
    readers: SqlitePool,
    /// For the audit log, where a search may take seconds.
    searchers: SqlitePool,
    node: String,
}

impl Store {
    /// Opens or creates the database and migrates it. New records carry the name `node`.
    pub async fn open(path: &Path, node: String) -> Result<Self, Error> {
        // A commit survives the death of the process, and the last few may be lost with the host.
        let options = SqliteConnectOptions::new()
            .filename(path)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Normal)
            .pragma("secure_delete", "on");
        let pool = |size| {
            let pool = SqlitePoolOptions::new().max_connections(size).test_before_acquire(false);
            pool.idle_timeout(None).max_lifetime(None).connect_with(options.clone())
        };
        let writer = pool(1).await?;
        sqlx::migrate!().run(&writer).await.map_err(|error| match error {
            MigrateError::VersionMissing(version) => Error::TooNew(version),
            other => Error::Migration(other),
        })?;
        let searchers = SqlitePoolOptions::new().max_connections(2).test_before_acquire(false);
        let searchers = searchers.connect_lazy_with(options.clone());
        Ok(Self { writer, readers: pool(1).await?, searchers, node })
    }

    /// Has what was deleted leave the write-ahead log too.
    async fn wipe(&self) -> Result<(), Error> {
        Ok(query("PRAGMA wal_checkpoint(TRUNCATE)").execute(&self.writer).await.map(drop)?)
    }

    /// Finishes all writes and closes the database.
    pub async fn close(&self) {
        self.searchers.close().await;
        self.readers.close().await;
        self.writer.close().await;
    }

    /// Every API key: its hash, and its description as JSON.
    pub async fn api_keys(&self) -> Result<Vec<(String, String)>, Error> {
        Ok(query_as(include_str!("../queries/api_keys.sql")).fetch_all(&self.readers).await?)
    }

    /// Stores an API key's hash and description, instead of any of that id.
    pub async fn put_api_key(
        &self,
        tenant: &str,
        id: &str,
        hash: &str,
        description: &str,
    ) -> Result<(), Error> {
        let put = query(include_str!("../queries/put_api_key.sql"));
        let put = put.bind(id).bind(tenant).bind(&self.node).bind(hash).bind(description);
        Ok(put.execute(&self.writer).await.map(drop)?)
    }

    /// Every stored tool: its tenant, and its declaration as JSON.
    pub async fn tools(&self) -> Result<Vec<(String, String)>, Error> {
        Ok(query_as(include_str!("../queries/tools.sql")).fetch_all(&self.readers).await?)
    }

    /// Stores a tool's declaration, instead of any of that name.
    pub async fn put_tool(&self, tenant: &str, name: &str, declaration: &str) -> Result<(), Error> {
        let put = query(include_str!("../queries/put_tool.sql"));
        let put = put.bind(tenant).bind(name).bind(&self.node).bind(declaration);
        Ok(put.execute(&self.writer).await.map(drop)?)
    }

    /// Deletes a tool, if there is one.
    pub async fn remove_tool(&self, tenant: &str, name: &str) -> Result<(), Error> {
        let remove = query(include_str!("../queries/remove_tool.sql")).bind(tenant).bind(name);
        Ok(remove.execute(&self.writer).await.map(drop)?)
    }

    /// Records a new session.
    pub async fn insert_session(
        &self,
        tenant: &str,
        id: &str,
        created_at: i64,
        facts: &str,
    ) -> Result<(), Error> {
        let insert = query(include_str!("../queries/insert_session.sql"));
        let insert = insert.bind(id).bind(tenant).bind(&self.node).bind(created_at).bind(facts);
        Ok(insert.execute(&self.writer).await.map(drop)?)
    }

    /// Records that a session is paused, or runs again.
    pub async fn pause_session(&self, id: &str, is_paused: bool) -> Result<(), Error> {
        let update = query(include_str!("../queries/pause_session.sql")).bind(id).bind(is_paused);
        Ok(update.execute(&self.writer).await.map(drop)?)
    }

    /// Records a session's end, unless it already has one.
    pub async fn end_session(
        &self,
        id: &str,
        at: i64,
        reason: &str,
        detail: &str,
    ) -> Result<(), Error> {
        let update = query(include_str!("../queries/end_session.sql"));
        Ok(update
            .bind(id)
            .bind(at)
            .bind(reason)
            .bind(detail)
            .execute(&self.writer)
            .await
            .map(drop)?)
    }

    /// The id and the tenant of each session that has no end.
    pub async fn open_sessions(&self) -> Result<Vec<(String, String)>, Error> {
        let select = query_as(include_str!("../queries/open_sessions.sql"));
        Ok(select.fetch_all(&self.readers).await?)
    }

    /// Whether a session is running, or ended no earlier than `time`.
    pub async fn is_recent(&self, id: &str, time: i64) -> Result<bool, Error> {
        let select = query(include_str!("../queries/recent_session.sql"));
        Ok(select.bind(id).bind(time).fetch_optional(&self.readers).await?.is_some())
    }

    /// One of a tenant's sessions.
    pub async fn session(&self, tenant: &str, id: &str) -> Result<Option<SessionRow>, Error> {
        let select = query_as(include_str!("../queries/session.sql"));
        Ok(select.bind(tenant).bind(id).fetch_optional(&self.readers).await?)
    }

    /// A tenant's sessions from before the place `before`, newest first.
    pub async fn sessions(
        &self,
        tenant: &str,
        (ended, paused): (Option<bool>, Option<bool>),
        before: i64,
        limit: u32,
    ) -> Result<Vec<SessionRow>, Error> {
        let select = query_as(include_str!("../queries/sessions.sql"));
        Ok(select
            .bind(tenant)
            .bind(before)
            .bind(ended)
            .bind(limit)
            .bind(paused)
            .fetch_all(&self.readers)
            .await?)
    }

    /// Stores events, all or none.
    pub async fn append_events(&self, events: &[NewEvent]) -> Result<(), Error> {
        let mut transaction = self.writer.begin().await?;
        for event in events {
            let insert = query(include_str!("../queries/insert_event.sql"));
            let insert = insert.bind(&event.session_id).bind(event.happened_at).bind(&event.body);
            insert.execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// A session's events from after the place `after`, oldest first.
    pub async fn events(&self, id: &str, after: i64, limit: u32) -> Result<Vec<EventRow>, Error> {
        let select = query_as(include_str!("../queries/events.sql"));
        Ok(select.bind(id).bind(after).bind(limit).fetch_all(&self.readers).await?)
    }

    /// Deletes the sessions that ended before `time`, with their events.
    pub async fn prune(&self, time: i64) -> Result<(), Error> {
        // In small batches, so that new sessions are not kept waiting.
        let batch = || query(include_str!("../queries/prune.sql")).bind(time).execute(&self.writer);
        while batch().await?.rows_affected() > 0 {}
        Ok(())
    }
}
