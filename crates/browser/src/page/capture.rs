//! Reads a tab through all of its frames, and keeps track of what each ref stands for.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use glovebox_api::page::{CallError, Error, quote};
use serde::Deserialize;
use serde_json::{Value, json};

use super::document::{Document, ParentFrame};
use super::line::{self, Line};
use super::state::{Challenge, TabState};
use super::tabs::AttachedTab;
use super::{PagesGuard, READ_TIMEOUT};
use crate::address::without_login;
use crate::bounded::{shorten, text};

/// The most lines of a snapshot, and so the most refs that one reading can hand out.
const MAX_LINES: usize = 300_000;
const MAX_BYTES: usize = 32 << 20;
const MAX_FRAMES: usize = 200;
const MAX_FRAME_DEPTH: usize = 12;

/// A frame that takes longer is left out, so that one advertisement cannot hide a page.
const FRAME_TIMEOUT: Duration = Duration::from_secs(5);

/// How often a reading starts over because its document was replaced.
const TRIES: usize = 5;

/// The scheme of what Chromium shows in place of a page that it could not load.
const ERROR_PAGE: &str = "chrome-error:";

const READ_DOCUMENT: &str = "its pages are not in a snapshot; read the document by its ref";

/// One reading of a tab.
pub struct Capture {
    pub top: Arc<Document>,
    pub url: String,
    pub title: String,
    /// The top document's HTTP status, if that is an error.
    pub status: Option<u16>,
    pub lines: Vec<Line>,
}

#[derive(Deserialize)]
struct Reading {
    url: String,
    title: String,
    status: u16,
    lines: Vec<Line>,
    next: u64,
    is_cut: bool,
}

/// What is left of one capture's limits.
struct CaptureLimits {
    frames: usize,
    bytes: usize,
    detailed: bool,
}

/// Every ref that has been handed out lately. Numbers only grow, so none is used twice.
#[derive(Default)]
pub struct Refs {
    /// The highest ref that has been given out, in any of the session's browsers.
    pub used: Arc<AtomicU64>,
    known: BTreeMap<u64, RefEntry>,
}

pub struct RefEntry {
    pub document: Arc<Document>,
    /// The element's role and name when it was last seen, and how many like it came before it.
    pub label: String,
    pub duplicates_before: usize,
}

impl Refs {
    pub fn get(&self, reference: u64) -> Option<&RefEntry> {
        self.known.get(&reference)
    }

    pub fn was_given(&self, reference: u64) -> bool {
        (1..=self.used.load(Relaxed)).contains(&reference)
    }

    /// Returns the first free number. All that a reader could use are reserved until it says how
    /// many it used, in case that response is lost.
    pub fn reserve(&mut self) -> u64 {
        self.used.fetch_add(MAX_LINES as u64, Relaxed) + 1
    }

    pub fn release(&mut self, reserved: u64, next: u64) {
        self.used.store(next.clamp(reserved, reserved + MAX_LINES as u64) - 1, Relaxed);
    }

    pub fn insert(&mut self, reference: u64, known: RefEntry) {
        self.known.insert(reference, known);
    }

    fn insert_all(&mut self, document: &Arc<Document>, lines: &[Line]) {
        let mut duplicates = HashMap::<_, usize>::new();
        for line in lines.iter().filter(|line| line.reference != 0) {
            let label = line.label();
            let count = duplicates.entry(label.clone()).or_default();
            self.insert(
                line.reference,
                RefEntry { document: Arc::clone(document), label, duplicates_before: *count },
            );
            *count += 1;
        }
    }
}

impl PagesGuard<'_> {
    /// Reads the tab. `detailed` adds boxes and links' URLs.
    pub async fn capture(
        &mut self,
        tab: &AttachedTab,
        detailed: bool,
    ) -> Result<Arc<Capture>, Error> {
        let pages = self.pages;
        let tries = async {
            let mut left = TRIES;
            loop {
                left -= 1;
                match self.capture_once(tab, detailed).await {
                    Err(error) if error.is_refusal() && left > 0 => {
                        tokio::time::sleep(Duration::from_millis(20)).await
                    }
                    outcome => return outcome.map(Arc::new),
                }
            }
        };
        pages.in_tab(&tab.id, READ_TIMEOUT, Box::pin(tries)).await
    }

    async fn capture_once(&mut self, tab: &AttachedTab, detailed: bool) -> Result<Capture, Error> {
        self.prune();
        let top = self.reader(tab, &tab.id, None).await?;
        let mut limits = CaptureLimits { frames: MAX_FRAMES, bytes: MAX_BYTES, detailed };
        let Reading { mut url, title, status, mut lines, .. } =
            self.read(tab, Arc::clone(&top), 0, &mut limits).await?;
        if let Some(state) = self.pages.state.borrow().tab(&tab.id) {
            let has_failed = url.starts_with(ERROR_PAGE);
            lines.splice(..0, load_remarks(state, has_failed && status < 400));
            if has_failed {
                url.clone_from(&state.url);
            }
        }
        Ok(Capture {
            top,
            url: shorten(&without_login(&url), 8000),
            title: shorten(&title, 1000),
            status: (status >= 400).then_some(status),
            lines: line::cut_unseen_runs(lines),
        })
    }

    /// Bounds what is remembered. A ref that is still in a page is known again after a reading.
    fn prune(&mut self) {
        let state = self.pages.state.borrow();
        let agent = &mut *self.agent;
        while agent.refs.known.len() > MAX_LINES {
            agent.refs.known.pop_first();
        }
        let is_crowded = agent.documents.len() > 20 * MAX_FRAMES;
        agent.documents.retain(|_, known| {
            state.tab(&known.tab).is_some() && !(is_crowded && known.parent.is_some())
        });
    }

    fn read<'a>(
        &'a mut self,
        tab: &'a AttachedTab,
        document: Arc<Document>,
        nesting: usize,
        limits: &'a mut CaptureLimits,
    ) -> BoxFuture<'a, Result<Reading, Error>> {
        async move {
            let reserved = self.agent.refs.reserve();
            let json = self.call_reader(&document, "read", json!([reserved, limits.detailed])).await?;
            let mut reading = parse(json, &mut limits.bytes).await?;
            self.agent.refs.release(reserved, reading.next);
            self.agent.refs.insert_all(&document, &reading.lines);

            let own_lines = std::mem::take(&mut reading.lines);
            // The proxy's denial ends on the error page too, so this does not say who has refused.
            if reading.status == 403 && reading.url.starts_with(ERROR_PAGE) {
                reading.lines.push(Line::remark("the request was refused with HTTP status 403"));
            } else if reading.status >= 400 {
                let remark = format!("the server answered with HTTP status {}", reading.status);
                reading.lines.push(Line::remark(&remark));
            }
            let mut frames = 0..;
            for line in own_lines {
                let frame =
                    (line.role == "iframe").then(|| (line.clone(), frames.next().unwrap_or(0)));
                let is_document = line.role == "document";
                let depth = line.depth + 1;
                reading.lines.push(line);
                if is_document {
                    reading.lines.push(Line { depth, ..Line::remark(READ_DOCUMENT) });
                }
                let Some((frame, index)) = frame else { continue };
                let pages = self.pages;
                let parent =
                    ParentFrame { document: Arc::clone(&document), reference: frame.reference };
                let inner = self.read_frame(tab, parent, index, nesting, limits);
                match pages.within(FRAME_TIMEOUT, inner).await {
                    Ok(inner) => {
                        reading.lines.extend(inner.into_iter().map(|line| line.inside(&frame)))
                    }
                    Err(error @ Error::Browser(CallError::Gone)) => return Err(error),
                    Err(Error::Invalid(limit)) => {
                        reading.lines.push(Line::remark(&limit).inside(&frame))
                    }
                    Err(_) => reading
                        .lines
                        .push(Line::remark("this frame could not be read").inside(&frame)),
                }
            }
            if document.has_unmarked_nodes() {
                reading.lines.push(Line::remark(
                    "too many elements have listeners or closed shadow roots to read at once; take another snapshot for more of them",
                ));
            }
            reading.lines.extend(
                reading.is_cut.then(|| Line::remark("the rest is over the limit of a snapshot")),
            );
            Ok(reading)
        }
        .boxed()
    }

    async fn read_frame(
        &mut self,
        tab: &AttachedTab,
        parent: ParentFrame,
        index: u64,
        nesting: usize,
        limits: &mut CaptureLimits,
    ) -> Result<Vec<Line>, Error> {
        if limits.frames == 0 || nesting >= MAX_FRAME_DEPTH {
            return Err(Error::Invalid("this frame is over the limit of a snapshot".into()));
        }
        limits.frames -= 1;
        let frame = text(
            &self.node(&parent.document, "frame", index).await?.unwrap_or_default()["frameId"],
            128,
        );
        let document = self.reader(tab, &frame, Some(parent)).await?;
        let mut reading = self.read(tab, document, nesting + 1, limits).await?;
        if reading.url.starts_with(ERROR_PAGE) && reading.status < 400 {
            reading.lines.insert(0, Line::remark("this frame's page could not be loaded"));
        }
        Ok(reading.lines)
    }
}

/// Returns what the browser knows of a tab's page and the page does not show.
fn load_remarks(tab: &TabState, has_failed: bool) -> Vec<Line> {
    let mut remarks = Vec::new();
    if let Some(Challenge { url, demand: Some(demand), .. }) = &tab.challenge {
        remarks.push(format!(
            "{} asks for an HTTP login, {}; answer with the login action",
            quote(&shorten(url, 200)),
            quote(demand)
        ));
    } else if has_failed {
        let cause = tab.page_request.error.as_deref().map(describe_load_error);
        let cause = cause.unwrap_or("reload it to learn why".into());
        remarks.push(format!("the page could not be loaded: {cause}"));
    }
    remarks.iter().map(|remark| Line::remark(remark)).collect()
}

/// Quotes one of Chromium's network error codes, and explains those about certificates.
pub fn describe_load_error(code: &str) -> String {
    match code.starts_with("net::ERR_CERT_") {
        true => format!("{}; the site's certificate cannot be trusted", quote(code)),
        false => quote(code),
    }
}

async fn parse(json: Value, limits: &mut usize) -> Result<Reading, Error> {
    let Value::String(json) = json else {
        return Err(CallError::Refused("the reader gave no text".into()).into());
    };
    let over = || Error::Invalid("this frame is over the limit of a snapshot".into());
    *limits = limits.checked_sub(json.len()).ok_or_else(over)?;
    let is_short = json.len() < 64 << 10;
    let parse = move || {
        let mut reading: Reading =
            crate::json::parse(&mut json.into_bytes()).map_err(CallError::from)?;
        reading.lines.iter_mut().for_each(line::sanitize);
        // A text of only invisible characters is empty by now.
        reading.lines.retain(|line| line.role != "text" || !line.name.is_empty());
        reading.lines = line::cut_long(reading.lines);
        Ok(reading)
    };
    if is_short {
        parse()
    } else {
        tokio::task::spawn_blocking(parse).await.map_err(|_| CallError::Gone)?
    }
}
