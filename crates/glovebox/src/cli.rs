//! The command line's grammar.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use glovebox_policy::network::Pattern;

use crate::config::{self, BackendChoice, Config, GlobalFlags, MaxSessions, PoolSize};

/// Isolated browsers for agents.
#[derive(Parser)]
#[command(name = "glovebox", version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: GlobalFlags,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the server
    Serve(ServeFlags),
    /// Speak MCP on standard input and output
    Mcp(Box<crate::mcp::Flags>),
    /// Find or start a server for glovebox-chromium
    #[command(hide = true)]
    LocalServer,
    /// Check what this host can do, and say how to fix what is missing
    Doctor {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Check that this host's sandboxes stop harmless probes, and leave ordinary work alone
    Selftest(crate::selftest::Flags),
    /// Create, inspect, pause, checkpoint and end the sessions of a running server
    Sessions(crate::sessions::Flags),
    /// Suggest a scope from what a session has done, and show or narrow a session's own
    Scope(crate::scopes::Flags),
    /// List the requests that wait for a person's approval, and answer them
    Approvals(crate::approvals::Flags),
    /// Run a script in a sandbox of a running server, and exit as it does
    Run(crate::run::Flags),
    /// Build and show the image that microVMs boot
    #[command(subcommand)]
    Image(crate::image::Flags),
    /// Install, list and remove the drivers that Playwright's clients connect to
    #[command(subcommand)]
    Playwright(crate::playwright::Flags),
    /// List, import, export and delete stored profiles
    Profiles(crate::profiles::Flags),
    /// Make, list and revoke API keys
    Keys(crate::keys::Flags),
    /// Store, list and delete secrets, and change the key that encrypts them
    Secrets(crate::secrets::Flags),
    /// Check the policy file, and ask what it says of a request
    Policy(crate::policy::Flags),
    /// Export and verify the audit log
    Audit(crate::audit::Flags),
    /// Move a stopped server's data into the PostgreSQL and blob storage that the settings name
    Migrate,
    /// Do a recorded run or session again, and show what differs
    Replay(crate::replay::Flags),
    #[command(flatten)]
    Verb(crate::verbs::Verb),
    /// Print the OpenAPI document
    Openapi,
    /// Print the script that completes these commands in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the manual page, or write one for each command
    Man {
        /// Write all the pages into this folder, which is made if it is missing
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct ServeFlags {
    /// The address to listen on [default: 127.0.0.1:7878]
    #[arg(long, value_name = "HOST:PORT", value_parser = config::listen_address)]
    listen: Option<SocketAddr>,
    /// How sessions are isolated [default: auto]
    #[arg(long)]
    backend: Option<BackendChoice>,
    /// Open a destination that is otherwise denied, such as 127.0.0.1:3000; may be repeated
    #[arg(long, value_name = "HOST:PORT")]
    allow: Vec<Pattern>,
    /// A TOML file of tenants and their rules, which is read again when it changes
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// How many browsers are kept warm [default: 2]
    #[arg(long, value_name = "N")]
    pool: Option<PoolSize>,
    /// The most sessions at once [default: 32]
    #[arg(long, value_name = "N")]
    max_sessions: Option<MaxSessions>,
    /// Stop when standard input ends, as it does when the program that started the server dies
    #[arg(long)]
    pub until_stdin_ends: bool,
}

impl ServeFlags {
    pub fn resolve(self, global: &GlobalFlags) -> anyhow::Result<Config> {
        let mut config = global.resolve()?;
        config.listen = self.listen.unwrap_or(config.listen);
        config.backend = self.backend.unwrap_or(config.backend);
        config.policy = self.policy.or(config.policy);
        config.network.allow.extend(self.allow);
        config.sessions.pool = self.pool.unwrap_or(config.sessions.pool);
        config.sessions.max = self.max_sessions.unwrap_or(config.sessions.max);
        Ok(config)
    }
}
