//! Copies uploads and downloads between Playwright's sandbox and the browser's.
//!
//! A connection carries one file. Each side first sends a line of JSON, and the file's bytes follow the
//! line of the side that has them.

use std::io;
use std::time::{Duration, UNIX_EPOCH};

use glovebox_api::{Error, FilePath, RequestId};
use glovebox_platform::access::AuthorizedSession;
use glovebox_platform::archive::FileContent;
use glovebox_sandbox::Stream;
use glovebox_sessions::{NewUpload, SessionFiles};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::Semaphore;

const MAX_LINE_BYTES: u64 = 16 << 10;

/// The most files that are copied at once, which is how many downloads a session remembers.
const MAX_COPIES: usize = 200;

type Channel = BufReader<Box<dyn Stream>>;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Request {
    Upload { name: String, size: u64, modified_ms: u64 },
    Download { guid: String },
}

pub struct FileCopier {
    session: AuthorizedSession,
    files: SessionFiles,
    copies: Semaphore,
}

impl FileCopier {
    pub fn new(session: AuthorizedSession, files: SessionFiles) -> Self {
        Self { session, files, copies: Semaphore::new(MAX_COPIES) }
    }

    pub async fn serve(&self, stream: Box<dyn Stream>) {
        let Ok(_permit) = self.copies.try_acquire() else { return };
        let mut channel = BufReader::new(stream);
        if let Err(error) = self.copy(&mut channel).await {
            let refusal = json!({"error": format!("{}: {error}", error.code())});
            // Closing with a part of an upload unread would discard the answer.
            if answer(&mut channel, refusal).await.is_ok() {
                let _ = tokio::io::copy_buf(&mut channel, &mut tokio::io::sink()).await;
            }
        }
    }

    async fn copy(&self, channel: &mut Channel) -> Result<(), Error> {
        let mut line = Vec::new();
        let read = channel.take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await;
        read.map_err(Error::not_copied)?;
        let request = serde_json::from_slice(&line).map_err(Error::not_copied)?;
        let sent = match request {
            Request::Upload { name, size, modified_ms } => {
                let path = FilePath::parse(&name)?;
                let modified = UNIX_EPOCH.checked_add(Duration::from_millis(modified_ms));
                let file = NewUpload { path, size, modified };
                let upload =
                    self.files.upload(&self.session, file, &mut *channel, RequestId::random());
                let path = upload.await?;
                answer(channel, json!({"path": path})).await
            }
            Request::Download { guid } => send(channel, self.open_download(&guid).await?).await,
        };
        // The other side notices an answer that has broken off.
        drop(sent);
        Ok(())
    }

    async fn open_download(&self, guid: &str) -> Result<FileContent, Error> {
        let download = self.files.download(&self.session, guid).await?;
        let Some(path) = download.path else {
            return Err(Error::not_copied(download.detail.unwrap_or_default()));
        };
        self.files.read(&self.session, &FilePath::parse(&path)?, RequestId::random()).await
    }
}

async fn send(
    channel: &mut Channel,
    FileContent { mut bytes, size }: FileContent,
) -> io::Result<()> {
    answer(channel, json!({"size": size})).await?;
    tokio::io::copy(&mut bytes, channel).await.map(drop)
}

async fn answer(channel: &mut Channel, answer: Value) -> io::Result<()> {
    channel.write_all(format!("{answer}\n").as_bytes()).await
}
