//! `glovebox sessions`.

use clap::{Args, Subcommand};
use glovebox_policy::network::Pattern;
use serde_json::{Map, Value, json};
use ureq::http::Method;

use crate::client::Client;
use crate::config::Config;
use crate::session_flags::SessionFlags;
use crate::text;

#[derive(Args)]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    remote: crate::client::Remote,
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
    /// Keep a video of it
    #[arg(long)]
    record: bool,
    /// A note of your own; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = note)]
    metadata: Vec<(String, Value)>,
    #[command(flatten)]
    session: SessionFlags,
}

pub fn run(flags: Flags, config: &Config) -> anyhow::Result<()> {
    let client = Client::new(flags.remote.url, config)?;
    let show = |id: &str| client.call(Method::GET, &format!("/v1/sessions/{id}"), None);
    let (answer, as_text): (_, fn(&Value) -> String) = match flags.command {
        Command::Create(create) => {
            (client.call(Method::POST, "/v1/sessions", Some(&create.into_body()?))?, details)
        }
        Command::List { state, limit } => (list(&client, state.as_deref(), limit)?, listing),
        Command::Show { id } => (show(&id)?, details),
        Command::Pause { id } => {
            (client.call(Method::POST, &format!("/v1/sessions/{id}/pause"), None)?, details)
        }
        Command::Resume { id } => {
            (client.call(Method::POST, &format!("/v1/sessions/{id}/resume"), None)?, details)
        }
        Command::Checkpoint { id } => {
            let route = format!("/v1/sessions/{id}/checkpoints");
            (client.call(Method::POST, &route, None)?, |it| plain(&it["id"]))
        }
        Command::Rollback { id, checkpoint } => {
            let (route, body) =
                (format!("/v1/sessions/{id}/rollback"), json!({"checkpoint_id": checkpoint}));
            (client.call(Method::POST, &route, Some(&body))?, details)
        }
        Command::End { id } => {
            client.call(Method::DELETE, &format!("/v1/sessions/{id}"), None)?;
            (show(&id)?, |it| {
                format!("{} has ended ({})", plain(&it["id"]), plain(&it["end_reason"]))
            })
        }
    };
    Ok(text::print(if flags.remote.json { format!("{answer:#}") } else { as_text(&answer) })?)
}

impl Create {
    fn into_body(self) -> anyhow::Result<Value> {
        let query = self.session.query(&self.allow);
        let mut session =
            glovebox_gateway::session_from_query(query).map_err(anyhow::Error::msg)?;
        session.record = Some(self.record);
        session.metadata = Some(Map::from_iter(self.metadata));
        Ok(json!(session))
    }
}

/// Follows the server's pages up to `limit`.
fn list(client: &Client, state: Option<&str>, limit: u32) -> anyhow::Result<Value> {
    let (mut items, mut cursor) = (Vec::new(), Value::Null);
    loop {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.append_pair("limit", &(limit as usize - items.len()).min(100).to_string());
        query.extend_pairs(state.map(|state| ("state", state)));
        query.extend_pairs(cursor.as_str().map(|cursor| ("cursor", cursor)));
        let mut page =
            client.call(Method::GET, &format!("/v1/sessions?{}", query.finish()), None)?;
        let more = serde_json::from_value::<Vec<Value>>(page["items"].take())?;
        cursor = page["next_cursor"].take();
        let is_last = more.is_empty() || cursor.is_null();
        items.extend(more);
        if is_last || items.len() >= limit as usize {
            return Ok(json!({"items": items, "next_cursor": cursor}));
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

fn note(text: &str) -> Result<(String, Value), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("expected NAME=VALUE")
}
