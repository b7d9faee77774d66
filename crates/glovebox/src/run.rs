//! `glovebox run`.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::Args;
use glovebox_api::Origin;
use glovebox_api::scopes::ScopeChoice;
use glovebox_client::RunEvent;
use glovebox_policy::network::Pattern;
use serde_json::{Value, json};

use crate::config::Config;
use crate::remote;
use crate::text;

/// This is one byte more than the server takes, so that the server reports an input that is too
/// long.
const MAX_STDIN: u64 = (1 << 20) + 1;

#[derive(Args)]
pub struct Flags {
    /// A .py, .js or .sh file
    file: PathBuf,
    /// The script's language [default: by the file's name]
    #[arg(long, value_parser = ["python", "javascript", "bash"])]
    language: Option<String>,
    /// Give the script this command's standard input
    #[arg(long)]
    stdin: bool,
    /// The script's time limit
    #[arg(long, value_name = "SECONDS")]
    timeout_s: Option<u32>,
    /// The tier to run in
    #[arg(long, value_parser = ["low", "medium", "high"])]
    tier: Option<String>,
    /// Let the script reach this; may be repeated
    #[arg(long, value_name = "PATTERN")]
    allow: Vec<Pattern>,
    /// Let the script read this host, and write nothing; may be repeated
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    read_only: Option<Vec<Pattern>>,
    /// The limits of what the script may send: a scope as JSON, or the name of one in the policy
    #[arg(long, value_parser = ScopeChoice::text_as_json)]
    scope: Option<Value>,
    /// Let the script use this secret; may be repeated
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    /// Make this session's files the script's working folder
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Let the script call this tool; may be repeated
    #[arg(long, value_name = "NAME")]
    tool: Vec<String>,
    /// Print the API's JSON, instead of the script's output
    #[arg(long)]
    json: bool,
    /// The server, whose key is then GLOVEBOX_API_KEY [default: the one on the data folder]
    #[arg(long, env = "GLOVEBOX_URL", hide_env_values = true)]
    url: Option<Origin>,
}

/// Returns the code to exit with.
pub fn run(flags: Flags, config: &Config) -> anyhow::Result<i32> {
    let by_name = match flags.file.extension().and_then(|ending| ending.to_str()) {
        Some("py") => Some("python"),
        Some("js" | "cjs" | "mjs") => Some("javascript"),
        Some("sh" | "bash") => Some("bash"),
        _ => None,
    };
    let language = flags
        .language
        .as_deref()
        .or(by_name)
        .context("the file's name does not tell its language; pass --language")?;
    let mut stdin = String::new();
    if flags.stdin {
        io::stdin().take(MAX_STDIN).read_to_string(&mut stdin).context("standard input")?;
    }
    let has_scope = flags.scope.is_some() || flags.read_only.is_some();
    // Without a network of its own, the script may reach what its scope permits.
    let network = (!has_scope || !flags.allow.is_empty()).then(|| json!({"allow": flags.allow}));
    let request = json!({
        "language": language,
        "code": text::read(&flags.file)?,
        "stdin": stdin,
        "timeout_s": flags.timeout_s,
        "tier": flags.tier,
        "secrets": flags.secret,
        "network": network,
        "scope": flags.scope,
        "read_only": flags.read_only,
        "session_id": flags.session,
        "tools": flags.tool,
    });

    for event in remote::client(flags.url, config)?.stream_run(request)? {
        let RunEvent { name, data } = event?;
        let printed = data["text"].as_str().unwrap_or_default().as_bytes();
        match name.as_str() {
            "stdout" if !flags.json => io::stdout().write_all(printed).and(io::stdout().flush())?,
            "stderr" if !flags.json => io::stderr().write_all(printed)?,
            "result" if flags.json => {
                return Ok(text::print(format!("{data:#}")).map(|()| status(&data))?);
            }
            "result" => return Ok(print_notes(&data)),
            _ => {}
        }
    }
    bail!("the server closed the connection before the run had ended")
}

/// Prints what the output alone does not show, and returns the code to exit with.
fn print_notes(run: &Value) -> i32 {
    let words = |name: &str| run[name].as_str().unwrap_or_default().replace(char::is_control, " ");
    let files = run["files"].as_array().map_or(0, Vec::len);
    if files > 0 {
        eprintln!("glovebox: the run {} wrote {files} files; --json lists them", words("id"));
    }
    if run["truncated"] == true {
        eprintln!("glovebox: some output was left out: {}", run["cut"]);
    }
    if !run["stdout_base64"].is_null() {
        eprintln!("glovebox: the output is not UTF-8, and was changed; --json has its bytes");
    }
    if !run["rule"].is_null() {
        eprintln!("glovebox: {} ({}, {})", words("detail"), words("rule"), words("request_id"));
    }
    status(run)
}

fn status(run: &Value) -> i32 {
    let code = run["exit_code"].as_i64().and_then(|code| u8::try_from(code).ok());
    code.filter(|&code| code != 0).map_or(i32::from(run["success"] != true), i32::from)
}
