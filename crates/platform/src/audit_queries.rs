//! Searches and exports the audit log, and reads and erases its payloads.

use futures_util::{Stream, stream};
use glovebox_api::security::{AuditQuery, AuditRecord, Erased, KeyScope};
use glovebox_api::{Error, Page, RequestId};
use glovebox_store::audit::{RecordRow, Search};
use glovebox_store::{Keyring, Store};
use serde_json::Value;

use crate::access::KeyHolder;
use crate::audit::{Record, format_time};
use crate::{paging, stored};

/// How many records are read at a time, where all are wanted.
const BATCH: u32 = 1000;

/// Reads the audit log on behalf of key holders.
#[derive(Clone)]
pub struct AuditQueries {
    store: Store,
    keyring: Keyring,
}

impl AuditQueries {
    /// Reads the log that is in `store`.
    pub fn new(store: Store, keyring: Keyring) -> Self {
        Self { store, keyring }
    }

    /// Lists the records that match, newest first.
    pub async fn list(
        &self,
        caller: &KeyHolder,
        mut query: AuditQuery,
    ) -> Result<Page<AuditRecord>, Error> {
        let limit = query.limit.take();
        let cursor = query.cursor.take();
        let search = self.search(caller, KeyScope::Audit, query).await?;
        let limit = paging::limit(limit)?;
        let rows = self.store.records(&search, paging::cursor(cursor)?, limit + 1).await?;
        let to_record = |row: RecordRow| {
            let mut record: Value = stored::parse(&row.record)?;
            record["has_payload"] = row.has_payload.into();
            Ok(AuditRecord(record))
        };
        paging::page(rows, limit, |row| row.id, to_record)
    }

    /// Streams all records that match, oldest first, as JSON lines.
    pub async fn export(
        &self,
        caller: &KeyHolder,
        query: AuditQuery,
        request_id: RequestId,
    ) -> Result<impl Stream<Item = Result<String, Error>> + use<>, Error> {
        let search = self.search(caller, KeyScope::Audit, query).await?;
        let record = Record::AuditExported { of_tenant: search.tenant.as_deref() };
        caller.audit().record(&request_id, record).write_or_enqueue().await;
        Ok(stream::try_unfold(self.store.export(search).await?, async |mut export| {
            let lines =
                |rows: Vec<RecordRow>| rows.iter().flat_map(|row| [&row.record, "\n"]).collect();
            Ok(export.next().await?.map(|rows| (lines(rows), export)))
        }))
    }

    /// Returns the payload of the record with this hash, as JSON. Reading it is recorded.
    pub async fn payload(
        &self,
        caller: &KeyHolder,
        hash: &str,
        request_id: RequestId,
    ) -> Result<Vec<u8>, Error> {
        let query = AuditQuery { hash: Some(hash.into()), ..AuditQuery::default() };
        let search = self.search(caller, KeyScope::AuditPayloads, query).await?;
        let found = self.store.records(&search, None, 1).await?;
        let row = found.first().ok_or(Error::Unknown("audit record"))?;
        let missing = Error::NoContent("the record has no payload, or that has been erased");
        let payload = self.store.payload(&self.keyring, row).await?.ok_or(missing)?;
        let context = caller.audit().in_tenant(&row.tenant);
        context
            .record(&request_id, Record::PayloadRead { of_hash: hash })
            .write_or_refuse()
            .await?;
        Ok(payload)
    }

    /// Erases the payloads of the records that match. The records stay, so their chains stay whole.
    pub async fn erase_payloads(
        &self,
        caller: &KeyHolder,
        query: AuditQuery,
        request_id: RequestId,
    ) -> Result<Erased, Error> {
        let search = self.search(caller, KeyScope::AuditErase, query).await?;
        if !search.is_narrow() && search.until.is_none() {
            let needs = "say what to erase, by hash, payload_sha256, session_id, run_id, kernel_id, request_id or until";
            return Err(Error::Invalid(needs.into()));
        }
        let mut cursor = None;
        let mut erased = 0;
        loop {
            let mut rows = self.store.records(&search, cursor, BATCH).await?;
            let Some(last) = rows.last() else { return Ok(Erased { erased }) };
            cursor = Some(last.id);
            rows.retain(|row| row.has_payload);
            rows.sort_by(|a, b| a.tenant.cmp(&b.tenant));
            let by_tenant: Vec<_> = rows.chunk_by(|a, b| a.tenant == b.tenant).collect();
            for rows in by_tenant {
                let of_hashes = Some(rows.iter().map(|row| row.hash.as_str()).collect());
                let record = Record::PayloadsErased { count: rows.len(), rule: None, of_hashes };
                let context = caller.audit().in_tenant(&rows[0].tenant);
                context.record(&request_id, record).write_or_refuse().await?;
                let ids: Vec<_> = rows.iter().map(|row| row.id).collect();
                self.store.erase_payloads(&ids).await?;
                erased += ids.len();
            }
        }
    }

    /// Returns up to `limit` of the caller's own tenant's records, oldest first, for a replay.
    pub async fn history(
        &self,
        caller: &KeyHolder,
        search: Search,
        limit: u32,
    ) -> Result<Vec<RecordRow>, Error> {
        let tenant = Some(caller.tenant_for(KeyScope::AuditPayloads)?.into());
        caller.audit().log().flush().await;
        let search = Search { tenant, is_oldest_first: true, ..search };
        Ok(self.store.records(&search, None, limit).await?)
    }

    /// Returns the payload of a record from [`history`](Self::history), unless it has none.
    pub async fn payload_of(&self, row: &RecordRow) -> Result<Option<Value>, Error> {
        self.store.payload(&self.keyring, row).await?.map(stored::parse).transpose()
    }

    async fn search(
        &self,
        caller: &KeyHolder,
        scope: KeyScope,
        query: AuditQuery,
    ) -> Result<Search, Error> {
        let own = caller.tenant_for(scope)?;
        if query.tenant.as_ref().is_some_and(|other| other != own) {
            caller.key().check_admin()?;
        }
        if query.limit.is_some() || query.cursor.is_some() {
            return Err(Error::Invalid("this route takes no limit and no cursor".into()));
        }
        caller.audit().log().flush().await;
        let lower = |hash: Option<String>| hash.map(|hash| hash.to_ascii_lowercase());
        Ok(Search {
            tenant: if caller.key().is_admin() { query.tenant } else { Some(own.into()) },
            hash: lower(query.hash),
            payload_sha256: lower(query.payload_sha256),
            session_id: query.session_id,
            run_id: query.run_id,
            kernel_id: query.kernel_id,
            request_id: query.request_id,
            kind: query.r#type,
            actor: query.actor,
            since: query.since.map(format_time),
            until: query.until.map(format_time),
            is_oldest_first: false,
        })
    }
}
