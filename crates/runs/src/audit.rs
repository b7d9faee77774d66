//! What the audit log keeps of a run: enough to run it again, and to compare the two.

use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_api::code::RunOutcome;
use glovebox_api::{FileEntry, FilePath};
use glovebox_platform::audit::{PendingRecord, Record, RunEnded, SandboxDetails, sha256};
use glovebox_platform::files::Folder;
use serde_json::{Map, Value, json};
use tokio::io::AsyncReadExt;

use crate::handle::RunState;
use crate::spec::RunSpec;

/// The most bytes of a run's input files that are kept, and of its output files that are hashed.
const MAX_KEPT: u64 = 4 << 20;
const MAX_HASHED: u64 = 16 << 20;

/// What the host has measured of a run.
#[derive(Default)]
pub struct Measurements {
    pub usage: Option<Value>,
    /// How many denials no record has counted.
    pub left_out: Option<u64>,
    /// Whether someone or something stopped the run before its end.
    pub was_stopped: bool,
}

/// The record of a run's start. `inputs` are the files of `folder` that are new to its sandbox.
pub async fn start_record(
    spec: &RunSpec,
    run_id: &str,
    sandbox: SandboxDetails,
    start_ms: Option<u64>,
    folder: &Folder,
    inputs: &[FileEntry],
) -> PendingRecord {
    let started = Record::RunStarted {
        sandbox,
        start_ms,
        payload_sha256: sha256(&spec.code),
        arguments_sha256: spec.tool.as_ref().map(|_| sha256(&spec.stdin)),
        replay_of: spec.original.as_ref().map(|original| original.id.as_str()),
        secrets: &spec.secrets,
    };
    let record = spec.audit(run_id).record(&spec.request_id, started);
    if !spec.keeps_payloads() {
        return record;
    }
    let files = encode_files(folder, inputs, MAX_KEPT, |bytes| BASE64_STANDARD.encode(bytes)).await;
    record.with_payload(json!({
        "code": spec.code,
        "stdin": spec.stdin,
        "timeout_s": spec.timeout.as_secs(),
        "network": spec.network,
        "scopes": spec.scopes.current(),
        "tools": spec.granted_tools,
        "files": files,
    }))
}

/// The record of a run's end.
pub async fn end_record(
    spec: &RunSpec,
    run: &RunState,
    outcome: &RunOutcome,
    folder: &Folder,
    measurements: Measurements,
) -> PendingRecord {
    let ended = RunEnded {
        success: outcome.success,
        exit_code: outcome.exit_code,
        error_type: outcome.error_type,
        rule: outcome.rule.as_deref(),
        took_ms: outcome.execution_time_ms,
        denied_syscalls: Some(&outcome.denied_syscalls).filter(|all| !all.is_empty()),
        usage: measurements.usage,
        left_out: measurements.left_out,
        stopped: measurements.was_stopped.then_some(true),
    };
    let record = spec.audit(&run.id).record(&spec.request_id, Record::RunEnded(ended));
    if !spec.keeps_payloads() {
        return record;
    }
    let files = encode_files(folder, &outcome.files, MAX_HASHED, |bytes| sha256(bytes)).await;
    let output = run.output.borrow();
    record.with_payload(json!({"observed": {
        "stdout": output.stdout.text(),
        "stderr": output.stderr.text(),
        "results": output.results.iter().map(shorten_result).collect::<Value>(),
        "exit_code": outcome.exit_code,
        "error_type": outcome.error_type,
        "files": files,
    }}))
}

/// Replaces a result's forms with their hashes, except those that are worth reading in a diff.
fn shorten_result(forms: &Map<String, Value>) -> Value {
    let shorten = |(media_type, form): (&String, &Value)| match media_type.as_str() {
        "text/plain" | "application/json" => (media_type.clone(), form.clone()),
        _ => (media_type.clone(), sha256(form.to_string()).into()),
    };
    forms.iter().map(shorten).collect()
}

/// Encodes each file, by path. Once `room` is used up, a file has only its size.
async fn encode_files(
    folder: &Folder,
    files: &[FileEntry],
    mut room: u64,
    encode: fn(&[u8]) -> String,
) -> Map<String, Value> {
    let mut encoded = Map::new();
    for FileEntry { path, size } in files {
        let read = async {
            room = room.checked_sub(*size)?;
            let (file, _) = folder.read(&FilePath::parse(path).ok()?).await.ok()?;
            let mut bytes = Vec::new();
            file.take(*size).read_to_end(&mut bytes).await.ok()?;
            Some(encode(&bytes))
        };
        encoded.insert(path.clone(), read.await.map_or(json!(size), Value::from));
    }
    encoded
}
