//! Serves the connections that Playwright makes from its own sandbox to a session's browser.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use glovebox_api::Error;
use glovebox_browser::{Fragment, MAX_COMMAND};
use glovebox_platform::access::AuthorizedSession;
use glovebox_protocol::layout::PlaywrightChannel;
use glovebox_runs::BrowserConnection;
use glovebox_sandbox::Stream;
use glovebox_sessions::{Connection, SessionFiles};
use tokio::io::{
    AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter,
};

use super::files::FileCopier;

/// A command just over the limit gets a CDP error. One beyond this closes the pipe.
const MAX_INCOMING: u64 = MAX_COMMAND as u64 + (1 << 20);

const BUFFER_BYTES: usize = 64 << 10;

/// The host's end of one Playwright's channels.
pub struct Channels {
    connection: Arc<Connection>,
    copier: FileCopier,
    /// One CDP connection can carry only one pipe.
    has_pipe: AtomicBool,
}

impl Channels {
    /// Gives Playwright `connection`, which is to `session`.
    pub fn new(
        connection: Arc<Connection>,
        session: AuthorizedSession,
        files: SessionFiles,
    ) -> Self {
        Self { connection, copier: FileCopier::new(session, files), has_pipe: false.into() }
    }

    async fn serve_pipe(&self, stream: Box<dyn Stream>) {
        let (reader, writer) = tokio::io::split(stream);
        tokio::select! {
            _ = self.pass_commands(reader) => {}
            _ = self.pass_messages(writer) => {}
        }
    }

    async fn pass_commands(&self, pipe: impl AsyncRead + Unpin) -> io::Result<()> {
        let mut pipe = BufReader::with_capacity(BUFFER_BYTES, pipe);
        loop {
            let mut command = Vec::new();
            (&mut pipe).take(MAX_INCOMING).read_until(0, &mut command).await?;
            if command.pop() != Some(0) {
                return Ok(());
            }
            self.connection.send(command.into()).await;
        }
    }

    async fn pass_messages(&self, pipe: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut pipe = BufWriter::with_capacity(BUFFER_BYTES, pipe);
        while let Ok(first) = self.connection.receive().await {
            let mut next = Some(first);
            while let Some(Fragment { bytes, last, .. }) = next {
                pipe.write_all(&bytes).await?;
                if last {
                    pipe.write_u8(0).await?;
                }
                next = self.connection.try_receive();
            }
            pipe.flush().await?;
        }
        Ok(())
    }
}

#[async_trait]
impl BrowserConnection for Channels {
    async fn current_tab(&self) -> Result<String, Error> {
        self.connection.current_tab().await
    }

    async fn serve(&self, channel: PlaywrightChannel, stream: Box<dyn Stream>) {
        let serve = async {
            match channel {
                PlaywrightChannel::Browser if !self.has_pipe.swap(true, Relaxed) => {
                    self.serve_pipe(stream).await;
                }
                PlaywrightChannel::Proxy => self.connection.serve_proxy(stream).await,
                PlaywrightChannel::Files => self.copier.serve(stream).await,
                PlaywrightChannel::Browser | PlaywrightChannel::Client => {}
            }
        };
        tokio::select! {
            biased;
            _ = self.connection.revoked() => {}
            _ = self.connection.closing() => {}
            () = serve => {}
        }
    }
}
