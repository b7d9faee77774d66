//! What a guest says during a run. A line is output (`1`, `2`), an event (`e`), the start of one
//! (`s`), a report (`r`), or else bytes of the console as they are.

#![no_main]

use std::time::Duration;

use glovebox_exec::{Mode, Output, RunRequest};
use glovebox_fuzz::{briefly, guest, run, script};
use glovebox_protocol::console::{Tag, chunk};
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, watch};

libfuzzer_sys::fuzz_target!(|input: &[u8]| run(check(input)));

fn encode(kind: u8, text: &[u8]) -> Vec<u8> {
    match kind {
        b'1' => chunk(Tag::Stdout, text),
        b'2' => chunk(Tag::Stderr, text),
        b'e' => chunk(Tag::Event, &[text, b"\n"].concat()),
        b's' => chunk(Tag::Event, text),
        b'r' => chunk(Tag::Report, text),
        _ => text.into(),
    }
}

async fn check(input: &[u8]) {
    let (mut interpreter, mut guest) = guest::start().await;
    let said: Vec<u8> = script(input).flat_map(|(kind, text)| encode(kind, text)).collect();
    guest.console.write_all(&said).await.unwrap();

    let timeout = Duration::from_millis(20);
    let grace = Duration::from_millis(10);
    let request = RunRequest { mode: Mode::Cell, code: "", stdin: b"", page: None, timeout, grace };
    let output = watch::Sender::new(Output::new());
    let (_stop, mut stops) = mpsc::channel(1);
    let ran = briefly(interpreter.run(request, &output, &mut stops)).await;
    let report = ran.expect("a run ends by the host's clock, whatever its guest says").report;

    // These names reach logs and metrics.
    for name in report.denied.keys().chain(report.calls.keys()) {
        assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'), "{name:?}");
    }
    let output = output.borrow();
    for stream in [&output.stdout, &output.stderr] {
        let text = stream.text();
        let streamed = stream.more(&mut 0);
        assert!(text.starts_with(&streamed));
        assert!(stream.base64().is_none() || text.contains(char::REPLACEMENT_CHARACTER));
    }
}
