//! Opens SQLite or PostgreSQL, and brings its tables up to date.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use sqlx::migrate::MigrateError;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions, PgSslMode};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection};
use tokio::time::timeout;

use crate::sql::Pool;
use crate::{Error, Store, keyring, migrations, tls};

/// The timeouts for a connection, which bridges a quick restart of PostgreSQL, for a statement, and
/// for a search.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(15);
const SEARCH_TIMEOUT: Duration = Duration::from_secs(300);

const PARAMETERS: [&str; 12] = [
    "sslmode",
    "channel_binding",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "options",
];

/// Where PostgreSQL is. It prints without its password.
#[derive(Clone)]
pub struct DatabaseUrl {
    options: PgConnectOptions,
    has_root_certificate: bool,
}

impl FromStr for DatabaseUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let malformed = "expected postgres://USER:PASSWORD@HOST:PORT/DATABASE";
        let is_postgres = text.starts_with("postgres://") || text.starts_with("postgresql://");
        let url = url::Url::parse(text.trim()).ok().filter(|_| is_postgres).ok_or(malformed)?;
        // The driver ignores a parameter that it does not know, and a mistyped `sslmode` would turn
        // off TLS.
        let is_known = |name: &str| PARAMETERS.contains(&name) || name.starts_with("options[");
        if url.query_pairs().any(|(name, _)| !is_known(&name)) {
            return Err(
                "it has an unknown parameter; those for TLS are sslmode, sslrootcert, sslcert and sslkey".into(),
            );
        }
        let mut options = PgConnectOptions::from_url(&tls::without_channel_binding(&url))
            .map_err(|_| malformed)?
            // PgBouncer refuses this parameter, which matters only to floats that are sent as text.
            .extra_float_digits(None);
        if tls::requires_channel_binding(&url, options.get_ssl_mode())? {
            options = options.ssl_mode(PgSslMode::VerifyFull);
        }
        tls::check(&url, options.get_ssl_mode())?;
        Ok(Self { options, has_root_certificate: tls::has_root_certificate(&url) })
    }
}

impl DatabaseUrl {
    /// Returns the server's host and port.
    pub fn server(&self) -> (&str, u16) {
        (self.options.get_host(), self.options.get_port())
    }

    /// Connects without migrating anything, and returns PostgreSQL's version.
    pub async fn probe(&self) -> Result<String, Error> {
        let ask = async {
            let mut connection = self.options.connect().await?;
            let version = sqlx::query_scalar("SHOW server_version").fetch_one(&mut connection);
            let version = version.await?;
            connection.close().await?;
            Ok(version)
        };
        timeout(STATEMENT_TIMEOUT, ask).await.map_err(|_| Error::timed_out())?
    }

    /// Returns whether the URL names an authority, which libpq would trust alone and sqlx adds to
    /// the system's.
    pub fn adds_to_system_authorities(&self) -> bool {
        self.has_root_certificate && matches!(self.options.get_ssl_mode(), PgSslMode::VerifyFull)
    }
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (host, port) = self.server();
        let name = self.options.get_database().unwrap_or_default();
        write!(f, "postgres://{host}:{port}/{name}")
    }
}

impl fmt::Debug for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Who connects to PostgreSQL.
#[derive(Clone, Copy)]
pub enum Client {
    /// A node, which can write only while it holds its lease.
    Node {
        /// The connections for the node's usual work. Its lease and searches have two more each.
        connections: u32,
        /// The timeout of a statement about the node's lease.
        lease_statement_timeout: Duration,
    },
    /// A command that the operator runs.
    Command,
}

impl Store {
    /// Opens or creates a SQLite database and migrates it. New records carry the name `node`.
    pub async fn open(path: &Path, node: String) -> Result<Self, Error> {
        // Every commit is synced, so that a revoked key or a saved login survives a power cut.
        let options = SqliteConnectOptions::new()
            .filename(path)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("secure_delete", "on");
        let pool = |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false);
        let one_connection = || pool(1).idle_timeout(None).max_lifetime(None);
        let writer = one_connection().connect_with(options.clone()).await?;
        migrations::sqlite().run(&writer).await.map_err(migration_error)?;
        // Each commit empties the other connections' page caches, so 256 KiB is enough for them.
        let for_reading = options.pragma("cache_size", "-256");
        Ok(Self {
            writer: Pool::Sqlite(writer),
            readers: Pool::Sqlite(one_connection().connect_with(for_reading.clone()).await?),
            searchers: Pool::Sqlite(pool(2).connect_lazy_with(for_reading)),
            lease: None,
            node,
        })
    }

    /// Connects to a PostgreSQL database, which must exist, and migrates it.
    pub async fn connect(url: &DatabaseUrl, node: String, client: Client) -> Result<Self, Error> {
        let (boot, connections, lease_statement_timeout, statement) = match client {
            Client::Node { connections, lease_statement_timeout } => {
                let boot = format!("glovebox-node-{}", hex::encode(*keyring::random::<12>()));
                (boot, connections, lease_statement_timeout, STATEMENT_TIMEOUT)
            }
            Client::Command => ("glovebox".into(), 2, STATEMENT_TIMEOUT, SEARCH_TIMEOUT),
        };
        let options = url.options.clone().application_name(&boot).disable_statement_logging();
        // A pool hides why it cannot connect.
        let mut first = timeout(STATEMENT_TIMEOUT, options.connect())
            .await
            .map_err(|_| Error::timed_out())??;
        migrations::postgres()
            .run_direct(None, &mut first, false)
            .await
            .map_err(migration_error)?;
        first.close().await?;

        let pool = |size, deadline: Duration| {
            let pool = PgPoolOptions::new().max_connections(size);
            let pool = pool.acquire_timeout(deadline.min(CONNECT_TIMEOUT));
            Pool::Postgres(pool.connect_lazy_with(options.clone()), deadline)
        };
        let writer = pool(connections, statement);
        Ok(Self {
            readers: writer.clone(),
            searchers: pool(2, SEARCH_TIMEOUT),
            lease: Some((pool(2, lease_statement_timeout), boot)),
            writer,
            node,
        })
    }

    /// Finishes all writes and closes the database.
    pub async fn close(&self) {
        let lease = self.lease.iter().map(|(pool, _)| pool);
        for pool in lease.chain([&self.searchers, &self.readers, &self.writer]) {
            pool.close().await;
        }
    }
}

fn migration_error(error: MigrateError) -> Error {
    match error {
        MigrateError::VersionMissing(version) => Error::TooNew(version),
        other => Error::Migration(other),
    }
}
