//! Declares tools, and runs their handlers.

use std::time::Duration;

use async_trait::async_trait;
use glovebox_api::code::{ErrorType, ToolResult};
use glovebox_api::security::KeyScope;
use glovebox_api::tools::{Declaration, ToolAudit};
use glovebox_api::{Error, RequestId, numbers, scopes};
use glovebox_exec::tools::Tool;
use glovebox_platform::access::KeyHolder;
use glovebox_platform::audit::{Record, sha256};
use glovebox_policy::review::{Language, ReviewAction};
use glovebox_policy::scope::Scopes;
use glovebox_policy::tiers::Level;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::Runs;
use super::review::{find_risks, normalize};
use crate::environment::EnvironmentRequest;
use crate::host_calls::ToolCaller;
use crate::scopes::RunScopes;
use crate::spec::{PageUse, RunSpec, ToolCall};

impl Runs {
    /// Declares a tool, instead of any of that name, if it could be called.
    pub async fn declare_tool(
        &self,
        caller: &KeyHolder,
        declaration: Declaration,
        request_id: RequestId,
    ) -> Result<(), Error> {
        let tenant = caller.tenant_for(KeyScope::Tools)?;
        let tool = spawn_blocking(|| Tool::new(declaration))
            .await
            .map_err(Error::internal)?
            .map_err(Error::Invalid)?;
        let declaration = &tool.declaration;
        let RunSpec { code, secrets, .. } =
            self.resolve_tool(caller, declaration, false, request_id.clone()).await?;
        let record = Record::ToolDeclared {
            tool: &declaration.name,
            payload_sha256: sha256(code),
            secrets: &secrets,
        };
        caller
            .audit()
            .record(&request_id, record)
            .with_payload(json!(declaration))
            .write_or_refuse()
            .await?;
        self.tools.put(tenant, tool).await
    }

    /// Checks the arguments, and runs a tool's handler in its tier.
    pub async fn call_tool(
        &self,
        caller: &KeyHolder,
        name: &str,
        arguments: Value,
        request_id: RequestId,
    ) -> Result<ToolResult, Error> {
        self.call_within(&RunScopes::default(), caller, name, arguments, request_id).await
    }

    /// The handler also has `scopes`, because the arguments can carry whatever their sender has seen.
    async fn call_within(
        &self,
        scopes: &RunScopes,
        caller: &KeyHolder,
        name: &str,
        arguments: Value,
        request_id: RequestId,
    ) -> Result<ToolResult, Error> {
        let tool = self.tools.find(caller.tenant_for(KeyScope::Exec)?, name)?;
        let mut spec = self
            .resolve_tool(
                caller,
                &tool.declaration,
                self.tools.is_from_operator(name),
                request_id.clone(),
            )
            .await?;
        spec.scopes.extend(scopes);
        let language = tool.declaration.handler.language;
        let check = move || tool.check(&arguments).map(|()| arguments.to_string());
        let stdin =
            spawn_blocking(check).await.map_err(Error::internal)?.map_err(Error::Invalid)?;

        let mut run = self.spawn(RunSpec { stdin, ..spec }).await?.finish().await;
        let result = match language {
            _ if !run.outcome.success => Some(Value::Null),
            Language::Bash => numbers::from_str(&run.stdout).ok(),
            _ if run.cut.results > 0 => None,
            _ => run.results.pop().and_then(|mut last| last.remove("application/json")),
        };
        if result.is_none() {
            run.outcome.success = false;
            run.outcome.error_type = Some(ErrorType::ExecutionError);
            run.outcome.detail = Some("its handler gave no JSON, or too much".into());
        }
        tracing::info!(%request_id, tool = name, run = run.id, success = run.outcome.success, "tool called");
        Ok(ToolResult { result: result.unwrap_or_default(), run })
    }

    /// Checks a tool against the policy, and makes the spec of a call without arguments.
    async fn resolve_tool(
        &self,
        caller: &KeyHolder,
        tool: &Declaration,
        is_from_operator: bool,
        request_id: RequestId,
    ) -> Result<RunSpec, Error> {
        let language = tool.handler.language;
        let code = normalize(&tool.handler.code, language)?;
        let action = if is_from_operator { ReviewAction::Note } else { caller.rules().review };
        let review = if action == ReviewAction::Note {
            Vec::new()
        } else {
            find_risks(language, &code).await?
        };
        if let Some(finding) = review.first().filter(|_| action == ReviewAction::Refuse) {
            let detail = format!(
                "the policy refuses its handler, for the call {} on line {}",
                finding.call, finding.line
            );
            return Err(Error::Refused { rule: "exec.review", detail });
        }
        let level = tool.tier.filter(|_| review.is_empty()).or(Some(Level::High));
        let wanted =
            EnvironmentRequest { level, is_from_operator, ..EnvironmentRequest::default() };
        let environment = self.services.pool.resolve(&caller.rules(), language, &wanted)?;
        Ok(RunSpec {
            caller: caller.clone(),
            timeout: environment.timeout(tool.timeout_s)?,
            network: self.network_rules(
                caller,
                &environment,
                tool.network.clone(),
                &tool.secrets,
                Vec::new(),
            )?,
            scopes: RunScopes::new(scopes::stack(Scopes::default(), &caller.rules(), Vec::new())?),
            secrets: tool.secrets.clone(),
            tool: Some(ToolCall {
                name: tool.name.clone(),
                keeps_payloads: tool.audit == ToolAudit::Arguments,
            }),
            min_isolation: None,
            stdin: String::new(),
            kernel: None,
            session: None,
            files: Vec::new(),
            granted_tools: Vec::new(),
            page_use: PageUse::Unused,
            original: None,
            wait: Duration::ZERO,
            environment,
            code,
            review,
            request_id,
        })
    }
}

#[async_trait]
impl ToolCaller for Runs {
    async fn call(
        &self,
        from: &RunSpec,
        name: &str,
        arguments: Value,
    ) -> Result<ToolResult, Error> {
        self.call_within(&from.scopes, &from.caller, name, arguments, RequestId::random()).await
    }
}
