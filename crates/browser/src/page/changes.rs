//! Describes how one reading of a document becomes the next, as edits that can be applied exactly.
//!
//! Each edit names a line of the earlier snapshot by its number, counted from 1 after the notice
//! that opens it. Lines are matched by what they are, and not only by their text: a control by its
//! ref, and any other line together with the row that it is in.

use std::ops::Range;
use std::time::{Duration, Instant};

use glovebox_api::page::quote;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::line::{self, Line};
use super::paging::UNTRUSTED;
use crate::bounded::shorten;

/// A long removal lists this many of its lines, and counts the rest.
const MAX_REMOVED: usize = 8;

/// This many equal lines of text between two edits are taken for a coincidence.
const MAX_COINCIDENCE: usize = 2;

/// After this long the search settles for larger edits, which are still exact.
const SEARCH_TIME: Duration = Duration::from_secs(1);

/// What makes a line of one reading the same line in another.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Identity<'a> {
    Ref { depth: u16, reference: u64 },
    Text { text: &'a str, row: u64 },
}

struct Reading<'a> {
    lines: &'a [Line],
    texts: Vec<String>,
    parents: Vec<Option<usize>>,
}

/// Some lines of the earlier reading, and the lines that take their place.
struct Edit {
    old: Range<usize>,
    new: Range<usize>,
    /// An edit is in place if both ranges hold the same elements, line for line.
    is_in_place: bool,
}

/// Returns the edits as text, which is empty if there are none.
pub fn describe(before: &[Line], after: &[Line]) -> String {
    let before = Reading::new(before);
    let after = Reading::new(after);
    let mut text = String::new();
    for Edit { old, new, is_in_place } in edits(&before, &after) {
        if is_in_place {
            text += &format!("\nchanged at line {}{}:", old.start + 1, after.row_of(&new));
            text += &after.write(new);
            continue;
        }
        if !old.is_empty() {
            text += &format!("\nremoved at line {}{}:", old.start + 1, before.row_of(&old));
            if old.len() > MAX_REMOVED + 1 {
                text += &before.write(old.start..old.start + MAX_REMOVED);
                text += &format!("\n- [{} more lines]", old.len() - MAX_REMOVED);
            } else {
                text += &before.write(old.clone());
            }
        }
        if !new.is_empty() {
            let place = if old.is_empty() { after.place_of(&new) } else { String::new() };
            text += &format!("\nadded at line {}{place}:", old.end + 1);
            text += &after.write(new);
        }
    }
    if text.is_empty() { text } else { format!("{UNTRUSTED}{text}") }
}

fn edits(before: &Reading, after: &Reading) -> Vec<Edit> {
    let deadline = Some(Instant::now() + SEARCH_TIME);
    let operations = capture_diff_slices_deadline(
        Algorithm::Myers,
        &before.identities(),
        &after.identities(),
        deadline,
    );
    let mut edits = Vec::new();
    for operation in operations {
        let old = operation.old_range();
        let new = operation.new_range();
        if operation.tag() == DiffTag::Equal {
            for (was, is) in old.zip(new).filter(|&(was, is)| before.texts[was] != after.texts[is])
            {
                let edit = Edit { old: was..was + 1, new: is..is + 1, is_in_place: true };
                push(&mut edits, edit, before);
            }
        } else if before.texts[old.clone()] != after.texts[new.clone()] {
            push(&mut edits, Edit { old, new, is_in_place: false }, before);
        }
    }
    edits
}

/// Adds an edit, or extends the last one with it.
fn push(edits: &mut Vec<Edit>, edit: Edit, before: &Reading) {
    if let Some(last) = edits.last_mut().filter(|last| last.is_in_place == edit.is_in_place) {
        let between = &before.lines[last.old.end..edit.old.start];
        let is_coincidence = !edit.is_in_place
            && between.len() <= MAX_COINCIDENCE
            && between.iter().all(|line| line.reference == 0);
        if between.is_empty() || is_coincidence {
            last.old.end = edit.old.end;
            last.new.end = edit.new.end;
            return;
        }
    }
    edits.push(edit);
}

impl<'a> Reading<'a> {
    fn new(lines: &'a [Line]) -> Self {
        let texts = lines.iter().map(Line::indented).collect();
        Self { lines, texts, parents: line::parents(lines) }
    }

    fn identities(&self) -> Vec<Identity<'_>> {
        let pairs = self.lines.iter().zip(&self.texts);
        pairs
            .map(|(line, text)| match line.reference {
                // A small change in a row must not report all of its long text again.
                0 if line.is_later_piece => Identity::Text { text, row: 0 },
                0 => Identity::Text { text, row: line.row },
                reference => Identity::Ref { depth: line.depth, reference },
            })
            .collect()
    }

    fn write(&self, range: Range<usize>) -> String {
        self.texts[range].iter().flat_map(|text| ["\n", text]).collect()
    }

    /// Names the row that these lines are a part of by its first other words, if there is one.
    fn row_of(&self, range: &Range<usize>) -> String {
        let is_row =
            |&outer: &usize| ["row", "listitem", "clickable"].contains(&&*self.lines[outer].role);
        let row = match self.parents[range.start].filter(is_row) {
            Some(outer) => outer..outer + line::subtree(self.lines, outer).len(),
            None => line::short_row(self.lines, range.start),
        };
        let others = row.filter(|at| !range.contains(at)).map(|at| &self.lines[at]);
        let others = others.filter(|line| !line.has_unseen_text());
        let mut named =
            others.filter(|line| !line.is_remark() && line.name.contains(char::is_alphanumeric));
        // A field's label names that field, and not the fields beside it.
        let is_title = |line: &&Line| ["link", "clickable", "checkbox"].contains(&&*line.role);
        let first = named.clone().find(|line| line.reference == 0).or_else(|| named.find(is_title));
        first
            .map(|line| format!(", in the row of {}", quote(&shorten(&line.name, 40))))
            .unwrap_or_default()
    }

    /// Says where these lines are, for a reader that does not count lines.
    fn place_of(&self, range: &Range<usize>) -> String {
        let earlier = self.lines[..range.start].last().filter(|line| !line.is_remark());
        // A label has no marks, so unseen text does not name a place.
        let earlier = earlier.filter(|line| !line.has_unseen_text());
        earlier.map(|line| format!(", after {}", line.label())).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Applies edits as the manual describes them.
    fn apply(before: &[Line], changes: &str) -> Vec<String> {
        let mut old = before.iter().map(Line::indented);
        let mut taken = 0;
        let mut new = Vec::new();
        let mut verb = "";
        for text in changes.lines().skip(1) {
            if let Some((word, rest)) = text.split_once(" at line ") {
                let number: usize = rest.split([',', ':']).next().unwrap().parse().unwrap();
                new.extend(old.by_ref().take(number - 1 - taken));
                taken = number - 1;
                verb = word;
                continue;
            }
            let counted =
                text.strip_prefix("- [").and_then(|rest| rest.strip_suffix(" more lines]"));
            let count = if verb == "added" { 0 } else { counted.map_or(1, |n| n.parse().unwrap()) };
            taken += old.by_ref().take(count).count();
            new.extend((verb != "removed").then(|| text.to_owned()));
        }
        new.extend(old);
        new
    }

    fn texts(names: &[&str], row_length: usize) -> Vec<Line> {
        let rows = names.chunks(row_length).flat_map(|row| {
            let id = crc32fast::hash(row.concat().as_bytes()).into();
            row.iter().map(move |&name| Line {
                role: "text".into(),
                name: name.into(),
                row: id,
                ..Line::default()
            })
        });
        rows.collect()
    }

    #[test]
    fn a_new_row_is_reported_whole_although_another_row_had_some_of_its_text() {
        for row_length in [1, 2] {
            let before = texts(&["Ann", "Viewer", "Bob", "Admin"], row_length);
            let after = texts(&["Carol", "Admin", "Dan", "Guest"], row_length);
            let added = "added at line 5:\n- text \"Carol\"\n- text \"Admin\"\n- text \"Dan\"";
            let changes = describe(&before, &after);
            assert!(changes.contains(added), "{changes}");
        }
    }

    fn lines() -> impl Strategy<Value = Vec<Line>> {
        let line =
            (0..3_u16, "[ab]", 0..6_u64, 0..3_u64).prop_map(|(depth, name, reference, row)| Line {
                depth,
                role: "row".into(),
                name,
                reference,
                row,
                ..Line::default()
            });
        prop::collection::vec(line, 0..30)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn applying_the_edits_gives_the_new_snapshot(before in lines(), after in lines()) {
            let wanted: Vec<_> = after.iter().map(Line::indented).collect();
            prop_assert_eq!(apply(&before, &describe(&before, &after)), wanted);
            prop_assert_eq!(describe(&after, &after), "");
        }
    }
}
