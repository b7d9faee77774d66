//! Puts a policy in force, and records that.

use glovebox_api::RequestId;
use glovebox_platform::access::Tenants;
use glovebox_platform::audit::{AuditContext, Record};
use glovebox_platform::metrics::Metrics;
use glovebox_policy::tenant::TenantPolicies;

/// Applies the policy file's changes.
pub struct PolicyUpdates {
    pub(crate) tenants: Tenants,
    pub(crate) audit: AuditContext,
    pub(crate) metrics: Metrics,
}

impl PolicyUpdates {
    /// Records the hash of the policy file that the server has started with.
    pub fn record_initial(&self, sha256: &str) {
        self.record(Record::PolicyApplied { sha256: Some(sha256) });
    }

    /// Puts a policy in force, or records why there is none to. `sha256` is that of its file.
    pub fn reload(&self, policy: Result<TenantPolicies, String>, sha256: Option<&str>) {
        match policy {
            Ok(policy) => {
                self.tenants.apply(policy);
                self.metrics.policy_reloaded("applied");
                self.record(Record::PolicyApplied { sha256 });
            }
            Err(detail) => {
                self.metrics.policy_reloaded("refused");
                self.record(Record::PolicyRefused { sha256, detail: &detail });
            }
        }
    }

    fn record(&self, record: Record) {
        self.audit.record(&RequestId::random(), record).enqueue();
    }
}
