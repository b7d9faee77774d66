//! `glovebox sessions`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use glovebox_api::{NewSession, Page, Session, SessionQuery, StateName};
use glovebox_client::{Answer, Client};
use glovebox_policy::network::Pattern;
use serde_json::{Map, Value, json};

use crate::config::Config;
use crate::remote;
use crate::session_flags::SessionFlags;
use crate::text;

#[derive(Args)]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    remote: remote::Remote,
}

#[derive(Subcommand)]
enum Command {
    /// Create a session, and show its CDP and viewer URLs
    Create(Box<Create>),
    /// List sessions, newest first
    List {
        /// Only those in this state
        #[arg(long, value_parser = ["running", "paused", "ended"])]
        state: Option<String>,
        /// The most to list
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Show a session
    Show {
        #[arg(value_parser = session_id)]
        id: String,
    },
    /// Pause a session
    Pause {
        #[arg(value_parser = session_id)]
        id: String,
    },
    /// Resume a session
    Resume {
        #[arg(value_parser = session_id)]
        id: String,
    },
    /// Keep a session's storage, tabs and files, and print the checkpoint's id
    Checkpoint {
        #[arg(value_parser = session_id)]
        id: String,
    },
    /// Give a session a new browser that is as a checkpoint was
    Rollback {
        #[arg(value_parser = session_id)]
        id: String,
        checkpoint: String,
    },
    /// End a session, and wait until it is reclaimed
    End {
        #[arg(value_parser = session_id)]
        id: String,
    },
}

#[derive(Args)]
struct Create {
    /// Deny everything but this; may be repeated
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    allow: Vec<Pattern>,
    /// A PEM file of certificate authorities that the session trusts; may be repeated
    #[arg(long, value_name = "FILE")]
    ca_cert: Vec<PathBuf>,
    /// Keep a video of the session
    #[arg(long)]
    record: bool,
    /// A note of your own; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = metadata_entry)]
    metadata: Vec<(String, Value)>,
    #[command(flatten)]
    session: SessionFlags,
}

pub fn run(flags: Flags, config: &Config) -> anyhow::Result<()> {
    let client = remote::client(flags.remote.url, config)?;
    let print = |answer: Value, as_text: fn(&Value) -> String| {
        Ok(text::print(if flags.remote.json { format!("{answer:#}") } else { as_text(&answer) })?)
    };
    let print_session = |session: Answer<Session>| print(session.into_json(), details);
    match flags.command {
        Command::Create(create) => print_session(client.create_session(&create.into_options()?)?),
        Command::List { state, limit } => {
            let state = serde_json::from_value(json!(state))?;
            print(list(&client, state, limit)?, listing)
        }
        Command::Show { id } => print_session(client.session(&id)?),
        Command::Pause { id } => print_session(client.pause_session(&id)?),
        Command::Resume { id } => print_session(client.resume_session(&id)?),
        Command::Checkpoint { id } => print(client.create_checkpoint(&id)?, |it| plain(&it["id"])),
        Command::Rollback { id, checkpoint } => print_session(client.roll_back(&id, &checkpoint)?),
        Command::End { id } => {
            client.end_session(&id)?;
            print(client.session(&id)?.into_json(), |it| {
                format!("{} has ended ({})", plain(&it["id"]), plain(&it["end_reason"]))
            })
        }
    }
}

impl Create {
    fn into_options(self) -> anyhow::Result<NewSession> {
        let mut options = NewSession::from_query(&self.session.query(&self.allow))?;
        for path in &self.ca_cert {
            options.network.get_or_insert_default().ca_certs.push(text::read(path)?);
        }
        options.record = Some(self.record);
        options.metadata = Some(Map::from_iter(self.metadata));
        Ok(options)
    }
}

/// Follows the server's pages up to `limit`.
fn list(client: &Client, state: Option<StateName>, limit: u32) -> anyhow::Result<Value> {
    let mut items = Vec::new();
    let mut query = SessionQuery { state, ..SessionQuery::default() };
    loop {
        query.limit = Some((limit - items.len() as u32).min(100));
        // The items stay JSON, so that `--json` prints them as the server sent them.
        let page: Page<Value> = serde_json::from_value(client.list_sessions(&query)?.into_json())?;
        query.cursor = page.next_cursor;
        let is_last = page.items.is_empty() || query.cursor.is_none();
        items.extend(page.items);
        if is_last || items.len() >= limit as usize {
            return Ok(json!({"items": items, "next_cursor": query.cursor}));
        }
    }
}

fn listing(page: &Value) -> String {
    let columns = ["id", "state", "browser", "isolation", "created_at", "end_reason"];
    let row = |session: &Value| columns.map(|column| plain(&session[column])).to_vec();
    let mut rows = vec![columns.map(str::to_uppercase).to_vec()];
    rows.extend(page["items"].as_array().into_iter().flatten().map(row));
    let more = if page["next_cursor"].is_null() { "" } else { "\nThere are more; raise --limit." };
    text::table(&rows) + more
}

fn details(session: &Value) -> String {
    let first =
        ["id", "state", "cdp_url", "viewer_url", "recording_url", "end_reason", "end_detail"];
    let is_set = |(_, value): &(&String, &Value)| !matches!(&*plain(value), "" | "[]" | "{}");
    let mut fields: Vec<_> = session.as_object().into_iter().flatten().filter(is_set).collect();
    fields.sort_by_key(|(name, _)| {
        first.iter().position(|early| early == name).unwrap_or(usize::MAX)
    });
    text::table(
        &fields
            .iter()
            .map(|(name, value)| vec![name.to_string(), plain(value)])
            .collect::<Vec<_>>(),
    )
}

/// A value on one line, with nothing in it that a terminal would act on.
fn plain(value: &Value) -> String {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    text.replace(char::is_control, " ")
}

pub fn session_id(text: &str) -> Result<String, &'static str> {
    match !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        true => Ok(text.into()),
        false => Err("expected an id from `glovebox sessions list`"),
    }
}

fn metadata_entry(text: &str) -> Result<(String, Value), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("expected NAME=VALUE")
}
