//! The records that outlast a server, in SQLite or PostgreSQL, and the files, in blob storage.
//! Times are milliseconds since the Unix epoch.

mod api_keys;
pub mod audit;
pub mod blobs;
pub mod chain;
pub mod fleet;
mod keyring;
mod open;
pub mod saved;
mod secrets;
mod sessions;
mod sleepers;
mod sql;
mod tls;
mod tools;
mod transfer;

use sqlx::migrate::MigrateError;

pub use self::keyring::{Keyring, MasterKeys};
pub use self::open::{Client, DatabaseUrl};
pub use self::secrets::SealedSecret;
pub use self::sessions::{EventRow, NewEnd, NewEvent, SessionRow};
pub use self::sleepers::Sleeper;
use self::sql::{Pool, Sql};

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
    /// The same of blob storage.
    #[error("blob storage has failed: {0}")]
    Blobs(String),
    /// This node's lease has been taken.
    #[error("this node has lost its lease")]
    Fenced,
    /// What was asked does not fit the state of the database.
    #[error("{0}")]
    Refused(String),
    /// A query failed.
    #[error("the database failed: {}", words(.0))]
    Query(sqlx::Error),
}

/// PostgreSQL's errors otherwise end with a line of its own source.
fn words(error: &sqlx::Error) -> String {
    error.as_database_error().map_or_else(|| error.to_string(), |error| error.message().into())
}

impl Error {
    fn late() -> Self {
        Self::Unavailable("it has not answered in time".into())
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        let postgres = error.as_database_error().and_then(|error| error.try_downcast_ref());
        match (&error, postgres.map(sqlx::postgres::PgDatabaseError::code)) {
            (_, Some("GB001")) => Self::Fenced,
            // A broken connection, no resources, a shutdown, a standby, and a stale transaction.
            (_, Some(code)) if ["08", "53", "57", "25"].iter().any(|c| code.starts_with(c)) => {
                Self::Unavailable(words(&error))
            }
            (sqlx::Error::Io(_) | sqlx::Error::Tls(_), _) => Self::Unavailable(error.to_string()),
            (sqlx::Error::PoolTimedOut, _) => Self::late(),
            _ => Self::Query(error),
        }
    }
}

/// A handle on the database.
#[derive(Clone)]
pub struct Store {
    /// In SQLite one connection, since that has one writer and makes the others poll.
    writer: Pool,
    readers: Pool,
    /// For the audit log, where a search may take seconds.
    searchers: Pool,
    /// In PostgreSQL, the connections that no other work can hold up, and this process's name.
    lease: Option<(Pool, String)>,
    node: String,
}

impl Store {
    /// The name that new records carry.
    pub fn node(&self) -> &str {
        &self.node
    }

    /// This node, where there may be others. All of a SQLite file is its server's, by any name.
    fn own_only(&self) -> Option<&str> {
        self.lease.is_some().then_some(&self.node)
    }

    /// Has what was deleted leave SQLite's write-ahead log too.
    async fn wipe(&self) -> Result<(), Error> {
        if self.lease.is_none() {
            let text = "PRAGMA wal_checkpoint(TRUNCATE)".into();
            self.writer.run(Sql { text, values: Vec::new() }).await?;
        }
        Ok(())
    }
}
