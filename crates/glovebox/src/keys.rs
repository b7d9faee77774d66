//! `glovebox keys`.

use clap::{Args, Subcommand};
use glovebox_policy::secrets::check_name;
use serde_json::json;

use crate::config::Config;
use crate::remote::{self, Remote};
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
    /// Make a key, and print it this once
    Create {
        /// A tenant of the policy [default: default]
        #[arg(long)]
        tenant: Option<String>,
        /// A name for people to know the key by
        #[arg(long)]
        name: Option<String>,
        /// Of sessions, cdp, exec, approve, tools, secrets, profiles, audit, audit_payloads,
        /// audit_erase and metrics [default: sessions,cdp,exec]
        #[arg(long, value_delimiter = ',')]
        scopes: Option<Vec<String>>,
        /// The key's lifetime [default: unlimited]
        #[arg(long, value_name = "SECONDS")]
        expires_in_s: Option<u32>,
    },
    /// List keys, oldest first
    List,
    /// Revoke a key, with its tokens and its connections
    Revoke {
        #[arg(value_parser = key_id)]
        id: String,
    },
}

fn key_id(text: &str) -> Result<String, &'static str> {
    (text.starts_with("key_") && check_name(text).is_ok())
        .then(|| text.into())
        .ok_or("expected an id that begins with key_")
}

pub fn run(Flags { command, remote }: Flags, config: &Config) -> anyhow::Result<()> {
    let client = remote::client(remote.url, config)?;
    let answer = match command {
        Command::Revoke { id } => return Ok(client.revoke_key(&id)?),
        Command::List => client.list_keys()?.into_json(),
        Command::Create { tenant, name, scopes, expires_in_s } => {
            let body = json!({"tenant": tenant, "name": name, "scopes": scopes, "expires_in_s": expires_in_s});
            client.create_key(&body)?
        }
    };
    let shown = match answer["items"].as_array() {
        _ if remote.json => format!("{answer:#}"),
        None => text::cell(&answer["key"]),
        Some(keys) => {
            let columns = ["id", "tenant", "scopes", "expires_at", "revoked_at", "name"];
            text::listing(&columns, keys)
        }
    };
    Ok(text::print(shown)?)
}
