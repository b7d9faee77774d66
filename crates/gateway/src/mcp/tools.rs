//! Carries out a tool's call, and words the answer for a model.

use glovebox_api::page::{Node, quote};
use glovebox_api::{Error, RequestId, Steps, plain_text};
use glovebox_platform::access::AuthorizedSession;
use glovebox_service::Service;
use rmcp::model::ContentBlock;
use serde_json::json;

use super::arguments::{Call, RequestCall};
use super::files::Files;
use super::{logs, pictures};

pub async fn run(
    service: &Service,
    session: &AuthorizedSession,
    call: Call,
    request_id: RequestId,
) -> Result<Vec<ContentBlock>, Error> {
    let browsing = &service.browsing;
    let files = Files { service, session, request_id: &request_id };
    let text = match call {
        Call::Act(step) => plain_text::outcome(&json!(
            Box::pin(browsing.act(session, Steps::One(step), request_id.clone())).await?
        )),
        Call::Snapshot { query, filename } => {
            let snapshot = browsing.snapshot(session, query, request_id.clone()).await?;
            let text = plain_text::snapshot(&json!(snapshot))
                + &snapshot.nodes.as_deref().map(boxes).unwrap_or_default();
            match filename {
                Some(name) => files.save(&name, text.as_bytes()).await?,
                None => text,
            }
        }
        Call::Screenshot { mut query, in_css_pixels, filename } => {
            if in_css_pixels {
                let settings = service.sessions.get(session).await?.spec.settings;
                query.scale = settings.device_scale.map(f64::recip);
            }
            let fitted = browsing.fitted_screenshot(session, &query, request_id.clone()).await?;
            let mut content = pictures::describe(&fitted, &query);
            if let Some(name) = filename {
                // A file is not for a model, and keeps its full size.
                let picture = browsing.screenshot(session, &query, request_id.clone()).await?;
                content.push(ContentBlock::text(files.save(&name, &picture).await?));
            }
            return Ok(content);
        }
        Call::Pdf { filename } => {
            let document = browsing.pdf(session, request_id.clone()).await?;
            files.save(filename.as_deref().unwrap_or("page.pdf"), &document).await?
        }
        Call::Document { query, as_picture: true } => {
            let picture =
                Box::pin(service.documents.picture(session, &query, request_id.clone())).await?;
            return Ok(vec![pictures::image(&picture, "image/png")]);
        }
        Call::Document { query, as_picture: false } => {
            Box::pin(files.read_document(&query)).await?
        }
        Call::Console(filter) => {
            logs::console(browsing.console(session, request_id.clone()).await?, filter)?
        }
        Call::Requests(filter) => {
            logs::requests(browsing.requests(session, request_id.clone()).await?, filter)?
        }
        Call::Request(RequestCall { index, part, filename }) => {
            let exchange = browsing.exchange(session, index, request_id.clone()).await?;
            match filename {
                Some(name) => {
                    files.save(&name, logs::exchange_as_file(&exchange, part)?.as_bytes()).await?
                }
                None => logs::exchange(&exchange, part),
            }
        }
        Call::Har { filename } => {
            let archive = browsing.har(session, request_id.clone()).await?.to_string();
            files.save(filename.as_deref().unwrap_or("session.har"), archive.as_bytes()).await?
        }
        Call::Files(call) => Box::pin(files.call(call)).await?,
        Call::Checkpoint => {
            let taken = Box::pin(service.checkpoints.create(
                session,
                Default::default(),
                request_id.clone(),
            ))
            .await?;
            let left_out = taken.left_out.iter().map(|what| format!("\nLeft out: {}", quote(what)));
            format!("Saved the checkpoint {}.{}", taken.id, left_out.collect::<String>())
        }
        Call::Rollback(id) => {
            Box::pin(service.checkpoints.roll_back(session, id, request_id.clone())).await?;
            plain_text::snapshot(&json!(
                browsing.snapshot(session, Default::default(), request_id.clone()).await?
            ))
        }
        Call::Close | Call::Human(_) | Call::Code(_) | Call::Playwright(_) => String::new(),
    };
    Ok(vec![ContentBlock::text(text)])
}

fn boxes(nodes: &[Node]) -> String {
    let line = |node: &Node| {
        node.reference
            .as_ref()
            .zip(node.bounds)
            .map(|(name, b)| format!("\n{name} {},{},{},{}", b.x, b.y, b.width, b.height))
    };
    format!("\nBoxes (x,y,width,height):{}", nodes.iter().filter_map(line).collect::<String>())
}
