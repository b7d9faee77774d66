//! Marks and shortens the text that the reader has found no person to see.

use serde::Deserialize;

use crate::bounded::shorten;

/// The most characters of unseen text in a name or a value. A label for a screen reader fits.
pub const MAX_UNSEEN: usize = 100;

/// A line's name and value, each as seen and unseen parts by turns, starting with a seen one.
#[derive(Clone, Debug, Deserialize)]
pub struct Parts {
    name: Vec<String>,
    value: Vec<String>,
}

/// A line's texts, as a snapshot shows them.
pub struct Marked {
    pub name: String,
    pub value: String,
    /// Whether the whole name is unseen, or else the whole value of a line without a name.
    pub is_unseen: bool,
    /// The unseen words that `is_unseen` does not cover.
    pub words: String,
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

impl Parts {
    pub fn mark(&self) -> Marked {
        let name = Shown::new(&self.name);
        let value = Shown::new(&self.value);
        let is_all_unseen = value.is_whole && (name.is_whole || name.text.is_empty());
        let is_unseen = name.is_whole || is_all_unseen;
        let mut words = Vec::new();
        words.extend((!is_unseen).then_some(name.unseen));
        words.extend((!is_all_unseen).then_some(value.unseen));
        let words = words.join(" ").trim().into();
        Marked { name: name.text, value: value.text, is_unseen, words }
    }
}
