//! `glovebox secrets`.

mod sources;

use std::io::{IsTerminal, stdin};

use anyhow::ensure;
use clap::{Args, Subcommand};
use glovebox_policy::network::Pattern;
use glovebox_policy::secrets::check_name;
use serde_json::{Value, json};

pub use self::sources::Sources;
use crate::config::Config;
use crate::data_dir::DataDir;
use crate::remote::{self, Remote};
use crate::{storage, text};

#[derive(Args)]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Subcommand)]
enum Command {
    /// Store a secret, whose value is read from standard input
    Put {
        #[arg(value_parser = name)]
        name: String,
        /// A host that the secret may go to; may be repeated
        #[arg(long, required = true, value_name = "HOST[:PORT]")]
        host: Vec<Pattern>,
        /// The header that the secret goes in [default: Authorization]
        #[arg(long)]
        header: Option<String>,
        /// Or the field of a form or JSON body
        #[arg(long, num_args = 3, value_names = ["METHOD", "PATH", "NAME"], action = clap::ArgAction::Set)]
        field: Option<Vec<String>>,
        /// Put the header only into requests with this method; may be repeated
        #[arg(long)]
        method: Vec<String>,
        /// Put the header only into requests for this path, such as /v1/*; may be repeated
        #[arg(long)]
        path: Vec<String>,
        /// Also type the secret into sessions whose agent can run scripts, and so can read it
        #[arg(long)]
        allow_scripts: bool,
        /// How the secret gets there
        #[arg(long, default_value = "proxy", value_parser = ["proxy", "type", "totp", "client_certificate"])]
        mode: String,
    },
    /// List secrets, without their values
    List,
    /// Delete a secret
    Delete {
        #[arg(value_parser = name)]
        name: String,
    },
    /// Replace the master key of a server that is stopped
    RotateKey,
}

pub fn name(text: &str) -> Result<String, &'static str> {
    check_name(text).map(|()| text.into())
}

pub fn run(Flags { command, remote }: Flags, config: &Config) -> anyhow::Result<()> {
    let client = || remote::client(remote.url.clone(), config);
    let secrets = match command {
        Command::RotateKey => return rotate(config),
        Command::Delete { name } => return Ok(client()?.delete_secret(&name)?),
        Command::List => client()?.list_secrets()?,
        Command::Put { name, host, header, field, method, path, allow_scripts, mode } => {
            ensure!(!stdin().is_terminal(), "pipe the value in, as a terminal would show it");
            let field =
                field.map(|parts| json!({"method": parts[0], "path": parts[1], "name": parts[2]}));
            let value = sources::value_in(&text::read_from(stdin())?).to_owned();
            let body = json!({
                "value": value,
                "hosts": host,
                "header": header,
                "field": field,
                "methods": method,
                "paths": path,
                "allow_scripts": allow_scripts,
                "mode": mode,
            });
            json!({"items": [client()?.put_secret(&name, &body)?]})
        }
    };
    if remote.json {
        return Ok(text::print(format!("{secrets:#}"))?);
    }
    let head = ["PLACEHOLDER", "SOURCE", "HOSTS", "PLACE"].map(String::from).into();
    let rows: Vec<_> = [head]
        .into_iter()
        .chain(secrets["items"].as_array().into_iter().flatten().map(row))
        .collect();
    Ok(text::print(text::escape_controls(&text::table(&rows)))?)
}

fn row(secret: &Value) -> Vec<String> {
    let location = match (&secret["header"], &secret["field"]) {
        (Value::String(header), _) => format!("header {header}"),
        (_, Value::Null) => text::cell(&secret["mode"]),
        (_, field) => ["method", "path", "name"].map(|part| text::cell(&field[part])).join(" "),
    };
    ["placeholder", "source", "hosts"]
        .map(|name| text::cell(&secret[name]))
        .into_iter()
        .chain([location])
        .collect()
}

/// The file has both keys until the database needs only the new one, so a crash loses nothing.
fn rotate(config: &Config) -> anyhow::Result<()> {
    let data = DataDir::locate(config)?;
    ensure!(data.url().is_none(), "stop the server first");
    let path = data.master_key_file(config);
    let old = text::read(&path)?;
    let new = glovebox_store::MasterKeys::generate();
    let _lock = data.lock_folder()?;
    storage::with_store(&data, config, async |store| {
        store.unlock(&data.master_keys(config)?).await?;
        data.write(&path, &format!("{new}\n{}", old.trim()))?;
        let outcome = store.unlock(&data.master_keys(config)?).await;
        if let Err(glovebox_store::Error::Refused(_)) = outcome {
            data.write(&path, old.trim())?;
        }
        outcome?;
        data.write(&path, &new)
    })?;
    Ok(text::print(format!(
        "{} has a new key. Earlier backups still need the old one.",
        path.display()
    ))?)
}
