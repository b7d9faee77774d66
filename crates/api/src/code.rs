//! Defines the requests and responses for runs, kernels and tool calls.

use std::collections::BTreeMap;

use glovebox_policy::Isolation;
use glovebox_policy::network::{Pattern, SessionRules};
use glovebox_policy::review::Finding;
pub use glovebox_policy::review::Language;
use glovebox_policy::scope::Scopes;
use glovebox_policy::tiers::Level;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use crate::approvals::ApprovalStatus;
use crate::common::{IsolationName, NetworkRules};
use crate::scopes::ScopeChoice;
use crate::{Denial, FileEntry, MissingLayer, Start, StateName};

/// A request to run code.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRun {
    /// The language of the code. It can be left out with `kernel_id`.
    pub language: Option<Language>,
    /// The source code.
    pub code: String,
    /// The text to give the code as standard input.
    pub stdin: Option<String>,
    /// The time limit in seconds. The default is the tier's.
    #[schema(minimum = 1)]
    pub timeout_s: Option<u32>,
    /// A memory limit in MiB that is lower than the tier's.
    #[schema(minimum = 32)]
    pub memory_mb: Option<u32>,
    /// A tier that is stricter than the server's default.
    pub tier: Option<Level>,
    /// The weakest isolation that is acceptable.
    #[schema(value_type = Option<IsolationName>)]
    pub min_isolation: Option<Isolation>,
    /// The hosts that the code may reach through the proxy. If `allow` is empty, it may reach none.
    #[schema(value_type = Option<NetworkRules>)]
    pub network: Option<SessionRules>,
    /// The limits of what the code may send. They add to the policy's, and to those of its session.
    /// Without `network`, the code may reach the hosts that the scope's rules permit.
    pub scope: Option<ScopeChoice>,
    /// The hosts that the code may read. It may write nothing, and reach nothing else.
    #[schema(value_type = Option<Vec<String>>, max_items = 1024)]
    pub read_only: Option<Vec<Pattern>>,
    /// The scopes that a replay takes over from its original.
    #[serde(skip)]
    pub inherited_scopes: Scopes,
    /// The names of the secrets whose placeholders the code may use. Without `network`, the code
    /// may reach those secrets' hosts.
    #[serde(default)]
    #[schema(max_items = 64)]
    pub secrets: Vec<String>,
    /// The kernel to run the code in, instead of a new sandbox.
    pub kernel_id: Option<String>,
    /// The session whose files are the run's working folder.
    pub session_id: Option<String>,
    /// Text files to write to the working folder before the code starts, keyed by path.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    /// The tools that the code may call. `browser` grants the actions and snapshots of the run's
    /// session, and gives JavaScript Playwright's `page`.
    #[serde(default)]
    pub tools: Vec<String>,
    /// Whether the run is refused unless it can have `page`. Otherwise only reading `page` fails.
    #[serde(skip)]
    pub needs_page: bool,
    /// How many seconds to wait for the run to end before responding with 202. The default is 60.
    #[schema(maximum = 60)]
    pub wait_s: Option<u32>,
    /// Whether to respond with server-sent events: `started`, `stdout`, `stderr`, and then
    /// `result`.
    #[serde(default)]
    pub stream: bool,
}

/// The options for fetching a run.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RunQuery {
    /// How many seconds to wait for the run to end. By default the request does not wait.
    #[param(maximum = 60)]
    pub wait_s: Option<u32>,
}

/// A run, with its output so far.
#[derive(Debug, Serialize, ToSchema)]
pub struct Run {
    /// The run's id.
    pub id: String,
    /// Whether the run is in progress or has ended.
    pub state: StateName,
    /// The run's standard output.
    pub stdout: String,
    /// The run's standard error.
    pub stderr: String,
    /// The bytes of `stdout` in base64, present only if they are not valid UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout_base64: Option<String>,
    /// The bytes of `stderr` in base64, present only if they are not valid UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stderr_base64: Option<String>,
    /// Rich output, each item keyed by media type. Images are in base64.
    #[schema(value_type = Vec<Object>)]
    pub results: Vec<Map<String, Value>>,
    /// The exception that ended the run.
    pub error: Option<Exception>,
    /// Whether any output was left out.
    pub truncated: bool,
    /// The amount of output that was left out.
    pub cut: Truncation,
    /// The language, tier and isolation of the run.
    #[serde(flatten)]
    pub environment: RunEnvironment,
    /// The risky calls that a static review found in the code. The review is only advice.
    pub review: Vec<Finding>,
    /// The run's latest requests that have needed approval.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub approvals: Vec<ApprovalStatus>,
    /// How the run ended.
    #[serde(flatten)]
    pub outcome: RunOutcome,
}

/// An exception, as the interpreter reports it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Exception {
    /// The exception's type.
    pub name: String,
    /// The exception's message.
    pub value: String,
    /// The stack trace, in the language's own format.
    pub traceback: String,
}

/// The amount of a run's output that was left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ToSchema)]
#[schema(as = Cut)]
pub struct Truncation {
    /// The number of bytes cut from the end of `stdout`.
    pub stdout_bytes: u64,
    /// The number of bytes cut from the end of `stderr`.
    pub stderr_bytes: u64,
    /// The number of items left out of `results`.
    pub results: u64,
}

/// The environment that code runs in.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Setting)]
pub struct RunEnvironment {
    /// The language of the code.
    pub language: Language,
    /// The tier that sets the code's limits.
    pub tier: Level,
    /// The isolation that the sandbox has.
    #[schema(value_type = IsolationName)]
    pub isolation: Isolation,
    /// The isolation that the tier asks for, if this host lacks it and used a weaker one.
    #[schema(value_type = Option<IsolationName>)]
    pub fell_back_from: Option<Isolation>,
    /// Whether the interpreter came from the warm pool.
    pub start: Start,
    /// The protections that this host could not give the sandbox.
    pub missing_layers: Vec<MissingLayer>,
}

/// How a run ended. These fields are empty while the run is in progress.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct RunOutcome {
    /// Whether the code ended by itself with the exit code 0.
    pub success: bool,
    /// The exit code. After a signal it is 128 plus the signal's number.
    pub exit_code: Option<i32>,
    /// The kind of failure.
    pub error_type: Option<ErrorType>,
    /// The limit or rule that caused the failure.
    pub rule: Option<String>,
    /// A readable explanation of the failure.
    pub detail: Option<String>,
    /// The id under which the server's log records the end of the run.
    pub request_id: Option<String>,
    /// The run's duration in milliseconds, measured by the host.
    pub execution_time_ms: u64,
    /// The CPU time in milliseconds, as the guest reports it.
    pub cpu_time_ms: u64,
    /// The peak memory use in MiB, as the guest reports it.
    pub peak_memory_mb: u64,
    /// The first connections that a network rule denied.
    pub denied: Vec<Denial>,
    /// The number of times that each system call was denied, as the guest reports it.
    pub denied_syscalls: BTreeMap<String, u64>,
    /// The number of times that each allowed system call was made, if the tier counts them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(required = false)]
    pub syscalls: BTreeMap<String, u64>,
    /// The files that the run created or changed.
    pub files: Vec<FileEntry>,
    /// The reasons that files in the working folder were not kept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub files_lost: Vec<String>,
    /// Whether the kernel ended together with the run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub kernel_ended: bool,
}

/// The kind of a run's failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ErrorType {
    /// The code failed, or was cancelled.
    ExecutionError,
    /// The run reached its time limit.
    Timeout,
    /// The run reached a resource limit.
    ResourceLimit,
    /// A rule refused or stopped the run, or the run failed after a denial.
    SecurityViolation,
}

/// The options of a new kernel.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKernel {
    /// The language of the kernel's interpreter.
    pub language: Language,
    /// A tier that is stricter than the server's default.
    pub tier: Option<Level>,
    /// A memory limit in MiB that is lower than the tier's.
    #[schema(minimum = 32)]
    pub memory_mb: Option<u32>,
    /// The weakest isolation that is acceptable.
    #[schema(value_type = Option<IsolationName>)]
    pub min_isolation: Option<Isolation>,
    /// How many seconds the kernel may go without a run before it ends.
    #[schema(minimum = 1)]
    pub idle_timeout_s: Option<u32>,
    /// Pauses the kernel after this many seconds without a run. The next run resumes it.
    #[schema(minimum = 1)]
    pub pause_after_s: Option<u32>,
    /// In a fleet, starts the kernel on this session's node. A run that names both a kernel and a
    /// session needs them on one node.
    pub session_id: Option<String>,
}

/// An interpreter that keeps its variables from one run to the next.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Kernel {
    /// The kernel's id.
    pub id: String,
    /// Whether the kernel is running, paused or ended.
    pub state: StateName,
    /// When the kernel was created.
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// When the kernel's lifetime runs out.
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
    /// How many seconds the kernel may go without a run before it ends, unless it is paused.
    pub idle_timeout_s: u32,
    /// The number of seconds without a run after which the kernel pauses automatically.
    pub pause_after_s: Option<u32>,
    /// The limit on memory, idle time or lifetime that ended the kernel, if any did.
    pub end_rule: Option<String>,
    /// The language, tier and isolation of the kernel.
    #[serde(flatten)]
    pub environment: RunEnvironment,
}

/// A request to call a tool.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCall {
    /// The arguments, which must match the tool's `input_schema`.
    #[serde(default, deserialize_with = "crate::numbers::deserialize")]
    #[schema(value_type = Object)]
    pub arguments: Map<String, Value>,
}

/// The result of a tool call.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Called)]
pub struct ToolResult {
    /// The value that the tool's handler returned, or null if it failed.
    pub result: Value,
    /// The run that executed the handler.
    #[serde(flatten)]
    pub run: Run,
}

impl ToolResult {
    /// Returns why the call failed, if it did.
    pub fn failure(&self) -> Option<String> {
        let Run { outcome, error, .. } = &self.run;
        let thrown = error.as_ref().map(|error| format!("{}: {:.2000}", error.name, error.value));
        let parts: Vec<_> =
            [outcome.detail.clone(), outcome.rule.clone(), thrown].into_iter().flatten().collect();
        (!outcome.success).then(|| parts.join("; "))
    }
}
