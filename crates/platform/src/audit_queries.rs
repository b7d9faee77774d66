//! Searches, exports and verifies the audit log, and reads and erases its payloads.

use futures_util::{Stream, stream};
use glovebox_api::security::{
    AuditQuery, AuditRecord, Erased, KeyScope, NewVerification, Verification,
};
use glovebox_api::{Error, Page, RequestId, check_range};
use glovebox_store::audit::{RecordRow, Search};
use glovebox_store::{Keyring, Store};
use serde_json::{Value, json};

use crate::access::KeyHolder;
use crate::audit::{LogVerifier, Record, format_time};
use crate::{paging, stored};

/// How many records are read at a time, where all are wanted.
const BATCH: u32 = 1000;

const MAX_TYPES: usize = 64;
const MAX_HEADS: usize = 1000;

/// Reads the audit log on behalf of key holders.
#[derive(Clone)]
pub struct AuditQueries {
    store: Store,
    keyring: Keyring,
    verifier: LogVerifier,
}

impl AuditQueries {
    /// Reads the log that is in `store`.
    pub fn new(store: Store, keyring: Keyring) -> Self {
        Self { verifier: LogVerifier::new(store.clone()), store, keyring }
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
            // A record that has been tampered with may be any JSON, and the others must still be listed.
            if !record.is_object() {
                record = json!({ "unreadable": record });
            }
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

    /// Checks the hash chains that the caller may read, and records the result.
    pub async fn verify(
        &self,
        caller: &KeyHolder,
        NewVerification { tenant, heads }: NewVerification,
        request_id: RequestId,
    ) -> Result<Verification, Error> {
        let query = AuditQuery { tenant, ..AuditQuery::default() };
        let search = self.search(caller, KeyScope::Audit, query).await?;
        check_range("the number of heads", heads.len(), 0..=MAX_HEADS)?;
        let is_hash = |text: &String| text.len() == 64 && hex::decode(text).is_ok();
        if !heads.iter().all(is_hash) {
            return Err(Error::Invalid("heads: a hash has 64 hexadecimal digits".into()));
        }
        let verification = self.verifier.verify(&search, &heads).await?;
        let record = Record::AuditVerified {
            of_tenant: search.tenant.as_deref(),
            ok: verification.ok,
            count: verification.records,
        };
        caller.audit().record(&request_id, record).write_or_enqueue().await;
        Ok(verification)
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
        let lower = |text: Option<String>| text.map(|text| text.to_ascii_lowercase());
        Ok(Search {
            tenant: if caller.key().is_admin() { query.tenant } else { Some(own.into()) },
            hash: lower(query.hash),
            payload_sha256: lower(query.payload_sha256),
            session_id: query.session_id,
            run_id: query.run_id,
            kernel_id: query.kernel_id,
            request_id: query.request_id,
            kinds: query.r#type.as_deref().map(split_types).transpose()?.unwrap_or_default(),
            host: lower(query.host),
            secret: query.secret,
            actor: query.actor,
            since: query.since.map(format_time),
            until: query.until.map(format_time),
            is_oldest_first: false,
        })
    }
}

fn split_types(list: &str) -> Result<Vec<String>, Error> {
    let types: Vec<String> = list.split(',').map(|name| name.trim().into()).collect();
    check_range("the number of types", types.len(), 1..=MAX_TYPES)?;
    if types.iter().any(|name| name.is_empty() || name.contains(char::is_whitespace)) {
        let advice = "type must be one or more types of record, separated by commas";
        return Err(Error::Invalid(advice.into()));
    }
    Ok(types)
}
