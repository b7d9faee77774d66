//! Stores the audit log's records and their encrypted payloads.

use std::collections::HashMap;

use serde_json::Value;

use crate::rows::from_row;
use crate::sql::{Dialect, Sql, sql};
use crate::{Error, Keyring, NewSessionRow, Store, chain};

/// How many payloads are deleted in one transaction, so that new records are not kept waiting.
const BATCH: usize = 100;

const EXPORT_BATCH: u32 = 1000;

/// The conditions of two partial indexes, which a statement must repeat for them to be used.
const HAS_HOST: &str = "kind IN ('network_denied', 'secret_used')";
const HAS_SECRET: &str = "kind IN ('secret_deleted', 'secret_stored', 'secret_used')";

/// A record to store.
pub struct NewRecord {
    /// The record's tenant.
    pub tenant: String,
    /// The record's fields: an object with no floats, since their spelling varies.
    pub fields: Value,
    /// The payload, which is stored encrypted beside the record.
    pub payload: Option<Vec<u8>>,
    /// The session whose start this records. Its row shares the record's transaction, so that
    /// creating a session waits for the disk only once.
    pub new_session: Option<NewSessionRow>,
}

/// A stored record.
#[derive(Debug)]
pub struct RecordRow {
    /// The record's position among all records.
    pub id: i64,
    /// The record's tenant.
    pub tenant: String,
    /// The node of the record's chain.
    pub node: String,
    /// The record's hash.
    pub hash: String,
    /// The record's JSON.
    pub record: String,
    /// Whether the record still has a payload.
    pub has_payload: bool,
}

from_row!(RecordRow { id, tenant, node, hash, record, has_payload });

/// Which records to read. Every field that is set must match.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs, reason = "most fields are those of a record")]
pub struct Search {
    /// The tenant, or `None` for every tenant.
    pub tenant: Option<String>,
    pub hash: Option<String>,
    pub payload_sha256: Option<String>,
    pub session_id: Option<String>,
    pub run_id: Option<String>,
    pub kernel_id: Option<String>,
    pub request_id: Option<String>,
    /// The types, of which a record must have one. Without any, every type matches.
    pub kinds: Vec<String>,
    /// The destination of a denial, or of a secret's use.
    pub host: Option<String>,
    /// The name of a secret that was stored, used or deleted.
    pub secret: Option<String>,
    pub actor: Option<String>,
    /// The first time, and the time after the last, as records write them.
    pub since: Option<String>,
    pub until: Option<String>,
    pub is_oldest_first: bool,
}

impl Search {
    /// Returns the fields whose index finds few records.
    fn keys(&self) -> [(&'static str, &Option<String>); 6] {
        [
            ("hash = ", &self.hash),
            ("payload_sha256 = ", &self.payload_sha256),
            ("session_id = ", &self.session_id),
            ("run_id = ", &self.run_id),
            ("kernel_id = ", &self.kernel_id),
            ("request_id = ", &self.request_id),
        ]
    }

    /// Returns whether the search names one thing, such as a session.
    pub fn is_narrow(&self) -> bool {
        self.keys().iter().any(|(_, value)| value.is_some())
    }

    fn query(&self, past: Option<i64>, limit: u32, dialect: Dialect) -> Sql<'_> {
        let mut select = sql!("audit_search");
        match self.is_oldest_first {
            true => select.push_value("WHERE audit.id > ", past.unwrap_or(0)),
            false => select.push_value("WHERE audit.id < ", past.unwrap_or(i64::MAX)),
        }
        // A plus keeps SQLite from taking that column's index over a better one.
        let has_better_index = self.is_narrow() || self.host.is_some() || self.secret.is_some();
        let plus = if dialect == Dialect::Sqlite && has_better_index { "+" } else { "" };
        let tenant = format!("{plus}tenant = ");
        let host = format!("{HAS_HOST} AND {} = ", field("host", dialect));
        let secret = format!("{HAS_SECRET} AND {} = ", field("name", dialect));
        let others = [
            (tenant.as_str(), &self.tenant),
            (host.as_str(), &self.host),
            (secret.as_str(), &self.secret),
            ("actor = ", &self.actor),
            ("happened_at >= ", &self.since),
            ("happened_at < ", &self.until),
        ];
        for (test, value) in self.keys().into_iter().chain(others) {
            if let Some(value) = value {
                select.push_value(&format!(" AND {test}"), value);
            }
        }
        if let Some((first, rest)) = self.kinds.split_first() {
            select.push_value(&format!(" AND {plus}kind IN ("), first);
            rest.iter().for_each(|kind| select.push_value(", ", kind));
            select.push(")");
        }
        let order = if self.is_oldest_first { "ASC" } else { "DESC" };
        select.push_value(&format!(" ORDER BY audit.id {order} LIMIT "), limit);
        select
    }
}

/// The expression that reads a record's field, as the indexes write it.
fn field(name: &'static str, dialect: Dialect) -> String {
    match dialect {
        Dialect::Sqlite => format!("json_extract(record, '$.{name}')"),
        Dialect::Postgres => format!("field_of(record, '{name}')"),
    }
}

/// A reading of the log that leaves no gap in a chain.
pub struct Export {
    store: Store,
    search: Search,
    past: Option<i64>,
    /// Where each chain ended at the start. Nodes commit out of the order of ids, so a batch can
    /// pass over a newer record.
    ends: Option<HashMap<(String, String), i64>>,
}

impl Export {
    /// Returns the next records, or `None` after the last.
    pub async fn next(&mut self) -> Result<Option<Vec<RecordRow>>, Error> {
        let mut rows = self.store.records(&self.search, self.past, EXPORT_BATCH).await?;
        let Some(last) = rows.last() else { return Ok(None) };
        self.past = Some(last.id);
        if let Some(ends) = &self.ends {
            if ends.values().all(|&end| end < rows[0].id) {
                return Ok(None);
            }
            rows.retain(|row| ends.get(&(row.tenant.clone(), row.node.clone())) >= Some(&row.id));
        }
        Ok(Some(rows))
    }
}

/// The size of a tenant's payloads up to one record. It includes those that have been erased since.
#[derive(Default)]
pub struct PayloadCount {
    last_id: i64,
    bytes: i64,
}

/// The start of one chain, which is older than the retention.
#[derive(Debug, PartialEq, Eq)]
pub struct Expired {
    /// The chain's tenant.
    pub tenant: String,
    /// The chain's node.
    pub node: String,
    /// The sequence number of the last expired record.
    pub through: i64,
}

impl Store {
    /// Adds records to their tenants' chains, all or none, and returns their hashes.
    pub async fn append_records(
        &self,
        keyring: &Keyring,
        records: &[&NewRecord],
    ) -> Result<Vec<String>, Error> {
        // A process that has lost this node's name may still be adding what it has held back.
        let mut transaction = self.writer.begin(Some(&["audit", &self.node])).await?;
        let mut hashes = Vec::new();
        let mut heads = HashMap::new();
        for NewRecord { tenant, fields, payload, new_session } in records {
            if let Some(NewSessionRow { id, created_at, spec }) = new_session {
                let insert = sql!("insert_session", id, tenant, &self.node, *created_at, spec);
                transaction.run(insert).await?;
            }
            let head: Option<(i64, String)> = match heads.remove(tenant) {
                None => transaction.first(sql!("audit_head", tenant, &self.node)).await?,
                known => known,
            };
            let mut record = fields.clone();
            let seq = head.as_ref().map_or(1, |(last, _)| last + 1);
            record["tenant"] = tenant.as_str().into();
            record["node"] = self.node.as_str().into();
            let (json, hash) = chain::link(record, head);
            let inserted: Option<(i64,)> = transaction.first(sql!("insert_audit", &json)).await?;
            if let (Some(payload), Some((id,))) = (payload, inserted) {
                let sealed = keyring.seal(hash.as_bytes(), payload)?;
                transaction.run(sql!("insert_payload", id, &sealed)).await?;
            }
            heads.insert(tenant, (seq, hash.clone()));
            hashes.push(hash);
        }
        transaction.commit().await.map(|()| hashes)
    }

    /// Returns the records that match, from beyond the one with the id `past`.
    pub async fn records(
        &self,
        search: &Search,
        past: Option<i64>,
        limit: u32,
    ) -> Result<Vec<RecordRow>, Error> {
        self.searchers.all(search.query(past, limit, self.dialect())).await
    }

    /// Returns the payload of a record, if it has one.
    pub async fn payload(
        &self,
        keyring: &Keyring,
        RecordRow { id, hash, .. }: &RecordRow,
    ) -> Result<Option<Vec<u8>>, Error> {
        let sealed: Option<(Vec<u8>,)> = self.searchers.first(sql!("payload", *id)).await?;
        sealed.map(|(sealed,)| Ok(keyring.open(hash.as_bytes(), &sealed)?.to_vec())).transpose()
    }

    /// Overwrites the payloads of the records with these ids.
    pub async fn erase_payloads(&self, ids: &[i64]) -> Result<(), Error> {
        for batch in ids.chunks(BATCH) {
            let mut transaction = self.writer.begin(None).await?;
            for &id in batch {
                transaction.run(sql!("remove_payload", id)).await?;
            }
            transaction.commit().await?;
        }
        self.truncate_wal().await
    }

    /// Returns the tenant and the node of each chain, and the id of its last record.
    pub async fn chains(&self) -> Result<Vec<(String, String, i64)>, Error> {
        self.searchers.all(sql!("audit_chains")).await
    }

    /// Begins to read all the records that match, oldest first.
    pub async fn export(&self, search: Search) -> Result<Export, Error> {
        let ends = match self.lease {
            Some(_) => Some(self.chains().await?),
            None => None,
        };
        let ends = ends
            .map(|all| all.into_iter().map(|(tenant, node, id)| ((tenant, node), id)).collect());
        Ok(Export {
            store: self.clone(),
            search: Search { is_oldest_first: true, ..search },
            past: None,
            ends,
        })
    }

    /// Returns the ids of a tenant's payloads that are older than its newest `bytes`. While the
    /// tenant's `count` is within `bytes`, this reads only the records since the last call.
    pub async fn payloads_beyond(
        &self,
        tenant: &str,
        bytes: i64,
        count: &mut PayloadCount,
    ) -> Result<Vec<i64>, Error> {
        let added = self.searchers.first(sql!("payloads_after", tenant, count.last_id)).await?;
        let (last_id, added_bytes): (i64, i64) = added.unwrap_or_default();
        *count = PayloadCount { last_id, bytes: count.bytes + added_bytes };
        if count.bytes <= bytes {
            return Ok(Vec::new());
        }
        let rows: Vec<(i64,)> = self.searchers.all(sql!("payloads_beyond", tenant, bytes)).await?;
        if rows.is_empty() {
            *count = PayloadCount::default();
        }
        Ok(rows.into_iter().map(|(id,)| id).collect())
    }

    /// Returns the start of a chain that is from before `time`. Its head is kept, for the next to
    /// follow.
    pub async fn expired(
        &self,
        tenant: &str,
        node: &str,
        time: &str,
    ) -> Result<Option<Expired>, Error> {
        let first = self.select_seq(sql!("audit_first", tenant, node)).await?;
        let kept = match self.select_seq(sql!("audit_first_kept", tenant, node, time)).await? {
            None => self.select_seq(sql!("audit_head", tenant, node)).await?,
            kept => kept,
        };
        Ok(kept.filter(|_| kept > first).map(|kept| Expired {
            tenant: tenant.into(),
            node: node.into(),
            through: kept - 1,
        }))
    }

    /// Deletes what has expired, oldest first.
    pub async fn prune_records(&self, expired: &Expired) -> Result<(), Error> {
        let Expired { tenant, node, through } = expired;
        while self.writer.run(sql!("prune_audit", tenant, node, *through)).await? > 0 {}
        Ok(())
    }

    async fn select_seq(&self, select: Sql<'_>) -> Result<Option<i64>, Error> {
        self.searchers.first::<(Option<i64>,)>(select).await.map(|row| row?.0)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;
    use crate::sql::Pool;

    const FILL: &str = "
        WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT 5000)
        INSERT INTO audit (record)
        SELECT json_object('tenant', 't' || (n % 2), 'node', 'a', 'seq', n, 'time', '2001')
        FROM numbers";

    #[tokio::test]
    async fn the_checks_of_each_minute_do_not_read_the_whole_log() {
        let folder = tempfile::tempdir().unwrap();
        let mut store = Store::open(&folder.path().join("db"), "a".into()).await.unwrap();
        let Pool::Sqlite(pool) = store.writer.clone() else { panic!("it is not SQLite") };
        sqlx::query(FILL).execute(&pool).await.unwrap();
        store.searchers = Pool::Sqlite(pool.clone());
        let mut count = PayloadCount::default();
        store.payloads_beyond("t0", 100, &mut count).await.unwrap();

        let steps = Arc::new(AtomicU32::new(0));
        let counter = Arc::clone(&steps);
        let count_step = move || counter.fetch_add(1, Ordering::Relaxed) < u32::MAX;
        let mut connection = pool.acquire().await.unwrap();
        connection.lock_handle().await.unwrap().set_progress_handler(1, count_step);
        drop(connection);

        let mut chains = store.chains().await.unwrap();
        chains.sort();
        assert_eq!(chains, [("t0".into(), "a".into(), 5000), ("t1".into(), "a".into(), 4999)]);
        store.expired("t0", "a", "2000").await.unwrap();
        store.payloads_beyond("t0", 100, &mut count).await.unwrap();
        // Reading the log would take several steps for each of its records.
        assert!((1..5000).contains(&steps.load(Ordering::Relaxed)), "it took {steps:?} steps");
    }
}
