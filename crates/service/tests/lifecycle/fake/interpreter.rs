//! An interpreter whose only statement is `PATH=TEXT`, which writes a file.

use std::io;
use std::sync::Arc;

use glovebox_protocol::Exit;
use glovebox_protocol::console::{self, Report, Tag};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::Guest;

const SIGKILL: i32 = 9;

/// Says that the interpreter is ready, and serves it.
pub async fn start(guest: Arc<Guest>, mut stream: UnixStream) -> io::Result<()> {
    stream.write_all(&console::chunk(Tag::Event, b"\n")).await?;
    serve(guest, stream).await
}

pub async fn serve(guest: Arc<Guest>, mut stream: UnixStream) -> io::Result<()> {
    loop {
        let mut header = [0; 5];
        stream.read_exact(&mut header).await?;
        let (tag, length) = console::header(header)?;
        let mut bytes = vec![0; length];
        stream.read_exact(&mut bytes).await?;
        // Without this answer the host would wait out its grace period, on a clock that is paused.
        if tag == Tag::Kill {
            let exit = Exit { code: None, signal: Some(SIGKILL), log: String::new() };
            let report = Report { exit: Some(exit), ..Report::default() };
            stream.write_all(&console::chunk(Tag::Report, &serde_json::to_vec(&report)?)).await?;
        }
        if tag != Tag::Command {
            continue;
        }
        guest.shared.faults.run_code.pass().await;
        for (path, text) in
            String::from_utf8_lossy(&bytes).lines().filter_map(|line| line.split_once('='))
        {
            guest.write(path, text.into());
        }
        stream.write_all(&console::chunk(Tag::Event, b"{\"done\":0}\n")).await?;
    }
}
