//! Copies every record of a SQLite database into an empty PostgreSQL one.

use serde_json::{Map, Value};
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, Column, Row, SqlitePool, TypeInfo, ValueRef};

use futures_util::TryStreamExt;

use crate::sql::{Connection, Pool, Sql, sql, storable};
use crate::{Error, Store};

/// Each table and its stored columns, after those that it refers to.
const TABLES: [(&str, &str); 15] = [
    ("data_keys", "id, sealed"),
    ("api_keys", "id, tenant, node, key_sha256, description"),
    ("secrets", "tenant, secret_name, node, binding, sealed"),
    ("tools", "tenant, tool_name, node, declaration"),
    ("extensions", "id, tenant, file_name, created_at, bytes, sealed"),
    ("profiles", "tenant, profile_name, revision, node, saved_at, session_id, bytes, sealed"),
    ("checkpoints", "id, tenant, node, session_id, title, created_at, bytes, sealed"),
    (
        "sessions",
        "seq, id, tenant, node, created_at, facts, ended_at, end_reason, end_detail, is_paused",
    ),
    ("events", "seq, session_id, tenant, node, happened_at, body"),
    ("reached_hosts", "session_id, host, port, first_reached_at"),
    ("used_routes", "session_id, route"),
    ("profile_deletions", "session_id"),
    ("audit", "id, record"),
    ("payloads", "id, sealed"),
    ("blobs", "object_key, kind, owner_id, file_path, bytes, stored_at"),
];

/// A batch is sent once its JSON is this long.
const BATCH_BYTES: usize = 1 << 20;

impl Store {
    /// Fails if a server has ever used this PostgreSQL database.
    pub async fn check_is_unused(&self) -> Result<(), Error> {
        unused(self.readers.first(sql!("postgres/is_used")).await?)
    }

    /// Copies all of `source` or nothing, and returns how many rows each table has got.
    pub async fn copy_from(&self, source: &Self) -> Result<Vec<(&'static str, u64)>, Error> {
        let (Pool::Sqlite(source), Some(_)) = (&source.readers, &self.lease) else {
            return Err(Error::Refused("records move only from SQLite to PostgreSQL".into()));
        };
        // A node that starts meanwhile waits, and then finds the copied keys.
        let mut transaction = self.writer.begin(Some(&["data keys"])).await?;
        unused(transaction.first(sql!("postgres/is_used")).await?)?;
        let mut counts = Vec::new();
        for (table, columns) in TABLES {
            counts.push((table, copy(source, &mut transaction, table, columns).await?));
        }
        transaction.run(sql!("postgres/count_on")).await?;
        transaction.commit().await.map(|()| counts)
    }
}

fn unused(is_used: Option<(bool,)>) -> Result<(), Error> {
    let refusal = || Error::Refused("the database has been used already; name a new one".into());
    (is_used == Some((false,))).then_some(()).ok_or_else(refusal)
}

async fn copy(
    source: &SqlitePool,
    target: &mut Connection,
    table: &str,
    columns: &str,
) -> Result<u64, Error> {
    let select = format!("SELECT {columns} FROM {table} ORDER BY rowid");
    let insert = format!(
        "INSERT INTO {table} ({columns}) SELECT {columns} FROM json_populate_recordset(NULL::{table}, $1::JSON)"
    );
    let mut rows = sqlx::query(AssertSqlSafe(select)).fetch(source).into_stream();
    let mut count = 0;
    let mut is_over = false;
    while !is_over {
        let mut batch = Vec::new();
        let mut bytes = 0;
        while bytes < BATCH_BYTES && !is_over {
            let row = rows.try_next().await?.as_ref().map(json).transpose()?;
            is_over = row.is_none();
            bytes += row.as_ref().map_or(0, String::len);
            batch.extend(row);
        }
        let batch = format!("[{}]", batch.join(","));
        count +=
            target.run(Sql { text: insert.clone().into(), values: vec![(&batch).into()] }).await?;
    }
    Ok(count)
}

fn json(row: &SqliteRow) -> Result<String, sqlx::Error> {
    let mut fields = Map::new();
    for column in row.columns() {
        let index = column.ordinal();
        let raw = row.try_get_raw(column.ordinal())?;
        let value = match raw.type_info().name() {
            _ if raw.is_null() => Value::Null,
            "INTEGER" => row.try_get::<i64, _>(index)?.into(),
            "BLOB" => format!("\\x{}", hex::encode(row.try_get::<&[u8], _>(index)?)).into(),
            _ => storable(row.try_get(index)?).into(),
        };
        fields.insert(column.name().into(), value);
    }
    Ok(Value::from(fields).to_string())
}
