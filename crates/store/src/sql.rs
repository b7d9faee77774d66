//! Runs one statement on either database.

use std::borrow::Cow;
use std::time::Duration;

use sha2::{Digest, Sha256};
use sqlx::pool::PoolConnection;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{
    Arguments, AssertSqlSafe, Database, Encode, FromRow, PgConnection, PgPool, Postgres, Sqlite,
    SqliteConnection, SqlitePool, Type, query_as_with, query_with, raw_sql,
};
use tokio::time::timeout;

use crate::Error;

/// A statement from `queries/`, with its values.
macro_rules! sql {
    ($name:literal $(, $value:expr)* $(,)?) => {
        $crate::sql::Sql {
            text: include_str!(concat!("../queries/", $name, ".sql")).into(),
            values: vec![$($value.into()),*],
        }
    };
}
pub(crate) use sql;

/// PostgreSQL ends a transaction whose node has gone silent, so that it blocks nobody.
const BEGIN: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s'";

/// A statement and its values. No text of a user's is ever part of `text`.
pub(crate) struct Sql<'a> {
    pub text: Cow<'static, str>,
    pub values: Vec<Value<'a>>,
}

/// Which database a statement is written for, where the two differ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Sqlite,
    Postgres,
}

pub(crate) enum Value<'a> {
    Integer(Option<i64>),
    Flag(Option<bool>),
    Text(Option<&'a str>),
    Bytes(&'a [u8]),
}

macro_rules! values {
    ($($from:ty => |$value:ident| $made:expr;)*) => {$(
        impl<'a> From<$from> for Value<'a> {
            fn from($value: $from) -> Self {
                $made
            }
        }
    )*};
}

values! {
    i64 => |number| Self::Integer(Some(number));
    u32 => |number| Self::Integer(Some(number.into()));
    Option<u32> => |number| Self::Integer(number.map(Into::into));
    Duration => |time| Self::Integer(Some(time.as_millis() as i64));
    bool => |flag| Self::Flag(Some(flag));
    Option<bool> => |flag| Self::Flag(flag);
    &'a str => |text| Self::Text(Some(text));
    &'a String => |text| Self::Text(Some(text));
    Option<&'a str> => |text| Self::Text(text);
    &'a Vec<u8> => |bytes| Self::Bytes(bytes);
}

impl<'a> Sql<'a> {
    /// Adds words to the statement.
    pub fn push(&mut self, words: &str) {
        self.text.to_mut().push_str(words);
    }

    /// Adds words to the statement, and then the placeholder of a value.
    pub fn push_value(&mut self, words: &str, value: impl Into<Value<'a>>) {
        self.values.push(value.into());
        self.push(&format!("{words}${}", self.values.len()));
    }

    fn split<DB: Database>(self) -> Result<(AssertSqlSafe<Cow<'static, str>>, DB::Arguments), Error>
    where
        for<'v> Option<i64>: Encode<'v, DB> + Type<DB>,
        for<'v> Option<bool>: Encode<'v, DB> + Type<DB>,
        for<'v> Option<String>: Encode<'v, DB> + Type<DB>,
        for<'v> &'v [u8]: Encode<'v, DB> + Type<DB>,
    {
        let mut arguments = DB::Arguments::default();
        for value in self.values {
            let added = match value {
                Value::Integer(number) => arguments.add(number),
                Value::Flag(flag) => arguments.add(flag),
                Value::Text(text) => arguments.add(text.map(storable)),
                Value::Bytes(bytes) => arguments.add(bytes),
            };
            added.map_err(sqlx::Error::Encode)?;
        }
        Ok((AssertSqlSafe(self.text), arguments))
    }
}

/// PostgreSQL's text cannot hold a NUL.
pub(crate) fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

/// What a row of either database can be read as.
pub(crate) trait Row:
    for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin
{
}

impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin> Row for T {}

#[derive(Clone)]
pub(crate) enum Pool {
    Sqlite(SqlitePool),
    /// A PostgreSQL pool, with the timeout of each statement.
    Postgres(PgPool, Duration),
}

/// One connection. Dropping it undoes a transaction that is open.
pub(crate) enum Connection {
    Sqlite(PoolConnection<Sqlite>),
    SqliteTransaction(sqlx::Transaction<'static, Sqlite>),
    Postgres(PostgresConnection),
}

pub(crate) struct PostgresConnection {
    connection: Option<PoolConnection<Postgres>>,
    deadline: Duration,
    is_in_transaction: bool,
    is_waiting: bool,
}

impl Pool {
    /// Runs a statement, and returns how many rows it has changed.
    pub async fn run(&self, sql: Sql<'_>) -> Result<u64, Error> {
        self.acquire().await?.run(sql).await
    }

    /// Runs a statement in a transaction, so that it has no effect if the network delivers it late,
    /// after its caller has given up and another node has stored something newer.
    pub async fn commit(&self, sql: Sql<'_>) -> Result<u64, Error> {
        let mut transaction = self.begin(None).await?;
        let changed = transaction.run(sql).await?;
        transaction.commit().await.map(|()| changed)
    }

    pub async fn all<T: Row>(&self, sql: Sql<'_>) -> Result<Vec<T>, Error> {
        self.acquire().await?.all(sql).await
    }

    pub async fn first<T: Row>(&self, sql: Sql<'_>) -> Result<Option<T>, Error> {
        Ok(self.all(sql).await?.into_iter().next())
    }

    /// Begins a transaction. Transactions with the same `lock` take turns. In SQLite all do.
    pub async fn begin(&self, lock: Option<&[&str]>) -> Result<Connection, Error> {
        if let Self::Sqlite(pool) = self {
            return Ok(Connection::SqliteTransaction(pool.begin_with("BEGIN IMMEDIATE").await?));
        }
        let mut connection = self.acquire().await?;
        let mut begin = BEGIN.to_owned();
        if let Some(name) = lock {
            let digest = Sha256::digest(name.join("\0"));
            let key = digest[..7].iter().fold(0, |key, &byte| key << 8 | i64::from(byte));
            begin += &format!("; SELECT pg_advisory_xact_lock({key})");
        }
        if let Connection::Postgres(postgres) = &mut connection {
            postgres.is_in_transaction = true;
            postgres.script(begin).await?;
        }
        Ok(connection)
    }

    pub async fn close(&self) {
        match self {
            Self::Sqlite(pool) => pool.close().await,
            Self::Postgres(pool, _) => drop(timeout(Duration::from_secs(1), pool.close()).await),
        }
    }

    async fn acquire(&self) -> Result<Connection, Error> {
        Ok(match self {
            Self::Sqlite(pool) => Connection::Sqlite(pool.acquire().await?),
            Self::Postgres(pool, deadline) => Connection::Postgres(PostgresConnection {
                connection: Some(pool.acquire().await?),
                deadline: *deadline,
                is_in_transaction: false,
                is_waiting: false,
            }),
        })
    }
}

enum Either<'a> {
    Sqlite(&'a mut SqliteConnection),
    Postgres(&'a mut PostgresConnection),
}

impl Connection {
    pub async fn run(&mut self, sql: Sql<'_>) -> Result<u64, Error> {
        match self.either() {
            Either::Sqlite(connection) => {
                let (text, values) = sql.split::<Sqlite>()?;
                Ok(query_with(text, values).execute(connection).await?.rows_affected())
            }
            Either::Postgres(postgres) => {
                let (text, values) = sql.split::<Postgres>()?;
                let deadline = postgres.deadline;
                let outcome =
                    timeout(deadline, query_with(text, values).execute(postgres.start_query()?));
                let outcome = outcome.await.map_err(|_| Error::timed_out())?;
                Ok(postgres.finish_query(outcome)?.rows_affected())
            }
        }
    }

    pub async fn all<T: Row>(&mut self, sql: Sql<'_>) -> Result<Vec<T>, Error> {
        match self.either() {
            Either::Sqlite(connection) => {
                let (text, values) = sql.split::<Sqlite>()?;
                Ok(query_as_with(text, values).fetch_all(connection).await?)
            }
            Either::Postgres(postgres) => {
                let (text, values) = sql.split::<Postgres>()?;
                let deadline = postgres.deadline;
                let select = query_as_with(text, values).fetch_all(postgres.start_query()?);
                let outcome = timeout(deadline, select).await.map_err(|_| Error::timed_out())?;
                postgres.finish_query(outcome)
            }
        }
    }

    pub async fn first<T: Row>(&mut self, sql: Sql<'_>) -> Result<Option<T>, Error> {
        Ok(self.all(sql).await?.into_iter().next())
    }

    pub async fn commit(self) -> Result<(), Error> {
        match self {
            Self::Sqlite(_) => Ok(()),
            Self::SqliteTransaction(transaction) => Ok(transaction.commit().await?),
            Self::Postgres(mut postgres) => {
                postgres.script("COMMIT".into()).await.map(|()| postgres.is_in_transaction = false)
            }
        }
    }

    fn either(&mut self) -> Either<'_> {
        match self {
            Self::Sqlite(connection) => Either::Sqlite(connection),
            Self::SqliteTransaction(transaction) => Either::Sqlite(transaction),
            Self::Postgres(postgres) => Either::Postgres(postgres),
        }
    }
}

impl PostgresConnection {
    fn start_query(&mut self) -> Result<&mut PgConnection, Error> {
        self.is_waiting = true;
        self.connection.as_deref_mut().ok_or_else(Error::timed_out)
    }

    fn finish_query<T>(&mut self, outcome: Result<T, sqlx::Error>) -> Result<T, Error> {
        self.is_waiting = outcome.is_err();
        Ok(outcome?)
    }

    async fn script(&mut self, text: String) -> Result<(), Error> {
        let deadline = self.deadline;
        let outcome =
            timeout(deadline, raw_sql(AssertSqlSafe(text)).execute(self.start_query()?)).await;
        self.finish_query(outcome.map_err(|_| Error::timed_out())?).map(drop)
    }
}

/// The pool would wait for the missing answer, which after a partition may take a quarter of an hour.
impl Drop for PostgresConnection {
    fn drop(&mut self) {
        if self.is_waiting || self.is_in_transaction {
            drop(self.connection.take().map(PoolConnection::detach));
        }
    }
}
