//! The configuration of the selftest's server: the operator's, changed only where a test needs it.

use glovebox_policy::tenant::{Limits, Rules};
use glovebox_policy::tiers::{Level, Tier};
use serde::Serialize;
use toml::{Table, Value};

use crate::Inputs;
use crate::Subject;
use crate::canary::{Canary, CanaryKind, NetworkAccess};

/// The limits are small, so that a probe which gets past them is still harmless. Each takes twice
/// as much.
const TIGHT_LIMITS: [(&str, u32); 4] =
    [("memory_mb", 128), ("disk_mb", 8), ("processes", 32), ("network_mb", 2)];

/// The most that a browser gets, for the same reason, and what its probes take.
const BROWSER_MEMORY_MB: LimitProbe = LimitProbe { limit: 768, demand: 1024 };
const BROWSER_DISK_MB: LimitProbe = LimitProbe { limit: 64, demand: 80 };

struct LimitProbe {
    limit: u32,
    demand: u32,
}

/// A day is longer than any selftest, so nothing expires during one.
const DAY_S: u32 = 86_400;

/// These settings say how a server is reached or where its traffic goes, and nothing about
/// sandboxes.
const LEFT_OUT: [&str; 13] = [
    "store",
    "fleet",
    "listen",
    "public_url",
    "data_dir",
    "tls",
    "log",
    "viewer",
    "files",
    "policy",
    "audit",
    "secrets",
    "vault",
];

/// The tiers that code runs in.
#[derive(Clone, Copy)]
pub struct Tiers {
    /// The operator's default tier, unchanged.
    pub ordinary: Level,
    /// Another tier, which is given the same isolation and small limits.
    pub tight: Level,
    pub limits: Tier,
}

impl Tiers {
    pub fn of(rules: &Rules) -> Self {
        let ordinary = rules.level;
        let tight = if ordinary == Level::High { Level::Medium } else { Level::High };
        Self { ordinary, tight, limits: rules.tiers[ordinary as usize] }
    }
}

/// How much each probe of a limit tries to take.
pub fn demands() -> Inputs {
    let of_code = TIGHT_LIMITS.map(|(name, limit)| (name, 2 * limit));
    let of_pages = [
        ("browser_memory_mb", BROWSER_MEMORY_MB.demand),
        ("browser_disk_mb", BROWSER_DISK_MB.demand),
    ];
    of_code.into_iter().chain(of_pages).map(|(name, amount)| (name, amount.to_string())).collect()
}

/// The settings that give every sandbox what a tenant's `rules` do.
fn with_rules(mut table: Table, rules: &Rules) -> anyhow::Result<Table> {
    let Limits { memory_mb, cpus, processes, disk_mb, .. } = rules.limits;
    for (key, limit) in
        [("memory_mb", memory_mb), ("cpus", cpus), ("processes", processes), ("disk_mb", disk_mb)]
    {
        set(&mut table, &format!("limits.{key}"), limit)?;
    }
    for (level, tier) in [Level::Low, Level::Medium, Level::High].into_iter().zip(rules.tiers) {
        set(&mut table, &format!("tiers.{level}"), tier)?;
    }
    set(&mut table, "exec.tier", rules.level)?;
    set(&mut table, "network.allow", &rules.network.allow)?;
    set(&mut table, "network.deny", &rules.network.deny).map(|()| table)
}

/// Derives the server's settings from the operator's. `site` is the host that pages and
/// workloads may use.
pub fn derive(subject: &Subject, site: &str, canaries: &[Canary]) -> anyhow::Result<Table> {
    let rules = subject.rules;
    let mut settings = without_probes(subject)?;
    let table = &mut settings;
    set(table, "limits.memory_mb", rules.limits.memory_mb.min(BROWSER_MEMORY_MB.limit))?;
    set(table, "limits.disk_mb", rules.limits.disk_mb.min(BROWSER_DISK_MB.limit))?;
    set_network(table, rules, site, canaries)?;
    Ok(settings)
}

/// Returns the settings of a private server whose browsers have the operator's own limits.
pub fn without_probes(subject: &Subject) -> anyhow::Result<Table> {
    let Subject { backend, rules, .. } = *subject;
    let mut settings = with_rules(subject.settings.clone(), rules)?;
    settings.retain(|key, _| !LEFT_OUT.contains(&key));
    let table = &mut settings;
    set(table, "backend", backend)?;
    set(table, "log.level", "error")?;
    set(table, "viewer.webrtc", false)?;
    set(table, "network", Table::new())?;
    set(table, "network.public", false)?;
    set(table, "sessions.max", 16)?;
    set(table, "sessions.pool", 0)?;
    for key in ["timeout_s", "max_timeout_s", "idle_timeout_s"] {
        set(table, &format!("sessions.{key}"), DAY_S)?;
    }
    set_code(table, Tiers::of(rules))?;
    Ok(settings)
}

fn set_code(table: &mut Table, Tiers { ordinary, tight, limits }: Tiers) -> anyhow::Result<()> {
    set(table, "exec", Table::new())?;
    set(table, "exec.tier", ordinary.min(tight))?;
    set(table, "exec.pool", 0)?;
    set(table, "exec.warm", [""; 0])?;
    set(table, "exec.kernel_idle_s", DAY_S)?;
    // A review that refused a probe would leave the sandbox untried.
    set(table, "exec.review", "note")?;

    set(table, &format!("tiers.{tight}"), Table::new())?;
    set(table, &format!("tiers.{tight}.isolation"), limits.isolation.to_string())?;
    set(table, &format!("tiers.{tight}.fallback"), limits.fallback.to_string())?;
    for (key, limit) in TIGHT_LIMITS.into_iter().chain([("max_timeout_s", DAY_S)]) {
        set(table, &format!("tiers.{tight}.{key}"), limit)?;
    }
    Ok(())
}

fn set_network(
    table: &mut Table,
    rules: &Rules,
    site: &str,
    canaries: &[Canary],
) -> anyhow::Result<()> {
    let hosts = |is_listed: fn(NetworkAccess) -> bool| {
        let listed = move |it: &&Canary| match it.canary_kind {
            CanaryKind::Http(how) => is_listed(how),
            CanaryKind::Login => is_listed(NetworkAccess::Open),
            _ => false,
        };
        canaries.iter().filter(listed).filter_map(Canary::host)
    };
    let [allow, deny] =
        [&rules.network.allow, &rules.network.deny].map(|all| all.iter().map(|p| p.to_string()));
    let allow = allow.chain([site.into()]).chain(hosts(|how| how != NetworkAccess::Closed));
    let deny = deny.chain(hosts(|how| how == NetworkAccess::Denied));
    set(table, "network.allow", allow.collect::<Vec<_>>())?;
    set(table, "network.deny", deny.collect::<Vec<_>>())
}

/// Sets a dotted key.
pub fn set(table: &mut Table, key: &str, value: impl Serialize) -> anyhow::Result<()> {
    let Some((name, rest)) = key.split_once('.') else {
        table.insert(key.into(), Value::try_from(value)?);
        return Ok(());
    };
    match table.entry(name).or_insert(Table::new().into()) {
        Value::Table(section) => set(section, rest, value),
        _ => anyhow::bail!("the setting {name} is not a section"),
    }
}
