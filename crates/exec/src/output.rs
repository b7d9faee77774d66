//! Collects a run's output, within limits that count what they cut. It does no I/O.

use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_api::code::{Exception, Truncation};
use serde::Deserialize;
use serde_json::{Map, Value};

/// How much of each stream is kept, in bytes.
const MAX_STREAM: usize = 1 << 20;

/// The most rich results, and the most bytes of one. Together they may take twice that.
const MAX_RESULTS: usize = 100;
const MAX_RESULT_BYTES: usize = 16 << 20;

const MAX_TRACEBACK: usize = 32_000;

/// A run's output so far.
#[derive(Debug)]
pub struct Output {
    /// The run's standard output.
    pub stdout: Stream,
    /// The run's standard error.
    pub stderr: Stream,
    /// Rich results, each keyed by media type.
    pub results: Vec<Map<String, Value>>,
    /// The exception that ended the code.
    pub error: Option<Exception>,
    result_bytes: usize,
    cut_results: u64,
    /// The start of an event, or `None` inside one that is too long.
    line: Option<Vec<u8>>,
    received: u64,
}

/// The start of a stream of bytes.
#[derive(Debug, Default)]
pub struct Stream {
    kept: Vec<u8>,
    cut: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Event {
    Result(Map<String, Value>),
    Error(Exception),
    /// The code has finished, with this exit code.
    Done(i32),
}

impl Stream {
    /// Returns all that is kept, with a replacement character for whatever is not UTF-8.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.whole_characters()).into()
    }

    /// Returns all the kept bytes in base64, if [`text`](Self::text) has lost some of them.
    pub fn base64(&self) -> Option<String> {
        str::from_utf8(self.whole_characters()).is_err().then(|| BASE64_STANDARD.encode(&self.kept))
    }

    /// Returns the text after the first `sent` bytes, up to any character that is still incomplete.
    pub fn more(&self, sent: &mut usize) -> String {
        let fresh = without_torn_end(&self.kept[*sent..]);
        *sent += fresh.len();
        String::from_utf8_lossy(fresh).into()
    }

    fn whole_characters(&self) -> &[u8] {
        if self.cut > 0 { without_torn_end(&self.kept) } else { &self.kept }
    }

    fn push(&mut self, bytes: &[u8]) {
        let (kept, cut) = bytes.split_at(bytes.len().min(MAX_STREAM - self.kept.len()));
        self.kept.extend(kept);
        self.cut += cut.len() as u64;
    }
}

fn without_torn_end(bytes: &[u8]) -> &[u8] {
    let is_torn = |at: &usize| {
        str::from_utf8(&bytes[*at..])
            .is_err_and(|e| e.valid_up_to() == 0 && e.error_len().is_none())
    };
    &bytes[..(bytes.len().saturating_sub(3)..bytes.len()).find(is_torn).unwrap_or(bytes.len())]
}

impl Default for Output {
    fn default() -> Self {
        Self::new()
    }
}

impl Output {
    /// Creates an empty output.
    pub fn new() -> Self {
        Self {
            stdout: Stream::default(),
            stderr: Stream::default(),
            results: Vec::new(),
            error: None,
            result_bytes: 0,
            cut_results: 0,
            line: Some(Vec::new()),
            received: 0,
        }
    }

    /// Returns how much was left out.
    pub fn cut(&self) -> Truncation {
        Truncation {
            stdout_bytes: self.stdout.cut,
            stderr_bytes: self.stderr.cut,
            results: self.cut_results,
        }
    }

    /// Returns how many bytes the output holds.
    pub fn size(&self) -> usize {
        self.stdout.kept.len() + self.stderr.kept.len() + self.result_bytes
    }

    /// Returns how many bytes the output has received.
    pub(crate) fn received(&self) -> u64 {
        self.received
    }

    pub(crate) fn print(&mut self, is_error: bool, bytes: &[u8]) {
        self.received += bytes.len() as u64;
        if is_error { &mut self.stderr } else { &mut self.stdout }.push(bytes);
    }

    /// Takes more of the runner's events, and returns the exit code once it is done.
    pub(crate) fn push_events(&mut self, bytes: &[u8]) -> Option<i32> {
        self.received += bytes.len() as u64;
        let mut done = None;
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line = self.line.take().filter(|line| line.len() + part.len() <= MAX_RESULT_BYTES);
            self.line.iter_mut().for_each(|line| line.extend(part));
            if part.ends_with(b"\n") {
                match self.line.replace(Vec::new()) {
                    Some(line) => done = self.event(&line).or(done),
                    None => self.cut_results += 1,
                }
            }
        }
        done
    }

    fn event(&mut self, line: &[u8]) -> Option<i32> {
        // As a tree, a long list of small values takes many times the length of its text.
        let values = line.iter().filter(|byte| b",[{".contains(byte)).count();
        let event =
            (values < MAX_RESULT_BYTES / 32).then(|| serde_json::from_slice(line).ok()).flatten();
        let has_room = self.results.len() < MAX_RESULTS
            && self.result_bytes + line.len() + 32 * values <= 2 * MAX_RESULT_BYTES;
        match event {
            Some(Event::Done(code)) => return Some(code),
            Some(Event::Result(result)) if has_room => {
                self.result_bytes += line.len() + 32 * values;
                self.results.push(result);
            }
            Some(Event::Error(Exception { name, value, traceback })) => {
                let [name, value, traceback] = [name, value, traceback].map(abridge);
                self.error = Some(Exception { name, value, traceback });
            }
            _ => self.cut_results += 1,
        }
        None
    }
}

fn abridge(text: String) -> String {
    if text.len() <= MAX_TRACEBACK {
        return text;
    }
    let head = text.floor_char_boundary(MAX_TRACEBACK / 2);
    let tail = text.ceil_char_boundary(text.len() - MAX_TRACEBACK / 2);
    format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_is_never_torn_by_the_limit_or_by_streaming() {
        let mut output = Output::new();
        let mut sent = 0;
        output.print(false, &"a文".as_bytes()[..2]);
        assert_eq!(output.stdout.more(&mut sent), "a");
        output.print(false, &"文".as_bytes()[1..]);
        assert_eq!(output.stdout.more(&mut sent), "文");
        output.print(true, "文".repeat(MAX_STREAM).as_bytes());
        assert!(output.stderr.text().ends_with('文') && output.stderr.base64().is_none());
        assert_eq!(output.cut().stderr_bytes, 2 * MAX_STREAM as u64);
    }

    #[test]
    fn an_event_that_is_too_long_or_malformed_is_counted_and_spoils_no_other() {
        let mut output = Output::new();
        assert_eq!(output.push_events(&vec![b'x'; MAX_RESULT_BYTES + 1]), None);
        assert_eq!(
            output.push_events(b"\nrubbish\n{\"result\": {\"text/plain\": \"1\"}}\n{\"do"),
            None
        );
        assert_eq!(output.push_events(b"ne\": 3}\n"), Some(3));
        assert_eq!((output.results.len(), output.cut().results), (1, 2));
    }
}
