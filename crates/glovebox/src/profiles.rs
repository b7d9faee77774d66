//! `glovebox profiles`.

use std::fs::File;
use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, Subcommand};
use ureq::http::Method;

use crate::client::{Client, Remote};
use crate::config::Config;
use crate::secrets::name;
use crate::text;

#[derive(Args)]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Subcommand)]
enum Command {
    /// List profiles, or the versions of one
    List {
        #[arg(value_parser = name)]
        name: Option<String>,
    },
    /// Store a storageState, a JSON list of cookies or a cookies.txt as a profile's next version
    Import {
        #[arg(value_parser = name)]
        name: String,
        file: PathBuf,
    },
    /// Print a profile as Playwright's storageState
    Export {
        #[arg(value_parser = name)]
        name: String,
        /// An earlier version
        #[arg(long, value_name = "N")]
        version: Option<u32>,
    },
    /// Delete every version of a profile
    Delete {
        #[arg(value_parser = name)]
        name: String,
    },
}

pub fn run(Flags { command, remote }: Flags, config: &Config) -> anyhow::Result<()> {
    let (client, route) =
        (Client::new(remote.url, config)?, |name: &str| format!("/v1/profiles/{name}"));
    let listed = match command {
        Command::List { name } => {
            name.map_or("/v1/profiles".into(), |name| route(&name) + "/versions")
        }
        Command::Delete { name } => {
            return client.call(Method::DELETE, &route(&name), None).map(drop);
        }
        Command::Export { name, version } => {
            let query = version.map(|number| format!("?version={number}")).unwrap_or_default();
            return client.download(&(route(&name) + &query), &mut std::io::stdout());
        }
        Command::Import { name, file } => {
            (|| client.upload(&route(&name), File::open(&file)?))()
                .with_context(|| file.display().to_string())?;
            route(&name) + "/versions"
        }
    };
    let (answer, columns) = (
        client.call(Method::GET, &listed, None)?,
        ["name", "version", "saved_at", "size", "session_id"],
    );
    Ok(text::print(if remote.json {
        format!("{answer:#}")
    } else {
        text::listing(&columns, answer["items"].as_array().into_iter().flatten())
    })?)
}
