//! The use cases of reading, exporting and erasing the audit log.

use futures_util::{Stream, stream};
use glovebox_store::audit::{RecordRow, Search};
use serde_json::{Value, json};

use super::Service;
use crate::audit::spell;
use crate::model::Page;
use crate::model::security::{AuditQuery, AuditRecord, Erased, KeyScope};
use crate::{AuthorizedSession, Error, KeyHolder, RequestId, records};

/// How many records are read at a time, where all are wanted.
const BATCH: u32 = 1000;

impl Service {
    /// The records that match, newest first.
    pub async fn audit(
        &self,
        who: &KeyHolder,
        mut query: AuditQuery,
    ) -> Result<Page<AuditRecord>, Error> {
        let (limit, past) = (query.limit.take(), query.cursor.take());
        let search = self.search(who, KeyScope::Audit, query).await?;
        let (limit, past) = (records::limit(limit)?, records::cursor(past)?);
        let rows = self.0.records.store.records(&search, past, limit + 1).await?;
        records::page(
            rows,
            limit,
            |row| row.id,
            |row| {
                let mut record: Value = records::json(&row.record)?;
                record["has_payload"] = row.has_payload.into();
                Ok(AuditRecord(record))
            },
        )
    }

    /// All that match, oldest first, as JSON lines.
    pub async fn export_audit(
        &self,
        who: &KeyHolder,
        query: AuditQuery,
        request_id: RequestId,
    ) -> Result<impl Stream<Item = Result<String, Error>> + use<>, Error> {
        let search = self.search(who, KeyScope::Audit, query).await?;
        let scribe = who.key.scribe(&self.0.audit, json!({}));
        let fields = json!({"of_tenant": search.tenant});
        scribe.draft("audit_exported", &request_id, fields).keep_or_queue().await;
        Ok(stream::try_unfold(self.0.records.store.export(search).await?, async |mut export| {
            let lines =
                |rows: Vec<RecordRow>| rows.iter().flat_map(|row| [&row.record, "\n"]).collect();
            Ok(export.next().await?.map(|rows| (lines(rows), export)))
        }))
    }

    /// The payload of the record with this hash, as JSON. Reading it is recorded.
    pub async fn payload(
        &self,
        who: &KeyHolder,
        hash: &str,
        request_id: RequestId,
    ) -> Result<Vec<u8>, Error> {
        let query = AuditQuery { hash: Some(hash.into()), ..AuditQuery::default() };
        let search = self.search(who, KeyScope::AuditPayloads, query).await?;
        let found = self.0.records.store.records(&search, None, 1).await?;
        let row = found.first().ok_or(Error::Unknown("audit record"))?;
        let payload = self.0.records.store.payload(&self.0.keyring, row).await?;
        let payload =
            payload.ok_or(Error::NoMedia("the record has no payload, or that has been erased"))?;
        let scribe = who.key.scribe(&self.0.audit, json!({})).of(&row.tenant);
        scribe.draft("payload_read", &request_id, json!({"of_hash": hash})).require().await?;
        Ok(payload)
    }

    /// Erases the payloads of the records that match. The records stay, and so their chains do.
    pub async fn erase_payloads(
        &self,
        who: &KeyHolder,
        query: AuditQuery,
        request_id: RequestId,
    ) -> Result<Erased, Error> {
        let search = self.search(who, KeyScope::AuditErase, query).await?;
        if !search.is_narrow() && search.until.is_none() {
            let needs = "say what to erase, by hash, payload_sha256, session_id, run_id, kernel_id, request_id or until";
            return Err(Error::Invalid(needs.into()));
        }
        let (store, mut past, mut erased) = (&self.0.records.store, None, 0);
        loop {
            let mut rows = store.records(&search, past, BATCH).await?;
            let Some(last) = rows.last() else { return Ok(Erased { erased }) };
            past = Some(last.id);
            rows.retain(|row| row.has_payload);
            rows.sort_by(|a, b| a.tenant.cmp(&b.tenant));
            let tenants: Vec<_> = rows.chunk_by(|a, b| a.tenant == b.tenant).collect();
            for rows in tenants {
                let (ids, hashes): (Vec<_>, Vec<_>) =
                    rows.iter().map(|row| (row.id, &row.hash)).unzip();
                let scribe = who.key.scribe(&self.0.audit, json!({})).of(&rows[0].tenant);
                let fields = json!({"count": ids.len(), "of_hashes": hashes});
                scribe.draft("payloads_erased", &request_id, fields).require().await?;
                store.erase_payloads(&ids).await?;
                erased += ids.len();
            }
        }
    }

    /// Records that content of a session is about to go to the caller, which after an error it must
    /// not.
    pub(super) async fn record_export(
        &self,
        session: &AuthorizedSession,
        kind: &str,
        request_id: &RequestId,
    ) -> Result<(), Error> {
        session.scribe(&self.0.audit).draft(kind, request_id, json!({})).require().await
    }

    /// Up to `most` records that match, oldest first, or an error if there are more.
    pub(crate) async fn history(&self, search: Search, most: u32) -> Result<Vec<RecordRow>, Error> {
        self.0.audit.flush().await;
        let rows = self
            .0
            .records
            .store
            .records(&Search { is_oldest_first: true, ..search }, None, most + 1)
            .await?;
        let too_many = || Error::NotReplayable(format!("it has over {most} steps"));
        Some(rows).filter(|rows| rows.len() <= most as usize).ok_or_else(too_many)
    }

    /// Whether the caller's own tenant has such a record, for a replay.
    pub(crate) async fn has_record(
        &self,
        who: &KeyHolder,
        query: AuditQuery,
    ) -> Result<bool, Error> {
        let search = self.search(who, KeyScope::AuditPayloads, query).await?;
        Ok(!self.0.records.store.records(&search, None, 1).await?.is_empty())
    }

    /// The payload of a record, for a replay.
    pub(crate) async fn recall(&self, row: &RecordRow) -> Result<Value, Error> {
        let payload = self.0.records.store.payload(&self.0.keyring, row).await?;
        let gone = || Error::NotReplayable("a payload has been erased, or was not kept".into());
        serde_json::from_slice(&payload.ok_or_else(gone)?).map_err(Error::internal)
    }

    async fn search(
        &self,
        who: &KeyHolder,
        scope: KeyScope,
        query: AuditQuery,
    ) -> Result<Search, Error> {
        let own = who.tenant_for(scope)?;
        if query.tenant.as_ref().is_some_and(|other| other != own) {
            who.key.need_admin()?;
        }
        if query.limit.is_some() || query.cursor.is_some() {
            return Err(Error::Invalid("this route takes no limit and no cursor".into()));
        }
        self.0.audit.flush().await;
        let lower = |hash: Option<String>| hash.map(|hash| hash.to_ascii_lowercase());
        Ok(Search {
            tenant: if who.key.is_admins() { query.tenant } else { Some(own.into()) },
            hash: lower(query.hash),
            payload_sha256: lower(query.payload_sha256),
            session_id: query.session_id,
            run_id: query.run_id,
            kernel_id: query.kernel_id,
            request_id: query.request_id,
            kind: query.r#type,
            actor: query.actor,
            since: query.since.map(spell),
            until: query.until.map(spell),
            is_oldest_first: false,
        })
    }
}
