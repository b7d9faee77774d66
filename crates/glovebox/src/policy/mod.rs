//! `glovebox policy`: says whether a policy file would be taken, and what it would do.

mod explain;
mod file;

use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, Subcommand};
use glovebox_platform::webhooks::parse_key;
use glovebox_policy::secrets::Source;
use glovebox_policy::tenant::{Permissions, Rules, Webhook};

pub use self::file::{Folder, PolicyFile};
use crate::config::{Config, GlobalFlags};
use crate::text;

#[derive(Args)]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Check a policy file, and show what each tenant gets
    Check {
        /// The file [default: the setting `policy`]
        file: Option<PathBuf>,
    },
    /// Say whether a browser may send a request, and by which rule; exits with 1 if it may not, and
    /// with 3 if it needs approval
    Explain(explain::Flags),
}

/// Returns the code to exit with, which is 2 for trouble.
pub fn run(flags: Flags, global: &GlobalFlags) -> i32 {
    let outcome = global.resolve().and_then(|config| match flags.command {
        Command::Check { file } => check(file, &config).map(|()| 0),
        Command::Explain(flags) => explain::run(flags, &config),
    });
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        2
    })
}

fn check(file: Option<PathBuf>, config: &Config) -> anyhow::Result<()> {
    let path = file.or(config.policy.clone()).context("name a file, or set `policy`")?;
    let policy = PolicyFile::open(Some(&path), config)?.1;
    let folder = Folder::of(&path)?;
    for (tenant, rules) in &policy {
        for (name, (_, source)) in &rules.secrets {
            if let Source::File(file) = source
                && let Err(error) = folder.read(file)
            {
                eprintln!(
                    "warning: the secret {name} cannot be read from {}: {error}",
                    file.display()
                );
            }
        }
        if let Some(Webhook { key: Source::File(file), .. }) = &rules.webhook {
            let key =
                folder.read(file).and_then(|text| parse_key(&text).map_err(anyhow::Error::msg));
            if let Err(error) = key {
                eprintln!(
                    "warning: the webhook of {tenant} has no key in {}: {error}",
                    file.display()
                );
            }
        }
    }
    let head = [
        "TENANT",
        "PUBLIC",
        "ALLOW",
        "DENY",
        "TIER",
        "SESSIONS",
        "REQUESTS/S",
        "PERMITS",
        "SECRETS",
    ];
    let rows: Vec<_> = [head.map(String::from).into()]
        .into_iter()
        .chain(policy.iter().map(|(name, rules)| row(name, rules)))
        .collect();
    Ok(text::print(format!("{} is valid.\n\n{}", path.display(), text::table(&rows)))?)
}

fn row(name: &str, rules: &Rules) -> Vec<String> {
    let Permissions { uploads, downloads, clipboard, cdp, expose } = rules.permit;
    let permits = [
        (uploads, "uploads"),
        (downloads, "downloads"),
        (clipboard, "clipboard"),
        (cdp, "cdp"),
        (expose, "expose"),
    ];
    let list = |names: Vec<&str>| if names.is_empty() { "-".into() } else { names.join(",") };
    let limit = |limit: Option<u32>| limit.map_or("-".into(), |limit| limit.to_string());
    vec![
        name.into(),
        if rules.network.public { "open" } else { "closed" }.into(),
        rules.network.allow.len().to_string(),
        rules.network.deny.len().to_string(),
        rules.level.to_string(),
        limit(rules.limits.sessions),
        limit(rules.limits.requests_per_s),
        list(
            permits
                .into_iter()
                .filter_map(|(is_permitted, name)| is_permitted.then_some(name))
                .collect(),
        ),
        list(rules.secrets.keys().map(String::as_str).collect()),
    ]
}
