//! Lets callers in under the policy, and records refusals.

use serde_json::json;

use super::Service;
use crate::ids::is_session_id;
use crate::{Caller, Error, RequestId, lock};

impl Service {
    /// Says whose a key or a token is. [`admit`](Self::admit) says whether it may be used.
    pub fn identify(&self, credential: &str) -> Result<Caller, Error> {
        self.0.access.identify(credential)
    }

    /// Checks that a caller's key still stands, and counts a request against its tenant's rate.
    pub fn admit(&self, caller: &Caller) -> Result<(), Error> {
        caller.key.admit()
    }

    /// The same for a request that has been counted.
    pub fn readmit(&self, caller: &Caller) -> Result<(), Error> {
        caller.key.check_stands()
    }

    /// Records that `rule` has refused a request.
    pub fn refused(
        &self,
        caller: &Caller,
        rule: &str,
        route: &str,
        session_id: Option<&str>,
        request_id: &RequestId,
    ) {
        // A client may have put a token in the id's place.
        let session_id = session_id.filter(|id| is_session_id(id));
        let fields = json!({"rule": rule, "route": route, "session_id": session_id});
        let scribe = caller.key.scribe(&self.0.audit, json!({}));
        let (draft, mut refusals) =
            (|| scribe.draft("request_denied", request_id, fields), lock(&caller.key.refusals));
        match rule {
            "access.key" | "limits.requests_per_s" => refusals.note_rarely(draft),
            _ => refusals.note(draft),
        }
    }
}
