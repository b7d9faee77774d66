//! Marks and shortens the text that the reader has found no person to see.

use serde::Deserialize;

use super::line::Line;
use crate::bounded::shorten;

/// The state of a line whose whole name is unseen.
const STATE: &str = "unseen";

/// The most characters of unseen text in a name or a value. A label for a screen reader fits.
const MAX_UNSEEN: usize = 100;

/// The most characters of unseen lines that follow each other.
const MAX_RUN: usize = 1000;

/// A line's name and value, each as seen and unseen parts by turns, starting with a seen one.
#[derive(Clone, Debug, Deserialize)]
pub struct Parts {
    name: Vec<String>,
    value: Vec<String>,
}

/// A name or a value, as a snapshot shows it.
struct Shown {
    text: String,
    /// The unseen words, shortened.
    unseen: String,
    is_whole: bool,
}

impl Shown {
    fn new(parts: &[String]) -> Self {
        let seen: String = parts.iter().step_by(2).map(String::as_str).collect();
        let unseen: Vec<_> = parts.iter().skip(1).step_by(2).map(String::as_str).collect();
        let unseen = unseen.join(" ").trim().to_owned();
        // The bars between a row's cells are not the page's text.
        let is_whole = !unseen.is_empty() && seen.chars().all(|c| c.is_whitespace() || c == '|');
        let text = if is_whole {
            shorten(&parts.concat(), MAX_UNSEEN)
        } else if unseen.chars().count() <= MAX_UNSEEN {
            parts.concat()
        } else {
            seen.trim_end().to_owned()
        };
        Self { text, unseen: shorten(&unseen, MAX_UNSEEN), is_whole }
    }
}

/// Builds a line's name, value and marks from its parts, if it has any.
pub fn mark(line: &mut Line) {
    let Some(parts) = line.parts.take() else { return };
    let name = Shown::new(&parts.name);
    let value = Shown::new(&parts.value);
    let is_all_unseen = value.is_whole && (name.is_whole || name.text.is_empty());
    let mut words = Vec::new();
    if name.is_whole || is_all_unseen {
        line.states.push(STATE.into());
    } else {
        words.push(name.unseen);
    }
    if !is_all_unseen {
        words.push(value.unseen);
    }
    line.unseen = words.join(" ").trim().into();
    line.name = name.text;
    line.value = value.text;
}

/// Marks and shortens all the text of a line.
pub fn mark_whole(line: &mut Line) {
    if line.is_remark() || (line.name.is_empty() && line.value.is_empty()) {
        return;
    }
    if !is_whole(line) {
        line.states.push(STATE.into());
    }
    line.name = shorten(&line.name, MAX_UNSEEN);
    line.value = shorten(&line.value, MAX_UNSEEN);
    line.unseen.clear();
}

/// Returns whether the line's whole name is unseen.
pub fn is_whole(line: &Line) -> bool {
    line.states.iter().any(|state| state == STATE)
}

/// Returns whether any of the line's text is unseen.
pub fn is_marked(line: &Line) -> bool {
    is_whole(line) || !line.unseen.is_empty()
}

/// Replaces the end of each long run of unseen lines with a remark. Lines that have a ref stay.
pub fn cut_runs(lines: Vec<Line>) -> Vec<Line> {
    if !lines.iter().any(is_whole) {
        return lines;
    }
    let mut kept = Vec::with_capacity(lines.len());
    let mut length = 0;
    let mut has_remark = false;
    for line in lines {
        if is_whole(&line) {
            length += line.name.chars().count();
        } else if !line.name.is_empty() {
            length = 0;
            has_remark = false;
        }
        if length <= MAX_RUN || line.reference != 0 || !is_whole(&line) {
            kept.push(line);
        } else if !has_remark {
            kept.push(Line { depth: line.depth, ..Line::remark("more unseen text is left out") });
            has_remark = true;
        }
    }
    kept
}
