//! Keeps the notes that people leave for a session's agent, until the agent has read them.

use glovebox_api::{Error, check_range};
use parking_lot::Mutex;

const MAX_NOTE_CHARS: usize = 2000;
const MAX_UNREAD: usize = 100;
const MAX_ID_BYTES: usize = 64;

/// The unread notes of one session, which outlast a rollback.
#[derive(Default)]
pub struct Notes(Mutex<State>);

#[derive(Default)]
struct State {
    unread: Vec<String>,
    /// The ids of the latest notes. A viewer that has lost its connection sends its note again.
    ids: Vec<String>,
}

impl Notes {
    /// Adds a note, and returns whether it is new and says anything.
    pub fn add(&self, text: &str, id: Option<&str>) -> Result<bool, Error> {
        check_range("the note's length", text.chars().count(), 0..=MAX_NOTE_CHARS)?;
        check_range("the length of the note's id", id.map_or(0, str::len), 0..=MAX_ID_BYTES)?;
        let mut state = self.0.lock();
        if text.trim().is_empty() || state.ids.iter().any(|known| Some(known.as_str()) == id) {
            return Ok(false);
        }
        if state.unread.len() >= MAX_UNREAD {
            return Err(Error::Invalid(format!("the agent has {MAX_UNREAD} unread notes already")));
        }
        state.unread.push(text.into());
        state.ids.extend(id.map(String::from));
        let excess = state.ids.len().saturating_sub(MAX_UNREAD);
        state.ids.drain(..excess);
        Ok(true)
    }

    /// Returns the unread notes, oldest first, and leaves them unread.
    pub fn unread(&self) -> Vec<String> {
        self.0.lock().unread.clone()
    }

    /// Takes on the notes that were unread when an earlier server paused the session.
    pub fn restore(&self, unread: Vec<String>) {
        self.0.lock().unread = unread;
    }

    /// Returns the unread notes, oldest first, and marks them as read.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unread)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_that_is_sent_again_is_read_once() {
        let notes = Notes::default();
        assert!(notes.add("Done", Some("a")).unwrap());
        assert_eq!(notes.take(), ["Done"]);
        assert!(!notes.add("Done", Some("a")).unwrap());
        assert!(notes.add("Done", Some("b")).unwrap());
        assert_eq!(notes.take(), ["Done"]);
    }
}
