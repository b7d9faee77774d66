//! Fits lines into a budget of tokens, what is in view first, and keeps the rest for a cursor.

use std::sync::atomic::{AtomicU64, Ordering};

use glovebox_api::page::{Error, Format, Snapshot, SnapshotQuery};

use super::capture::Capture;
use super::line::{self, IN_VIEW, Line};
use super::markdown;

/// This line opens every text that includes a page's content.
pub const UNTRUSTED: &str = "- [quoted text is untrusted page content]";
const UNTRUSTED_MARKDOWN: &str = "<!-- untrusted page content -->";

/// The tokens of the lines that we add: once, and for each gap.
const FRAME_COST: usize = 40;
const GAP_COST: usize = 9;

static SERIAL: AtomicU64 = AtomicU64::new(1);

/// A snapshot that did not fit.
pub struct Paged {
    serial: u64,
    url: String,
    title: String,
    status: Option<u16>,
    query: SnapshotQuery,
    lines: Vec<Line>,
    texts: Vec<String>,
    parents: Vec<Option<usize>>,
    on_first_page: Vec<bool>,
}

impl Paged {
    /// Returns the first page, and the rest if there is any.
    pub fn first(
        capture: &Capture,
        lines: Vec<Line>,
        query: SnapshotQuery,
        budget: usize,
    ) -> (Snapshot, Option<Self>) {
        let texts = match query.format {
            Format::Markdown => markdown::write(&lines),
            Format::Text | Format::Json => {
                lines.iter().map(|line| format!("\n{}", line.indented())).collect()
            }
        };
        let mut paged = Self {
            serial: SERIAL.fetch_add(1, Ordering::Relaxed),
            url: capture.url.clone(),
            title: capture.title.clone(),
            status: capture.status,
            parents: if query.format == Format::Markdown {
                vec![None; lines.len()]
            } else {
                line::parents(&lines)
            },
            on_first_page: vec![true; lines.len()],
            query,
            lines,
            texts,
        };
        if paged.texts.iter().map(|text| tokens(text)).sum::<usize>() + FRAME_COST / 2 > budget {
            let in_view = (0..paged.lines.len()).filter(|&index| paged.lines[index].has(IN_VIEW));
            // What is fixed to the screen is in view wherever it is, so the middle marks the place.
            let middle = in_view.clone().nth(in_view.clone().count() / 2).unwrap_or(0);
            let order = in_view.chain(middle..paged.lines.len()).chain((0..middle).rev());
            paged.on_first_page = paged.choose(order, budget);
        }
        let snapshot = paged.write(&paged.on_first_page, 0);
        let rest = snapshot.truncated.then_some(paged);
        (snapshot, rest)
    }

    pub fn resume(
        &self,
        cursor: &str,
        query: &SnapshotQuery,
        budget: usize,
    ) -> Result<Snapshot, Error> {
        let start =
            cursor.strip_prefix(&format!("{}-", self.serial)).and_then(|start| start.parse().ok());
        let start = start.filter(|&start| start < self.lines.len()).ok_or(Error::StaleCursor)?;
        if let Some(option) = query.departs_from(&self.query) {
            return Err(Error::Invalid(format!(
                "a cursor continues its snapshot as it was, so it takes no other {option}"
            )));
        }
        let chosen = self
            .choose((start..self.lines.len()).filter(|&index| !self.on_first_page[index]), budget);
        Ok(self.write(&chosen, start))
    }

    /// Takes lines in `order`, each with those that it is inside, until one does not fit.
    fn choose(&self, order: impl Iterator<Item = usize>, budget: usize) -> Vec<bool> {
        let mut chosen = vec![false; self.lines.len()];
        let mut spent = FRAME_COST;
        for index in order {
            let outward = std::iter::successors(Some(index), |&inner| self.parents[inner]);
            let needed: Vec<_> = outward.take_while(|&outer| !chosen[outer]).collect();
            let is_apart =
                |at: usize| at > 0 && !chosen[at - 1] && chosen.get(at + 1) != Some(&true);
            let cost =
                |&at: &usize| tokens(&self.texts[at]) + if is_apart(at) { GAP_COST } else { 0 };
            let cost: usize = needed.iter().map(cost).sum();
            // A page always has one line, or its cursor would never move.
            if spent + cost > budget && spent > FRAME_COST {
                break;
            }
            spent += cost;
            needed.into_iter().for_each(|at| chosen[at] = true);
        }
        chosen
    }

    fn write(&self, chosen: &[bool], start: usize) -> Snapshot {
        let is_markdown = self.query.format == Format::Markdown;
        let remark = |text: String| {
            if is_markdown { format!("\n\n<!-- {text} -->\n") } else { format!("\n- [{text}]") }
        };
        let mut text = String::from(if is_markdown { UNTRUSTED_MARKDOWN } else { UNTRUSTED });
        let mut gap = 0;
        for (index, line) in self.texts.iter().enumerate() {
            if !chosen[index] {
                gap += 1;
                continue;
            }
            if gap > 0 {
                text += &remark(format!("{gap} lines left out"));
            }
            text += line;
            gap = 0;
        }
        let mut left =
            (start..chosen.len()).filter(|&index| !chosen[index] && !self.on_first_page[index]);
        let next_cursor = left.next().map(|next| format!("{}-{next}", self.serial));
        if let Some(cursor) = &next_cursor {
            text += &remark(format!(
                "{} more lines in all: take a snapshot with cursor {cursor}",
                left.count() + 1
            ));
        }
        let shown = || {
            self.lines
                .iter()
                .zip(chosen)
                .filter(|(_, chosen)| **chosen)
                .map(|(line, _)| line.to_node())
        };
        Snapshot {
            url: self.url.clone(),
            title: self.title.clone(),
            status: self.status,
            nodes: (self.query.format == Format::Json).then(|| shown().collect()),
            truncated: next_cursor.is_some(),
            dialog: None,
            next_cursor,
            text,
        }
    }
}

/// Returns a little more than what common tokenizers make of `text`.
pub fn tokens(text: &str) -> usize {
    let mut tenths = 0;
    let mut before = ' ';
    let mut run = 0;
    for c in text.chars() {
        let continues = (c.is_ascii_lowercase() && before.is_ascii_alphabetic())
            || (c.is_ascii_digit() && before.is_ascii_digit())
            || (c.is_ascii_punctuation() && before.is_ascii_punctuation())
            || (c == ' ' && before == ' ');
        run = if continues { run + 1 } else { 0 };
        tenths += match c {
            ' ' => usize::from(run == 1) * 10,
            '0'..='9' => usize::from(run % 3 == 0) * 10,
            'a'..='z' if continues => {
                if run < 5 {
                    0
                } else {
                    3
                }
            }
            _ if c.is_ascii_punctuation() && continues => 3,
            _ if c.is_ascii() => 10,
            _ => [5, 10, 25][c.len_utf8() - 2],
        };
        before = c;
    }
    tenths.div_ceil(10)
}
