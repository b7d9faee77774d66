//! A run whose request has been checked.

use std::sync::Arc;
use std::time::Duration;

use glovebox_api::{Error, FilePath, RequestId};
use glovebox_exec::Mode;
use glovebox_platform::access::{AuthorizedSession, KeyHolder};
use glovebox_platform::audit::{AuditContext, Subject};
use glovebox_policy::Isolation;
use glovebox_policy::network::SessionRules;
use glovebox_policy::review::Finding;
use serde_json::Value;

use crate::environment::Environment;
use crate::kernels::KernelHandle;
use crate::scopes::RunScopes;

/// Everything that is fixed when a run starts.
pub struct RunSpec {
    pub caller: KeyHolder,
    pub environment: Environment,
    /// The weakest isolation that the caller accepts, which also holds if the review raises the tier.
    pub min_isolation: Option<Isolation>,
    pub code: String,
    pub stdin: String,
    pub timeout: Duration,
    /// The run's network rules, or `None` if it has no network.
    pub network: Option<SessionRules>,
    pub scopes: RunScopes,
    pub review: Vec<Finding>,
    pub kernel: Option<Arc<KernelHandle>>,
    pub session: Option<AuthorizedSession>,
    /// The files to write into the run's folder first.
    pub files: Vec<(FilePath, Vec<u8>)>,
    pub secrets: Vec<String>,
    /// The names of the tools that the code may call.
    pub granted_tools: Vec<String>,
    pub page_use: PageUse,
    /// The tool whose handler the code is, if it is one.
    pub tool: Option<ToolCall>,
    /// The run that this one replays, if it does.
    pub original: Option<Original>,
    /// How long the request waits for the run's end.
    pub wait: Duration,
    pub request_id: RequestId,
}

/// How much a run depends on `page`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PageUse {
    /// The code has no such variable, so it is spared the connection.
    Unused,
    /// The code has the variable. Reading it fails if the run cannot have it.
    Named,
    /// The run is refused if it cannot have `page`.
    Required,
}

/// The call of a tool that a run carries out.
pub struct ToolCall {
    pub name: String,
    /// Whether the audit log keeps the call's arguments and its output.
    pub keeps_payloads: bool,
}

/// The run or the session that a replay repeats.
#[derive(Clone)]
pub struct Original {
    /// The original's id.
    pub id: String,
    /// What the original ran on, as its audit record has it.
    pub basis: Value,
    /// Whether the replay goes ahead on another basis.
    pub force: bool,
}

impl Original {
    /// Says how `basis` differs from the original's, if it does. Without `force`, that is an error.
    pub fn compare(&self, basis: &Value) -> Result<Option<String>, Error> {
        let changed =
            basis.as_object().into_iter().flatten().filter(|(name, now)| self.basis[name] != **now);
        let changes: Vec<_> = changed
            .map(|(name, now)| format!("{name} was {} and is now {now}", self.basis[name]))
            .collect();
        match changes.join("; ") {
            changes if changes.is_empty() => Ok(None),
            changes if self.force => Ok(Some(changes)),
            changes => Err(Error::NotReplayable(format!("{changes}; force it to go ahead"))),
        }
    }
}

impl RunSpec {
    pub fn mode(&self) -> Mode {
        match (&self.tool, &self.kernel) {
            (Some(_), _) => Mode::Tool,
            (None, Some(_)) => Mode::Cell,
            (None, None) => Mode::Once,
        }
    }

    /// Makes the audit records of the run with this id.
    pub fn audit(&self, run_id: &str) -> AuditContext {
        self.caller.audit().with_subject(Subject {
            run_id: Some(run_id.into()),
            session_id: self.session.as_ref().map(|session| session.id().into()),
            kernel_id: self.kernel.as_ref().map(|kernel| kernel.id().into()),
            tool: self.tool.as_ref().map(|call| call.name.clone()),
            ..self.caller.audit().subject()
        })
    }

    /// Whether the audit log keeps the run's input and output.
    pub fn keeps_payloads(&self) -> bool {
        self.caller.audit().log().keeps_payloads()
            && self.tool.as_ref().is_none_or(|call| call.keeps_payloads)
    }
}
