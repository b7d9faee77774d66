//! `glovebox open`, `snapshot`, `click` and the rest: an agent's verbs, on the command line.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, Subcommand};
use glovebox_api::{NewSession, SessionQuery, StateName};
use glovebox_api::{Origin, plain_text};
use glovebox_client::Client;
use serde_json::{Map, Value, json};

use crate::config::Config;
use crate::remote;
use crate::text;

/// Which session a verb acts on, and how it answers.
#[derive(Args)]
pub struct Target {
    /// The session [default: the one that `glovebox open` started]
    #[arg(long, env = "GLOVEBOX_SESSION", value_name = "ID", value_parser = crate::sessions::session_id, display_order = 80)]
    session: Option<String>,
    /// The server, whose key is then GLOVEBOX_API_KEY [default: the one on the data folder]
    #[arg(
        long = "url",
        env = "GLOVEBOX_URL",
        value_name = "URL",
        hide_env_values = true,
        display_order = 80
    )]
    server: Option<Origin>,
    /// Print the API's JSON
    #[arg(long, display_order = 80)]
    json: bool,
}

#[derive(Args)]
pub struct With<T: Args> {
    #[command(flatten)]
    own: T,
    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
pub enum Verb {
    /// Load a page, in a new session if none is open
    Open(With<Address>),
    /// Describe the page
    Snapshot(With<Snapshot>),
    /// Click an element
    Click(With<Click>),
    /// Replace a field's content
    Type(With<Type>),
    /// Press a key, such as Enter or Control+a
    Press(With<Key>),
    /// Choose options of a <select>
    Select(With<Values>),
    /// Give local files to a file input
    Upload(With<Values>),
    /// Run any action of the API, such as '{"type": "back"}', or a list of them
    Act(With<Action>),
    /// Save a screenshot, or a PDF
    Screenshot(With<Screenshot>),
    /// List the session's files, or write one to standard output
    Files(With<Files>),
    /// End the session
    Close(Target),
}

#[derive(Args)]
pub struct Address {
    address: String,
}

#[derive(Args)]
pub struct Snapshot {
    /// Only this element and what is inside it
    r#ref: Option<String>,
    /// Only what can be operated
    #[arg(short, long)]
    interactive: bool,
    /// Only the lines with this text, and their context
    #[arg(long, value_name = "TEXT")]
    find: Option<String>,
    /// The content as Markdown
    #[arg(long)]
    markdown: bool,
    /// About the most tokens to print
    #[arg(long, value_name = "N")]
    max_tokens: Option<u32>,
    /// Go on with a snapshot that was cut
    #[arg(long)]
    cursor: Option<String>,
}

#[derive(Args)]
pub struct Click {
    r#ref: String,
    /// Click twice
    #[arg(long)]
    double: bool,
    /// Use the right button
    #[arg(long)]
    right: bool,
}

#[derive(Args)]
pub struct Type {
    r#ref: String,
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// Press Enter afterwards
    #[arg(long)]
    submit: bool,
}

#[derive(Args)]
pub struct Key {
    key: String,
}

#[derive(Args)]
pub struct Values {
    r#ref: String,
    #[arg(required = true)]
    values: Vec<String>,
}

#[derive(Args)]
pub struct Action {
    #[arg(value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Value>(text))]
    action: Value,
}

#[derive(Args)]
pub struct Screenshot {
    /// Its ending chooses PNG, JPEG, WebP or PDF
    #[arg(default_value = "screenshot.png")]
    file: PathBuf,
    /// One element
    #[arg(long)]
    r#ref: Option<String>,
    /// The whole page
    #[arg(long)]
    full_page: bool,
    /// Draw refs on it
    #[arg(long)]
    refs: bool,
    /// Shrink or enlarge it
    #[arg(long)]
    scale: Option<f64>,
}

#[derive(Args)]
pub struct Files {
    path: Option<String>,
}

/// One session on a server.
struct Session {
    client: Client,
    id: String,
    json: bool,
}

pub fn run(verb: Verb, config: &Config) -> anyhow::Result<()> {
    let find = |target| Session::find(target, config, false);
    match verb {
        Verb::Open(With { own, target }) => Session::find(target, config, true)?
            .act(&json!({"type": "navigate", "url": own.address})),
        Verb::Snapshot(With { own, target }) => find(target)?.snapshot(own),
        Verb::Click(With { own, target }) => {
            let button = if own.right { "right" } else { "left" };
            find(target)?.act(
                &json!({"type": "click", "ref": own.r#ref, "double": own.double, "button": button}),
            )
        }
        Verb::Type(With { own, target }) => find(target)?.act(
            &json!({"type": "type", "ref": own.r#ref, "text": own.text, "submit": own.submit}),
        ),
        Verb::Press(With { own, target }) => {
            find(target)?.act(&json!({"type": "press", "key": own.key}))
        }
        Verb::Select(With { own, target }) => {
            find(target)?.act(&json!({"type": "select", "ref": own.r#ref, "values": own.values}))
        }
        Verb::Upload(With { own, target }) => find(target)?.upload(&own),
        Verb::Act(With { own, target }) => find(target)?.act(&own.action),
        Verb::Screenshot(With { own, target }) => find(target)?.screenshot(&own),
        Verb::Files(With { own, target }) => find(target)?.files(own.path.as_deref()),
        Verb::Close(target) => {
            let session = find(target)?;
            Ok(session.client.end_session(&session.id)?)
        }
    }
}

/// Finds the command line's own session. That is marked in its metadata, so nothing is kept here.
fn own_session(client: &Client, or_create: bool) -> anyhow::Result<String> {
    let metadata = Map::from_iter([("client".into(), "cli".into())]);
    for state in [StateName::Running, StateName::Paused] {
        let query =
            SessionQuery { state: Some(state), limit: Some(1000), ..SessionQuery::default() };
        let mut sessions = client.list_sessions(&query)?.parse()?.items.into_iter();
        if let Some(own) = sessions.find(|session| session.spec.metadata == metadata) {
            return Ok(own.id);
        }
    }
    anyhow::ensure!(or_create, "no session is open; run `glovebox open URL`");
    let options = NewSession { metadata: Some(metadata), ..NewSession::default() };
    Ok(client.create_session(&options)?.parse()?.id)
}

impl Session {
    fn find(target: Target, config: &Config, or_create: bool) -> anyhow::Result<Self> {
        let client = remote::client(target.server, config)?;
        let id = target.session.map_or_else(|| own_session(&client, or_create), Ok)?;
        Ok(Self { client, id, json: target.json })
    }

    fn act(&self, action: &Value) -> anyhow::Result<()> {
        let answer = self.client.act(&self.id, action)?;
        self.print(&answer, plain_text::outcome)?;
        match answer["failed_index"].as_u64() {
            Some(index) => {
                anyhow::bail!("action {index}: {}", answer["results"][index as usize]["detail"])
            }
            None => Ok(()),
        }
    }

    fn snapshot(&self, flags: Snapshot) -> anyhow::Result<()> {
        let query = [
            ("ref", flags.r#ref),
            ("filter", flags.interactive.then(|| "interactive".into())),
            ("find", flags.find),
            ("format", flags.markdown.then(|| "markdown".into())),
            ("max_tokens", flags.max_tokens.map(|most| most.to_string())),
            ("cursor", flags.cursor),
        ];
        self.print(&self.client.snapshot(&self.id, &query)?, plain_text::snapshot)
    }

    fn screenshot(&self, flags: &Screenshot) -> anyhow::Result<()> {
        let ending =
            flags.file.extension().unwrap_or("png".as_ref()).to_string_lossy().to_lowercase();
        let query = [
            ("ref", flags.r#ref.clone()),
            ("full_page", Some(flags.full_page.to_string())),
            ("refs", Some(flags.refs.to_string())),
            ("scale", flags.scale.map(|scale| scale.to_string())),
            ("format", Some(ending.replace("jpg", "jpeg"))),
        ];
        let mut bytes = Vec::new();
        match ending.as_str() {
            "pdf" => self.client.pdf(&self.id)?.read_to_end(&mut bytes)?,
            _ => self.client.screenshot(&self.id, &query)?.read_to_end(&mut bytes)?,
        };
        std::fs::write(&flags.file, bytes).with_context(|| flags.file.display().to_string())?;
        self.print(&json!({"path": flags.file}), |answer| format!("Saved {}", answer["path"]))
    }

    fn upload(&self, flags: &Values) -> anyhow::Result<()> {
        let mut paths = Vec::new();
        for local in flags.values.iter().map(PathBuf::from) {
            let name = local.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let file = File::open(&local).with_context(|| local.display().to_string())?;
            self.client.put_file(&self.id, &name, file)?;
            paths.push(name);
        }
        self.act(&json!({"type": "upload", "ref": flags.r#ref, "paths": paths}))
    }

    fn files(&self, path: Option<&str>) -> anyhow::Result<()> {
        if let Some(path) = path {
            return Ok(text::print_bytes(self.client.get_file(&self.id, path)?)?);
        }
        self.print(&self.client.list_files(&self.id)?, |answer| {
            let row = |file: &Value| {
                vec![file["size"].to_string(), file["path"].as_str().unwrap_or_default().into()]
            };
            text::table(
                &answer["items"].as_array().into_iter().flatten().map(row).collect::<Vec<_>>(),
            )
        })
    }

    fn print(&self, answer: &Value, as_text: fn(&Value) -> String) -> anyhow::Result<()> {
        let text = if self.json { format!("{answer:#}") } else { as_text(answer) };
        Ok(text::print(text.replace(|c: char| c.is_control() && c != '\n', " "))?)
    }
}
