//! The use cases of the tool registry.

use glovebox_exec::Mode;
use glovebox_exec::tools::{Audit, Declaration, Tool};
use glovebox_policy::review::{Language, Response};
use glovebox_policy::tiers::Level;
use serde_json::{Value, json};

use super::Service;
use super::code::{plain, reviewed};
use crate::audit::sha256;
use crate::code::{Call, Order, Wishes};
use crate::model::code::{Called, ErrorType, Run};
use crate::model::security::KeyScope;
use crate::{Error, KeyHolder, RequestId};

impl Service {
    /// The tools, by name.
    pub fn tools(&self, who: &KeyHolder) -> Result<Vec<Declaration>, Error> {
        Ok(self.0.workshop.tools.list(readers_tenant(who)?))
    }

    /// One tool.
    pub fn tool(&self, who: &KeyHolder, name: &str) -> Result<Declaration, Error> {
        Ok(self.0.workshop.tools.get(readers_tenant(who)?, name)?.0.declaration.clone())
    }

    /// Declares a tool, instead of any of that name, if it could be called.
    pub async fn put_tool(
        &self,
        who: &KeyHolder,
        declaration: Declaration,
        request_id: RequestId,
    ) -> Result<(), Error> {
        let tenant = who.tenant_for(KeyScope::Tools)?;
        let tool = tokio::task::spawn_blocking(|| Tool::new(declaration))
            .await
            .map_err(Error::internal)?;
        let tool = tool.map_err(Error::Invalid)?;
        let Order { code, secrets, .. } =
            self.order_for(who, &tool.declaration, false, request_id.clone()).await?;
        let fields = json!({"tool": tool.declaration.name, "payload_sha256": sha256(code), "secrets": secrets});
        let record =
            who.key.scribe(&self.0.audit, json!({})).draft("tool_declared", &request_id, fields);
        record.payload(Some(json!(tool.declaration))).require().await?;
        self.0.workshop.tools.put(tenant, tool).await?;
        self.0.spread_change().await;
        Ok(())
    }

    /// Deletes a tool, if there is one.
    pub async fn remove_tool(
        &self,
        who: &KeyHolder,
        name: &str,
        request_id: RequestId,
    ) -> Result<(), Error> {
        let (tenant, tools) = (who.tenant_for(KeyScope::Tools)?, &self.0.workshop.tools);
        if let Ok((_, false)) = tools.get(tenant, name) {
            let scribe = who.key.scribe(&self.0.audit, json!({"tool": name}));
            scribe.draft("tool_deleted", &request_id, json!({})).require().await?;
        }
        tools.remove(tenant, name).await?;
        self.0.spread_change().await;
        Ok(())
    }

    /// Checks the arguments, and runs a tool's handler in its tier.
    pub async fn call_tool(
        &self,
        who: &KeyHolder,
        name: &str,
        arguments: Value,
        request_id: RequestId,
    ) -> Result<Called, Error> {
        let (tool, is_operators) =
            self.0.workshop.tools.get(who.tenant_for(KeyScope::Exec)?, name)?;
        let order =
            self.order_for(who, &tool.declaration, is_operators, request_id.clone()).await?;
        let language = tool.declaration.handler.language;
        let check = move || tool.check(&arguments).map(|()| arguments.to_string());
        let stdin = tokio::task::spawn_blocking(check)
            .await
            .map_err(Error::internal)?
            .map_err(Error::Invalid)?;

        let mut run = self.begin(Order { stdin, ..order }).await?.finish().await;
        let result = match language {
            _ if !run.outcome.success => Some(Value::Null),
            Language::Bash => glovebox_exec::numbers::from_str(&run.stdout).ok(),
            _ if run.cut.results > 0 => None,
            _ => run.results.pop().and_then(|mut last| last.remove("application/json")),
        };
        if result.is_none() {
            (run.outcome.success, run.outcome.error_type) =
                (false, Some(ErrorType::ExecutionError));
            run.outcome.detail = Some("its handler gave no JSON, or too much".into());
        }
        let success = run.outcome.success;
        tracing::info!(%request_id, tool = name, run = run.id, success, "tool called");
        Ok(Called { result: result.unwrap_or_default(), run })
    }

    async fn order_for(
        &self,
        who: &KeyHolder,
        tool: &Declaration,
        is_operators: bool,
        request_id: RequestId,
    ) -> Result<Order, Error> {
        let code = plain(&tool.handler.code, tool.handler.language)?;
        let response = if is_operators { Response::Note } else { who.rules().review };
        let review = if response == Response::Note {
            Vec::new()
        } else {
            reviewed(tool.handler.language, &code).await?
        };
        if let (Some(found), Response::Refuse) = (review.first(), response) {
            let detail = format!(
                "the policy refuses its handler, for the call {} on line {}",
                found.call, found.line
            );
            return Err(Error::Refused { rule: "exec.review", detail });
        }
        let level = tool.tier.filter(|_| review.is_empty()).or(Some(Level::High));
        let wishes = Wishes { level, is_operators, ..Wishes::default() };
        let terms = self.0.workshop.terms(&who.rules(), tool.handler.language, &wishes)?;
        let (stdin, kernel, session, files, tools, patience) = Default::default();
        Ok(Order {
            who: who.clone(),
            mode: Mode::Tool,
            code,
            timeout: terms.timeout(tool.timeout_s)?,
            network: self.network_for(who, &terms, tool.network.clone(), &tool.secrets)?,
            secrets: tool.secrets.clone(),
            call: Some(Call { tool: tool.name.clone(), is_kept: tool.audit == Audit::Arguments }),
            precedent: None,
            terms,
            stdin,
            review,
            kernel,
            session,
            files,
            tools,
            patience,
            request_id,
        })
    }
}

impl Called {
    /// Why the call failed, if it did.
    pub fn failure(&self) -> Option<String> {
        let Run { outcome, error, .. } = &self.run;
        let thrown = error.as_ref().map(|error| format!("{}: {:.2000}", error.name, error.value));
        let words: Vec<_> =
            [outcome.detail.clone(), outcome.rule.clone(), thrown].into_iter().flatten().collect();
        (!outcome.success).then(|| words.join("; "))
    }
}

/// Whoever may call tools, or declare them, may read them.
fn readers_tenant(who: &KeyHolder) -> Result<&str, Error> {
    who.tenant_for(KeyScope::Tools).or(who.tenant_for(KeyScope::Exec))
}
