//! What the audit log keeps of a run: enough to run it again, and to compare the two.

use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_sandbox::Sandbox;
use serde_json::{Map, Value, json};
use tokio::io::AsyncReadExt;

use super::{LiveRun, Order, Terms};
use crate::audit::{Draft, Scribe, sha256};
use crate::model::FileEntry;
use crate::model::code::{RunOutcome, Setting};
use crate::{Error, FilePath, Service};

/// The most bytes of a run's input files that are kept, and of its output files that are hashed.
const MAX_KEPT: u64 = 4 << 20;
const MAX_HASHED: u64 = 16 << 20;

/// The call of a tool that a run carries out.
pub struct Call {
    pub tool: String,
    /// Whether its arguments and its output are kept.
    pub is_kept: bool,
}

/// What a replay repeats.
pub struct Precedent {
    pub id: String,
    /// What it ran on.
    pub basis: Value,
    /// Whether another basis will do.
    pub force: bool,
}

impl Precedent {
    /// Says how `basis` differs, if it does. Without `force`, that is an error.
    pub fn compare(&self, basis: &Value) -> Result<Option<String>, Error> {
        let parts =
            basis.as_object().into_iter().flatten().filter(|(name, now)| self.basis[name] != **now);
        let changes: Vec<_> = parts
            .map(|(name, now)| format!("{name} was {} and is now {now}", self.basis[name]))
            .collect();
        match changes.join("; ") {
            changes if changes.is_empty() => Ok(None),
            changes if self.force => Ok(Some(changes)),
            changes => Err(Error::NotReplayable(format!("{changes}; force it to go ahead"))),
        }
    }
}

/// What an interpreter runs under. Its `basis` is what a replay must share.
pub fn describe(setting: &Setting, terms: &Terms, sandbox: &dyn Sandbox) -> Value {
    let Setting { language, tier, isolation, fell_back_from, start, .. } = setting;
    let (image, given) = (sandbox.image().map(|image| &image.manifest.digest), &terms.recipe.tier);
    let limits = json!({
        "memory_mb": terms.recipe.memory_mb,
        "cpus": given.cpus,
        "processes": given.processes,
        "disk_mb": given.disk_mb,
        "network_mb": given.network_mb,
    });
    json!({
        "language": language,
        "tier": tier,
        "fell_back_from": fell_back_from,
        "start": start,
        "basis": {"isolation": isolation, "image": image, "limits": limits},
    })
}

impl Order {
    pub(super) fn scribe(&self, service: &Service, id: &str) -> Scribe {
        let (session, kernel) =
            (self.session.as_ref().map(|one| &one.id), self.kernel.as_ref().map(|one| &one.id));
        let tool = self.call.as_ref().map(|call| &call.tool);
        let subject =
            json!({"run_id": id, "session_id": session, "kernel_id": kernel, "tool": tool});
        self.who.key.scribe(&service.0.audit, subject)
    }

    fn is_kept(&self, service: &Service) -> bool {
        service.0.audit.settings().keeps_payloads()
            && self.call.as_ref().is_none_or(|call| call.is_kept)
    }
}

impl Service {
    /// `inputs` are the files of `folder` that are new to the sandbox.
    pub(super) async fn opening(
        &self,
        order: &Order,
        scribe: &Scribe,
        mut fields: Value,
        (folder, inputs): (&str, &[FileEntry]),
    ) -> Draft {
        fields["payload_sha256"] = sha256(&order.code).into();
        fields["arguments_sha256"] = json!(order.call.as_ref().map(|_| sha256(&order.stdin)));
        fields["replay_of"] = json!(order.precedent.as_ref().map(|earlier| &earlier.id));
        fields["secrets"] = json!(order.secrets);
        let draft = scribe.draft("run_started", &order.request_id, fields);
        if !order.is_kept(self) {
            return draft;
        }
        let files =
            self.digests(folder, inputs, MAX_KEPT, |bytes| BASE64_STANDARD.encode(bytes)).await;
        draft.payload(Some(json!({
            "code": order.code,
            "stdin": order.stdin,
            "timeout_s": order.timeout.as_secs(),
            "network": order.network,
            "tools": order.tools,
            "files": files,
        })))
    }

    /// `fields` has what the host has measured.
    pub(super) async fn closing(
        &self,
        order: &Order,
        (run, outcome): (&LiveRun, &RunOutcome),
        folder: &str,
        mut fields: Value,
    ) -> Draft {
        let RunOutcome { success, exit_code, error_type, rule, .. } = outcome;
        (fields["success"], fields["exit_code"]) = (json!(success), json!(exit_code));
        (fields["error_type"], fields["rule"]) = (json!(error_type), json!(rule));
        fields["took_ms"] = outcome.execution_time_ms.into();
        fields["denied_syscalls"] =
            json!(Some(&outcome.denied_syscalls).filter(|all| !all.is_empty()));
        let draft = order.scribe(self, &run.id).draft("run_ended", &order.request_id, fields);
        if !order.is_kept(self) {
            return draft;
        }
        let files = self.digests(folder, &outcome.files, MAX_HASHED, |bytes| sha256(bytes)).await;
        let output = run.output.borrow();
        let results = output.results.iter().map(|forms| {
            // Only the plain form is worth reading in a diff, and pictures are large.
            let brief = |(kind, form): (&String, &Value)| match kind.as_str() {
                "text/plain" | "application/json" => (kind.clone(), form.clone()),
                _ => (kind.clone(), sha256(form.to_string()).into()),
            };
            forms.iter().map(brief).collect::<Value>()
        });
        let observed = json!({
            "stdout": output.stdout.text(),
            "stderr": output.stderr.text(),
            "results": results.collect::<Value>(),
            "exit_code": exit_code,
            "error_type": error_type,
            "files": files,
        });
        draft.payload(Some(json!({"observed": observed})))
    }

    /// By path, each file's digest, or only its size once `room` is used up.
    async fn digests(
        &self,
        folder: &str,
        files: &[FileEntry],
        mut room: u64,
        digest: fn(&[u8]) -> String,
    ) -> Map<String, Value> {
        let mut all = Map::new();
        for FileEntry { path, size } in files {
            let read = async {
                room = room.checked_sub(*size)?;
                let ((file, _), mut bytes) = (
                    self.0.files.read(folder, &FilePath::parse(path).ok()?).await.ok()?,
                    Vec::new(),
                );
                file.take(*size).read_to_end(&mut bytes).await.ok()?;
                Some(digest(&bytes))
            };
            all.insert(path.clone(), read.await.map_or(json!(size), Value::from));
        }
        all
    }
}
