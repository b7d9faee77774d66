//! Finds the start or the end of a secret in a text that was shortened with an ellipsis.
//!
//! The page's reader, Chromium's console and pages themselves all shorten long texts. A value that
//! is cut in two no longer matches as a whole.

use std::ops::Range;

use aho_corasick::AhoCorasick;
use zeroize::Zeroizing;

/// The fewest characters that count as a piece of a secret. Fewer would match by chance.
const MIN_CHARS: usize = 6;

const ELLIPSES: [&str; 2] = ["…", "..."];

/// A way to write a secret's value, and the placeholder that replaces it.
type Spelling = (Zeroizing<String>, String);

pub fn has_ellipsis(text: &str) -> bool {
    ELLIPSES.iter().any(|ellipsis| text.contains(ellipsis))
}

/// Finds the first and the last characters of each spelling. A pattern's index is its spelling's.
pub struct Fragments {
    starts: AhoCorasick,
    ends: AhoCorasick,
}

impl Fragments {
    pub fn new(spellings: &[Spelling]) -> Option<Self> {
        let starts = spellings.iter().map(|(spelling, _)| {
            let length: usize = spelling.chars().take(MIN_CHARS).map(char::len_utf8).sum();
            &spelling[..length]
        });
        let ends = spellings.iter().map(|(spelling, _)| {
            let length: usize = spelling.chars().rev().take(MIN_CHARS).map(char::len_utf8).sum();
            &spelling[spelling.len() - length..]
        });
        Some(Self { starts: AhoCorasick::new(starts).ok()?, ends: AhoCorasick::new(ends).ok()? })
    }

    /// Returns `text` with a placeholder for each fragment, if it has any.
    pub fn replace(&self, text: &str, spellings: &[Spelling]) -> Option<String> {
        let mut found: Vec<(Range<usize>, &str)> = Vec::new();
        for hit in self.starts.find_overlapping_iter(text) {
            let (spelling, placeholder) = &spellings[hit.pattern().as_usize()];
            let end = hit.start() + common_bytes(text[hit.start()..].chars(), spelling.chars());
            if ELLIPSES.iter().any(|ellipsis| text[end..].starts_with(ellipsis)) {
                found.push((hit.start()..end, placeholder));
            }
        }
        for hit in self.ends.find_overlapping_iter(text) {
            let (spelling, placeholder) = &spellings[hit.pattern().as_usize()];
            let start =
                hit.end() - common_bytes(text[..hit.end()].chars().rev(), spelling.chars().rev());
            if ELLIPSES.iter().any(|ellipsis| text[..start].ends_with(ellipsis)) {
                found.push((start..hit.end(), placeholder));
            }
        }
        if found.is_empty() {
            return None;
        }

        found.sort_by_key(|(range, _)| range.start);
        let mut clean = String::with_capacity(text.len());
        let mut copied = 0;
        for (range, placeholder) in found {
            if range.start >= copied {
                clean.extend([&text[copied..range.start], placeholder]);
            }
            copied = copied.max(range.end);
        }
        Some(clean + &text[copied..])
    }
}

/// Returns the length in bytes of the characters that both sequences begin with.
fn common_bytes(one: impl Iterator<Item = char>, other: impl Iterator<Item = char>) -> usize {
    one.zip(other).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
}
