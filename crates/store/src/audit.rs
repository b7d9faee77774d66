//! The audit log's records and their encrypted payloads.

use serde_json::Value;
use sqlx::{FromRow, QueryBuilder, Sqlite, query, query_as, query_scalar};

use crate::{Error, Keyring, Store, chain};

/// How many payloads are deleted in one transaction, so that new records are not kept waiting.
const BATCH: usize = 100;

/// A record to store.
pub struct NewRecord {
    /// Whose it is.
    pub tenant: String,
    /// An object with no floats, since their spelling varies.
    pub fields: Value,
    /// What is encrypted beside it.
    pub payload: Option<Vec<u8>>,
}

/// A stored record.
#[derive(Debug, FromRow)]
pub struct RecordRow {
    /// Its place among all records.
    pub id: i64,
    /// Whose it is.
    pub tenant: String,
    /// Its hash.
    pub hash: String,
    /// Its JSON.
    pub record: String,
    /// Whether it still has a payload.
    pub has_payload: bool,
}

/// Which records to read. Every field that is set must match.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs, reason = "most fields are those of a record")]
pub struct Search {
    /// `None` for every tenant.
    pub tenant: Option<String>,
    pub hash: Option<String>,
    pub payload_sha256: Option<String>,
    pub session_id: Option<String>,
    pub run_id: Option<String>,
    pub kernel_id: Option<String>,
    pub request_id: Option<String>,
    pub kind: Option<String>,
    pub actor: Option<String>,
    /// The first time, and the time after the last, as records write them.
    pub since: Option<String>,
    pub until: Option<String>,
    pub is_oldest_first: bool,
}

impl Search {
    /// Those with an index that finds few records.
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

    /// Whether it names one thing, such as a session.
    pub fn is_narrow(&self) -> bool {
        self.keys().iter().any(|(_, value)| value.is_some())
    }

    fn query(&self, past: Option<i64>, limit: u32) -> QueryBuilder<Sqlite> {
        let (beyond, start, order) = match self.is_oldest_first {
            true => (" WHERE audit.id > ", 0, " ORDER BY audit.id LIMIT "),
            false => (" WHERE audit.id < ", i64::MAX, " ORDER BY audit.id DESC LIMIT "),
        };
        let mut select = QueryBuilder::new(include_str!("../queries/audit_search.sql"));
        select.push(beyond).push_bind(past.unwrap_or(start));
        let others = [
            // A plus keeps the planner from taking that column's index over a better one.
            (if self.is_narrow() { "+tenant = " } else { "tenant = " }, &self.tenant),
            (if self.is_narrow() { "+kind = " } else { "kind = " }, &self.kind),
            ("actor = ", &self.actor),
            ("happened_at >= ", &self.since),
            ("happened_at < ", &self.until),
        ];
        for (test, value) in self.keys().into_iter().chain(others) {
            if let Some(value) = value {
                select.push(" AND ").push(test).push_bind(value);
            }
        }
        select.push(order).push_bind(limit);
        select
    }
}

/// The start of one chain, which is older than the retention.
#[derive(Debug, PartialEq, Eq)]
pub struct Expired {
    /// The chain's tenant.
    pub tenant: String,
    /// Its node.
    pub node: String,
    /// The place of the last such record.
    pub through: i64,
}

impl Store {
    /// Adds records to their tenants' chains, all or none, and returns their hashes.
    pub async fn append_records(
        &self,
        keyring: &Keyring,
        records: &[&NewRecord],
    ) -> Result<Vec<String>, Error> {
        let mut transaction = self.writer.begin_with("BEGIN IMMEDIATE").await?;
        let mut hashes = Vec::new();
        for NewRecord { tenant, fields, payload } in records {
            let head = query_as(include_str!("../queries/audit_head.sql"));
            let head = head.bind(tenant).bind(&self.node).fetch_optional(&mut *transaction).await?;
            let mut record = fields.clone();
            (record["tenant"], record["node"]) =
                (tenant.as_str().into(), self.node.as_str().into());
            let (json, hash) = chain::link(record, head);
            let insert = query(include_str!("../queries/insert_audit.sql")).bind(json);
            let id = insert.execute(&mut *transaction).await?.last_insert_rowid();
            if let Some(payload) = payload {
                let insert = query(include_str!("../queries/insert_payload.sql")).bind(id);
                let sealed = keyring.seal(hash.as_bytes(), payload)?;
                insert.bind(sealed).execute(&mut *transaction).await?;
            }
            hashes.push(hash);
        }
        Ok(transaction.commit().await.map(|()| hashes)?)
    }

    /// The records that match, from beyond the one with the id `past`.
    pub async fn records(
        &self,
        search: &Search,
        past: Option<i64>,
        limit: u32,
    ) -> Result<Vec<RecordRow>, Error> {
        Ok(search.query(past, limit).build_query_as().fetch_all(&self.searchers).await?)
    }

    /// The payload of a record, if it has one.
    pub async fn payload(
        &self,
        keyring: &Keyring,
        RecordRow { id, hash, .. }: &RecordRow,
    ) -> Result<Option<Vec<u8>>, Error> {
        let select = query_scalar::<_, Vec<u8>>(include_str!("../queries/payload.sql"));
        let sealed = select.bind(id).fetch_optional(&self.searchers).await?;
        sealed.map(|sealed| Ok(keyring.open(hash.as_bytes(), &sealed)?.to_vec())).transpose()
    }

    /// Overwrites the payloads of the records with these ids.
    pub async fn erase_payloads(&self, ids: &[i64]) -> Result<(), Error> {
        for batch in ids.chunks(BATCH) {
            let mut transaction = self.writer.begin().await?;
            for id in batch {
                let remove = query(include_str!("../queries/remove_payload.sql"));
                remove.bind(id).execute(&mut *transaction).await?;
            }
            transaction.commit().await?;
        }
        self.wipe().await
    }

    /// The tenant and the node of each chain.
    pub async fn chains(&self) -> Result<Vec<(String, String)>, Error> {
        Ok(query_as(include_str!("../queries/audit_chains.sql")).fetch_all(&self.searchers).await?)
    }

    /// The ids of a tenant's payloads that are older than its newest `bytes`.
    pub async fn payloads_beyond(&self, tenant: &str, bytes: i64) -> Result<Vec<i64>, Error> {
        let select = query_scalar(include_str!("../queries/payloads_beyond.sql"));
        Ok(select.bind(tenant).bind(bytes).fetch_all(&self.searchers).await?)
    }

    /// The start of a chain that is from before `time`. Its head is kept, for the next to follow.
    pub async fn expired(
        &self,
        (tenant, node): (String, String),
        time: &str,
    ) -> Result<Option<Expired>, Error> {
        let place = |sql| query_scalar::<_, i64>(sql).bind(&tenant).bind(&node);
        let first = place(include_str!("../queries/audit_first.sql"));
        let first = first.fetch_one(&self.searchers).await?;
        let kept = place(include_str!("../queries/audit_first_kept.sql")).bind(time);
        let kept = match kept.fetch_optional(&self.searchers).await? {
            Some(kept) => kept,
            None => {
                place(include_str!("../queries/audit_head.sql")).fetch_one(&self.searchers).await?
            }
        };
        Ok((kept > first).then_some(Expired { tenant, node, through: kept - 1 }))
    }

    /// Deletes what has expired, oldest first.
    pub async fn prune_records(&self, expired: &Expired) -> Result<(), Error> {
        let Expired { tenant, node, through } = expired;
        let batch = || query(include_str!("../queries/prune_audit.sql")).bind(tenant).bind(node);
        while batch().bind(through).execute(&self.writer).await?.rows_affected() > 0 {}
        Ok(())
    }
}
