//! Copies the logins of a few sites from the user's own Chrome into a profile.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures_util::{SinkExt, StreamExt};
use glovebox_browser::storage_state::{NamedSite, Storage, StorageManager};
use glovebox_browser::{Relay, RelayTimeouts};
use glovebox_client::websocket::{self, Message, Socket};
use glovebox_client::{Client, Error};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::time::timeout;

use crate::text;

/// Chrome may ask its user before it accepts the connection.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Stores the logins of `sites` as the profile's next version. Its other sites stay as they are.
pub fn import(client: &Client, name: &str, url: &str, sites: &[NamedSite]) -> anyhow::Result<()> {
    let mut storage = match client.export_profile(name, None) {
        Err(Error::Problem(problem)) if problem.status == 404 => Storage::default(),
        earlier => serde_json::from_reader(earlier?)?,
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let found = runtime.block_on(read(&socket_url(url)?, sites))?;
    for site in sites {
        let cookies = found.cookies.iter().filter(|cookie| site.has_cookie(cookie)).count();
        let origins = found.origins.iter().filter(|one| site.has_origin(&one.origin)).count();
        let host = site.host();
        ensure!(
            cookies + origins > 0,
            "that browser has stored nothing for {host}; log in there first"
        );
        eprintln!("{host}: cookies: {cookies}, origins with storage: {origins}");
        storage.cookies.retain(|cookie| !site.has_cookie(cookie));
        storage.origins.retain(|one| !site.has_origin(&one.origin));
    }
    storage.cookies.extend(found.cookies);
    storage.origins.extend(found.origins);
    Ok(client.import_profile(name, serde_json::to_vec(&storage)?)?)
}

/// Returns the URL of the browser's WebSocket, for that URL or for its debugging port's.
fn socket_url(url: &str) -> anyhow::Result<String> {
    if url.starts_with("ws://") || url.starts_with("wss://") {
        return Ok(url.into());
    }
    let origin = if url.contains("://") { url.into() } else { format!("http://{url}") };
    let settings = ureq::Agent::config_builder().timeout_global(Some(TIMEOUT));
    let ask = || {
        let request = format!("{}/json/version", origin.trim_end_matches('/'));
        let mut answer = glovebox_client::agent_for(&origin, settings).get(request).call()?;
        let version: Value = answer.body_mut().read_json()?;
        Ok::<_, anyhow::Error>(
            version["webSocketDebuggerUrl"].as_str().context("it is not Chrome")?.into(),
        )
    };
    ask().with_context(|| {
        format!("no browser answers at {origin}; start Chrome with --remote-debugging-port")
    })
}

async fn read(url: &str, sites: &[NamedSite]) -> anyhow::Result<Storage> {
    let socket = timeout(TIMEOUT, websocket::connect_browser(url)).await;
    let socket = socket.context("the browser has not accepted the connection")??;
    let (ours, pipe) = UnixStream::pair()?;
    let relay = Relay::start(pipe, RelayTimeouts { client: TIMEOUT, browser: TIMEOUT });
    let read_sites =
        async { anyhow::Ok(StorageManager::open(&relay, 1).await?.read_sites(sites).await?) };
    let (storage, left_out) = tokio::select! {
        outcome = read_sites => outcome?,
        _ = forward_to_pipe(socket, ours) => bail!("the browser has closed the connection"),
    };
    for what in left_out {
        eprintln!("Left out: {}", text::escape_controls(&what));
    }
    Ok(storage)
}

/// Makes a browser's WebSocket look like the pipe that a relay takes.
async fn forward_to_pipe(socket: Socket, pipe: UnixStream) -> anyhow::Result<()> {
    let (mut sink, mut stream) = socket.split();
    let (commands, mut answers) = pipe.into_split();
    let send = async {
        let mut commands = BufReader::new(commands).split(0);
        while let Some(command) = commands.next_segment().await? {
            sink.send(Message::text(String::from_utf8(command)?)).await?;
        }
        Ok(())
    };
    let receive = async {
        while let Some(message) = stream.next().await {
            if let Message::Text(text) = message? {
                answers.write_all(&[text.as_bytes(), b"\0"].concat()).await?;
            }
        }
        Ok(())
    };
    tokio::select! {
        outcome = send => outcome,
        outcome = receive => outcome,
    }
}
