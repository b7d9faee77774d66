//! `glovebox mcp`: carries MCP between standard input and output and a server.

use std::path::Path;
use std::sync::Arc;

use anyhow::{anyhow, bail};
use clap::Args;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use glovebox_gateway::Origin;
use glovebox_policy::network::Pattern;
use rustls_platform_verifier::ConfigVerifierExt;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::signal::unix::{SignalKind, signal};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::config::Config;
use crate::own_server::{OwnServer, THIS_PROGRAM};
use crate::session_flags::SessionFlags;
use crate::{data_dir, text};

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
    #[command(flatten)]
    session: SessionFlags,
}

pub fn run(flags: Flags, config: &Config, config_file: Option<&Path>) -> anyhow::Result<()> {
    let mut allow_only = flags.allow_only;
    if flags.url.is_some() {
        allow_only.extend(flags.allow.iter().cloned());
    } else if flags.session.profile.is_some() || flags.session.from_checkpoint.is_some() {
        bail!(
            "--profile and --from-checkpoint need --url, since a server of its own keeps nothing"
        );
    }
    let options = flags.session.query(&allow_only);
    glovebox_gateway::session_from_query(options.clone()).map_err(anyhow::Error::msg)?;
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(options).finish();

    let (origin, key, _server) = match flags.url {
        Some(origin) => (origin.clone(), data_dir::key_for(&origin.to_string(), config)?, None),
        None => {
            let key = glovebox_service::new_key();
            let (origin, server) = start_server(&flags.allow, &key, config, config_file)?;
            (origin, key, Some(server))
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        tokio::select! {
            outcome = carry(&origin, &key, &query) => outcome,
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    });
    // A read of standard input cannot be cancelled.
    runtime.shutdown_background();
    outcome
}

async fn carry(origin: &Origin, key: &str, query: &str) -> anyhow::Result<()> {
    let mut request = origin.websocket(&format!("/mcp?{query}")).into_client_request()?;
    request.headers_mut().insert("authorization", format!("Bearer {key}").parse()?);
    let is_secure = request.uri().scheme_str() == Some("wss");
    let tls = is_secure.then(rustls::ClientConfig::with_platform_verifier).transpose()?;
    let tls = tls.map(|config| tokio_tungstenite::Connector::Rustls(Arc::new(config)));
    let limits = WebSocketConfig::default()
        .max_frame_size(Some(256 << 20))
        .max_message_size(Some(256 << 20));
    let (socket, _) =
        match tokio_tungstenite::connect_async_tls_with_config(request, Some(limits), true, tls)
            .await
        {
            Err(Error::Http(response)) => {
                let body = response.body().as_deref().unwrap_or_default();
                let problem: Value = serde_json::from_slice(body).unwrap_or_default();
                let detail = problem["detail"].as_str().filter(|_| response.status() != 401);
                bail!(
                    "{origin} answered {}; {}",
                    response.status(),
                    detail.unwrap_or("check GLOVEBOX_API_KEY")
                )
            }
            outcome => outcome.map_err(|error| anyhow!("cannot reach {origin}: {error}"))?,
        };

    // Each direction goes on by itself, since the server reads nothing while its answer is not taken.
    let (sink, stream) = socket.split();
    tokio::select! {
        outcome = send_input(sink) => outcome,
        outcome = print_answers(stream, origin) => outcome,
    }
}

async fn send_input(mut sink: impl Sink<Message, Error = Error> + Unpin) -> anyhow::Result<()> {
    let mut lines = BufReader::new(tokio::io::stdin()).split(b'\n');
    while let Some(line) = lines.next_segment().await? {
        let message = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        // The server would close the socket for a longer message, and the browser would go with it.
        if let Some(refusal) = glovebox_gateway::refuse_if_too_long(message) {
            text::print(refusal)?;
        } else if !message.is_empty() {
            sink.send(Message::binary(message.to_vec())).await?;
        }
    }
    let _ = sink.close().await;
    Ok(())
}

async fn print_answers(
    mut stream: impl Stream<Item = Result<Message, Error>> + Unpin,
    origin: &Origin,
) -> anyhow::Result<()> {
    loop {
        match stream.next().await {
            Some(Ok(Message::Text(line))) => text::print(line)?,
            Some(Ok(Message::Close(Some(frame)))) => {
                bail!("{origin} closed the connection: {}", frame.reason)
            }
            Some(Ok(_)) => {}
            _ => bail!("{origin} closed the connection"),
        }
    }
}

fn start_server(
    allow: &[Pattern],
    key: &str,
    config: &Config,
    config_file: Option<&Path>,
) -> anyhow::Result<(Origin, OwnServer)> {
    anyhow::ensure!(
        config.store.database_url.is_none() && config.store.blobs_url.is_none(),
        "these are the settings of a shared store; set GLOVEBOX_URL to one of its servers"
    );
    OwnServer::start(THIS_PROGRAM.as_ref(), "mcp", config, |serve| {
        serve.args(["--pool", "1"]).args(allow.iter().map(|pattern| format!("--allow={pattern}")));
        serve
            .env("GLOVEBOX_API_KEY", key)
            .env("GLOVEBOX_LOG_LEVEL", "warn")
            .env("GLOVEBOX_VM_SNAPSHOTS", "false");
        serve.envs(config_file.map(|file| ("GLOVEBOX_CONFIG", file)));
    })
}
