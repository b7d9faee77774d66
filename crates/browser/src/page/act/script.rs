//! Implements the action that runs an agent's own JavaScript, in the page's own world.

use glovebox_api::page::{Error, quote};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::page::tabs::AttachedTab;
use crate::page::{PagesGuard, logs};

const GROUP: &str = "glovebox-evaluate";

/// The longest result, as JSON.
const MAX_RESULT: usize = 1 << 20;

/// This script calls its argument if that is a function, and returns the result as JSON.
const FINISH: &str = include_str!("../../../scripts/finish.js");

impl PagesGuard<'_> {
    pub(super) async fn evaluate(
        &mut self,
        tab: &AttachedTab,
        expression: &str,
        name: Option<&str>,
        deadline: Instant,
    ) -> Result<Value, Error> {
        let (session, subject) = match name {
            Some(name) => self.subject(name).await?,
            None => (tab.session.clone(), Value::Null),
        };
        let outcome = timeout_at(deadline, self.run(&session, expression, subject)).await;
        self.pages
            .cdp
            .notify(&session, "Runtime.releaseObjectGroup", json!({"objectGroup": GROUP}))
            .await;
        let Ok(outcome) = outcome else {
            self.recover(tab).await?;
            return Err(Error::Timeout("the script did not finish in time".into()));
        };
        match outcome {
            // The script has left the page, and its value with it. CDP has no code for this, only its text.
            Err(error) if error.is_refusal() && error.to_string().contains("navigated") => {
                Ok(Value::Null)
            }
            Ok(Value::String(json)) if json.len() <= MAX_RESULT => {
                crate::json::parse(&mut json.into_bytes())
                    .map_err(|_| Error::Invalid("the result is nested too deeply".into()))
            }
            Ok(Value::Null) => Ok(Value::Null),
            Ok(_) => {
                Err(Error::Invalid("the result is over the limit of 1 MiB; return less".into()))
            }
            Err(error) => Err(error),
        }
    }

    /// Returns an element, as the page's own scripts see it.
    async fn subject(&mut self, name: &str) -> Result<(String, Value), Error> {
        let element = self.element(name).await?;
        // The query follows the ref to the element's successor, if it has been rendered again.
        let _ = self.query(&element, "facts", Value::Null).await?;
        let Ok(Some(node)) = self.node(&element.document, "element", element.number).await else {
            return Err(element.stale());
        };
        let params = json!({"backendNodeId": node["backendNodeId"], "objectGroup": GROUP});
        let resolved = self.call(&element.document.session, "DOM.resolveNode", params).await?;
        Ok((element.document.session.clone(), resolved["object"]["objectId"].clone()))
    }

    /// A script cannot begin with a function that has no name, so that is read as an expression.
    async fn evaluate_source(&self, session: &str, source: &str) -> Result<Value, Error> {
        let evaluate = |expression: String| {
            let params = json!({"expression": expression, "objectGroup": GROUP, "replMode": true, "userGesture": true});
            self.call(session, "Runtime.evaluate", params)
        };
        let is_code = |line: &&str| !line.is_empty() && !line.starts_with("//");
        let first_line = source.lines().map(str::trim).find(is_code).unwrap_or_default();
        let after_keyword =
            first_line.trim_start_matches("async").trim_start().strip_prefix("function");
        if after_keyword.is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '('])) {
            let answer = evaluate(in_brackets(source)).await?;
            // Declarations that are followed by statements are a script after all.
            if answer["exceptionDetails"]["exception"]["className"] != "SyntaxError" {
                return Ok(answer);
            }
        }
        evaluate(source.into()).await
    }

    async fn run(&self, session: &str, expression: &str, subject: Value) -> Result<Value, Error> {
        let value = if subject.is_null() {
            self.evaluate_source(session, expression).await?
        } else {
            let declaration =
                format!("function (element) {{ return {} }}", in_brackets(expression));
            let params = json!({"objectId": subject, "functionDeclaration": declaration, "arguments": [{"objectId": subject}]});
            self.call(session, "Runtime.callFunctionOn", params).await?
        };
        let value = succeeded(value)?;
        if value["objectId"].is_null() {
            let plain = value.get("value").or(value.get("unserializableValue"));
            return Ok(plain.map_or(Value::Null, |plain| plain.to_string().into()));
        }
        let element = if subject.is_null() { json!({}) } else { json!({"objectId": subject}) };
        let params = json!({
            "objectId": value["objectId"],
            "functionDeclaration": FINISH.replace("export default ", ""),
            "arguments": [element, {"value": MAX_RESULT}],
            "awaitPromise": true,
            "userGesture": true,
        });
        Ok(succeeded(self.call(session, "Runtime.callFunctionOn", params).await?)?["value"].clone())
    }
}

fn in_brackets(expression: &str) -> String {
    format!("(\n{}\n)", expression.trim_end().trim_end_matches(';'))
}

fn succeeded(mut answer: Value) -> Result<Value, Error> {
    match answer.get("exceptionDetails") {
        Some(thrown) => Err(Error::Script(quote(&logs::show(&thrown["exception"])))),
        None => Ok(answer.get_mut("result").map(Value::take).unwrap_or_default()),
    }
}
