//! Defines one line of a snapshot, and writes it so that a page cannot forge another.

use std::fmt;
use std::ops::Range;

use glovebox_api::page::{Bounds, Node, quote};
use serde::{Deserialize, Deserializer};

use super::unseen::{MAX_UNSEEN, Marked, Parts};
use crate::address::without_login;
use crate::bounded::shorten;

pub const OPERABLE: u8 = 1;
pub const IN_VIEW: u8 = 2;
/// The line continues the line of text before it.
pub const JOINS: u8 = 4;
/// White space comes before the line.
pub const SPACED: u8 = 8;
/// The line begins an item of a list.
pub const BULLET: u8 = 16;
/// The line is a frame that no person sees.
pub const HIDES_CONTENT: u8 = 32;

/// The role of a line that we wrote ourselves. No line from a guest can have it.
const REMARK: &str = "";

/// The role of a line by which the reader says that it has left something out.
const UNREAD: &str = "unread";

/// The most characters of a field's value, of a link's URL, and of each part of a hint.
const MAX_VALUE: usize = 2000;
const MAX_URL: usize = 2000;

/// The state of a line whose whole name is unseen.
const UNSEEN: &str = "unseen";

/// The most characters of unseen lines that follow each other.
const MAX_UNSEEN_RUN: usize = 1000;
const MAX_HINT_PART: usize = 40;

/// A short row has no more lines than this, which is `MAX_WHOLE_ROW_LINES` in `identity.js`.
const MAX_SHORT_ROW: usize = 8;

/// Deeper lines are indented no further.
const MAX_DEPTH: u16 = 60;

/// A longer text is cut into several lines, so that a budget can fall between them. The cut is at
/// a gap, if there is one among its last few characters.
const MAX_TEXT: usize = 1200;
const GAP_WITHIN: usize = 200;

/// A line of a snapshot. Its fields are in the order in which `lines.js` writes them.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Line {
    pub depth: u16,
    pub role: String,
    pub name: String,
    pub flags: u8,
    /// The line's ref, or zero if it has none.
    pub reference: u64,
    pub states: Vec<String>,
    pub value: String,
    #[serde(deserialize_with = "join_hint")]
    pub hint: String,
    pub url: String,
    pub bounds: Option<Bounds>,
    /// A number that the lines of one short row share, and that changes with the row's text. It is
    /// zero outside such rows.
    pub row: u64,
    /// The reader sends these in place of the name and the value, if any of those is unseen.
    #[serde(default)]
    pub parts: Option<Box<Parts>>,
    /// The words that no person sees, on a line that also has words that a person does see.
    #[serde(skip)]
    pub unseen: String,
    /// The line is a later piece of a text that [`cut_long`] has cut.
    #[serde(skip)]
    pub is_later_piece: bool,
}

/// A hint comes in parts, which are cut here, after secrets have been masked in them.
fn join_hint<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let parts = Vec::<String>::deserialize(deserializer)?;
    Ok(parts.iter().map(|part| shorten(part, MAX_HINT_PART)).collect())
}

/// What is written without quotes must be a plain word, whatever the guest says.
pub fn sanitize(line: &mut Line) {
    let is_word =
        |word: &str| (1..=20).contains(&word.len()) && word.bytes().all(|b| b.is_ascii_lowercase());
    let is_level = |state: &str| {
        matches!(state.strip_prefix("level=").map(str::as_bytes), Some([b'1'..=b'9']))
    };
    if !is_word(&line.role) {
        line.role = "text".into();
    }
    line.states.retain(|state| is_word(state) || is_level(state));
    if let Some(Marked { name, value, is_unseen, words }) =
        line.parts.take().map(|parts| parts.mark())
    {
        line.states.extend(is_unseen.then(|| UNSEEN.into()));
        line.name = name;
        line.value = value;
        line.unseen = words;
    }
    line.depth = line.depth.min(MAX_DEPTH);
    line.value = shorten(&line.value, MAX_VALUE);
    line.url = shorten(&without_login(&line.url), MAX_URL);
    if line.role == UNREAD {
        // The reader only chooses the remark. Its words are ours, since they are not quoted.
        let remark = match line.name.as_str() {
            "depth" => "what is here is nested too deeply to read",
            _ => "a part of the page here could not be read",
        };
        *line = Line { depth: line.depth, ..Line::remark(remark) };
    }
}

/// Cuts long texts. The reader does not, as a secret is masked only if it is whole.
pub fn cut_long(lines: Vec<Line>) -> Vec<Line> {
    let mut cut = Vec::with_capacity(lines.len());
    for mut line in lines {
        if line.name.len() <= MAX_TEXT {
            cut.push(line);
            continue;
        }
        let whole = std::mem::take(&mut line.name);
        let (depth, role) = match line.reference {
            0 => (line.depth, line.role.clone()),
            _ => (line.depth + 1, "text".into()),
        };
        let flags = (line.flags & IN_VIEW) | JOINS;
        let Line { bounds, row, .. } = line;
        let later =
            Line { depth, role, flags, bounds, row, is_later_piece: true, ..Line::default() };
        let lines = std::iter::once(line).chain(std::iter::repeat(later));
        cut.extend(pieces(&whole).zip(lines).map(|(name, line)| Line { name, ..line }));
    }
    cut
}

/// Replaces the end of each long run of unseen lines with a remark. Lines that have a ref stay.
pub fn cut_unseen_runs(lines: Vec<Line>) -> Vec<Line> {
    if !lines.iter().any(Line::is_unseen) {
        return lines;
    }
    let mut kept = Vec::with_capacity(lines.len());
    let mut length = 0;
    let mut has_remark = false;
    for line in lines {
        if line.is_unseen() {
            length += line.name.chars().count();
        } else if !line.name.is_empty() {
            length = 0;
            has_remark = false;
        }
        if length <= MAX_UNSEEN_RUN || line.reference != 0 || !line.is_unseen() {
            kept.push(line);
        } else if !has_remark {
            kept.push(Line { depth: line.depth, ..Line::remark("more unseen text is left out") });
            has_remark = true;
        }
    }
    kept
}

fn pieces(mut text: &str) -> impl Iterator<Item = String> {
    std::iter::from_fn(move || {
        let after = |count| text.char_indices().nth(count).map(|(at, _)| at);
        let end = match after(MAX_TEXT - GAP_WITHIN).zip(after(MAX_TEXT)) {
            Some((from, to)) => {
                let past = |gap: &str| Some(from + text[from..to].rfind(gap)? + gap.len());
                ["\n", " | ", " "].into_iter().find_map(past).unwrap_or(to)
            }
            None => text.len(),
        };
        let (piece, rest) = text.split_at(end);
        text = rest;
        (!piece.is_empty()).then(|| piece.into())
    })
}

impl Line {
    pub fn remark(text: &str) -> Self {
        Self { role: REMARK.into(), name: text.into(), flags: IN_VIEW, ..Self::default() }
    }

    pub fn is_remark(&self) -> bool {
        self.role == REMARK
    }

    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// Returns whether the line's whole name is unseen.
    pub fn is_unseen(&self) -> bool {
        self.states.iter().any(|state| state == UNSEEN)
    }

    pub fn has_unseen_text(&self) -> bool {
        self.is_unseen() || !self.unseen.is_empty()
    }

    /// Marks and shortens all the text of the line.
    pub fn mark_unseen(&mut self) {
        if self.is_remark() || (self.name.is_empty() && self.value.is_empty()) {
            return;
        }
        if !self.is_unseen() {
            self.states.push(UNSEEN.into());
        }
        self.name = shorten(&self.name, MAX_UNSEEN);
        self.value = shorten(&self.value, MAX_UNSEEN);
        self.unseen.clear();
    }

    /// Returns this line as part of the document around its frame.
    pub fn inside(mut self, frame: &Line) -> Self {
        self.depth = (self.depth + frame.depth + 1).min(MAX_DEPTH);
        if !frame.has(IN_VIEW) {
            self.flags &= !IN_VIEW;
        }
        if frame.has(HIDES_CONTENT) {
            self.mark_unseen();
        }
        if let (Some(own), Some(outer)) = (&mut self.bounds, frame.bounds) {
            own.x += outer.x;
            own.y += outer.y;
        }
        self
    }

    /// Returns the line's role and its shortened name.
    pub fn label(&self) -> String {
        match if self.name.is_empty() { &self.hint } else { &self.name } {
            name if name.is_empty() => self.role.clone(),
            name => format!("{} {}", self.role, quote(&shorten(name, 60))),
        }
    }

    pub fn indented(&self) -> String {
        format!("{:1$}{self}", "", usize::from(self.depth) * 2)
    }

    pub fn to_node(&self) -> Node {
        let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        Node {
            depth: self.depth,
            role: if self.is_remark() { "remark".into() } else { self.role.clone() },
            name: self.name.clone(),
            reference: (self.reference != 0).then(|| format!("e{}", self.reference)),
            states: self.states.clone(),
            value: given(&self.value),
            hint: given(&self.hint),
            unseen: given(&self.unseen),
            url: given(&self.url),
            bounds: self.bounds,
        }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_remark() {
            return write!(f, "- [{}]", self.name);
        }
        write!(f, "- {}", self.role)?;
        if !self.name.is_empty() {
            write!(f, " {}", quote(&self.name))?;
        }
        self.states.iter().try_for_each(|state| write!(f, " [{state}]"))?;
        for (key, text) in [("unseen", &self.unseen), ("value", &self.value), ("hint", &self.hint)]
        {
            if !text.is_empty() {
                write!(f, " [{key}={}]", quote(text))?;
            }
        }
        if self.reference == 0 { Ok(()) } else { write!(f, " [ref=e{}]", self.reference) }
    }
}

/// Returns the index of the line that each is inside.
pub fn parents(lines: &[Line]) -> Vec<Option<usize>> {
    let mut open: Vec<usize> = Vec::new();
    let parent = |(index, line): (usize, &Line)| {
        while open.last().is_some_and(|&outer| lines[outer].depth >= line.depth) {
            open.pop();
        }
        let parent = open.last().copied();
        open.push(index);
        parent
    };
    lines.iter().enumerate().map(parent).collect()
}

/// Returns the line at `index` and those inside it.
pub fn subtree(lines: &[Line], index: usize) -> &[Line] {
    let inside =
        lines[index + 1..].iter().take_while(|line| line.depth > lines[index].depth).count();
    &lines[index..=index + inside]
}

/// Returns the lines of the short row that has the line at `index`. Outside such rows it is empty.
pub fn short_row(lines: &[Line], index: usize) -> Range<usize> {
    let row = lines[index].row;
    let before = count_in_row(lines[..index].iter().rev(), row);
    let onward = count_in_row(lines[index..].iter(), row);
    index - before..index + onward
}

/// Counts the leading lines that are in `row`.
fn count_in_row<'a>(lines: impl Iterator<Item = &'a Line>, row: u64) -> usize {
    // Equal rows have the same number, so without a bound this could walk the whole page.
    let mut whole_lines = 0;
    let is_in_row = |line: &&Line| {
        whole_lines += usize::from(!line.is_later_piece);
        row != 0 && line.row == row && whole_lines <= MAX_SHORT_ROW
    };
    lines.take_while(is_in_row).count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn a_long_text_is_cut_and_loses_nothing(word in "[a語😀]{1,9}[ \n]?", count in 1..900_usize) {
            let name = word.repeat(count);
            let lines = cut_long(vec![Line { name: name.clone(), reference: 7, ..Line::default() }]);
            prop_assert!(lines.iter().all(|line| line.name.chars().count() <= MAX_TEXT));
            prop_assert!(lines[1..].iter().all(|line| line.has(JOINS) && line.reference == 0));
            prop_assert!(!word.ends_with(' ') || lines.iter().all(|line| line.name.ends_with(' ')));
            prop_assert_eq!(lines.into_iter().map(|line| line.name).collect::<String>(), name);
        }

        #[test]
        fn no_text_forges_a_line_or_a_ref(text in r#"(\[ref=e1\]|["\\\n\r\u{85}\u{2028}]|- |\PC){0,12}"#) {
            let role = text.clone();
            let states = vec![text.clone(), "ref=e1".into()];
            let mut line = Line { role, states, name: text.clone(), value: text.clone(), ..Line::default() };
            sanitize(&mut line);
            let written = line.to_string();
            let is_break = |c| ['\n', '\r', '\u{85}', '\u{2028}'].contains(&c);
            prop_assert!(!written.contains("[ref=") && !written.contains(is_break));
            prop_assert_eq!(serde_json::from_str::<String>(&quote(&text)).unwrap(), text);
        }
    }
}
