//! `glovebox policy explain`: judges one request as the proxy would, and sends nothing.

use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::Args;
use glovebox_api::scopes::{self, ScopeChoice, ScopeRequest};
use glovebox_egress::{Resolver, SystemNetwork};
use glovebox_policy::network::{Denial, Destination, Pattern, Policy, SessionRules, Verdict};
use glovebox_policy::scope::{self, Body, Decision, Method, Request, Scopes};
use glovebox_policy::tenant::{DEFAULT, Rules};
use serde_json::Value;
use url::{Position, Url};

use super::file::PolicyFile;
use crate::config::Config;
use crate::text;

const ALLOWED: i32 = 0;
const DENIED: i32 = 1;
const NEEDS_APPROVAL: i32 = 3;

#[derive(Args)]
#[command(allow_missing_positional = true)]
pub struct Flags {
    /// The request's method
    #[arg(default_value = "GET", value_parser = method)]
    method: String,
    /// A URL, or HOST:PORT
    url: String,
    /// The request's body, which is a form unless it begins like JSON
    #[arg(long, value_name = "TEXT")]
    body: Option<String>,
    /// A scope to apply besides the tenant's own: JSON, or the name of one in the policy
    #[arg(long, value_parser = ScopeChoice::text_as_json)]
    scope: Option<Value>,
    /// Also apply the scope that only reads this host; may be repeated
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    read_only: Option<Vec<Pattern>>,
    /// The tenant whose rules to apply
    #[arg(long, default_value = DEFAULT)]
    tenant: String,
    /// The file [default: the setting `policy`]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

fn method(text: &str) -> Result<String, String> {
    Method::try_from(text.to_ascii_uppercase()).map(String::from)
}

/// Returns the code to exit with.
pub fn run(flags: Flags, config: &Config) -> anyhow::Result<i32> {
    let path = flags.policy.as_deref().or(config.policy.as_deref());
    let (_, policy) = PolicyFile::open(path, config)?;
    let tenant = &flags.tenant;
    let rules = policy.get(tenant).with_context(|| format!("the policy has no tenant {tenant}"))?;
    let url = parse_url(&flags.url)?;
    let to = Destination::parse(url.host_str().unwrap_or_default(), url.port_or_known_default())?;
    let scope = flags.scope.clone().map(serde_json::from_value).transpose().context("--scope")?;
    let own_scopes = ScopeRequest { scope, read_only: flags.read_only.clone() }.resolve(rules)?;
    let scopes = scopes::stack(Scopes::default(), rules, own_scopes)?;

    let Decisions { enforced, watched } = judge_request(&scopes, &flags, &url, &to);
    let destination = format!("{}:{}", to.host(), to.port());
    let request = format!("{} {} to {destination}", flags.method, url.path());
    if let Decision::Deny(Denial { rule, detail }) = enforced {
        text::print(format!("denied: {request} by the rule {rule}: {detail}"))?;
        return Ok(DENIED);
    }
    let route = match judge_destination(&to, rules, config)? {
        Ok(route) => route,
        Err(Denial { rule, detail }) => {
            text::print(format!("denied: {destination} by the rule {rule}: {detail}"))?;
            return Ok(DENIED);
        }
    };
    if let Decision::Ask(Denial { rule, detail }) = enforced {
        text::print(format!("needs approval: {request} by the rule {rule}: {detail}"))?;
        return Ok(NEEDS_APPROVAL);
    }
    text::print(format!("allowed: {destination}{route}"))?;
    if let Decision::Ask(why) | Decision::Deny(why) = watched {
        let Denial { rule, detail } = why;
        text::print(format!(
            "a scope that only watches would stop it by the rule {rule}: {detail}"
        ))?;
    } else if !scopes.is_empty() {
        text::print(format!("every scope allows {request}"))?;
    }
    for (name, _) in rules.secrets.iter().filter(|(_, (binding, _))| binding.names(&to)) {
        text::print(format!("the secret {name} is bound to it"))?;
    }
    Ok(ALLOWED)
}

fn parse_url(text: &str) -> anyhow::Result<Url> {
    let whole = if text.contains("://") { text.into() } else { format!("https://{text}") };
    let url = Url::parse(&whole).context("expected a URL, such as https://example.com")?;
    if !["http", "https", "ws", "wss"].contains(&url.scheme()) {
        bail!("the policy is about http, https, ws and wss URLs");
    }
    Ok(url)
}

/// What the enforced scopes decide about a request, and what those that only watch would.
struct Decisions {
    enforced: Decision,
    watched: Decision,
}

fn judge_request(scopes: &Scopes, flags: &Flags, url: &Url, to: &Destination) -> Decisions {
    let body = flags.body.as_deref().unwrap_or_default();
    let mut headers: Vec<(&str, &[u8])> = Vec::new();
    if url.scheme().starts_with("ws") {
        headers.push(("upgrade", b"websocket"));
    }
    if body.starts_with(['{', '[']) {
        headers.push(("content-type", b"application/json"));
    } else if !body.is_empty() {
        headers.push(("content-type", b"application/x-www-form-urlencoded"));
    }
    let request = Request {
        to,
        method: &flags.method,
        target: &url[Position::BeforePath..Position::AfterQuery],
        headers: &headers,
        has_body: !body.is_empty(),
    };
    match scopes.evaluate(request, Some(&Body::parse(request, body.as_bytes()))) {
        scope::Verdict::Decided { enforced, watched } => Decisions { enforced, watched },
        scope::Verdict::NeedsBody => unreachable!("the body has been given"),
    }
}

/// Says where and by which network rule `to` is reached. A name is looked up only if the rules allow it.
fn judge_destination(
    to: &Destination,
    rules: &Rules,
    config: &Config,
) -> anyhow::Result<Result<String, Denial>> {
    let policy = Policy::new(rules.network.clone(), &[config.listen], SessionRules::default());
    let network = SystemNetwork::default();
    let own = network.host_addresses()?;
    let judged = match policy.evaluate(to, &own) {
        Ok(Verdict::Resolve(_)) if config.network.upstream_resolves => {
            return Ok(Ok(", which the upstream proxy resolves".into()));
        }
        Ok(Verdict::Resolve(name)) => {
            let answers = network.resolve(&name).with_context(|| {
                format!("the name {to} is allowed, but its addresses cannot be judged")
            })?;
            policy.evaluate_answers(&name, &answers, &own)
        }
        Ok(Verdict::Dial(addresses)) => Ok(addresses),
        Err(denial) => Err(denial),
    };
    Ok(judged.map(|addresses| {
        let ips: Vec<_> = addresses.iter().map(|address| address.socket_addr().ip()).collect();
        let listed = rules.network.allow.iter().find(|pattern| pattern.matches_any(to, &ips));
        let rule =
            listed.map_or("network.public".into(), |pattern| format!("network.allow ({pattern})"));
        let ips: Vec<_> = ips.iter().map(ToString::to_string).collect();
        format!(" at {} by the rule {rule}", ips.join(", "))
    }))
}
