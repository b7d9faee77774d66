//! `glovebox policy`: says whether a policy file would be taken, and what it would do.

mod file;

use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::{Args, Subcommand};
use glovebox_egress::{Resolver, SystemNetwork};
use glovebox_policy::network::{Denial, Destination, Policy, SessionRules, Verdict};
use glovebox_policy::secrets::Source;
use glovebox_policy::tenant::{DEFAULT, Permissions, Rules};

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
    /// Say whether a browser may reach a URL, and by which rule; exits with 1 if not
    Explain {
        /// A URL, or HOST:PORT
        url: String,
        /// The tenant whose rules to apply
        #[arg(long, default_value = DEFAULT)]
        tenant: String,
        /// The file [default: the setting `policy`]
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
    },
}

/// Returns the code to exit with: 1 for a denial, and 2 for trouble.
pub fn run(flags: Flags, global: &GlobalFlags) -> anyhow::Result<i32> {
    let Err(error) = global.resolve().and_then(|config| evaluate(flags, &config)) else {
        return Ok(0);
    };
    match error.downcast_ref() {
        Some(Denial { rule, detail }) => {
            text::print(format!("denied: {error} by the rule {rule}: {detail}"))?
        }
        None => eprintln!("error: {error:#}"),
    }
    Ok(if error.is::<Denial>() { 1 } else { 2 })
}

fn evaluate(flags: Flags, config: &Config) -> anyhow::Result<()> {
    match flags.command {
        Command::Check { file } => {
            let path = file.or(config.policy.clone()).context("name a file, or set `policy`")?;
            let policy = PolicyFile::open(Some(&path), config)?.1;
            let folder = Folder::of(&path)?;
            for (name, (_, source)) in policy.values().flat_map(|rules| &rules.secrets) {
                if let Source::File(file) = source
                    && let Err(error) = folder.read(file)
                {
                    eprintln!(
                        "warning: the secret {name} cannot be read from {}: {error}",
                        file.display()
                    );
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
        Command::Explain { url, tenant, policy } => {
            let policy =
                PolicyFile::open(policy.as_deref().or(config.policy.as_deref()), config)?.1;
            let rules = policy
                .get(&tenant)
                .with_context(|| format!("the policy has no tenant {tenant}"))?;
            explain(&url, rules, config)
        }
    }
}

fn row(name: &str, rules: &Rules) -> Vec<String> {
    let Permissions { uploads, downloads, clipboard, cdp } = rules.permit;
    let permits =
        [(uploads, "uploads"), (downloads, "downloads"), (clipboard, "clipboard"), (cdp, "cdp")];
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

/// Judges as the proxy does. A name is looked up only if the rules allow that, and nothing is dialled.
fn explain(url: &str, rules: &Rules, config: &Config) -> anyhow::Result<()> {
    let whole = if url.contains("://") { url.into() } else { format!("https://{url}") };
    let parsed = url::Url::parse(&whole).context("expected a URL, such as https://example.com")?;
    if !["http", "https", "ws", "wss"].contains(&parsed.scheme()) {
        bail!("the policy is about http, https, ws and wss URLs");
    }
    let to =
        Destination::parse(parsed.host_str().unwrap_or_default(), parsed.port_or_known_default())?;
    let policy = Policy::new(rules.network.clone(), &[config.listen], SessionRules::default());
    let network = SystemNetwork::default();
    let destination = format!("{}:{}", to.host(), to.port());
    let own = network.host_addresses()?;
    let judged = match policy.evaluate(&to, &own) {
        Ok(Verdict::Resolve(_)) if config.network.upstream_resolves => {
            return Ok(text::print(format!(
                "allowed: {destination}, which the upstream proxy resolves"
            ))?);
        }
        Ok(Verdict::Resolve(name)) => {
            let answers = network.resolve(&name).with_context(|| {
                format!("the name {destination} is allowed, but its addresses cannot be judged")
            })?;
            policy.evaluate_answers(&name, &answers, &own)
        }
        Ok(Verdict::Dial(addresses)) => Ok(addresses),
        Err(denial) => Err(denial),
    };
    let addresses = judged.with_context(|| destination.clone())?;
    let ips: Vec<_> = addresses.iter().map(|address| address.socket_addr().ip()).collect();
    let listed = rules.network.allow.iter().find(|pattern| pattern.matches_any(&to, &ips));
    let rule =
        listed.map_or("network.public".into(), |pattern| format!("network.allow ({pattern})"));
    let ips: Vec<_> = ips.iter().map(ToString::to_string).collect();
    text::print(format!("allowed: {destination} at {} by the rule {rule}", ips.join(", ")))?;
    for (name, _) in rules.secrets.iter().filter(|(_, (binding, _))| binding.names(&to)) {
        text::print(format!("the secret {name} is bound to it"))?;
    }
    Ok(())
}
