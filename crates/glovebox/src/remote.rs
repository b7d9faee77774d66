//! Finds the running server that a command is for, and its key.

use anyhow::Context;
use glovebox_api::Origin;
use glovebox_client::Client;

use crate::config::Config;
use crate::data_dir::{self, DataDir};

/// The flags of a command that asks a server.
#[derive(clap::Args)]
pub struct Remote {
    /// The server, whose key is then GLOVEBOX_API_KEY [default: the one on the data folder]
    #[arg(long, global = true, env = "GLOVEBOX_URL", hide_env_values = true, display_order = 80)]
    pub url: Option<Origin>,
    /// Print JSON
    #[arg(long, global = true, display_order = 80)]
    pub json: bool,
}

/// Returns a client of the server at `url`, else of the one that runs on the data folder.
pub fn client(url: Option<Origin>, config: &Config) -> anyhow::Result<Client> {
    let origin = url.map_or_else(|| local_origin(config), Ok)?;
    let key = data_dir::key_for(&origin.to_string(), config)?;
    Ok(Client::new(origin, key))
}

fn local_origin(config: &Config) -> anyhow::Result<Origin> {
    let data = DataDir::locate(config)?;
    let url = data.url().with_context(|| {
        format!(
            "no server runs on {}; start `glovebox serve`, or pass --data-dir or --url",
            data.path().display()
        )
    })?;
    Ok(url.parse()?)
}
