//! Serves `--remote-debugging-pipe`: commands come on descriptor 3 and answers leave on descriptor 4,
//! each ended by a zero byte.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::sync::Arc;
use std::thread;

use bytes::Bytes;
use futures_util::stream;
use glovebox_client::websocket::Socket;
use tokio::sync::{mpsc, oneshot};

use crate::browser::Browser;
use crate::connection::{Connection, Peer, QUEUE};

const BUFFER_BYTES: usize = 256 << 10;

pub struct Pipe {
    input: File,
    output: File,
}

impl Pipe {
    /// Takes the two descriptors. This must come before anything is opened, which could get their numbers.
    #[cfg(unix)]
    pub fn inherit() -> anyhow::Result<Self> {
        use anyhow::Context;
        use filedescriptor::FileDescriptor;

        let missing = "--remote-debugging-pipe needs the descriptors 3 and 4 to be open";
        // The copy of one descriptor must not be taken for the other.
        FileDescriptor::dup(&4).context(missing)?;
        FileDescriptor::dup(&3).context(missing)?;
        let open = |number: i32| FileDescriptor::dup(&number)?.as_file();
        Ok(Self { input: open(3)?, output: open(4)? })
    }

    #[cfg(not(unix))]
    pub fn inherit() -> anyhow::Result<Self> {
        anyhow::bail!("--remote-debugging-pipe needs a Unix system; use --remote-debugging-port")
    }

    /// Relays the pipe until either side has closed, and then writes what is still queued.
    pub async fn serve(self, browser: Arc<Browser>, socket: Socket) {
        let Self { input, output } = self;
        let (commands, mut from_client) = mpsc::channel(1);
        let (to_client, messages) = mpsc::channel(QUEUE);
        let (written, all_written) = oneshot::channel();
        // The descriptors may be of any kind, and threads can wait for every kind.
        thread::spawn(move || read(input, &commands));
        thread::spawn(move || written.send(write(output, messages)));
        let from_client = stream::poll_fn(|context| from_client.poll_recv(context));
        Connection::new(browser, Peer::Client, None).relay(socket, from_client, to_client).await;
        let _ = all_written.await;
    }
}

fn read(input: File, commands: &mpsc::Sender<Bytes>) {
    for command in BufReader::with_capacity(BUFFER_BYTES, input).split(0).map_while(Result::ok) {
        if commands.blocking_send(command.into()).is_err() {
            return;
        }
    }
}

fn write(output: File, mut messages: mpsc::Receiver<Bytes>) -> io::Result<()> {
    let mut output = BufWriter::with_capacity(BUFFER_BYTES, output);
    while let Some(message) = messages.blocking_recv() {
        output.write_all(&message)?;
        output.write_all(&[0])?;
        if messages.is_empty() {
            output.flush()?;
        }
    }
    Ok(())
}
