//! Carries out a tool's call, and words the answer for a model.

use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_api::Error;
use glovebox_api::FileEntry;
use glovebox_api::FilePath;
use glovebox_api::Log;
use glovebox_api::RequestId;
use glovebox_api::Steps;
use glovebox_api::page::Node;
use glovebox_api::page::quote;
use glovebox_browser::page::UNTRUSTED;
use glovebox_platform::access::AuthorizedSession;
use glovebox_platform::archive::FileContent;
use glovebox_service::Service;
use rmcp::model::ContentBlock;
use serde_json::json;
use tokio::io::AsyncReadExt;

use super::arguments::{Call, ConsoleFilter, FileCall, RequestFilter};
use glovebox_api::plain_text;

/// The most lines of a log, and the most bytes of a file, that go to a model.
const MAX_LOG_LINES: usize = 100;
const MAX_READ: u64 = 64 << 10;

const LEVELS: [&str; 4] = ["error", "warning", "info", "debug"];

pub async fn run(
    service: &Service,
    session: &AuthorizedSession,
    call: Call,
    request_id: RequestId,
) -> Result<Vec<ContentBlock>, Error> {
    let save = async |name: &str, bytes: &[u8]| {
        let FileEntry { path, size } = service
            .files
            .write(session, &FilePath::parse(name)?, None, bytes, request_id.clone())
            .await?;
        Ok::<_, Error>(format!(
            "Saved {size} bytes as {} in the files of session {}.",
            quote(&path),
            session.id()
        ))
    };
    let text = match call {
        Call::Act(step) => plain_text::outcome(&json!(
            service.browsing.act(session, Steps::One(step), request_id.clone()).await?
        )),
        Call::Snapshot { query, filename } => {
            let snapshot = service.browsing.snapshot(session, query, request_id.clone()).await?;
            let text = plain_text::snapshot(&json!(snapshot))
                + &snapshot.nodes.as_deref().map(boxes).unwrap_or_default();
            match filename {
                Some(name) => save(&name, text.as_bytes()).await?,
                None => text,
            }
        }
        Call::Screenshot { mut query, in_css_pixels, filename } => {
            if in_css_pixels {
                let settings = service.sessions.get(session).await?.spec.settings;
                query.scale = settings.device_scale.map(f64::recip);
            }
            let picture = service.browsing.screenshot(session, &query, request_id.clone()).await?;
            let mut content = vec![ContentBlock::image(
                BASE64_STANDARD.encode(&picture),
                query.format.media_type(),
            )];
            if let Some(name) = filename {
                content.push(ContentBlock::text(save(&name, &picture).await?));
            }
            return Ok(content);
        }
        Call::Pdf { filename } => {
            let document = service.browsing.pdf(session, request_id.clone()).await?;
            save(filename.as_deref().unwrap_or("page.pdf"), &document).await?
        }
        Call::Console(ConsoleFilter { level, all }) => {
            let rank = |level: &str| LEVELS.iter().position(|known| *known == level);
            let invalid = || Error::Invalid(format!("level must be one of {}", LEVELS.join(", ")));
            let max_rank = Some(rank(level.as_deref().unwrap_or("info")).ok_or_else(invalid)?);
            let mut messages = service.browsing.console(session, request_id.clone()).await?;
            if all == Some(false) {
                keep_latest(&mut messages, |message| message.is_since_navigation);
            }
            log(messages, |message| {
                let source = match message.url.as_str() {
                    "" => String::new(),
                    url => format!(" at {}", quote(url)),
                };
                (rank(message.level) <= max_rank)
                    .then(|| format!("- {} {}{source}", message.level, quote(&message.text)))
            })
        }
        Call::Requests(RequestFilter { with_static, filter, all }) => {
            let pattern = regex_lite::Regex::new(filter.as_deref().unwrap_or_default());
            let pattern = pattern.map_err(|error| Error::Invalid(format!("filter: {error}")))?;
            let mut requests = service.browsing.requests(session, request_id.clone()).await?;
            if all == Some(false) {
                keep_latest(&mut requests, |request| request.is_since_navigation);
            }
            log(requests, |request| {
                let is_static = !["Document", "Fetch", "XHR"].contains(&request.r#type.as_str());
                let has_failed = request.error.is_some() || request.status >= Some(400);
                let outcome = request
                    .error
                    .as_deref()
                    .map(quote)
                    .or(request.status.map(|status| status.to_string()));
                let line = quote(&format!("{} {}", request.method, request.url));
                let is_wanted =
                    (with_static || !is_static || has_failed) && pattern.is_match(&request.url);
                is_wanted.then(|| format!("- {line} {}", outcome.as_deref().unwrap_or("pending")))
            })
        }
        Call::Files(FileCall { path: None, text: None, base64: None }) => {
            let items = service.files.list(session).await?;
            log(Log { items, dropped: 0 }, |file| {
                Some(format!("- {} {} bytes", quote(&file.path), file.size))
            })
        }
        Call::Files(FileCall { path: Some(path), text: None, base64: None }) => {
            let path = FilePath::parse(&path)?;
            let FileContent { bytes: file, size } =
                service.files.read(session, &path, request_id.clone()).await?;
            let mut bytes = Vec::new();
            file.take(MAX_READ)
                .read_to_end(&mut bytes)
                .await
                .map_err(|error| Error::Internal(error.into()))?;
            let cut = if size > MAX_READ {
                format!("\n- [only the first {MAX_READ} of {size} bytes]")
            } else {
                String::new()
            };
            match bytes.contains(&0) {
                true => format!(
                    "It is not text. Its {size} bytes are in the files of session {}.",
                    session.id()
                ),
                false => {
                    format!("{UNTRUSTED}\n- text {}{cut}", quote(&String::from_utf8_lossy(&bytes)))
                }
            }
        }
        Call::Files(FileCall { path: Some(path), text: Some(text), base64: None }) => {
            save(&path, text.as_bytes()).await?
        }
        Call::Files(FileCall { path: Some(path), text: None, base64: Some(encoded) }) => {
            save(
                &path,
                &BASE64_STANDARD
                    .decode(encoded)
                    .map_err(|error| Error::Invalid(format!("base64: {error}")))?,
            )
            .await?
        }
        Call::Files(_) => {
            return Err(Error::Invalid("to write, give path and either text or base64".into()));
        }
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
            service.checkpoints.roll_back(session, id, request_id.clone()).await?;
            plain_text::snapshot(&json!(
                service.browsing.snapshot(session, Default::default(), request_id.clone()).await?
            ))
        }
        Call::Close | Call::Human(_) | Call::Code(_) => String::new(),
    };
    Ok(vec![ContentBlock::text(text)])
}

/// Keeps the entries that are `wanted`, all of which are newer than the rest.
fn keep_latest<T>(log: &mut Log<T>, wanted: fn(&T) -> bool) {
    if !log.items.iter().all(wanted) {
        log.items.retain(wanted);
        log.dropped = 0;
    }
}

fn log<T>(Log { items, dropped }: Log<T>, line: impl Fn(&T) -> Option<String>) -> String {
    let lines: Vec<_> = items.iter().filter_map(line).collect();
    let (older, latest) = lines.split_at(lines.len().saturating_sub(MAX_LOG_LINES));
    match older.len() as u64 + dropped {
        0 if latest.is_empty() => "There are none.".into(),
        0 => format!("{UNTRUSTED}\n{}", latest.join("\n")),
        left_out => {
            format!("{UNTRUSTED}\n- [{left_out} earlier lines left out]\n{}", latest.join("\n"))
        }
    }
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
