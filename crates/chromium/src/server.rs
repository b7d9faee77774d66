//! Finds the server: the one that the environment names, or else a local one.

use std::env;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::Context;
use glovebox_client::Client;
use serde::Deserialize;

pub struct Server {
    pub client: Client,
    /// Whether the server was started for this program, and keeps nothing afterwards.
    pub is_temporary: bool,
    /// The process that keeps a temporary server running until its standard input closes.
    _process: Option<Child>,
}

/// What `glovebox local-server` prints.
#[derive(Deserialize)]
struct LocalServer {
    url: String,
    key: String,
    is_temporary: bool,
}

impl Server {
    pub fn find() -> anyhow::Result<Self> {
        let Some(url) = variable("GLOVEBOX_URL")? else { return Self::local() };
        let key = variable("GLOVEBOX_API_KEY")?;
        let key = key.context("set GLOVEBOX_API_KEY to the key of the server at GLOVEBOX_URL")?;
        let client = Client::new(url.parse().context("GLOVEBOX_URL")?, key);
        Ok(Self { client, is_temporary: false, _process: None })
    }

    /// Only `glovebox` knows where its data folder is and how to start a server, so it is asked.
    fn local() -> anyhow::Result<Self> {
        let beside = env::current_exe()?.with_file_name("glovebox");
        let mut command =
            Command::new(if beside.exists() { beside } else { PathBuf::from("glovebox") });
        command.arg("local-server").stdin(Stdio::piped()).stdout(Stdio::piped());
        // Launchers kill their browser's whole group, and a temporary server must still clean up.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut process = command.spawn().context(
            "set GLOVEBOX_URL and GLOVEBOX_API_KEY, since `glovebox` cannot be run on this machine",
        )?;
        let mut line = String::new();
        BufReader::new(process.stdout.take().context("no output")?).read_line(&mut line)?;
        let found = serde_json::from_str::<LocalServer>(&line).ok();
        let LocalServer { url, key, is_temporary } =
            found.context("no local server could be started")?;
        Ok(Self { client: Client::new(url.parse()?, key), is_temporary, _process: Some(process) })
    }

    /// Returns where the server listens, if its URL has an address.
    pub fn address(&self) -> Option<SocketAddr> {
        let origin = self.client.origin();
        Some(SocketAddr::new(origin.address()?, origin.destination()?.port()))
    }
}

/// Reads an environment variable. One that is empty counts as not set.
pub fn variable(name: &str) -> anyhow::Result<Option<String>> {
    match env::var(name) {
        Err(env::VarError::NotPresent) => Ok(None),
        Err(env::VarError::NotUnicode(_)) => anyhow::bail!("{name} is not valid Unicode"),
        Ok(text) => Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty())),
    }
}
