//! `glovebox mcp`: carries MCP between standard input and output and a server.

mod companion;
mod shared_folder;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::bail;
use clap::Args;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use glovebox_api::NewSession;
use glovebox_api::Origin;
use glovebox_client::websocket::{Message, SocketError};
use glovebox_client::{Client, Error};
use glovebox_policy::network::Pattern;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::signal::unix::{SignalKind, signal};

use self::companion::Companion;
use self::shared_folder::SharedFolder;
use crate::config::Config;
use crate::session_flags::SessionFlags;
use crate::{own_server, remote, text};

#[derive(Args)]
pub struct Flags {
    /// The server, whose key is GLOVEBOX_API_KEY [default: one of its own]
    #[arg(long, env = "GLOVEBOX_URL", hide_env_values = true)]
    url: Option<Origin>,
    /// Open a private destination on its own server. With --url, deny everything but this. May be
    /// repeated
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    allow: Vec<Pattern>,
    /// Deny everything but this, on any server; may be repeated
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    allow_only: Vec<Pattern>,
    /// Use this existing session, and leave it running. GLOVEBOX_API_KEY may be its token
    #[arg(long = "session", value_name = "ID")]
    existing: Option<String>,
    /// The folder that downloads arrive in, and that uploads come from
    #[arg(long, value_name = "DIR")]
    files: Option<PathBuf>,
    #[command(flatten)]
    session: SessionFlags,
}

pub fn run(flags: Flags, config: &Config, config_file: Option<&Path>) -> anyhow::Result<()> {
    let mut allow_only = flags.allow_only;
    let has_server = flags.url.is_some() || flags.existing.is_some();
    if has_server {
        allow_only.extend(flags.allow.iter().cloned());
    } else if flags.session.has("profile") || flags.session.has("from_checkpoint") {
        bail!(
            "--profile and --from-checkpoint need --url, since a server of its own keeps nothing"
        );
    }
    let mut options = flags.session.query(&allow_only);
    // A bad option is reported before a server is started for it.
    NewSession::from_query(&options)?;
    options.extend(flags.existing.iter().map(|id| ("session_id".into(), id.clone())));
    let folder = flags.files.as_deref().map(SharedFolder::open).transpose()?;
    let (client, _server) = match has_server {
        true => (remote::client(flags.url, config)?, None),
        false => {
            let key = glovebox_api::ids::new_key();
            let (origin, server) =
                own_server::start("mcp", &flags.allow, &key, config, config_file)?;
            (Client::new(origin, key), Some(server))
        }
    };

    let companion = Arc::new(Companion::new(client.clone(), folder));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        tokio::select! {
            outcome = relay(&client, &options, flags.existing, &companion) => outcome,
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    });
    // A read of standard input cannot be cancelled.
    runtime.shutdown_background();
    outcome
}

async fn relay(
    client: &Client,
    options: &[(String, String)],
    existing: Option<String>,
    companion: &Arc<Companion>,
) -> anyhow::Result<()> {
    let origin = client.origin();
    let socket = match client.connect_mcp(options).await {
        Err(Error::Problem(problem)) => {
            let detail = problem.detail.as_deref().filter(|_| problem.status != 401);
            bail!(
                "{origin} answered {}; {}",
                problem.status,
                detail.unwrap_or("check GLOVEBOX_API_KEY")
            )
        }
        connected => connected?,
    };
    if let Some(id) = existing {
        companion.off_thread(move |companion| companion.attach(&id)).await?;
    }
    // Each direction goes on by itself, since the server reads nothing while its answer is not taken.
    let (sink, stream) = socket.split();
    tokio::select! {
        outcome = send_input(sink, companion) => outcome,
        outcome = print_answers(stream, origin, companion) => outcome,
    }
}

async fn send_input(
    mut sink: impl Sink<Message, Error = SocketError> + Unpin,
    companion: &Arc<Companion>,
) -> anyhow::Result<()> {
    let mut lines = BufReader::new(tokio::io::stdin()).split(b'\n');
    while let Some(line) = lines.next_segment().await? {
        let message = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        // The server would close the socket for a longer message, and the browser would go with it.
        if let Some(refusal) = glovebox_gateway::refuse_if_too_long(message) {
            text::print(refusal)?;
        } else if !message.is_empty() {
            let message = message.to_vec();
            match companion.off_thread(|companion| companion.before_call(message)).await? {
                Ok(message) => sink.send(Message::binary(message)).await?,
                Err(refusal) => text::print(refusal)?,
            }
        }
    }
    // A download may have ended since the last answer.
    companion.off_thread(Companion::fetch_new_files).await?;
    let _ = sink.close().await;
    Ok(())
}

async fn print_answers(
    mut stream: impl Stream<Item = Result<Message, SocketError>> + Unpin,
    origin: &Origin,
    companion: &Arc<Companion>,
) -> anyhow::Result<()> {
    loop {
        match stream.next().await {
            Some(Ok(Message::Text(line))) => text::print(
                companion.off_thread(move |companion| companion.after_call(&line)).await?,
            )?,
            Some(Ok(Message::Close(Some(frame)))) => {
                bail!("{origin} closed the connection: {}", frame.reason)
            }
            Some(Ok(_)) => {}
            _ => bail!("{origin} closed the connection"),
        }
    }
}
