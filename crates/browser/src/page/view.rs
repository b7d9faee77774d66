//! Builds a snapshot: which lines of a page are shown, and in what form.

use std::ops::Range;
use std::sync::Arc;

use glovebox_api::page::{
    CallError, Dialog, Error, Filter, Format, Outcome, Snapshot, SnapshotQuery, is_invisible,
};

use super::capture::Capture;
use super::check_range;
use super::line::{self, IN_VIEW, JOINS, Line, OPERABLE};
use super::paging::Paged;
use super::{Pages, PagesGuard};
use crate::bounded::shorten;

const DEFAULT_TOKENS: u32 = 10_000;
const MAX_FIND: usize = 1000;
const LINES_AFTER_MATCH: usize = 2;

/// How much of a control's content names it in a list of controls, in characters.
const MAX_BORROWED_NAME: usize = 100;

impl Pages {
    /// Returns the current tab's address and its dialog, without reading the page.
    pub async fn whereabouts(&self) -> Result<Outcome, Error> {
        let mut guard = self.lock().await?;
        let tab = guard.tab().await?;
        let (url, title) = guard.address(&tab.id);
        let dialog = self.state.borrow().tab(&tab.id).and_then(|tab| tab.dialog.clone());
        Ok(Outcome { url, title, dialog, ..Outcome::default() })
    }

    /// Describes the current tab.
    pub async fn snapshot(&self, query: SnapshotQuery) -> Result<Snapshot, Error> {
        let budget = budget(query.max_tokens, DEFAULT_TOKENS)?;
        let needle = query.find.as_deref().map(|text| needle("find", text)).transpose()?;
        let mut guard = self.lock().await?;
        if let Some(cursor) = &query.cursor {
            let paged = guard.agent.paged.as_ref().ok_or(Error::StaleCursor)?;
            return paged.resume(cursor, &query, budget);
        }
        let root = match &query.reference {
            Some(reference) => Some(guard.element(reference).await?),
            None => None,
        };
        let tab = guard.tab().await?;
        let capture = match guard.capture(&tab, query.format != Format::Text).await {
            Err(Error::DialogOpen(dialog)) => return Ok(guard.blocked(&tab.id, dialog)),
            outcome => outcome?,
        };
        let is_whole = query.filter == Filter::All
            && query.reference.is_none()
            && query.depth.is_none()
            && needle.is_none();
        guard.mark_seen(&capture, is_whole);
        let position = root
            .as_ref()
            .map(|root| capture.lines.iter().position(|line| line.reference == root.number));
        if let (Some(root), Some(None)) = (&root, position) {
            return Err(guard.not_in_snapshot(root).await);
        }

        let view = move || {
            let mut lines = position
                .flatten()
                .map_or(&capture.lines[..], |at| line::subtree(&capture.lines, at))
                .to_vec();
            let base = lines.first().map_or(0, |line| line.depth);
            lines.iter_mut().for_each(|line| line.depth = line.depth.saturating_sub(base));
            lines.retain(|line| query.depth.is_none_or(|levels| line.depth < levels.max(1)));
            if query.filter == Filter::Interactive {
                lines = controls(&lines);
            }
            if let Some(needle) = needle {
                lines = matches(lines, &needle);
            }
            Paged::first(&capture, lines, query, budget)
        };
        let (snapshot, paged) =
            tokio::task::spawn_blocking(view).await.map_err(|_| CallError::Gone)?;
        guard.agent.paged = paged.or(guard.agent.paged.take());
        Ok(snapshot)
    }
}

impl PagesGuard<'_> {
    /// Notes that the agent has been shown a reading. Whatever a filter has hidden from it is still
    /// to be reported as a change.
    pub fn mark_seen(&mut self, capture: &Arc<Capture>, is_whole: bool) {
        let is_same_page = |earlier: &Arc<Capture>| Arc::ptr_eq(&earlier.top, &capture.top);
        if is_whole || !self.agent.baseline.as_ref().is_some_and(is_same_page) {
            self.agent.baseline = Some(Arc::clone(capture));
        }
        self.agent.seen = Some(Arc::clone(capture));
    }

    fn blocked(&self, tab: &str, dialog: Dialog) -> Snapshot {
        let (url, title) = self.address(tab);
        let text = format!("- [{}]", Error::DialogOpen(dialog.clone()));
        Snapshot {
            url,
            title,
            status: None,
            text,
            truncated: false,
            next_cursor: None,
            nodes: None,
            dialog: Some(dialog),
        }
    }

    /// Returns a tab's URL and title, as the browser last reported them.
    pub fn address(&self, tab: &str) -> (String, String) {
        self.pages
            .state
            .borrow()
            .tab(tab)
            .map(|tab| (tab.url.clone(), tab.title.clone()))
            .unwrap_or_default()
    }
}

pub fn budget(asked: Option<u32>, default: u32) -> Result<usize, Error> {
    Ok(check_range("max_tokens", asked.unwrap_or(default), 100, 10_000_000)? as usize)
}

/// Returns text to look for, in the form that [`find`] compares.
pub fn needle(name: &str, text: &str) -> Result<String, Error> {
    match fold(text) {
        folded if folded.is_empty() || text.chars().count() > MAX_FIND => {
            Err(Error::Invalid(format!("{name} must have 1 to {MAX_FIND} characters")))
        }
        folded => Ok(folded),
    }
}

fn fold(text: &str) -> String {
    text.chars()
        .filter(|&c| !c.is_whitespace() && !is_invisible(c))
        .flat_map(char::to_lowercase)
        .collect()
}

/// Returns which lines hold part of a match. A match may run on through the lines of one sentence.
pub fn find(lines: &[Line], needle: &str) -> Vec<bool> {
    let mut text = String::new();
    let mut starts = Vec::with_capacity(lines.len());
    for (index, line) in lines.iter().enumerate() {
        let is_first_child = index > 0 && lines[index - 1].depth < line.depth;
        if !line.has(JOINS) && !is_first_child {
            text.push('\n');
        }
        starts.push(text.len());
        if !line.is_remark() {
            text += &fold(&line.name);
        }
        for more in
            [&line.unseen, &line.value, &line.hint].into_iter().filter(|more| !more.is_empty())
        {
            text.extend(["\n", &fold(more)]);
        }
    }
    let mut found = vec![false; lines.len()];
    let line_at = |offset| starts.partition_point(|&start| start <= offset) - 1;
    for (at, _) in text.match_indices(needle) {
        found[line_at(at)..=line_at(at + needle.len() - 1)].fill(true);
    }
    found
}

/// Returns the matches, each with its context and the lines that it is inside.
fn matches(lines: Vec<Line>, needle: &str) -> Vec<Line> {
    let found = find(&lines, needle);
    let parents = line::parents(&lines);
    // What could not be read may hold a match, so the remarks about it stay.
    let mut kept: Vec<_> = lines.iter().map(Line::is_remark).collect();
    let mut known_row: Option<Vec<usize>> = None;
    for (index, line) in lines.iter().enumerate() {
        // The pieces of a long text share a row, which is looked for once for them all.
        known_row = known_row.filter(|_| line.is_later_piece);
        if !found[index] {
            continue;
        }
        let row = known_row.get_or_insert_with(|| row_with_control(&lines, index));
        let nearby =
            if row.is_empty() { context(&lines, index) } else { adjacent_pieces(&lines, index) };
        for near in nearby.chain(row.iter().copied()) {
            std::iter::successors(Some(near), |&inner| parents[inner])
                .for_each(|outer| kept[outer] = true);
        }
    }
    let mut shown = Vec::new();
    for (index, line) in lines.into_iter().enumerate().filter(|(index, _)| kept[*index]) {
        if index > 0 && !kept[index - 1] && !shown.is_empty() {
            shown.push(Line { depth: line.depth, ..Line::remark("…") });
        }
        // In a search every match counts alike, wherever the page is scrolled to.
        shown.push(Line { flags: line.flags | IN_VIEW, ..line });
    }
    if !found.contains(&true) {
        shown.insert(0, Line::remark("no match"));
    }
    shown
}

/// Returns the lines of the short row at `index`, if it has a control. Of a long text, only the
/// first piece is among them.
fn row_with_control(lines: &[Line], index: usize) -> Vec<usize> {
    let row = line::short_row(lines, index);
    // A control that is alone in its row needs its neighbours to say what it is for.
    if row.len() > 1 && lines[row.clone()].iter().any(|line| line.has(OPERABLE)) {
        return row.filter(|&at| !lines[at].is_later_piece).collect();
    }
    Vec::new()
}

/// Returns the line at `index`, and the pieces of the same text on each side of it.
fn adjacent_pieces(lines: &[Line], index: usize) -> Range<usize> {
    let goes_on = lines.get(index + 1).is_some_and(|next| next.is_later_piece);
    let start = index.saturating_sub(usize::from(lines[index].is_later_piece));
    start..index + 1 + usize::from(goes_on)
}

/// Returns the lines to show for a match outside such a row. The control that ends the row before is
/// left out, because it would read as the control for the match.
fn context(lines: &[Line], index: usize) -> Range<usize> {
    let before = index.saturating_sub(1);
    let is_another_control = lines[before].has(OPERABLE) && !lines[index].has(JOINS);
    let start = if is_another_control { index } else { before };
    start..(index + 1 + LINES_AFTER_MATCH).min(lines.len())
}

/// Returns what can be operated, flat but for what is in a dialog.
fn controls(lines: &[Line]) -> Vec<Line> {
    let mut shown = Vec::new();
    let mut dialog = None;
    for (index, line) in lines.iter().enumerate() {
        dialog = dialog.filter(|&depth| line.depth > depth);
        let depth = u16::from(dialog.is_some());
        if line.role.ends_with("dialog") {
            dialog = dialog.or(Some(line.depth));
        } else if !line.has(OPERABLE) && !line.is_remark() {
            continue;
        }
        let mut line = Line { depth, ..line.clone() };
        if line.name.is_empty() && line.hint.is_empty() {
            let inside = lines[index + 1..]
                .iter()
                .take(8)
                .take_while(|inner| inner.depth > lines[index].depth);
            let texts: Vec<_> =
                inside.filter(|inner| !inner.has(OPERABLE) && !inner.is_remark()).collect();
            let has_seen_text =
                texts.iter().any(|text| !text.name.is_empty() && !text.has_unseen_text());
            let words: Vec<_> = texts
                .iter()
                .filter(|text| !has_seen_text || !text.has_unseen_text())
                .map(|text| text.name.as_str())
                .collect();
            line.name = shorten(words.join(" ").trim(), MAX_BORROWED_NAME);
            if !has_seen_text && !line.name.is_empty() {
                line.mark_unseen();
            }
        }
        shown.push(line);
    }
    shown
}
