//! `glovebox sessions`.

use clap::{Args, Subcommand};
use glovebox_policy::Isolation;
use glovebox_policy::network::Pattern;
use serde_json::{Map, Value, json};
use ureq::http::Method;

use crate::client::Client;
use crate::config::Config;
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
    Create(Create),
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
    /// Its lifetime
    #[arg(long, value_name = "SECONDS")]
    timeout_s: Option<u32>,
    /// How long it may go without a command
    #[arg(long, value_name = "SECONDS")]
    idle_timeout_s: Option<u32>,
    /// Pause it after this long without a command, until the next
    #[arg(long, value_name = "SECONDS")]
    pause_after_s: Option<u32>,
    /// Which Chromium
    #[arg(long, value_parser = ["headless", "full"])]
    browser: Option<String>,
    /// The size of its pages
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = viewport)]
    viewport: Option<Value>,
    /// The weakest isolation that will do
    #[arg(long, value_name = "LEVEL")]
    min_isolation: Option<Isolation>,
    /// Deny everything but this; may be repeated
    #[arg(long, value_name = "PATTERN")]
    allow: Vec<Pattern>,
    /// Deny this; may be repeated
    #[arg(long, value_name = "PATTERN")]
    deny: Vec<Pattern>,
    /// Let it use this secret; may be repeated
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    /// Load this stored profile, or start it, and save it at the end
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Start as this checkpoint was
    #[arg(long, value_name = "ID")]
    from_checkpoint: Option<String>,
    /// Keep a video of it
    #[arg(long)]
    record: bool,
    /// A note of your own; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = note)]
    metadata: Vec<(String, Value)>,
}

pub fn run(flags: Flags, config: &Config) -> anyhow::Result<()> {
    let client = Client::new(flags.remote.url, config)?;
    let show = |id: &str| client.call(Method::GET, &format!("/v1/sessions/{id}"), None);
    let (answer, as_text): (_, fn(&Value) -> String) = match flags.command {
        Command::Create(create) => {
            (client.call(Method::POST, "/v1/sessions", Some(&create.into_body()))?, details)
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
    fn into_body(self) -> Value {
        let mut body = json!({
            "timeout_s": self.timeout_s,
            "idle_timeout_s": self.idle_timeout_s,
            "pause_after_s": self.pause_after_s,
            "browser": self.browser,
            "viewport": self.viewport,
            "min_isolation": self.min_isolation,
            "profile": self.profile,
            "from_checkpoint": self.from_checkpoint,
            "record": self.record,
            "metadata": Map::from_iter(self.metadata),
        });
        // Left out, these two are a checkpoint's.
        if !self.allow.is_empty() || !self.deny.is_empty() {
            body["network"] = json!({"allow": self.allow, "deny": self.deny});
        }
        if !self.secret.is_empty() {
            body["secrets"] = json!(self.secret);
        }
        body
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

fn viewport(text: &str) -> Result<Value, &'static str> {
    let sides: Result<Vec<u32>, _> = text.split('x').map(str::parse).collect();
    match sides.as_deref() {
        Ok([width, height]) => Ok(json!({"width": width, "height": height})),
        _ => Err("expected WIDTHxHEIGHT, such as 1280x720"),
    }
}

fn note(text: &str) -> Result<(String, Value), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("expected NAME=VALUE")
}
