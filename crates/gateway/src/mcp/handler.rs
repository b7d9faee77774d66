//! Answers one MCP client's requests.

use std::sync::{Arc, LazyLock};

use axum::http::request::Parts;
use glovebox_api::code::NewRun;
use glovebox_api::{Error, RequestId};
use glovebox_platform::access::AuthorizedSession;
use glovebox_sessions::ClientSession;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;

use super::approvals::Elicitor;
use super::arguments::{self, Call};
use super::browser::{Choice, Chosen};
use super::{McpClient, SESSION_ID, SESSION_META, code, human, message, playwright, tools};
use crate::App;

static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("tools.json")).expect("a test lists the tools")
});

pub struct Handler {
    app: App,
    /// The client of a WebSocket. Over HTTP there is none, because each request brings its own key.
    client: Option<McpClient>,
    link: human::ModelLink,
    /// The session is locked during a call, so that calls run in the order that the model made them.
    session: Mutex<ClientSession>,
}

impl Handler {
    pub(super) fn new(app: App, client: Option<McpClient>) -> Self {
        let session = ClientSession::new(app.service.sessions.clone(), "mcp").into();
        Self { app, client, link: Default::default(), session }
    }

    fn client<'a>(
        &'a self,
        context: &'a RequestContext<RoleServer>,
    ) -> Result<&'a McpClient, ErrorData> {
        let of_request = || context.extensions.get::<Parts>()?.extensions.get();
        let unknown = || ErrorData::invalid_request(Error::Unauthorized.to_string(), None);
        self.client.as_ref().or_else(of_request).ok_or_else(unknown)
    }

    /// Returns whether the client's calls must name their session, because nothing else ties them
    /// together. That is so over HTTP in the protocol's versions that have no sessions.
    fn names_sessions(client: &McpClient, context: &RequestContext<RoleServer>) -> bool {
        let request = context.extensions.get::<Parts>();
        client.options.attached.is_none()
            && request.is_some_and(|parts| message::client_id(&parts.headers).is_none())
    }

    /// Carries out a call of one of the browser's tools, and notes its session in `used`.
    async fn call_own_tool(
        &self,
        tool: &Tool,
        mut given: Map<String, Value>,
        request: &CallContext<'_>,
        used: &mut Option<String>,
    ) -> Result<Vec<ContentBlock>, Error> {
        let CallContext { client, request_id, context } = request;
        let sessions = &self.app.service.sessions;
        let mut turn = self.session.lock().await;
        let choice = match client.attached_session()? {
            Some(session) => Choice::Attached(session),
            None if Self::names_sessions(client, context) => {
                Choice::Named(arguments::take_session_id(&mut given).map_err(Error::Invalid)?)
            }
            None => Choice::Own(&mut turn),
        };
        let call = arguments::read(tool, given).map_err(Error::Invalid)?;
        if matches!(call, Call::Close) {
            let answer = choice.close(sessions, client, request_id.clone()).await?;
            return Ok(vec![ContentBlock::text(answer)]);
        }
        let Chosen { session, notice } = choice.open(sessions, client, &call, request_id).await?;
        *used = Some(session.id().into());
        let outcome = Box::pin(self.perform(call, &session, request)).await;
        let Some(notice) = notice else { return outcome };
        match outcome {
            Ok(content) => Ok([ContentBlock::text(notice)].into_iter().chain(content).collect()),
            Err(error) => Err(Error::Invalid(format!("{notice}\n{error}"))),
        }
    }

    async fn perform(
        &self,
        call: Call,
        session: &AuthorizedSession,
        CallContext { client, request_id, context }: &CallContext<'_>,
    ) -> Result<Vec<ContentBlock>, Error> {
        let service = &self.app.service;
        let request_id = request_id.clone();
        match call {
            Call::Human(request) => {
                let origin = &client.origin;
                human::ask(&self.link, &self.app, origin, session, request, request_id, context)
                    .await
            }
            Call::Code(run) => {
                let run = self.within_session(client, session, *run).await?;
                code::run(service, &client.key()?, run, request_id).await
            }
            Call::Playwright(call) => {
                let run = playwright::request(service, session, call, request_id.clone()).await?;
                let run = self.within_session(client, session, run).await?;
                playwright::run(service, &client.key()?, session, run, request_id).await
            }
            call => Box::pin(tools::run(service, session, call, request_id)).await,
        }
    }

    async fn within_session(
        &self,
        client: &McpClient,
        session: &AuthorizedSession,
        run: NewRun,
    ) -> Result<NewRun, Error> {
        let service = &self.app.service;
        let spec = service.sessions.get(session).await?.spec;
        Ok(service.runs.within_session(session, spec, client.options.session.min_isolation, run))
    }
}

/// Who has made a call, and how.
struct CallContext<'a> {
    client: &'a McpClient,
    request_id: RequestId,
    context: &'a RequestContext<RoleServer>,
}

fn with_session_argument(mut tool: Tool) -> Tool {
    let argument = json!({"type": "string", "description": "From the first browser_navigate"});
    Arc::make_mut(&mut tool.input_schema)["properties"][SESSION_ID] = argument;
    tool
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("glovebox", env!("CARGO_PKG_VERSION")))
            .with_instructions(include_str!("instructions.txt").trim())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let client = self.client(&context)?;
        let key = client.key().ok();
        // A session's token cannot run code.
        let own =
            TOOLS.iter().filter(|tool| key.is_some() || !tool.name.ends_with("run_code")).cloned();
        let mut tools: Vec<_> = match Self::names_sessions(client, &context) {
            true => own.map(with_session_argument).collect(),
            false => own.collect(),
        };
        let registered = key.iter().flat_map(|key| self.app.service.tools.list(key)).flatten();
        tools.extend(
            registered.map(|tool| Tool::new(tool.name, tool.description, tool.input_schema)),
        );
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let service = &self.app.service;
        let client = self.client(&context)?;
        let elicitor = client.key().ok().and_then(|key| Elicitor::new(service, key, &context));
        if let Some(state) = &request.request_state {
            let unasked = || ErrorData::invalid_params("this client was asked nothing", None);
            let responses = request.input_responses.unwrap_or_default();
            let resumed = elicitor.ok_or_else(unasked)?.resume(state, responses).await;
            return Ok(resumed.unwrap_or_else(|error| failure(&error).into()));
        }
        let request_id = RequestId::random();
        // Playwright MCP's name for the tool warns that its code has no sandbox.
        let name = match &*request.name {
            "browser_run_code_unsafe" => "browser_run_code".into(),
            _ => request.name,
        };
        let given = request.arguments.unwrap_or_default();
        let own = TOOLS.iter().find(|tool| tool.name == name);
        if own.is_none() && client.key().and_then(|key| service.tools.get(&key, &name)).is_err() {
            return Err(ErrorData::invalid_params("there is no such tool", None));
        }
        let mut used_session = None;
        let outcome = async {
            // Over HTTP, the request itself has been counted.
            if self.client.is_some() {
                client.caller.admit()?;
            }
            let request_id = request_id.clone();
            let Some(tool) = own else {
                return code::call_tool(service, &client.key()?, &name, given.into(), request_id)
                    .await;
            };
            let request = CallContext { client, request_id, context: &context };
            Box::pin(self.call_own_tool(tool, given, &request, &mut used_session)).await
        };
        let outcome =
            context.ct.run_until_cancelled(outcome).await.unwrap_or_else(|| Err(cancelled()));
        let code = outcome.as_ref().err().map(Error::code);
        if let Some(rule) = outcome.as_ref().err().and_then(Error::rule) {
            client.caller.record_refusal(rule, &format!("MCP {name}"), None, &request_id);
        }
        tracing::info!(%request_id, tool = %name, code, "answered");
        let mut result = match outcome {
            Ok(content) => CallToolResult::success(content),
            Err(error) => {
                if let Error::Internal(cause) = &error {
                    tracing::error!(%request_id, %cause, "a request failed");
                }
                failure(&error)
            }
        };
        let Some(id) = used_session else { return Ok(result.into()) };
        result.meta.get_or_insert_default().insert(SESSION_META.into(), id.clone().into());
        let Some(elicitor) = elicitor else { return Ok(result.into()) };
        let asked = context.ct.run_until_cancelled(elicitor.ask(id, result)).await;
        Ok(asked.unwrap_or_else(|| Err(cancelled())).unwrap_or_else(|error| failure(&error).into()))
    }
}

fn failure(error: &Error) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(format!("{}: {error}", error.code()))])
}

fn cancelled() -> Error {
    Error::Invalid("it was cancelled".into())
}
