//! The shapes of runs, kernels and tools.

use std::collections::BTreeMap;

pub use glovebox_exec::tools::Declaration;
use glovebox_exec::{Cut, Exception};
use glovebox_policy::Isolation;
use glovebox_policy::network::SessionRules;
use glovebox_policy::review::{Finding, Language};
use glovebox_policy::tiers::Level;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use super::{Denial, FileEntry, IsolationName, MissingLayer, NetworkRules, Start, State};

/// Code to run.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRun {
    /// Its language, which a kernel already has.
    pub language: Option<Language>,
    /// Its text.
    pub code: String,
    /// Its standard input.
    pub stdin: Option<String>,
    /// Its time: its tier's by default.
    #[schema(minimum = 1)]
    pub timeout_s: Option<u32>,
    /// Less memory than its tier has.
    #[schema(minimum = 32)]
    pub memory_mb: Option<u32>,
    /// A stricter tier than the server's.
    pub tier: Option<Level>,
    /// The weakest isolation that will do.
    #[schema(value_type = Option<IsolationName>)]
    pub min_isolation: Option<Isolation>,
    /// What it may reach through the proxy. With nothing in `allow`, that is nothing.
    #[schema(value_type = Option<NetworkRules>)]
    pub network: Option<SessionRules>,
    /// The names of the secrets that it may use, by their placeholders. Without `network`, it may
    /// reach their hosts.
    #[serde(default)]
    #[schema(max_items = 64)]
    pub secrets: Vec<String>,
    /// Runs it in this kernel, instead of a fresh sandbox.
    pub kernel_id: Option<String>,
    /// Makes this session's files its working folder.
    pub session_id: Option<String>,
    /// Text files to put into its working folder first, by path.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    /// The tools that it may call. `browser` grants its session's actions and snapshots.
    #[serde(default)]
    pub tools: Vec<String>,
    /// How long to wait for its end, before answering 202: 60 by default.
    #[schema(maximum = 60)]
    pub wait_s: Option<u32>,
    /// Answers with server-sent events: `started`, `stdout`, `stderr`, and then `result`.
    #[serde(default)]
    pub stream: bool,
}

/// How to look at a run.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RunQuery {
    /// How long to wait for its end: not at all by default.
    #[param(maximum = 60)]
    pub wait_s: Option<u32>,
}

/// A run, and what it has put out so far.
#[derive(Debug, Serialize, ToSchema)]
pub struct Run {
    /// Its id.
    pub id: String,
    /// Whether it still runs.
    pub state: State,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
    /// The bytes of `stdout`, where they are not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout_base64: Option<String>,
    /// The bytes of `stderr`, where they are not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stderr_base64: Option<String>,
    /// Rich output, each item keyed by media type. Images are in base64.
    #[schema(value_type = Vec<Object>)]
    pub results: Vec<Map<String, Value>>,
    /// The exception that ended it.
    pub error: Option<Exception>,
    /// Whether any output was left out.
    pub truncated: bool,
    /// How much.
    pub cut: Cut,
    /// What it runs under.
    #[serde(flatten)]
    pub setting: Setting,
    /// Its risky calls. This is advice.
    pub review: Vec<Finding>,
    /// How it ended.
    #[serde(flatten)]
    pub outcome: RunOutcome,
}

/// What code runs under.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Setting {
    /// Its language.
    pub language: Language,
    /// Its tier.
    pub tier: Level,
    /// The isolation that it has.
    #[schema(value_type = IsolationName)]
    pub isolation: Isolation,
    /// The isolation that its tier wants, if this host lacks that.
    #[schema(value_type = Option<IsolationName>)]
    pub fell_back_from: Option<Isolation>,
    /// Whether its interpreter was waiting for it.
    pub start: Start,
    /// The protections that this host could not give it.
    pub missing_layers: Vec<MissingLayer>,
}

/// How a run ended. While it runs, all of this is empty.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct RunOutcome {
    /// Whether it ended by itself, with the exit code 0.
    pub success: bool,
    /// After a signal, 128 and its number.
    pub exit_code: Option<i32>,
    /// The kind of failure.
    pub error_type: Option<ErrorType>,
    /// The limit or rule behind it.
    pub rule: Option<String>,
    /// The same in words.
    pub detail: Option<String>,
    /// Names the run's end in the server's log.
    pub request_id: Option<String>,
    /// From the order to the end, by the host's clock.
    pub execution_time_ms: u64,
    /// Its processor time, by the guest's report.
    pub cpu_time_ms: u64,
    /// Its most memory, by the guest's report.
    pub peak_memory_mb: u64,
    /// The first hosts that a rule refused.
    pub denied: Vec<Denial>,
    /// How often each system call was denied, by the guest's report.
    pub denied_syscalls: BTreeMap<String, u64>,
    /// How often each of the others was made, in a tier that counts them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(required = false)]
    pub syscalls: BTreeMap<String, u64>,
    /// The files that it made or changed.
    pub files: Vec<FileEntry>,
    /// Why files of its working folder were not kept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub files_lost: Vec<String>,
    /// Whether its kernel has ended with it.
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
    /// Its time ran out.
    Timeout,
    /// It reached a limit.
    ResourceLimit,
    /// It was refused or stopped by a rule, or failed after a denial.
    SecurityViolation,
}

/// What a new kernel should be like.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKernel {
    /// Its language.
    pub language: Language,
    /// A stricter tier than the server's.
    pub tier: Option<Level>,
    /// Less memory than its tier has.
    #[schema(minimum = 32)]
    pub memory_mb: Option<u32>,
    /// The weakest isolation that will do.
    #[schema(value_type = Option<IsolationName>)]
    pub min_isolation: Option<Isolation>,
    /// How long it may go without a run.
    #[schema(minimum = 1)]
    pub idle_timeout_s: Option<u32>,
    /// Pauses it after this long without a run, and has the next run resume it.
    #[schema(minimum = 1)]
    pub pause_after_s: Option<u32>,
    /// In a fleet, starts it on this session's node, which runs that name both need.
    pub session_id: Option<String>,
}

/// An interpreter that keeps its variables.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Kernel {
    /// Its id.
    pub id: String,
    /// Whether it still runs.
    pub state: State,
    /// When it was created.
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// When its lifetime runs out.
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
    /// How long it may go without a run, unless it is paused.
    pub idle_timeout_s: u32,
    /// After how long without a run it pauses by itself.
    pub pause_after_s: Option<u32>,
    /// The limit on its memory, its idle time or its lifetime that has ended it, if one has.
    pub end_rule: Option<String>,
    /// What it runs under.
    #[serde(flatten)]
    pub setting: Setting,
}

/// A call of a tool.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCall {
    /// They must fit the tool's schema.
    #[serde(default, deserialize_with = "glovebox_exec::numbers::deserialize")]
    #[schema(value_type = Object)]
    pub arguments: Map<String, Value>,
}

/// What a call of a tool gave.
#[derive(Debug, Serialize, ToSchema)]
pub struct Called {
    /// What its handler returned; null if it failed.
    pub result: Value,
    /// The run that it was.
    #[serde(flatten)]
    pub run: Run,
}
