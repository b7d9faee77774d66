//! Carries out a run's calls to the host, as far as the run was granted them.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use async_trait::async_trait;
use glovebox_api::code::ToolResult;
use glovebox_api::{EndReason, Error, RequestId};
use glovebox_exec::host_api::{Host, HostCallError};
use glovebox_platform::audit::{AuditContext, Record};
use glovebox_platform::files::Folder;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::folder_sync::FolderSync;
use crate::services::SessionAccess;
use crate::spec::RunSpec;

/// The name, among a run's tools, that grants the browser of the run's session.
pub const BROWSER: &str = "browser";

const MAX_CALLS: u32 = 10_000;

/// Calls a tool for code, which starts another run.
#[async_trait]
pub trait ToolCaller: Send + Sync {
    async fn call(&self, from: &RunSpec, name: &str, arguments: Value)
    -> Result<ToolResult, Error>;
}

/// The host, as one run's code sees it.
pub struct HostCalls<'a> {
    pub spec: &'a RunSpec,
    pub audit: &'a AuditContext,
    pub sessions: &'a dyn SessionAccess,
    pub tools: &'a dyn ToolCaller,
    pub folder: &'a Folder,
    pub folder_sync: &'a Mutex<FolderSync>,
    pub call_count: AtomicU32,
}

impl HostCalls<'_> {
    async fn use_browser(&self, name: &str, arguments: Value) -> Result<Value, Error> {
        let session = self.spec.session.as_ref().ok_or(Error::NotFound)?;
        // Code that began before a rollback must not act on what came after it.
        if self.folder.is_discarded() {
            return Err(Error::Ended(EndReason::RolledBack));
        }
        if name == "browser_snapshot" {
            let query = serde_json::from_value(arguments)
                .map_err(|error| Error::Invalid(error.to_string()))?;
            return Ok(json!(self.sessions.snapshot(session, query).await?));
        }
        let step = arguments.try_into().map_err(Error::Invalid)?;
        // An upload needs what the code has just written, and the code needs what has been downloaded.
        let mut folder_sync = self.folder_sync.lock().await;
        folder_sync.push(self.folder).await;
        let acted = self.sessions.act(session, step).await?;
        folder_sync.pull(self.folder).await?;
        Ok(json!(acted))
    }

    fn refuse(&self, grant: &str) -> HostCallError {
        let rule = "exec.tools";
        let request_id = RequestId::random();
        tracing::info!(tool = format!("{grant:.64}"), rule, %request_id, "denied");
        let record = Record::RequestDenied { rule, route: "host API", session_id: None };
        self.spec.caller.key().refusals.lock().enqueue(|| self.audit.record(&request_id, record));
        let detail = format!("{grant:.64} is not among the run's tools ({rule}, {request_id})");
        HostCallError { code: "not_granted", detail }
    }
}

#[async_trait]
impl Host for HostCalls<'_> {
    async fn call(&self, name: &str, arguments: Value) -> Result<Value, HostCallError> {
        if self.call_count.fetch_add(1, Relaxed) >= MAX_CALLS {
            let detail = format!("a run may call the host {MAX_CALLS} times");
            return Err(HostCallError { code: "too_many_calls", detail });
        }
        let is_for_browser = matches!(name, "browser_action" | "browser_snapshot");
        let grant = if is_for_browser { BROWSER } else { name };
        if !self.spec.granted_tools.iter().any(|granted| granted == grant) {
            return Err(self.refuse(grant));
        }
        let explain =
            |error: Error| HostCallError { code: error.code(), detail: error.to_string() };
        self.spec.caller.key().admit().map_err(explain)?;
        if is_for_browser {
            return self.use_browser(name, arguments).await.map_err(explain);
        }
        let called = self.tools.call(self.spec, name, arguments).await.map_err(explain)?;
        match called.failure() {
            None => Ok(called.result),
            Some(detail) => Err(HostCallError { code: "tool_failed", detail }),
        }
    }
}
