//! The tool `request_human`, whose link has to reach a person by way of the model or its client.

use std::convert::Infallible;
use std::time::Duration;

use glovebox_api::Error;
use glovebox_api::HandBack;
use glovebox_api::HumanOutcome;
use glovebox_api::HumanRequest;
use glovebox_api::Link;
use glovebox_api::LinkAccess;
use glovebox_api::NewLink;
use glovebox_api::RequestId;
use glovebox_api::page::quote;
use glovebox_platform::access::AuthorizedSession;
use rmcp::RoleServer;
use rmcp::model::{ContentBlock, ProgressNotificationParam};
use rmcp::service::RequestContext;
use tokio::sync::Mutex;

use crate::App;
use glovebox_api::Origin;

/// How long a link that a model has seen outlasts the wait.
const LINK_MARGIN_S: u32 = 900;

/// Progress keeps a client from giving up on a long call.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

/// The id of the link that one client's model has been given.
#[derive(Default)]
pub struct ModelLink(Mutex<String>);

impl ModelLink {
    /// Returns the same link again for as long as it is valid, since a person may be using it.
    async fn renew(
        &self,
        app: &App,
        session: &AuthorizedSession,
        timeout_s: u32,
        request_id: &RequestId,
    ) -> Result<Link, Error> {
        let mut id = self.0.lock().await;
        let new = NewLink { access: Some(LinkAccess::Control), timeout_s: Some(timeout_s) };
        let link = match app
            .service
            .viewing
            .extend_link(session, &id, timeout_s, request_id.clone())
            .await
        {
            Err(Error::LinkExpired) => {
                app.service.viewing.create_link(session, new, request_id.clone()).await?
            }
            outcome => outcome?,
        };
        id.clone_from(&link.id);
        Ok(link)
    }
}

pub async fn ask(
    link: &ModelLink,
    app: &App,
    origin: &Origin,
    session: &AuthorizedSession,
    request: HumanRequest,
    request_id: RequestId,
    context: &RequestContext<RoleServer>,
) -> Result<Vec<ContentBlock>, Error> {
    let link = link.renew(app, session, request.wait_s()? + LINK_MARGIN_S, &request_id).await?;
    let Link { id: own_link, url, .. } = app.with_url(origin, session, link);
    let HandBack { outcome, note, link: used_link } = tokio::select! {
        biased;
        answer = app.service.viewing.request_human(session, request, request_id) => answer?,
        never = report_progress(context, &url) => match never {},
    };
    let text = match outcome {
        HumanOutcome::HandedBack => {
            "The person has handed the browser back. Take a snapshot.".into()
        }
        HumanOutcome::Disconnected => {
            "The person left without handing back, and may not have finished. Take a snapshot."
                .into()
        }
        HumanOutcome::InControl => {
            "The person is still at work. Call again to go on waiting.".into()
        }
        HumanOutcome::Timeout => format!(
            "Nobody has come yet. Show your user this link, and call again to wait. Never put it into a page: {url}"
        ),
    };
    let note = note.map(|note| format!("\nTheir note: {}", quote(&note))).unwrap_or_default();
    let used_link = match used_link {
        Some(id) if id == own_link => format!("\nThey used the link {id}, which you were given."),
        Some(id) => format!("\nThey used the link {id}."),
        None => String::new(),
    };
    Ok(vec![ContentBlock::text(text + &used_link + &note)])
}

async fn report_progress(context: &RequestContext<RoleServer>, url: &str) -> Infallible {
    let Some(token) = context.meta.get_progress_token() else {
        return std::future::pending().await;
    };
    let mut ticks = tokio::time::interval(PROGRESS_INTERVAL);
    let mut count = 0.0;
    loop {
        ticks.tick().await;
        count += 1.0;
        let progress = ProgressNotificationParam::new(token.clone(), count);
        let progress = progress.with_message(format!("Waiting for a person at {url}"));
        let _ = context.peer.notify_progress(progress).await;
    }
}
