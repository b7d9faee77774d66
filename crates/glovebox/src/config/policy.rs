//! The policy file's grammar. What it leaves out comes from the settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use glovebox_api::scopes::ScopeChoice;
use glovebox_policy::network::{MAX_RULES, OperatorRules, Pattern};
use glovebox_policy::review::ReviewAction;
use glovebox_policy::scope::{Method, Scope};
use glovebox_policy::secrets::{Binding, Field, Mode, Source, UseLimits, check_name};
use glovebox_policy::tenant::{self, DEFAULT, Rules, TenantPolicies};
use glovebox_policy::tiers::Level;
use serde::Deserialize;

use super::code::Tiers;
use super::values::Within;
use super::{Config, MaxSessions, Seconds, SessionsPerBrowser};

/// The top of the file, which is about every tenant, or one tenant's table.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PolicySection {
    network: Network,
    limits: Limits,
    exec: Exec,
    tiers: Tiers,
    permit: Permissions,
    secrets: BTreeMap<String, Secret>,
    scope: Option<ScopeChoice>,
    scopes: BTreeMap<String, Scope>,
    approvals: Approvals,
    webhook: Option<Webhook>,
    tenants: BTreeMap<String, PolicySection>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Network {
    public: Option<bool>,
    allow: Option<Vec<Pattern>>,
    deny: Vec<Pattern>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Limits {
    memory_mb: Option<Within<128, 1_048_576>>,
    cpus: Option<Within<1, 32>>,
    processes: Option<Within<64, 1_000_000>>,
    disk_mb: Option<Within<16, 1_048_576>>,
    max_timeout_s: Option<Seconds>,
    sessions: Option<MaxSessions>,
    sessions_per_browser: Option<SessionsPerBrowser>,
    requests_per_s: Option<Within<1, 1_000_000>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Exec {
    tier: Option<Level>,
    review: Option<ReviewAction>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Permissions {
    uploads: Option<bool>,
    downloads: Option<bool>,
    clipboard: Option<bool>,
    cdp: Option<bool>,
    expose: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Secret {
    file: Option<PathBuf>,
    vault: Option<InVault>,
    hosts: Vec<Pattern>,
    #[serde(default)]
    mode: Mode,
    header: Option<String>,
    field: Option<Field>,
    #[serde(default)]
    methods: Vec<Method>,
    #[serde(default)]
    paths: Vec<String>,
    #[serde(default)]
    allow_scripts: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Approvals {
    timeout_s: Option<Within<1, 3600>>,
}

/// The key is in `file` or in `vault`, as a secret's value is.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Webhook {
    url: url::Url,
    file: Option<PathBuf>,
    vault: Option<InVault>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct InVault {
    path: String,
    key: String,
}

impl Config {
    /// Each tenant's rules under the policy `source`, whose errors say that it is from `path`.
    pub fn tenants(&self, source: &str, path: &Path) -> anyhow::Result<TenantPolicies> {
        let mut top: PolicySection = super::load::located(source, path)?;
        let resolve = || {
            ensure!(
                top.secrets.is_empty(),
                "secrets: each belongs to a tenant; write [tenants.{DEFAULT}.secrets.NAME]"
            );
            let mut tenants = std::mem::take(&mut top.tenants);
            tenants.entry(DEFAULT.into()).or_default();
            top.network.allow.iter_mut().for_each(|allow| allow.extend(self.network.allow.clone()));
            let common = top.over(self.rules(), self)?;
            let one = |(name, section): (String, PolicySection)| {
                let rules = check_name(&name)
                    .map_err(|problem| anyhow!(problem))
                    .and_then(|()| section.over(common.clone(), self));
                Ok((name.clone(), rules.with_context(|| format!("tenants.{name}"))?))
            };
            tenants.into_iter().map(one).collect::<anyhow::Result<_>>()
        };
        resolve().with_context(|| path.display().to_string())
    }

    fn rules(&self) -> Rules {
        let network = &self.network;
        let limits = &self.limits;
        let network = OperatorRules {
            public: network.public,
            allow: network.allow.clone(),
            deny: network.deny.clone(),
        };
        let limits = tenant::Limits {
            memory_mb: limits.memory_mb.0,
            cpus: limits.cpus.0,
            processes: limits.processes.0,
            disk_mb: limits.disk_mb.0,
            max_timeout_s: self.sessions.max_timeout_s.0,
            sessions: None,
            sessions_per_browser: limits.sessions_per_browser.0,
            requests_per_s: None,
        };
        Rules {
            tiers: self.tiers.all(),
            level: self.exec.tier,
            review: self.exec.review,
            ..Rules::standard(network, limits)
        }
    }
}

impl PolicySection {
    /// Every key replaces what is below it, but for `deny` and `scope`, which only narrow.
    fn over(self, below: Rules, config: &Config) -> anyhow::Result<Rules> {
        let Self {
            network,
            limits,
            exec,
            tiers,
            permit,
            secrets,
            scope,
            scopes,
            approvals,
            webhook,
            tenants,
        } = self;
        ensure!(tenants.is_empty(), "a tenant has no tenants of its own");
        let network = OperatorRules {
            public: network.public.unwrap_or(below.network.public),
            allow: network.allow.unwrap_or_else(|| below.network.allow.clone()),
            deny: [below.network.deny.clone(), network.deny].concat(),
        };
        ensure!(
            network.allow.len().max(network.deny.len()) <= MAX_RULES,
            "network: a list holds at most {MAX_RULES} patterns"
        );
        let secret = |(name, secret): (String, Secret)| {
            Ok((
                name.clone(),
                secret.checked(&name, config).with_context(|| format!("secrets.{name}"))?,
            ))
        };
        for (name, scope) in &scopes {
            check_name(name).map_err(|problem| anyhow!("scopes.{name}: {problem}"))?;
            scope.check().map_err(|problem| anyhow!("scopes.{name}.{problem}"))?;
        }
        let webhook =
            webhook.map(|webhook| webhook.checked(config)).transpose().context("webhook")?;
        let inherited = below.limits;
        let allowed = below.permit;
        let mut rules = Rules {
            network: Arc::new(network),
            limits: tenant::Limits {
                memory_mb: limits.memory_mb.map_or(inherited.memory_mb, |set| set.0),
                cpus: limits.cpus.map_or(inherited.cpus, |set| set.0),
                processes: limits.processes.map_or(inherited.processes, |set| set.0),
                disk_mb: limits.disk_mb.map_or(inherited.disk_mb, |set| set.0),
                max_timeout_s: limits.max_timeout_s.map_or(inherited.max_timeout_s, |set| set.0),
                sessions: limits.sessions.map(|set| set.0).or(inherited.sessions),
                sessions_per_browser: limits
                    .sessions_per_browser
                    .map_or(inherited.sessions_per_browser, |set| set.0),
                requests_per_s: limits.requests_per_s.map(|set| set.0).or(inherited.requests_per_s),
            },
            tiers: Tiers::checked(tiers.over(below.tiers))?,
            level: exec.tier.unwrap_or(below.level),
            review: exec.review.unwrap_or(below.review),
            permit: tenant::Permissions {
                uploads: permit.uploads.unwrap_or(allowed.uploads),
                downloads: permit.downloads.unwrap_or(allowed.downloads),
                clipboard: permit.clipboard.unwrap_or(allowed.clipboard),
                expose: permit.expose.unwrap_or(allowed.expose),
                cdp: permit.cdp.unwrap_or(allowed.cdp),
            },
            secrets: secrets.into_iter().map(secret).collect::<anyhow::Result<_>>()?,
            named_scopes: below.named_scopes.into_iter().chain(scopes).collect(),
            scopes: below.scopes,
            approval_timeout_s: approvals.timeout_s.map_or(below.approval_timeout_s, |set| set.0),
            webhook: webhook.or(below.webhook),
        };
        let scope = scope.map(|choice| choice.resolve(&rules)).transpose()?;
        rules.scopes.extend(scope);
        Ok(rules)
    }
}

impl Secret {
    fn checked(self, name: &str, config: &Config) -> anyhow::Result<(Binding, Source)> {
        check_name(name).map_err(|problem| anyhow!(problem))?;
        let source = source_of(self.file, self.vault, config)?;
        let Self { methods, paths, allow_scripts, .. } = self;
        let binding = Binding::new(self.hosts, self.mode, self.header, self.field)
            .and_then(|binding| binding.with_limits(UseLimits { methods, paths, allow_scripts }));
        Ok((binding.map_err(|problem| anyhow!(problem))?, source))
    }
}

impl Webhook {
    fn checked(self, config: &Config) -> anyhow::Result<tenant::Webhook> {
        ensure!(is_confidential(&self.url), "url must be https://, or http:// on loopback");
        Ok(tenant::Webhook { url: self.url, key: source_of(self.file, self.vault, config)? })
    }
}

/// Returns whether what is sent to `url` cannot be read on its way.
pub fn is_confidential(url: &url::Url) -> bool {
    let is_local = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    url.scheme() == "https" || (url.scheme() == "http" && is_local)
}

fn source_of(
    file: Option<PathBuf>,
    vault: Option<InVault>,
    config: &Config,
) -> anyhow::Result<Source> {
    match (file, vault) {
        (Some(file), None) => Ok(Source::File(file)),
        (None, Some(_)) if config.vault.url.is_none() => {
            bail!("set vault.url in the settings first")
        }
        (None, Some(InVault { path, key })) => Ok(Source::Vault { path, key }),
        _ => bail!("give either file or vault"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(source: &str) -> Result<TenantPolicies, String> {
        let config: Config =
            toml::from_str("[network]\nallow = ['a.test']\ndeny = ['x.test']").unwrap();
        config.tenants(source, Path::new("p.toml")).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_tenant_replaces_what_it_names_and_can_only_add_denials() {
        let policy = read(
            "network = {allow = ['b.test'], deny = ['y.test']}\npermit.cdp = false\ntiers.low.cpus = 4\n\
             [tenants.t]\nnetwork = {allow = ['c.test'], deny = []}\ntiers.low.memory_mb = 64",
        );
        let policy = policy.unwrap();
        let names = |list: &[Pattern]| serde_json::json!(list).to_string();
        assert_eq!(names(&policy[DEFAULT].network.allow), r#"["b.test","a.test"]"#);
        let Rules { network, permit, tiers: [low, ..], .. } = &policy["t"];
        assert_eq!(
            [names(&network.allow), names(&network.deny)],
            [r#"["c.test"]"#, r#"["x.test","y.test"]"#]
        );
        assert_eq!((permit.cdp, permit.uploads, low.cpus, low.memory_mb), (false, true, 4, 64));
    }

    #[test]
    fn a_fault_says_where_it_is() {
        for (source, fault) in [
            ("\n[tenants.t.permit]\ncpd = false", "p.toml:3: tenants.t.permit.cpd: unknown field"),
            ("[tenants.'a b']", "p.toml: tenants.a b: a name must"),
            ("[tenants.t.tenants.u]", "p.toml: tenants.t: a tenant has no"),
            (
                "[tenants.t.secrets.s]\nhosts = ['a.test']",
                "p.toml: tenants.t: secrets.s: give either",
            ),
            ("[secrets.s]\nhosts = []", "p.toml: secrets: each belongs"),
            ("scope = 'missing'", "p.toml: scope: the policy has no scope"),
            (
                "[scopes.s]\nrules = [{host = 'a.test', path = 'x', then = 'allow'}]",
                "p.toml: scopes.s.rules[0].path: ",
            ),
            ("webhook = {url = 'http://a.test', file = 'k'}", "p.toml: webhook: url must be https"),
            ("tiers.high.timeout_s = 61", "p.toml: tiers.high.timeout_s is above"),
        ] {
            let said = read(source).unwrap_err();
            assert!(said.starts_with(fault), "{said}");
        }
    }
}
