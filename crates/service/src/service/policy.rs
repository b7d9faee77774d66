//! The use cases of putting a policy in force.

use glovebox_policy::tenant::{DEFAULT, Policy};
use serde_json::json;

use super::Service;
use crate::RequestId;

impl Service {
    /// Records which policy file the server has started with.
    pub fn note_policy(&self, sha256: &str) {
        self.0
            .audit
            .own(DEFAULT)
            .draft("policy_applied", &RequestId::random(), json!({"sha256": sha256}))
            .note();
    }

    /// Puts a policy in force, or records why there is none to. `sha256` is that of its file.
    pub fn reload(&self, policy: Result<Policy, String>, sha256: Option<String>) {
        let detail = policy.map(|policy| self.0.tenants.apply(policy)).err();
        let outcome = if detail.is_none() { "applied" } else { "refused" };
        self.0.metrics.reloaded(outcome);
        let fields = json!({"sha256": sha256, "detail": detail});
        self.0
            .audit
            .own(DEFAULT)
            .draft(&format!("policy_{outcome}"), &RequestId::random(), fields)
            .note();
    }
}
