//! Asks an MCP client's user about the requests that wait for approval, through elicitation.
//!
//! The client shows the question to a person, and never to its model. Only a client whose key has the
//! scope `approve` is asked.

use glovebox_api::approvals::Approval;
use glovebox_api::page::{Action, Step};
use glovebox_api::{Error, RequestId, Steps, plain_text};
use glovebox_platform::access::KeyHolder;
use glovebox_service::Service;
use rmcp::RoleServer;
use rmcp::model::{
    CallToolResponse, CallToolResult, ContentBlock, ElicitRequest, ElicitRequestParams,
    InputRequest, InputRequiredResult, InputResponses, ProtocolVersion, ServerRequest,
};
use rmcp::service::{PeerRequestOptions, RequestContext};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A longer request does not fit in a client's dialog, and a person must see all of it.
const MAX_MESSAGE_BYTES: usize = 16 << 10;

/// The client of one call, whose user may approve requests.
pub struct Elicitor<'a> {
    service: &'a Service,
    caller: KeyHolder,
    context: &'a RequestContext<RoleServer>,
}

/// What a call has come to before its questions. A client without a connection brings it back.
#[derive(Serialize, Deserialize)]
struct Progress {
    session_id: String,
    result: CallToolResult,
}

impl<'a> Elicitor<'a> {
    /// Returns `None` if the client cannot show a form.
    pub fn new(
        service: &'a Service,
        caller: KeyHolder,
        context: &'a RequestContext<RoleServer>,
    ) -> Option<Self> {
        let has_forms = context.client_capabilities()?.elicitation?.supports_form();
        has_forms.then_some(Self { service, caller, context })
    }

    /// Asks about a session's waiting requests, and adds what follows from the answers to `result`.
    pub async fn ask(
        &self,
        session_id: String,
        result: CallToolResult,
    ) -> Result<CallToolResponse, Error> {
        let waiting = self.waiting(&session_id);
        let questions: Vec<_> = waiting.iter().filter_map(question).collect();
        if questions.is_empty() {
            return Ok(result.into());
        }
        let progress = Progress { session_id, result };
        // From this version on a server sends no requests, and the client calls again with its answers.
        let version = self.context.protocol_version();
        if version.is_some_and(|version| version >= ProtocolVersion::V_2026_07_28) {
            let as_input = |Question { id, request }| (id, InputRequest::Elicitation(request));
            let requests = questions.into_iter().map(as_input).collect();
            let state = json!(progress).to_string();
            return Ok(InputRequiredResult::new(Some(requests), Some(state)).into());
        }
        for Question { id, request } in questions {
            if let Some(response) = self.elicit(&id, request).await {
                self.answer(&id, &response).await?;
            }
        }
        self.finish(progress).await
    }

    /// Finishes a call that has come again with the answers to its questions.
    pub async fn resume(
        &self,
        state: &str,
        responses: InputResponses,
    ) -> Result<CallToolResponse, Error> {
        let progress = serde_json::from_str(state)
            .map_err(|_| Error::Invalid("requestState is not one of this server's".into()))?;
        for (id, response) in &responses {
            self.answer(id, response).await?;
        }
        self.finish(progress).await
    }

    /// A key that may not approve sees none.
    fn waiting(&self, session_id: &str) -> Vec<Approval> {
        let mut all = self.service.approvals.list_local(&self.caller).unwrap_or_default();
        all.retain(|approval| approval.session_id.as_deref() == Some(session_id));
        all
    }

    /// Returns the user's response, unless the request stops waiting first.
    async fn elicit(&self, id: &str, request: ElicitRequest) -> Option<Value> {
        let request = ServerRequest::ElicitRequest(request);
        let sent =
            self.context.peer.send_cancellable_request(request, PeerRequestOptions::no_options());
        let mut handle = sent.await.ok()?;
        tokio::select! {
            response = &mut handle.rx => Some(json!(response.ok()?.ok()?)),
            () = self.service.approvals.ended(&self.caller, id) => {
                let _ = handle.cancel(Some("the request no longer waits".into())).await;
                None
            }
        }
    }

    /// Only a ticked box approves, because some clients accept a form without showing it.
    async fn answer(&self, id: &str, response: &Value) -> Result<(), Error> {
        let approve = match response["action"].as_str() {
            Some("accept") => response["content"]["approve"] == true,
            Some("decline") => false,
            _ => return Ok(()),
        };
        match self.service.approvals.answer(&self.caller, id, approve, RequestId::random()).await {
            // The request has ended meanwhile, and the model is told how.
            Err(Error::Unknown(_)) => Ok(()),
            outcome => outcome,
        }
    }

    /// Adds the page as it is once the answers have taken effect.
    async fn finish(&self, progress: Progress) -> Result<CallToolResponse, Error> {
        let Progress { session_id, mut result } = progress;
        if self.waiting(&session_id).is_empty() {
            let session = self.caller.session(&session_id)?;
            let action = Action::Wait { time_ms: Some(0), text: None, text_gone: None, url: None };
            let wait = Steps::One(Step { action, timeout_ms: None, max_tokens: None });
            let acted = Box::pin(self.service.browsing.act(&session, wait, RequestId::random()));
            let page = match acted.await {
                Ok(acted) => plain_text::outcome(&json!(acted)),
                Err(error) => error.to_string(),
            };
            result.content.push(ContentBlock::text(format!("Your user has answered.\n{page}")));
        }
        Ok(result.into())
    }
}

struct Question {
    /// The id of the approval.
    id: String,
    request: ElicitRequest,
}

fn question(approval: &Approval) -> Option<Question> {
    let message = format!("The browser wants to send this request.\n\n{approval}");
    if message.len() > MAX_MESSAGE_BYTES || approval.body_base64.is_some() {
        return None;
    }
    let approve = json!({"type": "boolean", "title": "Send this request", "default": false});
    let schema =
        json!({"type": "object", "properties": {"approve": approve}, "required": ["approve"]});
    let params = json!({"mode": "form", "message": message, "requestedSchema": schema});
    let params = ElicitRequestParams::deserialize(params).ok()?;
    Some(Question { id: approval.id.clone(), request: ElicitRequest::new(params) })
}
