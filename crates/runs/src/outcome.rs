//! Says what kind of end a run has had, and which rule is behind it. There is no I/O here.

use glovebox_api::Denial;
use glovebox_api::code::ErrorType::{self, *};
use glovebox_api::code::RunOutcome;
use glovebox_exec::{ExitStatus, RunResult, StopReason};
use glovebox_sandbox::memory;

use crate::spec::RunSpec;

/// The outcome of a run that has failed.
pub fn failure(error_type: ErrorType, rule: Option<&str>, detail: impl Into<String>) -> RunOutcome {
    RunOutcome {
        error_type: Some(error_type),
        rule: rule.map(Into::into),
        detail: Some(detail.into()),
        ..RunOutcome::default()
    }
}

/// The outcome of code that has run, apart from its files.
pub fn classify(result: RunResult, spec: &RunSpec, denied: Vec<Denial>) -> RunOutcome {
    let RunResult { status, stop, report, duration } = result;
    let exit_code = match status {
        ExitStatus::Exited(code) => Some(code),
        ExitStatus::Signalled(signal) => Some(signal.saturating_add(128)),
        ExitStatus::Unknown => None,
    };
    let verdict = if let Some(stop) = stop {
        stopped(stop, spec)
    } else if exit_code == Some(0) {
        RunOutcome { success: true, ..RunOutcome::default() }
    } else if let Some(Denial { host, port, rule, .. }) = denied.first() {
        failure(SecurityViolation, Some(rule), format!("it failed after {host}:{port} was denied"))
    } else if let Some(call) = report.denied.keys().next() {
        let detail = format!("it failed after the system call {call} was denied");
        failure(SecurityViolation, Some(&format!("seccomp.{call}")), detail)
    } else {
        let code = exit_code.map_or("missing".into(), |code| code.to_string());
        failure(ExecutionError, None, format!("its exit code was {code}"))
    };
    RunOutcome {
        exit_code,
        execution_time_ms: duration.as_millis() as u64,
        cpu_time_ms: report.cpu_ms,
        peak_memory_mb: report.peak_memory_kb.div_ceil(1024),
        denied,
        denied_syscalls: report.denied,
        syscalls: report.calls,
        ..verdict
    }
}

fn stopped(stop: StopReason, spec: &RunSpec) -> RunOutcome {
    match stop {
        StopReason::Timeout => {
            failure(Timeout, Some("timeout_s"), format!("its {:?} are over", spec.timeout))
        }
        StopReason::Cancelled => failure(ExecutionError, None, "it was interrupted"),
        StopReason::Failed(how) => failure(ExecutionError, None, how),
        StopReason::Limit("output") => {
            failure(ResourceLimit, Some("limits.output"), "it put out over 64 MiB")
        }
        StopReason::Limit(limit) => {
            let rule = format!("tiers.{}.{limit}", spec.environment.level);
            failure(ResourceLimit, Some(&rule), format!("it reached its limit of {limit}"))
        }
        StopReason::HostMemory => failure(
            ResourceLimit,
            Some(memory::RULE),
            "it was killed because the server's memory ran short",
        ),
        StopReason::Violation(rule) => {
            failure(SecurityViolation, Some(rule), "it sent the host a forged or replayed message")
        }
    }
}
