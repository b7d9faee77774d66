//! Answers one MCP client's requests.

use std::borrow::Cow;
use std::sync::LazyLock;

use axum::http::request::Parts;
use glovebox_api::Error;
use glovebox_api::RequestId;
use glovebox_platform::access::Caller;
use glovebox_sessions::{ClientSession, CurrentSession};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig,
    Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::Mutex;

use super::arguments::{self, Call};
use super::{McpClient, code, human, tools};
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

    /// Carries out a call of one of the browser's tools.
    async fn call(
        &self,
        McpClient { caller, origin, options }: &McpClient,
        call: Call,
        request_id: RequestId,
        context: &RequestContext<RoleServer>,
    ) -> Result<Vec<ContentBlock>, Error> {
        let service = &self.app.service;
        let mut turn = self.session.lock().await;
        if matches!(call, Call::Close) {
            turn.close(request_id).await?;
            return Ok(vec![ContentBlock::text("The browser is closed.")]);
        }
        let CurrentSession { session, replaces } =
            turn.get(caller, &options.session, &request_id).await?;
        let outcome = match call {
            Call::Human(request) => {
                human::ask(&self.link, &self.app, origin, &session, request, request_id, context)
                    .await
            }
            Call::Code(run) => {
                let spec = service.sessions.get(&session).await?.spec;
                let run = service.runs.within_session(
                    &session,
                    spec,
                    options.session.min_isolation,
                    *run,
                );
                code::run(service, caller, run, request_id).await
            }
            call => Box::pin(tools::run(service, &session, call, request_id)).await,
        };
        let Some(reason) = replaces else { return outcome };
        let notice = format!("The last browser ended ({reason}), so this is a new one.");
        match outcome {
            Ok(content) => Ok([ContentBlock::text(notice)].into_iter().chain(content).collect()),
            Err(error) => Err(Error::Invalid(format!("{notice} {error}"))),
        }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("glovebox", env!("CARGO_PKG_VERSION")))
            .with_instructions(include_str!("instructions.txt").trim())
    }

    /// Later versions have no sessions, and a browser must belong to one client.
    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        use ProtocolVersion as Version;
        vec![
            Version::V_2024_11_05,
            Version::V_2025_03_26,
            Version::V_2025_06_18,
            Version::V_2025_11_25,
        ]
        .into()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let registered =
            self.app.service.tools.list(&self.client(&context)?.caller).into_iter().flatten();
        let registered =
            registered.map(|tool| Tool::new(tool.name, tool.description, tool.input_schema));
        Ok(ListToolsResult::with_all_items(TOOLS.iter().cloned().chain(registered).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let service = &self.app.service;
        let client = self.client(&context)?;
        let request_id = RequestId::random();
        let name = request.name;
        let given = request.arguments.unwrap_or_default();
        let own = TOOLS.iter().find(|tool| tool.name == name);
        if own.is_none() && service.tools.get(&client.caller, &name).is_err() {
            return Err(ErrorData::invalid_params("there is no such tool", None));
        }
        let sender = Caller::from(client.caller.clone());
        let outcome = async {
            // Over HTTP, the request itself has been counted.
            if self.client.is_some() {
                sender.admit()?;
            }
            let Some(tool) = own else {
                return code::call_tool(
                    service,
                    &client.caller,
                    &name,
                    given.into(),
                    request_id.clone(),
                )
                .await;
            };
            let call = arguments::read(tool, given).map_err(Error::Invalid)?;
            Box::pin(self.call(client, call, request_id.clone(), &context)).await
        };
        let outcome = context
            .ct
            .run_until_cancelled(outcome)
            .await
            .unwrap_or(Err(Error::Invalid("it was cancelled".into())));
        let code = outcome.as_ref().err().map(Error::code);
        if let Some(rule) = outcome.as_ref().err().and_then(Error::rule) {
            sender.record_refusal(rule, &format!("MCP {name}"), None, &request_id);
        }
        tracing::info!(%request_id, tool = %name, code, "answered");
        Ok(match outcome {
            Ok(content) => CallToolResult::success(content),
            Err(error) => {
                if let Error::Internal(cause) = &error {
                    tracing::error!(%request_id, %cause, "a request failed");
                }
                CallToolResult::error(vec![ContentBlock::text(format!(
                    "{}: {error}",
                    error.code()
                ))])
            }
        }
        .into())
    }
}
