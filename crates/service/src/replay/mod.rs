//! Does again what the audit log has recorded, and says what differs.

mod report;
mod run;
mod session;

use glovebox_api::ids::is_session_id;
use glovebox_api::security::{KeyScope, NewReplay, Replay};
use glovebox_api::{Error, RequestId};
use glovebox_platform::access::KeyHolder;
use glovebox_platform::audit::{AuditContext, Record};
use glovebox_platform::audit_queries::AuditQueries;
use glovebox_platform::stored;
use glovebox_runs::{Kernels, Runs};
use glovebox_sessions::{Browsing, Profiles, Scoping, SessionFiles, Sessions};
use glovebox_store::audit::{RecordRow, Search};
use serde_json::Value;

use self::report::Report;

/// The most steps of one replay.
const MAX_STEPS: u32 = 10_000;

/// Replays runs and sessions.
pub struct Replays {
    pub(crate) audit: AuditQueries,
    pub(crate) browsing: Browsing,
    pub(crate) files: SessionFiles,
    pub(crate) kernels: Kernels,
    pub(crate) profiles: Profiles,
    pub(crate) runs: Runs,
    pub(crate) scoping: Scoping,
    pub(crate) sessions: Sessions,
}

/// One replay in progress.
struct Replayer<'a> {
    services: &'a Replays,
    caller: &'a KeyHolder,
    force: bool,
    request_id: RequestId,
    report: Report,
}

/// One audit record, and its fields.
struct Recorded {
    row: RecordRow,
    fields: Value,
}

impl Replays {
    /// Replays one of the tenant's runs or sessions, under the present policy.
    pub async fn replay(
        &self,
        caller: &KeyHolder,
        request: NewReplay,
        request_id: RequestId,
    ) -> Result<Replay, Error> {
        caller.key().check_scope(KeyScope::AuditPayloads)?;
        let NewReplay { id, force } = request;
        let mut replayer =
            Replayer { services: self, caller, force, request_id, report: Report::default() };
        if is_session_id(&id) {
            caller.key().check_scope(KeyScope::Sessions)?;
            Box::pin(replayer.replay_session(&id)).await?;
        } else {
            caller.key().check_scope(KeyScope::Exec)?;
            Box::pin(replayer.replay_run(&id)).await?;
        }
        Ok(replayer.report.replay)
    }
}

impl Replayer<'_> {
    /// The tenant's records of one kind that match `search`, oldest first.
    async fn records(&self, kind: &str, search: Search) -> Result<Vec<Recorded>, Error> {
        let search = Search { kinds: vec![kind.into()], ..search };
        let rows = self.services.audit.history(self.caller, search, MAX_STEPS + 1).await?;
        if rows.len() > MAX_STEPS as usize {
            return Err(Error::NotReplayable(format!("it has over {MAX_STEPS} steps")));
        }
        rows.into_iter()
            .map(|row| Ok(Recorded { fields: stored::parse(&row.record)?, row }))
            .collect()
    }

    /// The record with which a run or a session has started.
    async fn start_record(&self, kind: &str, search: Search) -> Result<Recorded, Error> {
        self.records(kind, search)
            .await?
            .pop()
            .ok_or(Error::Unknown("run or session in the audit log"))
    }

    async fn payload(&self, record: &Recorded) -> Result<Value, Error> {
        let payload = self.services.audit.payload_of(&record.row).await?;
        payload.ok_or_else(|| {
            Error::NotReplayable("a payload has been erased, or was not kept".into())
        })
    }

    /// A replay shows payloads, and so is recorded as reading them is.
    async fn record_replay(&self, audit: AuditContext) -> Result<(), Error> {
        audit
            .record(&self.request_id, Record::Replayed { force: self.force })
            .write_or_refuse()
            .await
    }

    /// Refuses the replay for `problem`. A forced replay only notes it.
    fn refuse_unless_forced(&mut self, problem: String) -> Result<(), Error> {
        if !self.force {
            return Err(Error::NotReplayable(format!("{problem}; force it to go ahead")));
        }
        self.report.note(problem);
        Ok(())
    }
}

fn field<T: serde::de::DeserializeOwned>(value: &Value) -> Result<T, Error> {
    T::deserialize(value)
        .map_err(|error| Error::NotReplayable(format!("its record cannot be read: {error}")))
}
