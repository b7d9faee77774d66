//! `glovebox profiles`.

mod from_browser;

use std::fs::File;
use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, Subcommand};
use glovebox_browser::storage_state::NamedSite;

use crate::config::Config;
use crate::remote::{self, Remote};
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
    /// Store a file of cookies, or logins from your own Chrome, as a profile's next version
    Import {
        #[arg(value_parser = name)]
        name: String,
        /// A storageState, a JSON list of cookies or a cookies.txt
        #[arg(required_unless_present = "from_browser")]
        file: Option<PathBuf>,
        /// Or a Chrome that is open for debugging, such as http://127.0.0.1:9222
        #[arg(long, value_name = "URL", conflicts_with = "file", requires = "site")]
        from_browser: Option<String>,
        /// A site whose login is copied from that Chrome; may be repeated
        #[arg(long, value_name = "HOST", value_delimiter = ',', conflicts_with = "file")]
        site: Vec<NamedSite>,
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
    let client = remote::client(remote.url, config)?;
    let answer = match command {
        Command::List { name: None } => client.list_profiles()?,
        Command::List { name: Some(name) } => client.list_profile_versions(&name)?,
        Command::Delete { name } => return Ok(client.delete_profile(&name)?),
        Command::Export { name, version } => {
            return Ok(text::print_bytes(client.export_profile(&name, version)?)?);
        }
        Command::Import { name, file: None, from_browser, site } => {
            from_browser::import(&client, &name, &from_browser.unwrap_or_default(), &site)?;
            client.list_profile_versions(&name)?
        }
        Command::Import { name, file: Some(file), .. } => {
            let import = || anyhow::Ok(client.import_profile(&name, File::open(&file)?)?);
            import().with_context(|| file.display().to_string())?;
            client.list_profile_versions(&name)?
        }
    };
    let columns = ["name", "version", "saved_at", "size", "session_id"];
    Ok(text::print(if remote.json {
        format!("{answer:#}")
    } else {
        text::listing(&columns, answer["items"].as_array().into_iter().flatten())
    })?)
}
