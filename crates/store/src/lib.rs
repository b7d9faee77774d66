//! Stores the records that outlast a server in SQLite or PostgreSQL, and the files in blob storage.
//! Times are milliseconds since the Unix epoch.

mod api_keys;
pub mod audit;
pub mod blobs;
pub mod chain;
mod extensions;
pub mod fleet;
mod keyring;
mod migrations;
mod open;
mod paused;
mod rows;
pub mod saved;
mod secrets;
mod session_filter;
mod sessions;
mod sql;
mod tls;
mod tools;
mod transfer;

use sqlx::migrate::MigrateError;

pub use self::extensions::{ExtensionQuota, SealedExtension};
pub use self::keyring::{Keyring, MasterKeys};
pub use self::open::{Client, DatabaseUrl};
pub use self::paused::PausedRecord;
pub use self::secrets::SealedSecret;
pub use self::session_filter::SessionFilter;
pub use self::sessions::{
    EventRow, NewEnd, NewEvent, NewSessionRow, ReachedHostRow, SessionRow, SessionUpdate,
};
use self::sql::{Dialect, Pool, Sql};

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
    /// PostgreSQL is down or out of reach. What was asked may or may not have been done.
    #[error("the database cannot be reached: {0}")]
    Unavailable(String),
    /// SQLite cannot write to its disk, which is full or failing. A later try may succeed.
    #[error("the database cannot be written: {0}")]
    Disk(String),
    /// Blob storage is down or out of reach.
    #[error("blob storage has failed: {0}")]
    Blobs(String),
    /// This node's lease has been taken.
    #[error("this node has lost its lease")]
    Fenced,
    /// What was asked does not fit the state of the database.
    #[error("{0}")]
    Refused(String),
    /// A query failed.
    #[error("the database failed: {}", message_of(.0))]
    Query(sqlx::Error),
}

/// PostgreSQL's errors otherwise end with a line of its own source.
fn message_of(error: &sqlx::Error) -> String {
    error.as_database_error().map_or_else(|| error.to_string(), |error| error.message().into())
}

impl Error {
    fn timed_out() -> Self {
        Self::Unavailable("it has not answered in time".into())
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        let postgres = error.as_database_error().and_then(|error| error.try_downcast_ref());
        match (&error, postgres.map(sqlx::postgres::PgDatabaseError::code)) {
            (_, Some("GB001")) => Self::Fenced,
            // These codes mean a broken connection, no resources, a shutdown, a standby, and a
            // stale transaction.
            (_, Some(code)) if ["08", "53", "57", "25"].iter().any(|c| code.starts_with(c)) => {
                Self::Unavailable(message_of(&error))
            }
            (sqlx::Error::Io(_) | sqlx::Error::Tls(_), _) => Self::Unavailable(error.to_string()),
            (sqlx::Error::PoolTimedOut, _) => Self::timed_out(),
            _ if is_disk_failure(&error) => Self::Disk(message_of(&error)),
            _ => Self::Query(error),
        }
    }
}

/// Returns whether SQLite has answered `BUSY`, `READONLY`, `IOERR`, `FULL` or `CANTOPEN`.
fn is_disk_failure(error: &sqlx::Error) -> bool {
    let Some(error) = error.as_database_error() else { return false };
    let is_sqlite = error.try_downcast_ref::<sqlx::sqlite::SqliteError>().is_some();
    let code = error.code().and_then(|code| code.parse::<u32>().ok());
    // An extended result code has the primary code in its low byte.
    is_sqlite && code.is_some_and(|code| [5, 8, 10, 13, 14].contains(&(code & 0xff)))
}

impl From<Error> for glovebox_api::Error {
    fn from(error: Error) -> Self {
        let for_client = match error {
            Error::Unavailable(_) | Error::Fenced => Self::DatabaseUnavailable,
            Error::Disk(_) => Self::DiskFull,
            Error::Blobs(_) => Self::BlobsUnavailable,
            other => return Self::internal(other),
        };
        tracing::warn!(cause = %error, "the store has failed");
        for_client
    }
}

/// A handle on the database.
#[derive(Clone)]
pub struct Store {
    /// The pool for writes. In SQLite it has one connection, since SQLite has one writer and makes
    /// the others poll.
    writer: Pool,
    readers: Pool,
    /// The pool for searches of the audit log and of sessions, which may be slow.
    searchers: Pool,
    /// The PostgreSQL pool for the lease, which no other work can hold up, and this process's id.
    lease: Option<(Pool, String)>,
    node: String,
}

impl Store {
    /// Returns the name that new records carry.
    pub fn node(&self) -> &str {
        &self.node
    }

    /// Returns this node's name if other nodes may share the database. A SQLite file belongs wholly
    /// to its server, under any name.
    fn own_only(&self) -> Option<&str> {
        self.lease.is_some().then_some(&self.node)
    }

    fn dialect(&self) -> Dialect {
        if self.lease.is_some() { Dialect::Postgres } else { Dialect::Sqlite }
    }

    /// Removes deleted data from SQLite's write-ahead log too.
    async fn truncate_wal(&self) -> Result<(), Error> {
        if self.lease.is_none() {
            let text = "PRAGMA wal_checkpoint(TRUNCATE)".into();
            self.writer.run(Sql { text, values: Vec::new() }).await?;
        }
        Ok(())
    }
}
