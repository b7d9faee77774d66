//! What a guest says during a run. A line is output (`1`, `2`), an event (`e`), the start of one
//! (`s`), a report (`r`), or else bytes of the console as they are.

#![no_main]

use std::time::Duration;

use glovebox_exec::{Cell, Mode, Output};
use glovebox_fuzz::{briefly, guest, run, script};
use glovebox_protocol::console::{Tag, piece};
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, watch};

libfuzzer_sys::fuzz_target!(|input: &[u8]| run(check(input)));

fn encode((kind, text): (u8, &[u8])) -> Vec<u8> {
    match kind {
        b'1' => piece(Tag::Stdout, text),
        b'2' => piece(Tag::Stderr, text),
        b'e' => piece(Tag::Event, &[text, b"\n"].concat()),
        b's' => piece(Tag::Event, text),
        b'r' => piece(Tag::Report, text),
        _ => text.into(),
    }
}

async fn check(input: &[u8]) {
    let (mut interpreter, mut guest) = guest::start().await;
    let said: Vec<u8> = script(input).flat_map(encode).collect();
    guest.console.write_all(&said).await.unwrap();

    let (timeout, grace) = (Duration::from_millis(20), Duration::from_millis(10));
    let cell = Cell { mode: Mode::Cell, code: "", stdin: b"", timeout, grace };
    let (output, (_stop, mut stops)) = (watch::Sender::new(Output::new()), mpsc::channel(1));
    let ran = briefly(interpreter.run(cell, &output, &mut stops)).await;
    let report = ran.expect("a run ends by the host's clock, whatever its guest says").report;

    // These names reach logs and metrics.
    for name in report.denied.keys().chain(report.calls.keys()) {
        assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'), "{name:?}");
    }
    let output = output.borrow();
    for stream in [&output.stdout, &output.stderr] {
        let (text, streamed) = (stream.text(), stream.more(&mut 0));
        assert!(text.starts_with(&streamed));
        assert!(stream.base64().is_none() || text.contains(char::REPLACEMENT_CHARACTER));
    }
}
