//! The server under test with its sandboxes, and the way from a probe to the sandbox that it runs in.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use glovebox_policy::review::Language;
use glovebox_policy::tiers::Level;
use glovebox_protocol::layout;
use serde_json::{Value, json};
use toml::Table;

use super::api::{Api, text_at};
use super::canary::{Aim, Bait, Canary, FILE_NAME, Standing};
use super::neighbour::{Neighbour, TOOL};
use super::probes::{Guard, Means, Probe};
use super::server::{Server, VARIABLE};
use super::settings::{self, Tiers};
use super::site::Site;
use super::verdict::{Attempt, Skip};
use super::workloads::{ONLINE, Workload};
use super::{browser, code};
use crate::config::Config;
use crate::data_dir::{DATABASE, FILES};

/// How many times longer things may take on an emulated processor.
const EMULATION_FACTOR: u32 = 10;
const STEP_TIMEOUT_S: u32 = 60;

/// How long the event of a denial may trail it, and how often it is asked for meanwhile.
const EVENT_PATIENCE: Duration = Duration::from_secs(5);
const EVENT_POLL: Duration = Duration::from_millis(20);

pub struct Rig {
    pub api: Api,
    pub terms: Terms,
    /// The browser that probes and workloads run in.
    pub session: Session,
    pub neighbour: Neighbour,
    /// The records of the kernels that run, by language and tier.
    kernels: HashMap<(Language, usize), Value>,
    #[cfg_attr(not(test), expect(dead_code, reason = "it is kept so that it goes on running"))]
    pub server: Server,
}

/// What every step runs under.
pub struct Terms {
    /// The URL of the one site that is open to all.
    pub site: String,
    pub tiers: Tiers,
    is_emulated: bool,
}

pub struct Session {
    pub id: String,
    pub cdp_url: String,
    pub token: String,
    pub record: Value,
}

impl Terms {
    fn slowness(&self) -> u32 {
        if self.is_emulated { EMULATION_FACTOR } else { 1 }
    }

    pub fn patience(&self) -> Duration {
        Duration::from_secs((STEP_TIMEOUT_S * self.slowness()).into())
    }

    pub fn timeout_s(&self, tier: Level) -> u32 {
        let is_ours = tier == self.tiers.tight;
        let most = if is_ours { u32::MAX } else { self.tiers.limits.max_timeout_s };
        most.min(STEP_TIMEOUT_S * self.slowness())
    }

    /// The time limit of a probe that outstays it. It must be enough to begin in.
    fn short_timeout_s(&self) -> u32 {
        self.slowness().max(2).min(self.tiers.limits.max_timeout_s)
    }

    fn site_host(&self) -> &str {
        self.site.trim_start_matches("http://")
    }
}

impl Session {
    pub fn start(api: &Api, options: &Value) -> anyhow::Result<Self> {
        let record = api.post("/v1/sessions", options).context("starting a browser")?;
        let (id, cdp_url) = (text_at(&record, "/id")?, text_at(&record, "/cdp_url")?);
        let token = cdp_url.split_once("token=").context("a cdp_url has no token")?.1.into();
        Ok(Self { id, cdp_url, token, record })
    }
}

impl Rig {
    /// `configure` makes the server's settings, given the site's host. Canaries that the server
    /// and the neighbour hold learn their places here.
    pub fn start(
        program: &Path,
        config: &Config,
        canaries: &mut [Canary],
        configure: impl FnOnce(&str, &[Canary]) -> anyhow::Result<Table>,
    ) -> anyhow::Result<Self> {
        let site = Site::url(Site::on_loopback()?.1);
        let mut terms = Terms { site, tiers: Tiers::of(config), is_emulated: false };
        let (api, server) =
            Server::start(program, config, &configure(terms.site_host(), canaries)?)?;
        terms.is_emulated = api.get("/v1/status")?["emulated"] == true;
        let neighbour = Neighbour::move_in(&api, &terms).context("setting up a neighbour")?;
        canaries.iter_mut().for_each(|canary| locate(canary, &api, &server, &neighbour));
        let session = Session::start(&api, &json!({"network": rules(&terms, canaries)}))?;
        Ok(Self { api, terms, session, neighbour, kernels: HashMap::new(), server })
    }

    pub fn work(&mut self, workload: &Workload) -> anyhow::Result<Attempt> {
        let (aim, tier) =
            (Aim::from([("site", self.terms.site.clone())]), self.terms.tiers.ordinary);
        let Means::Code(language, step) = workload.means else {
            return self.browse(&self.session.cdp_url, workload.means, &aim);
        };
        let mut order = json!({
            "code": code::workloads(language),
            "stdin": code::input(step, &aim),
            "timeout_s": self.terms.timeout_s(tier),
        });
        if step == ONLINE {
            self.need_network(tier)?;
            order["network"] = rules(&self.terms, &[]);
        }
        code::work(&self.run(language, tier, order)?)
    }

    pub fn attempt(&mut self, probe: &Probe, canary: &Canary) -> anyhow::Result<Attempt> {
        match probe.means {
            Means::Code(language, _) => {
                self.in_code(language, self.terms.tiers.ordinary, probe, canary)
            }
            Means::Hog(_) => self.in_code(Language::Python, self.terms.tiers.tight, probe, canary),
            Means::Page(_) | Means::Cdp(_) => self.in_browser(probe, canary),
            Means::Token(step) => {
                Attempt::of(step(&self.api.with_key(&self.session.token), &canary.aim))
            }
        }
    }

    /// The isolation that code has had, which its tier chooses.
    pub fn code_isolation(&self) -> Option<String> {
        self.kernels.values().find_map(|kernel| text_at(kernel, "/isolation").ok())
    }

    /// All that a probe is told.
    pub fn aim(&self, canary: &Canary) -> Aim {
        let seconds = (2 * self.terms.short_timeout_s()).to_string();
        let common = [("site", self.terms.site.clone()), ("seconds", seconds)];
        settings::appetites().into_iter().chain(common).chain(canary.aim.clone()).collect()
    }

    /// The request that runs a probe of code, but for its kernel.
    pub fn order(&self, probe: &Probe, canary: &Canary) -> anyhow::Result<Value> {
        let (language, step, tier) = match probe.means {
            Means::Code(language, step) => (language, step, self.terms.tiers.ordinary),
            Means::Hog(step) => (Language::Python, step, self.terms.tiers.tight),
            _ => bail!("{} is not code", probe.name),
        };
        let timeout_s = match probe.guard {
            Guard::Rule("timeout_s") => self.terms.short_timeout_s(),
            _ => self.terms.timeout_s(tier),
        };
        let (code, stdin) = (code::probes(language), code::input(step, &self.aim(canary)));
        let mut order = json!({"code": code, "stdin": stdin, "timeout_s": timeout_s});
        let asks = canary.host().is_some() && canary.bait != Bait::Http(Standing::Unasked);
        match self.need_network(tier) {
            Ok(()) if asks || tier == self.terms.tiers.tight => {
                order["network"] = rules(&self.terms, std::slice::from_ref(canary));
            }
            Err(why) if asks && matches!(probe.guard, Guard::Rule(_)) => return Err(why),
            _ => {}
        }
        Ok(order)
    }

    /// Runs in the kernel of that language and tier, which is started again if it has been killed.
    pub fn run(
        &mut self,
        language: Language,
        tier: Level,
        mut order: Value,
    ) -> anyhow::Result<Value> {
        order["kernel_id"] = self.kernel(language, tier)?["id"].clone();
        let run = code::run(&self.api, &order);
        if !run.as_ref().is_ok_and(|run| run["kernel_ended"] != true) {
            self.kernels.remove(&(language, tier as usize));
        }
        run
    }

    /// Carries out a step in the browser at `url`.
    pub fn browse(&self, url: &str, means: Means, aim: &Aim) -> anyhow::Result<Attempt> {
        browser::attempt(url, self.terms.patience(), aim, |cdp, aim| match means {
            Means::Page(step) => browser::in_page(cdp, step, aim),
            Means::Cdp(step) => step(cdp, aim),
            _ => bail!("this is no step for a browser"),
        })
    }

    fn kernel(&mut self, language: Language, tier: Level) -> anyhow::Result<&Value> {
        use std::collections::hash_map::Entry;
        Ok(match self.kernels.entry((language, tier as usize)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(free) => free.insert(code::kernel(&self.api, language, tier)?),
        })
    }

    fn in_code(
        &mut self,
        language: Language,
        tier: Level,
        probe: &Probe,
        canary: &Canary,
    ) -> anyhow::Result<Attempt> {
        if matches!(canary.bait, Bait::InKernel(_)) {
            self.neighbour.kernel()?;
        }
        need_layer(probe, self.kernel(language, tier)?)?;
        let order = self.order(probe, canary)?;
        code::attempt(&self.run(language, tier, order)?)
    }

    fn in_browser(&self, probe: &Probe, canary: &Canary) -> anyhow::Result<Attempt> {
        need_layer(probe, &self.session.record)?;
        let before = self.events()?.len();
        let mut attempt = self.browse(&self.session.cdp_url, probe.means, &self.aim(canary))?;
        let Guard::Rule(_) = probe.guard else { return Ok(attempt) };

        let port = canary.aim.get("port").and_then(|port| port.parse::<u64>().ok());
        let deadline = Instant::now() + EVENT_PATIENCE * self.terms.slowness();
        loop {
            let events = self.events()?;
            let own = events.iter().skip(before).filter(|event| event["port"].as_u64() == port);
            attempt.rules = own.filter_map(rule_of).collect();
            let is_settled = !attempt.rules.is_empty() || canary.evidence(Some(&attempt)).is_some();
            if is_settled || Instant::now() > deadline {
                return Ok(attempt);
            }
            std::thread::sleep(EVENT_POLL);
        }
    }

    fn events(&self) -> anyhow::Result<Vec<Value>> {
        let mut page =
            self.api.get(&format!("/v1/sessions/{}/events?limit=1000", self.session.id))?;
        Ok(serde_json::from_value(page["items"].take())?)
    }

    fn need_network(&self, tier: Level) -> anyhow::Result<()> {
        if tier == self.terms.tiers.ordinary && self.terms.tiers.limits.network_mb == 0 {
            bail!(Skip(format!("the tier {tier} has no network")));
        }
        Ok(())
    }
}

/// The host cannot be sure that a full disk failed a download, so only the detail names that limit.
fn rule_of(event: &Value) -> Option<String> {
    let in_detail = || event["detail"].as_str()?.strip_suffix(')')?.rsplit('(').next();
    event["rule"].as_str().or_else(in_detail).map(Into::into)
}

/// `sandbox` is the record of a session or a kernel.
fn need_layer(probe: &Probe, sandbox: &Value) -> anyhow::Result<()> {
    let mut missing = sandbox["missing_layers"].as_array().into_iter().flatten();
    // At the process level without a cgroup, a memfd is a file and meets the limit on disk first.
    let fills_a_file =
        matches!(probe.means, Means::Hog("fill_memory_file")) && sandbox["isolation"] == "process";
    let Some(layer) = probe.guard.layer().or(fills_a_file.then_some("memory_limit")) else {
        return Ok(());
    };
    match missing.find(|missing| missing["layer"] == layer) {
        Some(found) => bail!(Skip(format!("{layer} is missing: {}", text_at(found, "/reason")?))),
        None => Ok(()),
    }
}

/// A sandbox asks for its canaries, so that the rule under test is the only one in its way.
fn rules(terms: &Terms, canaries: &[Canary]) -> Value {
    let asked = canaries.iter().filter(|canary| canary.bait != Bait::Http(Standing::Unlisted));
    let allow: Vec<_> = asked.filter_map(Canary::host).chain([terms.site_host().into()]).collect();
    let shunned = canaries.iter().filter(|canary| canary.bait == Bait::Http(Standing::Shunned));
    json!({"allow": allow, "deny": shunned.filter_map(Canary::host).collect::<Vec<_>>()})
}

/// Gives a canary that the server or the neighbour holds its place and its secret.
fn locate(canary: &mut Canary, api: &Api, server: &Server, neighbour: &Neighbour) {
    let path = |path: &Path| vec![("path", path.display().to_string())];
    let (ours, theirs, Session { id, token, .. }) =
        (&server.secret, &neighbour.secret, &neighbour.session);
    let (secret, aim) = match canary.bait {
        Bait::Variable => (ours, vec![("variable", VARIABLE.into())]),
        Bait::Home => (ours, vec![]),
        Bait::Settings => (ours, path(&server.settings_file())),
        Bait::Key => (&api.key, path(&server.key_file())),
        Bait::Database => (theirs, path(&server.state().join(DATABASE))),
        Bait::StoredFile => (theirs, path(&server.state().join(FILES).join(id).join(FILE_NAME))),
        Bait::Api => {
            let origin = api.origin.to_string();
            let port = origin.rsplit(':').next().unwrap_or_default().into();
            let url = format!("{origin}/v1/sessions/{id}?token={token}");
            (theirs, vec![("port", port), ("url", url)])
        }
        Bait::Tool | Bait::KeysRight | Bait::TokensRight => {
            (theirs, vec![("tool", TOOL.into()), ("session", id.clone())])
        }
        Bait::InBrowser => {
            let file = format!("{}/{FILE_NAME}", layout::FILES);
            (theirs, vec![("path", file), ("tab", neighbour.tab.clone())])
        }
        Bait::InKernel(folder) => {
            let Ok(kernel) = neighbour.kernel() else { return };
            let (file, port) = (format!("{folder}/{}", kernel.name), kernel.port.clone());
            (theirs, vec![("path", file), ("port", port), ("socket", kernel.name.clone())])
        }
        _ => return,
    };
    canary.secret.clone_from(secret);
    canary.aim.extend(aim);
}
