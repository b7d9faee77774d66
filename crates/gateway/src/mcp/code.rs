//! The tool `run_code`, and the registry's tools.

use glovebox_api::Error;
use glovebox_api::RequestId;
use glovebox_api::code::{NewRun, Run};
use glovebox_api::page::quote;
use glovebox_platform::access::KeyHolder;
use glovebox_service::Service;
use rmcp::model::ContentBlock;
use serde_json::Value;

/// The most characters of one stream or result, and the most results, that go to a model.
const MAX_TEXT: usize = 16_000;
const MAX_RESULTS: usize = 10;

pub async fn run(
    service: &Service,
    caller: &KeyHolder,
    request: NewRun,
    request_id: RequestId,
) -> Result<Vec<ContentBlock>, Error> {
    let run = finish(service, caller, request, request_id).await?;
    let Run { stdout, stderr, results, .. } = &run;
    let mut parts = Vec::new();
    let mut pictures = Vec::new();
    parts.extend(
        [("stdout", &stdout), ("stderr", &stderr)]
            .iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(name, text)| section(name, text)),
    );
    for result in results.iter().take(MAX_RESULTS) {
        let form = |media_type: &'static str| Some((result.get(media_type)?.as_str()?, media_type));
        match form("image/png").or(form("image/jpeg")) {
            Some((data, media_type)) => pictures.push(ContentBlock::image(data, media_type)),
            None => parts.extend(form("text/plain").map(|(text, _)| section("result", text))),
        }
    }
    parts.extend(describe_outcome(&run));
    let text =
        if parts.is_empty() { "It ran, and printed nothing.".into() } else { parts.join("\n") };
    Ok([ContentBlock::text(text)].into_iter().chain(pictures).collect())
}

/// Grants a run the browser, and waits for its end.
pub async fn finish(
    service: &Service,
    caller: &KeyHolder,
    request: NewRun,
    request_id: RequestId,
) -> Result<Run, Error> {
    let request = NewRun { tools: vec!["browser".into()], ..request };
    Ok(Box::pin(service.runs.start(caller, request, request_id)).await?.finish().await)
}

/// Names the files that a run has written or lost, and why it has failed.
pub fn describe_outcome(Run { results, outcome, truncated, .. }: &Run) -> Vec<String> {
    let written = outcome.files.iter().take(MAX_RESULTS);
    let mut lines: Vec<_> =
        written.map(|file| format!("Wrote {} ({} bytes).", quote(&file.path), file.size)).collect();
    lines.extend(outcome.files_lost.iter().map(|why| format!("Not kept: {}", quote(why))));
    if *truncated || results.len().max(outcome.files.len()) > MAX_RESULTS {
        lines.push("[more was left out]".into());
    }
    let rule = outcome.rule.as_ref().map(|rule| format!(" ({rule})")).unwrap_or_default();
    lines.extend(outcome.detail.as_ref().map(|detail| format!("Failed: {detail}{rule}.")));
    lines
}

pub async fn call_tool(
    service: &Service,
    caller: &KeyHolder,
    name: &str,
    arguments: Value,
    request_id: RequestId,
) -> Result<Vec<ContentBlock>, Error> {
    let called = Box::pin(service.runs.call_tool(caller, name, arguments, request_id)).await?;
    called.failure().map_or_else(
        || Ok(vec![ContentBlock::text(called.result.to_string())]),
        |why| Err(Error::Invalid(why)),
    )
}

pub fn section(name: &str, text: &str) -> String {
    let left_out = text.chars().count().saturating_sub(MAX_TEXT);
    let cut = if left_out > 0 {
        format!("\n[{left_out} more characters left out]")
    } else {
        String::new()
    };
    format!("{name}:\n{:.MAX_TEXT$}{cut}", text.trim_end())
}
