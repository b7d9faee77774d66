//! Deletes old records and payloads, after recording that it does so.

use std::collections::{HashMap, HashSet};

use glovebox_api::{Error, RequestId};
use glovebox_store::Store;
use glovebox_store::audit::PayloadCount;
use jiff::Timestamp;

use super::record::{Record, format_time};
use super::writer::{Audit, AuditSettings};

/// Remembers the size of each tenant's payloads, so that no pass has to read the whole log again.
#[derive(Default)]
pub struct Retention {
    payloads: HashMap<String, PayloadCount>,
}

impl Retention {
    /// Applies the operator's limits on age and size to every tenant's log.
    pub async fn expire(&mut self, audit: &Audit, store: &Store) -> Result<(), Error> {
        let AuditSettings { retention, payload_bytes } = *audit.settings();
        let oldest_kept = Timestamp::now().saturating_sub(retention).map_err(Error::internal)?;
        let oldest_kept = format_time(oldest_kept);
        let mut seen_tenants = HashSet::new();
        for (tenant, node, _) in store.chains().await? {
            let context = audit.for_server(&tenant);
            if let Some(expired) = store.expired(&tenant, &node, &oldest_kept).await? {
                let record =
                    Record::RecordsExpired { of_node: &expired.node, through: expired.through };
                context.record(&RequestId::random(), record).write_or_refuse().await?;
                store.prune_records(&expired).await?;
            }
            if !seen_tenants.insert(tenant.clone()) {
                continue;
            }
            let count = self.payloads.entry(tenant.clone()).or_default();
            let excess = store.payloads_beyond(&tenant, payload_bytes as i64, count).await?;
            if !excess.is_empty() {
                let rule = Some("audit.payloads_mb");
                let record = Record::PayloadsErased { count: excess.len(), rule, of_hashes: None };
                context.record(&RequestId::random(), record).write_or_refuse().await?;
                store.erase_payloads(&excess).await?;
            }
        }
        Ok(())
    }
}
