//! `glovebox mcp`: carries MCP between standard input and output and a server.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use clap::Args;
use futures_util::{SinkExt, StreamExt};
use glovebox_gateway::Origin;
use glovebox_policy::network::Pattern;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::signal::unix::{SignalKind, signal};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::config::Config;
use crate::own_server::{OwnServer, THIS_PROGRAM};
use crate::{data_dir, text};

const KEEPALIVE: Duration = Duration::from_secs(20);

#[derive(Args)]
pub struct Flags {
    /// The server, whose key is GLOVEBOX_API_KEY [default: one of its own]
    #[arg(long, env = "GLOVEBOX_URL", hide_env_values = true)]
    url: Option<Origin>,
    /// For its own server: open a destination that is otherwise denied; may be repeated
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "url")]
    allow: Vec<Pattern>,
    /// Let the agent use this secret; may be repeated
    #[arg(long, value_name = "NAME", value_parser = crate::secrets::name)]
    secret: Vec<String>,
    /// Load this stored profile, and save it when the browser ends
    #[arg(long, value_name = "NAME", value_parser = crate::secrets::name, requires = "url")]
    profile: Option<String>,
}

pub fn run(flags: Flags, config: &Config, config_file: Option<&Path>) -> anyhow::Result<()> {
    let (origin, key, _server) = match flags.url {
        Some(origin) => (origin.clone(), data_dir::key_for(&origin.to_string(), config)?, None),
        None => {
            let key = glovebox_service::new_key();
            let (origin, server) = start_server(&flags.allow, &key, config, config_file)?;
            (origin, key, Some(server))
        }
    };
    let profile = flags.profile.map(|name| format!("&profile={name}")).unwrap_or_default();
    let query = format!("secrets={}{profile}", flags.secret.join(","));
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
    let (mut socket, _) =
        match tokio_tungstenite::connect_async_tls_with_config(request, Some(limits), true, tls)
            .await
        {
            Err(Error::Http(response)) => {
                bail!("{origin} answered {}; check GLOVEBOX_API_KEY", response.status())
            }
            outcome => outcome.map_err(|error| anyhow!("cannot reach {origin}: {error}"))?,
        };

    let (mut lines, mut pings) =
        (BufReader::new(tokio::io::stdin()).lines(), tokio::time::interval(KEEPALIVE));
    loop {
        tokio::select! {
            line = lines.next_line() => match line? {
                Some(line) => socket.send(Message::text(line.trim_start_matches('\u{feff}'))).await?,
                None => break,
            },
            message = socket.next() => match message {
                Some(Ok(Message::Text(line))) => text::print(line)?,
                Some(Ok(_)) => {}
                _ => bail!("{origin} closed the connection"),
            },
            _ = pings.tick() => socket.send(Message::Ping(Default::default())).await?,
        }
    }
    let _ = socket.close(None).await;
    Ok(())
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
