//! One MCP client, and the session that starts with its first call and ends with it.

use std::borrow::Cow;
use std::sync::LazyLock;

use axum::http::request::Parts;
use glovebox_service::model::EndReason;
use glovebox_service::{AuthorizedSession, Error, Expected, Leash, RequestId};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig,
    Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::Mutex;

use super::arguments::{self, Call};
use super::{Caller, code, human, tools};
use crate::App;

static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("tools.json")).expect("a test lists the tools")
});

pub struct Handler {
    app: App,
    /// `None` over HTTP, where each request brings its own key.
    caller: Option<Caller>,
    link: human::ModelLink,
    session: Mutex<Option<(AuthorizedSession, Leash)>>,
    /// Until it has a browser, its node counts on its wanting one.
    expected: std::sync::Mutex<Option<Expected>>,
}

impl Handler {
    pub(super) fn new(app: App, caller: Option<Caller>) -> Self {
        let expected = Some(app.service.expect_session()).into();
        Self { app, caller, link: Default::default(), session: Mutex::default(), expected }
    }

    fn caller<'a>(
        &'a self,
        context: &'a RequestContext<RoleServer>,
    ) -> Result<&'a Caller, ErrorData> {
        let of_request = || context.extensions.get::<Parts>()?.extensions.get();
        let unknown = || ErrorData::invalid_request(Error::Unauthorized.to_string(), None);
        self.caller.as_ref().or_else(of_request).ok_or_else(unknown)
    }

    /// Calls take turns, in the order that the model made them.
    async fn call(
        &self,
        Caller { who, origin, options }: &Caller,
        call: Call,
        request_id: RequestId,
        context: &RequestContext<RoleServer>,
    ) -> Result<Vec<ContentBlock>, Error> {
        let (service, mut held) = (&self.app.service, self.session.lock().await);
        if matches!(call, Call::Close) {
            if let Some((session, _leash)) = held.take() {
                service.end(&session, request_id).await?;
            }
            return Ok(vec![ContentBlock::text("The browser is closed.")]);
        }
        let mut lost: Option<EndReason> = None;
        if let Some((session, _)) = &*held {
            lost = service.session(session).await?.end_reason;
        }
        let (session, _) = match held.take().filter(|_| lost.is_none()) {
            Some(running) => held.insert(running),
            None => {
                let wanted = options.session.clone();
                held.insert(service.create_leashed(who, "mcp", wanted, request_id.clone()).await?)
            }
        };
        drop(self.expected.lock().map(|mut expected| expected.take()));
        let notice =
            lost.map(|why| format!("The last browser ended ({why}), so this is a new one."));
        let outcome = match call {
            Call::Human(request) => {
                human::ask(&self.link, &self.app, origin, session, request, request_id, context)
                    .await
            }
            Call::Code(run) => {
                let run =
                    service.within_session(session, options.session.min_isolation, *run).await?;
                code::run(service, who, run, request_id).await
            }
            call => Box::pin(tools::run(service, session, call, request_id)).await,
        };
        match (outcome, notice) {
            (Ok(content), notice) => {
                Ok(notice.map(ContentBlock::text).into_iter().chain(content).collect())
            }
            (Err(error), Some(notice)) => Err(Error::Invalid(format!("{notice} {error}"))),
            (Err(error), None) => Err(error),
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
        let registered = self.app.service.tools(&self.caller(&context)?.who).into_iter().flatten();
        let registered =
            registered.map(|tool| Tool::new(tool.name, tool.description, tool.input_schema));
        Ok(ListToolsResult::with_all_items(TOOLS.iter().cloned().chain(registered).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (service, caller, request_id) =
            (&self.app.service, self.caller(&context)?, RequestId::random());
        let (name, given) = (request.name, request.arguments.unwrap_or_default());
        let own = TOOLS.iter().find(|tool| tool.name == name);
        if own.is_none() && service.tool(&caller.who, &name).is_err() {
            return Err(ErrorData::invalid_params("there is no such tool", None));
        }
        let sender = caller.who.clone().into();
        let outcome = async {
            // Over HTTP, the request itself has been counted.
            self.caller.iter().try_for_each(|_| service.admit(&sender))?;
            let Some(tool) = own else {
                return code::call_tool(
                    service,
                    &caller.who,
                    &name,
                    given.into(),
                    request_id.clone(),
                )
                .await;
            };
            let call = arguments::read(tool, given).map_err(Error::Invalid)?;
            Box::pin(self.call(caller, call, request_id.clone(), &context)).await
        };
        let outcome = context
            .ct
            .run_until_cancelled(outcome)
            .await
            .unwrap_or(Err(Error::Invalid("it was cancelled".into())));
        let code = outcome.as_ref().err().map(Error::code);
        if let Some(rule) = outcome.as_ref().err().and_then(Error::rule) {
            service.refused(&sender, rule, &format!("MCP {name}"), None, &request_id);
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
