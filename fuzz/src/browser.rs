//! A browser that says what a [script](crate::script) tells it to.
//!
//! | line | meaning |
//! | --- | --- |
//! | `=WORD RESULT` | The result of each command that holds `WORD`; otherwise it is `{}` |
//! | `.METHOD PARAMS` | An event of the browser itself |
//! | `!METHOD PARAMS` | An event of each tab that is attached |
//! | `<BYTES` | A message, as it is |
//!
//! Sessions are numbered from 1, in the order that they are attached.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use glovebox_browser::{Relay, RelayTimeouts};
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::mpsc;

use crate::{script, settle};

/// The browser's end of a relay.
pub struct Browser(mpsc::UnboundedSender<(u8, Vec<u8>)>);

#[derive(Default)]
struct Mind {
    results: Vec<(String, String)>,
    /// Whether each session is a tab's.
    sessions: Vec<bool>,
}

impl Browser {
    /// Starts one that answers as `input` says.
    pub fn start(input: &[u8]) -> (Relay, Self) {
        let results = script(input).filter(|(kind, _)| *kind == b'=').map(|(_, text)| halves(text));
        let mind = Mind { results: results.collect(), ..Mind::default() };
        let (host, guest) = UnixStream::pair().expect("a socket pair");
        let (cues, cued) = mpsc::unbounded_channel();
        tokio::spawn(mind.play(guest, cued));
        let timeouts =
            RelayTimeouts { client: Duration::from_secs(1), browser: Duration::from_secs(2) };
        (Relay::start(host, timeouts), Self(cues))
    }

    /// Says a line of the script, if it is the browser's.
    pub async fn say(&self, kind: u8, text: &[u8]) {
        if b".!<".contains(&kind) && self.0.send((kind, text.into())).is_ok() {
            settle().await;
        }
    }
}

impl Mind {
    async fn play(
        mut self,
        mut pipe: UnixStream,
        mut cues: mpsc::UnboundedReceiver<(u8, Vec<u8>)>,
    ) -> io::Result<()> {
        let (reader, mut writer) = pipe.split();
        let mut commands = BufReader::new(reader).split(0);
        loop {
            let said = tokio::select! {
                biased;
                Ok(Some(command)) = commands.next_segment() => self.answer(&command).into_bytes(),
                Some((kind, text)) = cues.recv() => match kind {
                    b'<' => [&text[..], b"\0"].concat(),
                    _ => self.announce(kind == b'!', &text).into_bytes(),
                },
                else => return Ok(()),
            };
            writer.write_all(&said).await?;
        }
    }

    fn answer(&mut self, command: &[u8]) -> String {
        let fields: HashMap<&str, &RawValue> =
            serde_json::from_slice(command).expect("the relay sends only whole JSON objects");
        let id = fields["id"];
        let method = fields["method"].get();
        let end = fields.get("sessionId").map(|id| format!(",\"sessionId\":{id}"));
        let end = end.unwrap_or_default();
        let is_tab = method == "\"Target.attachToTarget\"";
        if !is_tab && method != "\"Target.attachToBrowserTarget\"" {
            let command = String::from_utf8_lossy(command);
            let known = self.results.iter().find(|(word, _)| command.contains(word));
            let result = known.map_or("{}", |(_, result)| result);
            return format!("{{\"id\":{id},\"result\":{result}{end}}}\0");
        }
        self.sessions.push(is_tab);
        let new = format!("{{\"sessionId\":\"{:032X}\"}}", self.sessions.len());
        let event = format!("{{\"method\":\"Target.attachedToTarget\",\"params\":{new}{end}}}\0");
        format!("{event}{{\"id\":{id},\"result\":{new}{end}}}\0")
    }

    fn announce(&self, to_tabs: bool, text: &[u8]) -> String {
        let (method, params) = halves(text);
        let sessions = (1..).zip(&self.sessions).filter(|(_, is_tab)| **is_tab == to_tabs);
        let event = |(number, _): (u32, _)| {
            format!(
                "{{\"method\":\"{method}\",\"params\":{params},\"sessionId\":\"{number:032X}\"}}\0"
            )
        };
        sessions.map(event).collect()
    }
}

fn halves(text: &[u8]) -> (String, String) {
    let text = String::from_utf8_lossy(text);
    let (first, rest) = text.split_once(' ').unwrap_or((&text, "{}"));
    (first.into(), rest.into())
}
