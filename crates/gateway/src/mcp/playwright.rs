//! The tool `browser_run_code`, which calls a function with Playwright's `page`.

use glovebox_api::code::{Language, NewRun, Run};
use glovebox_api::page::{Action, Step, TabAction, quote};
use glovebox_api::{Acted, Error, FilePath, RequestId, Steps, plain_text};
use glovebox_platform::access::{AuthorizedSession, KeyHolder};
use glovebox_service::Service;
use rmcp::model::ContentBlock;
use serde_json::json;
use tokio::io::AsyncReadExt;

use super::arguments::PlaywrightCall;
use super::code;

/// A file may have as much code as a request.
const MAX_CODE_BYTES: u64 = 1 << 20;

/// Returns the run that calls the function. Its last expression is the function's result as JSON.
pub async fn request(
    service: &Service,
    session: &AuthorizedSession,
    call: PlaywrightCall,
    request_id: RequestId,
) -> Result<NewRun, Error> {
    let function = match (call.filename, call.code) {
        (Some(name), None) => read(service, session, &name, request_id).await?,
        (None, Some(code)) => code,
        _ => return Err(Error::Invalid("give either code or filename".into())),
    };
    let function = function.trim_end().trim_end_matches(';');
    Ok(NewRun {
        language: Some(Language::Javascript),
        code: format!(
            r#"require("playwright.cjs").callWithPage(({function}
), page)"#
        ),
        timeout_s: call.timeout_s,
        needs_page: true,
        ..NewRun::default()
    })
}

/// Runs the request, and reports its result and what has changed on the page.
pub async fn run(
    service: &Service,
    caller: &KeyHolder,
    session: &AuthorizedSession,
    request: NewRun,
    request_id: RequestId,
) -> Result<Vec<ContentBlock>, Error> {
    let run = code::finish(service, caller, request, request_id.clone()).await?;
    let report = describe(&run);
    let page = match Box::pin(observe(service, session, request_id)).await {
        Ok(outcome) => plain_text::outcome(&json!(outcome)),
        // The code has run, and must not be tried again for this.
        Err(error) => format!("- [{error}]"),
    };
    let text = [report, vec![page]].concat().join("\n");
    match run.outcome.success {
        true => Ok(vec![ContentBlock::text(text)]),
        false => Err(glovebox_api::page::Error::Script(text).into()),
    }
}

/// Returns what has changed on the page, and the tabs if there are several.
async fn observe(
    service: &Service,
    session: &AuthorizedSession,
    request_id: RequestId,
) -> Result<Acted, Error> {
    let wait = Action::Wait { time_ms: Some(0), text: None, text_gone: None, url: None };
    let list_tabs = Action::Tabs { action: TabAction::List, index: None, url: None };
    let step = |action| Step { action, timeout_ms: None, max_tokens: None };
    let steps = Steps::List(vec![step(wait), step(list_tabs)]);
    let mut acted = service.browsing.act(session, steps, request_id).await?;
    acted.page.tabs.take_if(|tabs| tabs.len() == 1);
    acted.page.results = None;
    acted.page.failed_index = None;
    Ok(acted)
}

/// What the code has printed may come from the page, so it is quoted.
fn describe(run: &Run) -> Vec<String> {
    let streams = [("stdout", &run.stdout), ("stderr", &run.stderr)];
    let printed = streams.into_iter().filter(|(_, text)| !text.is_empty());
    let mut lines: Vec<_> = printed.map(|(name, text)| code::section(name, &quote(text))).collect();
    let result = run.results.first().and_then(|result| result.get("text/plain")?.as_str());
    lines.extend(result.map(|json| code::section("result", json)));
    lines.extend(code::describe_outcome(run));
    lines
}

async fn read(
    service: &Service,
    session: &AuthorizedSession,
    name: &str,
    request_id: RequestId,
) -> Result<String, Error> {
    let mut file = service.files.read(session, &FilePath::parse(name)?, request_id).await?;
    if file.size > MAX_CODE_BYTES {
        return Err(Error::Invalid("filename: the file is over 1 MiB".into()));
    }
    let mut code = String::new();
    let read = file.bytes.read_to_string(&mut code).await;
    read.map_err(|error| Error::Invalid(format!("filename: {error}")))?;
    Ok(code)
}
