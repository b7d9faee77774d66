//! Creates test databases, and starts the servers that they are on, which end with this process.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use glovebox_store::fleet::{Lease, NodeRegistration};
use glovebox_store::{Client, Error, Keyring, MasterKeys, Store};
use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};
use tempfile::TempDir;

/// Declares each case as a test on SQLite and one on PostgreSQL.
macro_rules! on_both {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            #[tokio::test]
            async fn on_sqlite() {
                super::$case(crate::servers::Database::sqlite()).await;
            }

            #[tokio::test]
            async fn on_postgres() {
                super::$case(crate::servers::Database::postgres().await).await;
            }
        }
    )*};
}
pub(crate) use on_both;

/// A loopback address of this process's own, so that the usual ports are free.
static ADDRESS: LazyLock<String> = LazyLock::new(|| {
    let [_, high, middle, low] = std::process::id().to_be_bytes();
    format!("127.{}.{middle}.{low}", 64 + high)
});

static POSTGRES: LazyLock<Child> = LazyLock::new(|| start("postgres"));
static S3: LazyLock<Child> = LazyLock::new(|| start("s3"));

fn start(name: &str) -> Child {
    let script = format!("{}/../../tests/support/{name}.sh", env!("CARGO_MANIFEST_DIR"));
    let line = r#"folder=$(mktemp -d); "$0" "$folder" "$1"; rm -rf "$folder""#;
    let mut server = Command::new("sh");
    server.args(["-c", line, &script, &ADDRESS]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = server.spawn().unwrap();
    let mut said = String::new();
    BufReader::new(server.stdout.as_mut().unwrap()).read_line(&mut said).unwrap();
    assert_eq!(said, "ready\n", "{name} did not start");
    server
}

/// Returns the variables that lead to the S3 server.
pub fn s3_variables() -> Vec<(String, String)> {
    LazyLock::force(&S3);
    let endpoint = format!("http://{}:8333", *ADDRESS);
    let keys = [("ACCESS_KEY_ID", "test-access"), ("SECRET_ACCESS_KEY", "test-secret")];
    let all = keys.into_iter().chain([("ENDPOINT", endpoint.as_str()), ("ALLOW_HTTP", "true")]);
    all.map(|(name, value)| (format!("AWS_{name}"), value.into())).collect()
}

pub enum Database {
    Sqlite(TempDir),
    Postgres(String),
}

impl Database {
    pub fn sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().unwrap())
    }

    pub async fn postgres() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        LazyLock::force(&POSTGRES);
        let url = |name: &str| format!("postgres://glovebox:test-password@{}/{name}", *ADDRESS);
        let name = format!("test{}", COUNT.fetch_add(1, Ordering::Relaxed));
        Self::Postgres(url("postgres")).run(&format!("CREATE DATABASE {name}")).await;
        Self::Postgres(url(&name))
    }

    pub async fn try_open(&self) -> Result<Store, Error> {
        match self {
            Self::Sqlite(folder) => {
                Store::open(&folder.path().join("test.db"), "node".into()).await
            }
            Self::Postgres(url) => {
                Store::connect(&url.parse().unwrap(), "node".into(), Client::Command).await
            }
        }
    }

    pub async fn open(&self) -> (Store, Keyring) {
        let store = self.try_open().await.unwrap();
        let (keyring, _) = store.unlock(&masters(&["11"])).await.unwrap();
        (store, keyring)
    }

    /// Joins the fleet as a node with a lease of this length.
    pub async fn join(
        &self,
        name: &str,
        folder: &str,
        length: Duration,
    ) -> Result<(Store, Lease), Error> {
        let Self::Postgres(url) = self else { panic!("a fleet needs PostgreSQL") };
        let client =
            Client::Node { connections: 2, lease_statement_timeout: Duration::from_secs(30) };
        let store = Store::connect(&url.parse().unwrap(), name.into(), client).await?;
        let registration = NodeRegistration {
            tag: name,
            folder,
            address: "",
            isolation: "jail",
            software: "",
            key_check: "",
            slots: 9,
        };
        store.join(registration, length).await.map(|lease| (store, lease))
    }

    /// Runs a statement behind the store's back.
    pub async fn run(&self, sql: &str) {
        let sql = sqlx::raw_sql(AssertSqlSafe(sql));
        match self {
            Self::Sqlite(folder) => {
                let url = format!("sqlite://{}", folder.path().join("test.db").display());
                sql.execute(&mut SqliteConnection::connect(&url).await.unwrap()).await.unwrap();
            }
            Self::Postgres(url) => {
                sql.execute(&mut PgConnection::connect(url).await.unwrap()).await.unwrap();
            }
        }
    }
}

/// Returns master keys, each of one repeated byte.
pub fn masters(bytes: &[&str]) -> MasterKeys {
    bytes.iter().map(|byte| byte.repeat(32) + "\n").collect::<String>().parse().unwrap()
}
