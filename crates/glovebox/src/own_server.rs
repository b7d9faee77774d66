//! A temporary server for a command that has been given none.

use std::io;
use std::path::Path;

use glovebox_api::Origin;
use glovebox_client::LocalServer;
use glovebox_policy::network::Pattern;
use serde_json::json;

use crate::config::Config;
use crate::data_dir::DataDir;
use crate::{THIS_PROGRAM, remote, text};

/// Prints the URL and the key of the data folder's server as one line of JSON. If none runs, it starts
/// one, which lasts until standard input ends. `glovebox-chromium` finds its server in this way.
pub fn find_or_start(config: &Config, config_file: Option<&Path>) -> anyhow::Result<()> {
    let describe = |origin: &Origin, key: &str, is_temporary: bool| {
        let server = json!({"url": origin.to_string(), "key": key, "is_temporary": is_temporary});
        text::print(server.to_string())
    };
    if DataDir::locate(config)?.url().is_some() {
        let client = remote::client(None, config)?;
        return Ok(describe(client.origin(), client.credential(), false)?);
    }
    let key = glovebox_api::ids::new_key();
    let (origin, _server) = start("chromium", &[], &key, config, config_file)?;
    describe(&origin, &key, true)?;
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}

/// Starts a server whose data folder has `purpose` in its name.
pub fn start(
    purpose: &str,
    allow: &[Pattern],
    key: &str,
    config: &Config,
    config_file: Option<&Path>,
) -> anyhow::Result<(Origin, LocalServer)> {
    anyhow::ensure!(
        config.store.database_url.is_none() && config.store.blobs_url.is_none(),
        "these are the settings of a shared store; set GLOVEBOX_URL to one of its servers"
    );
    let data = DataDir::locate(config)?;
    let images = data.images(config)?;
    let drivers = Some(data.playwright(config).folder).filter(|folder| folder.exists());
    Ok(LocalServer::start(THIS_PROGRAM.as_ref(), purpose, Some(&images), |serve| {
        serve.args(["--pool", "1"]).args(allow.iter().map(|pattern| format!("--allow={pattern}")));
        serve
            .env("GLOVEBOX_API_KEY", key)
            .env("GLOVEBOX_LOG_LEVEL", "warn")
            .env("GLOVEBOX_VM_SNAPSHOTS", "false");
        serve.envs(drivers.map(|folder| ("GLOVEBOX_PLAYWRIGHT_DIR", folder)));
        serve.envs(config_file.map(|file| ("GLOVEBOX_CONFIG", file)));
    })?)
}
