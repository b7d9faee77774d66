//! `glovebox scope`.

use clap::{Args, Subcommand};
use glovebox_api::scopes::{ScopeChoice, ScopeSuggestion};
use glovebox_policy::scope::{Method, Scope};
use serde_json::{Value, json};

use crate::config::Config;
use crate::remote::{self, Remote};
use crate::sessions::session_id;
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
    /// Print the narrowest scope that would have let a session's requests through
    Suggest {
        #[arg(value_parser = session_id)]
        session: String,
        /// Have the scope ask a person before each write
        #[arg(long)]
        ask: bool,
    },
    /// Print a session's scopes
    Show {
        #[arg(value_parser = session_id)]
        session: String,
    },
    /// Add a scope to those of a session, for the rest of its life
    Narrow {
        #[arg(value_parser = session_id)]
        session: String,
        /// A scope as JSON, or the name of one in the policy
        #[arg(value_parser = ScopeChoice::text_as_json)]
        scope: Value,
    },
}

pub fn run(Flags { command, remote }: Flags, config: &Config) -> anyhow::Result<()> {
    let client = remote::client(remote.url, config)?;
    let answer = match command {
        Command::Show { session } => client.session_scopes(&session)?,
        Command::Narrow { session, scope } => client.narrow_session(&session, &scope)?,
        Command::Suggest { session, ask } if remote.json => {
            client.suggest_scope(&session, ask)?.into_json()
        }
        Command::Suggest { session, ask } => {
            let suggestion = client.suggest_scope(&session, ask)?.parse()?;
            print_warnings(&suggestion);
            return Ok(text::print(with_one_rule_a_line(&suggestion.scope))?);
        }
    };
    Ok(text::print(format!("{answer:#}"))?)
}

fn print_warnings(ScopeSuggestion { scope, unread_hosts, is_complete }: &ScopeSuggestion) {
    if !unread_hosts.is_empty() {
        eprintln!(
            "warning: the proxy did not read the requests to {}, so the scope allows all of them; \
             run the task under the scope {{\"watch_only\": true}} to learn its methods and paths",
            unread_hosts.join(", ")
        );
    }
    for rule in scope.rules.iter().flatten().filter(|rule| rule.path.is_none()) {
        if rule.methods.iter().flatten().any(|method| *method != Method::Read) {
            let host = &rule.host;
            eprintln!(
                "warning: no rule can name the path of a write to {host}, so one has no path"
            );
        }
    }
    if !is_complete {
        eprintln!("warning: the session sent more kinds of request than are stored");
    }
}

fn with_one_rule_a_line(scope: &Scope) -> String {
    let lines: Vec<_> =
        scope.rules.iter().flatten().map(|rule| format!("\n  {}", json!(rule))).collect();
    format!("{{\"rules\": [{}\n]}}", lines.join(","))
}
