//! Lets old records and payloads go, and says so in the log first.

use std::time::Duration;

use glovebox_store::{Store, chain};
use jiff::Timestamp;
use serde_json::json;

use super::{Audit, spell};
use crate::{Error, RequestId};

/// What the operator decides about the audit log.
#[derive(Clone, Debug)]
pub struct AuditSettings {
    /// How long records are kept.
    pub retention: Duration,
    /// The size of each tenant's payloads, beyond which the oldest go. With 0, none is kept.
    pub payload_bytes: u64,
}

impl AuditSettings {
    pub(crate) fn keeps_payloads(&self) -> bool {
        self.payload_bytes > 0
    }
}

pub async fn expire(audit: &Audit, store: &Store) -> Result<(), Error> {
    let AuditSettings { retention, payload_bytes } = *audit.settings();
    let time = spell(Timestamp::now().saturating_sub(retention).map_err(Error::internal)?);
    let mut seen = std::collections::HashSet::new();
    for (tenant, node, _) in store.chains().await? {
        let scribe = audit.own(&tenant);
        let announce = |kind, fields| scribe.draft(kind, &RequestId::random(), fields).require();
        if let Some(expired) = store.expired((tenant.clone(), node), &time).await? {
            announce(chain::EXPIRED, json!({"of_node": expired.node, "through": expired.through}))
                .await?;
            store.prune_records(&expired).await?;
        }
        if !seen.insert(tenant.clone()) {
            continue;
        }
        let excess = store.payloads_beyond(&tenant, payload_bytes as i64).await?;
        if !excess.is_empty() {
            announce(
                "payloads_erased",
                json!({"count": excess.len(), "rule": "audit.payloads_mb"}),
            )
            .await?;
            store.erase_payloads(&excess).await?;
        }
    }
    Ok(())
}
