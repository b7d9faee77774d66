//! Typed requests to a guest's agent.

use std::io;
use std::os::fd::AsFd;

use std::time::SystemTime;

use glovebox_protocol::{Exit, Hello, Interpreter, Launch, ListedFile, Reply, Request, frame};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use crate::channel::AsyncChannel;
use crate::{Error, Sandbox};

/// How much of a guest's own text is passed on, in characters.
const MAX_GUEST_TEXT: usize = 4096;

/// The longest reply from a guest that a session has used, in bytes.
const MAX_REPLY: usize = 32 << 10;

/// Starts the workload and returns its pipe.
pub async fn launch(sandbox: &dyn Sandbox, launch: Launch) -> Result<UnixStream, Error> {
    open(sandbox, Request::Launch(launch)).await
}

/// Starts an interpreter and returns its console.
pub async fn interpret(
    sandbox: &dyn Sandbox,
    interpreter: Interpreter,
) -> Result<UnixStream, Error> {
    open(sandbox, Request::Interpret(interpreter)).await
}

/// Waits for code to call the host, and returns its connection.
pub async fn accept_host_call(sandbox: &dyn Sandbox) -> Result<UnixStream, Error> {
    open(sandbox, Request::AcceptHostCall).await
}

/// Opens the workload's stream of a sandbox that has been reopened and resumed.
pub async fn reattach(sandbox: &dyn Sandbox) -> Result<UnixStream, Error> {
    open(sandbox, Request::Reattach).await
}

async fn open(sandbox: &dyn Sandbox, request: Request) -> Result<UnixStream, Error> {
    opened(sandbox.request(request).await?)
}

pub(crate) fn opened(answer: (Reply, UnixStream)) -> Result<UnixStream, Error> {
    match answer {
        (Reply::Done, stream) => Ok(stream),
        (other, _) => Err(unexpected(other)),
    }
}

/// What a guest reports that its working folder holds.
pub struct Listing {
    /// The folder's regular files.
    pub files: Vec<ListedFile>,
    /// This is false if there were too many entries to look at them all.
    pub is_complete: bool,
    /// The paths of links, special files and folders that cannot be read.
    pub skipped: Vec<String>,
}

/// Lists the guest's working folder.
pub async fn list_files(sandbox: &dyn Sandbox) -> Result<Listing, Error> {
    match sandbox.request(Request::ListFiles).await?.0 {
        Reply::Files { files, is_complete, skipped } => Ok(Listing { files, is_complete, skipped }),
        other => Err(unexpected(other)),
    }
}

/// Waits for the workload to end.
pub async fn wait(sandbox: &dyn Sandbox) -> Result<Exit, Error> {
    match sandbox.request(Request::Wait).await?.0 {
        Reply::Exited(exit) => Ok(Exit { log: sanitize(&exit.log), ..exit }),
        other => Err(unexpected(other)),
    }
}

/// The DevTools protocol description of the Chromium at `program`.
pub async fn devtools_protocol(sandbox: &dyn Sandbox, program: String) -> Result<String, Error> {
    match sandbox.request(Request::DevtoolsProtocol { program }).await?.0 {
        Reply::Text(text) => Ok(text),
        other => Err(unexpected(other)),
    }
}

/// Moves a file out of the guest. Returns the size that the guest reports, and the bytes.
pub async fn take_file(sandbox: &dyn Sandbox, path: String) -> Result<(u64, UnixStream), Error> {
    file(sandbox, Request::TakeFile { path }).await
}

/// Like [`take_file`], but leaves the file in the guest.
pub async fn get_file(sandbox: &dyn Sandbox, path: String) -> Result<(u64, UnixStream), Error> {
    file(sandbox, Request::GetFile { path }).await
}

async fn file(sandbox: &dyn Sandbox, request: Request) -> Result<(u64, UnixStream), Error> {
    match sandbox.request(request).await? {
        (Reply::File { size }, bytes) => Ok((size, bytes)),
        (other, _) => Err(unexpected(other)),
    }
}

/// Copies a file of `size` bytes into the guest.
pub async fn put_file(
    sandbox: &dyn Sandbox,
    path: String,
    size: u64,
    modified: Option<SystemTime>,
    content: impl AsyncRead + Unpin,
) -> Result<(), Error> {
    let mut stream = open(sandbox, Request::PutFile { path, size, modified }).await?;
    let mut content = BufReader::with_capacity(256 << 10, content.take(size));
    // If the guest has stopped reading, its reply says why. If the content has broken off, the guest
    // must not wait for the rest.
    if tokio::io::copy_buf(&mut content, &mut stream).await.ok() != Some(size) {
        let _ = stream.shutdown().await;
    }
    match read_reply(&mut stream).await? {
        Reply::Done => Ok(()),
        other => Err(unexpected(other)),
    }
}

/// Removes a file from the guest, if it is there.
pub async fn remove_file(sandbox: &dyn Sandbox, path: String) -> Result<(), Error> {
    sandbox.request(Request::RemoveFile { path }).await.map(drop)
}

/// Sends `request` on a new connection to an agent that runs on the host's kernel.
pub(crate) async fn request_over_channel(
    channel: &AsyncChannel,
    request: Request,
) -> Result<(Reply, UnixStream), Error> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    channel.send(&(), &[theirs.as_fd()]).await?;
    drop(theirs);
    ours.set_nonblocking(true)?;
    let mut stream = UnixStream::from_std(ours)?;
    Ok((exchange(&mut stream, &Hello::new(request)).await?, stream))
}

/// Opens a connection with `hello`, and reads the reply and not a byte more.
pub(crate) async fn exchange(stream: &mut UnixStream, hello: &Hello) -> io::Result<Reply> {
    stream.write_all(&frame::encode(hello)?).await?;
    match hello.request {
        Request::DevtoolsProtocol { .. } | Request::ListFiles => {
            read_within(stream, frame::MAX_FRAME).await
        }
        _ => read_reply(stream).await,
    }
}

pub(crate) async fn read_reply(stream: &mut UnixStream) -> io::Result<Reply> {
    read_within(stream, MAX_REPLY).await
}

async fn read_within(stream: &mut UnixStream, limit: usize) -> io::Result<Reply> {
    let mut header = [0; 4];
    stream.read_exact(&mut header).await?;
    let length = Some(frame::length(header)?).filter(|&length| length <= limit);
    let mut body = vec![0; length.ok_or(io::ErrorKind::InvalidData)?];
    stream.read_exact(&mut body).await?;
    frame::decode(&body)
}

pub(crate) fn unexpected(reply: Reply) -> Error {
    Error::Guest(match reply {
        Reply::Failed(reason) => sanitize(&reason),
        _ => "it answered another request".into(),
    })
}

/// Appends the end of the console, if there is any, to `problem`.
pub fn with_console(problem: String, console: &str) -> String {
    if console.is_empty() { problem } else { format!("{problem}\nIts console ends:\n{console}") }
}

/// Bounds a guest's text, and removes the characters that a terminal would act on.
pub(crate) fn sanitize(text: &str) -> String {
    text.chars().filter(|&c| c == '\n' || !c.is_control()).take(MAX_GUEST_TEXT).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guests_words_are_bounded_and_cannot_drive_a_terminal() {
        assert_eq!(sanitize("a\x1b[2J\r\nb"), "a[2J\nb");
        assert_eq!(sanitize(&"é".repeat(MAX_GUEST_TEXT + 1)).chars().count(), MAX_GUEST_TEXT);
    }
}
