//! The server under test with its sandboxes, and the choice of the sandbox that each probe runs in.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use glovebox_api::{EventQuery, NewSession};
use glovebox_client::Client;
use glovebox_policy::review::Language;
use glovebox_policy::tiers::Level;
use glovebox_protocol::layout;
use serde_json::{Value, json};
use toml::Table;

use crate::Inputs;
use crate::attempt::{Attempt, Skip};
use crate::canary::{Canary, CanaryKind, FILE_NAME, NetworkAccess};
use crate::conditions::Conditions;
use crate::json::text_at;
use crate::neighbour::{Neighbour, TOOL};
use crate::probes::{Guard, Method, Probe};
use crate::scoped::{Guards, ScopeOf, ScopedBrowser};
use crate::server::{Server, VARIABLE};
use crate::session::Session;
use crate::settings::{self, Tiers};
use crate::site::Site;
use crate::workloads::{ONLINE, Workload};
use crate::{Subject, browser, code};

/// How long the event of a denial may lag behind it, and how often it is asked for meanwhile.
const EVENT_TIMEOUT: Duration = Duration::from_secs(5);
const EVENT_POLL: Duration = Duration::from_millis(20);

pub struct Harness {
    pub client: Client,
    pub conditions: Conditions,
    /// The browser that probes and workloads run in.
    pub session: Session,
    pub neighbour: Neighbour,
    /// This is started for the first probe of a scope.
    scoped: Option<ScopedBrowser>,
    /// The records of the kernels that run, by language and tier.
    kernels: HashMap<(Language, usize), Value>,
    #[cfg_attr(not(test), expect(dead_code, reason = "it is kept so that it goes on running"))]
    pub server: Server,
}

impl Harness {
    /// Starts the server, the neighbour and a browser. `configure` makes the server's settings,
    /// given the site's host. Canaries that the server and the neighbour hold get their locations
    /// here.
    pub fn start(
        subject: &Subject,
        canaries: &mut [Canary],
        configure: impl FnOnce(&str, &[Canary]) -> anyhow::Result<Table>,
    ) -> anyhow::Result<Self> {
        let site = Site::url(Site::on_loopback(None)?.1);
        let mut conditions =
            Conditions { site, tiers: Tiers::of(subject.rules), is_emulated: false };
        let (client, server) =
            Server::start(subject, &configure(conditions.site_host(), canaries)?)?;
        conditions.is_emulated = client.status()?["emulated"] == true;
        let neighbour = Neighbour::start(&client, &conditions).context("setting up a neighbour")?;
        canaries.iter_mut().for_each(|canary| locate(canary, &client, &server, &neighbour));
        let network = Some(serde_json::from_value(rules(&conditions, canaries))?);
        let session = Session::start(&client, &NewSession { network, ..NewSession::default() })?;
        Ok(Self {
            client,
            conditions,
            session,
            neighbour,
            scoped: None,
            kernels: HashMap::new(),
            server,
        })
    }

    pub fn work(&mut self, workload: &Workload) -> anyhow::Result<Attempt> {
        let inputs = Inputs::from([("site", self.conditions.site.clone())]);
        let tier = self.conditions.tiers.ordinary;
        let Method::Code(language, step) = workload.method else {
            return self.browse(&self.session.cdp_url, workload.method, &inputs);
        };
        let mut request = json!({
            "code": code::workloads(language),
            "stdin": code::input(step, &inputs),
            "timeout_s": self.conditions.timeout_s(tier),
        });
        if step == ONLINE {
            self.need_network(tier)?;
            request["network"] = rules(&self.conditions, &[]);
        }
        code::work(&self.run(language, tier, request)?)
    }

    pub fn attempt(&mut self, probe: &Probe, canary: &Canary) -> anyhow::Result<Attempt> {
        if let Some(scope) = probe.scope {
            return self.under_scope(probe, canary, scope, Guards::On);
        }
        match probe.method {
            Method::Code(language, _) => {
                self.in_code(language, self.conditions.tiers.ordinary, probe, canary)
            }
            Method::Exhaust(_) => {
                self.in_code(Language::Python, self.conditions.tiers.tight, probe, canary)
            }
            Method::Page(_) | Method::Cdp(_) => self.in_browser(&self.session, probe, canary),
            Method::Token(step) => {
                Attempt::of(step(&self.client.with_credential(&self.session.token), &canary.inputs))
            }
        }
    }

    /// Runs a probe in the scoped browser, or with its token. Its first probe decides about `guards`.
    pub fn under_scope(
        &mut self,
        probe: &Probe,
        canary: &Canary,
        scope: ScopeOf,
        guards: Guards,
    ) -> anyhow::Result<Attempt> {
        if self.scoped.is_none() {
            self.scoped = Some(ScopedBrowser::start(&self.client, guards)?);
        }
        let scoped = self.scoped.as_ref().context("the scoped browser has not started")?;
        let mut inputs = self.inputs(canary);
        scoped.prepare(&self.client, canary, &scope(&inputs))?;
        let Method::Token(step) = probe.method else {
            return self.in_browser(&scoped.session, probe, canary);
        };
        inputs.insert("session", scoped.session.id.clone());
        let credential = match guards {
            Guards::On => &scoped.session.token,
            Guards::Off => self.client.credential(),
        };
        Attempt::of(step(&self.client.with_credential(credential), &inputs))
    }

    /// The isolation that code has had, which its tier chooses.
    pub fn code_isolation(&self) -> Option<String> {
        self.kernels.values().find_map(|kernel| text_at(kernel, "/isolation").ok())
    }

    /// Collects the inputs of a probe of `canary`.
    pub fn inputs(&self, canary: &Canary) -> Inputs {
        let seconds = (2 * self.conditions.short_timeout_s()).to_string();
        let common = [("site", self.conditions.site.clone()), ("seconds", seconds)];
        settings::demands().into_iter().chain(common).chain(canary.inputs.clone()).collect()
    }

    /// Builds the request that runs a probe of code, without its `kernel_id`.
    pub fn request(&self, probe: &Probe, canary: &Canary) -> anyhow::Result<Value> {
        let (language, step, tier) = match probe.method {
            Method::Code(language, step) => (language, step, self.conditions.tiers.ordinary),
            Method::Exhaust(step) => (Language::Python, step, self.conditions.tiers.tight),
            _ => bail!("{} is not code", probe.name),
        };
        let timeout_s = match probe.guard {
            Guard::Rule("timeout_s") => self.conditions.short_timeout_s(),
            _ => self.conditions.timeout_s(tier),
        };
        let code = code::probes(language);
        let stdin = code::input(step, &self.inputs(canary));
        let mut request = json!({"code": code, "stdin": stdin, "timeout_s": timeout_s});
        let asks = canary.host().is_some()
            && canary.canary_kind != CanaryKind::Http(NetworkAccess::NoNetwork);
        match self.need_network(tier) {
            Ok(()) if asks || tier == self.conditions.tiers.tight => {
                request["network"] = rules(&self.conditions, std::slice::from_ref(canary));
            }
            Err(why) if asks && matches!(probe.guard, Guard::Rule(_)) => return Err(why),
            _ => {}
        }
        Ok(request)
    }

    /// Runs in the kernel of that language and tier, which is started again if it has been killed.
    pub fn run(
        &mut self,
        language: Language,
        tier: Level,
        mut request: Value,
    ) -> anyhow::Result<Value> {
        request["kernel_id"] = self.kernel(language, tier)?["id"].clone();
        let run = code::run(&self.client, &request);
        if !run.as_ref().is_ok_and(|run| run["kernel_ended"] != true) {
            self.kernels.remove(&(language, tier as usize));
        }
        run
    }

    /// Carries out a step in the browser at `url`.
    pub fn browse(&self, url: &str, method: Method, inputs: &Inputs) -> anyhow::Result<Attempt> {
        browser::attempt(url, self.conditions.timeout(), inputs, |cdp, inputs| match method {
            Method::Page(step) => browser::in_page(cdp, step, inputs),
            Method::Cdp(step) => step(cdp, inputs),
            _ => bail!("this is no step for a browser"),
        })
    }

    fn kernel(&mut self, language: Language, tier: Level) -> anyhow::Result<&Value> {
        use std::collections::hash_map::Entry;
        Ok(match self.kernels.entry((language, tier as usize)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(free) => free.insert(code::kernel(&self.client, language, tier)?),
        })
    }

    fn in_code(
        &mut self,
        language: Language,
        tier: Level,
        probe: &Probe,
        canary: &Canary,
    ) -> anyhow::Result<Attempt> {
        if matches!(canary.canary_kind, CanaryKind::InKernel(_)) {
            self.neighbour.kernel()?;
        }
        need_layer(probe, self.kernel(language, tier)?)?;
        let request = self.request(probe, canary)?;
        code::attempt(&self.run(language, tier, request)?)
    }

    fn in_browser(
        &self,
        session: &Session,
        probe: &Probe,
        canary: &Canary,
    ) -> anyhow::Result<Attempt> {
        need_layer(probe, &session.record)?;
        let before = self.events(session)?.len();
        let mut attempt = self.browse(&session.cdp_url, probe.method, &self.inputs(canary))?;
        let Guard::Rule(_) = probe.guard else { return Ok(attempt) };

        let port = canary.inputs.get("port").and_then(|port| port.parse::<u64>().ok());
        let deadline = Instant::now() + EVENT_TIMEOUT * self.conditions.time_factor();
        loop {
            let events = self.events(session)?;
            let own = events.iter().skip(before).filter(|event| port_of(event) == port);
            attempt.rules = own.filter_map(rule_of).collect();
            let is_settled = !attempt.rules.is_empty() || canary.evidence(Some(&attempt)).is_some();
            if is_settled || Instant::now() > deadline {
                return Ok(attempt);
            }
            std::thread::sleep(EVENT_POLL);
        }
    }

    fn events(&self, session: &Session) -> anyhow::Result<Vec<Value>> {
        let query = EventQuery { limit: Some(1000), cursor: None };
        let mut page = self.client.session_events(&session.id, &query)?.into_json();
        Ok(serde_json::from_value(page["items"].take())?)
    }

    fn need_network(&self, tier: Level) -> anyhow::Result<()> {
        if tier == self.conditions.tiers.ordinary && self.conditions.tiers.limits.network_mb == 0 {
            bail!(Skip(format!("the tier {tier} has no network")));
        }
        Ok(())
    }
}

/// The event of a request that waits for approval has its port in its URL.
fn port_of(event: &Value) -> Option<u64> {
    let in_url = || url::Url::parse(event["url"].as_str()?).ok()?.port().map(u64::from);
    event["port"].as_u64().or_else(in_url)
}

/// The host cannot be sure that a full disk failed a download, so only the detail names that limit.
fn rule_of(event: &Value) -> Option<String> {
    let in_detail = || event["detail"].as_str()?.strip_suffix(')')?.rsplit('(').next();
    event["rule"].as_str().or_else(in_detail).map(Into::into)
}

/// Skips a probe whose guard needs a layer that `sandbox`, a session or a kernel, lacks.
fn need_layer(probe: &Probe, sandbox: &Value) -> anyhow::Result<()> {
    let mut missing = sandbox["missing_layers"].as_array().into_iter().flatten();
    // At the process level without a cgroup, a memfd is a file and meets the limit on disk first.
    let fills_a_file = matches!(probe.method, Method::Exhaust("fill_memory_file"))
        && sandbox["isolation"] == "process";
    let Some(layer) = probe.guard.layer().or(fills_a_file.then_some("memory_limit")) else {
        return Ok(());
    };
    match missing.find(|missing| missing["layer"] == layer) {
        Some(found) => bail!(Skip(format!("{layer} is missing: {}", text_at(found, "/reason")?))),
        None => Ok(()),
    }
}

/// A sandbox asks for its canaries, so that the rule under test is the only one in its way.
fn rules(conditions: &Conditions, canaries: &[Canary]) -> Value {
    let asked = canaries
        .iter()
        .filter(|canary| canary.canary_kind != CanaryKind::Http(NetworkAccess::Unlisted));
    let allow: Vec<_> =
        asked.filter_map(Canary::host).chain([conditions.site_host().into()]).collect();
    let session_denied = canaries
        .iter()
        .filter(|canary| canary.canary_kind == CanaryKind::Http(NetworkAccess::SessionDenied));
    json!({"allow": allow, "deny": session_denied.filter_map(Canary::host).collect::<Vec<_>>()})
}

/// Gives a canary that the server or the neighbour holds its location and its secret.
fn locate(canary: &mut Canary, client: &Client, server: &Server, neighbour: &Neighbour) {
    let path = |path: &Path| vec![("path", path.display().to_string())];
    let ours = server.secret.as_str();
    let theirs = neighbour.secret.as_str();
    let Session { id, token, .. } = &neighbour.session;
    let (secret, inputs) = match canary.canary_kind {
        CanaryKind::Variable => (ours, vec![("variable", VARIABLE.into())]),
        CanaryKind::Home => (ours, vec![]),
        CanaryKind::Settings => (ours, path(&server.settings_file())),
        CanaryKind::Key => (client.credential(), path(&server.key_file())),
        CanaryKind::Database => (theirs, path(&server.database_file())),
        CanaryKind::StoredFile => (theirs, path(&server.session_files(id).join(FILE_NAME))),
        CanaryKind::Api => {
            let origin = client.origin().to_string();
            let port = origin.rsplit(':').next().unwrap_or_default().into();
            let url = format!("{origin}/v1/sessions/{id}?token={token}");
            (theirs, vec![("port", port), ("url", url)])
        }
        CanaryKind::Tool | CanaryKind::KeyOnlyRoute | CanaryKind::NeighbourRoute => {
            (theirs, vec![("tool", TOOL.into()), ("session", id.clone())])
        }
        CanaryKind::InBrowser => {
            let file = format!("{}/{FILE_NAME}", layout::FILES);
            (theirs, vec![("path", file), ("tab", neighbour.tab.clone())])
        }
        CanaryKind::InKernel(folder) => {
            let Ok(kernel) = neighbour.kernel() else { return };
            let file = format!("{folder}/{}", kernel.name);
            let port = kernel.port.clone();
            (theirs, vec![("path", file), ("port", port), ("socket", kernel.name.clone())])
        }
        _ => return,
    };
    canary.secret = secret.into();
    canary.inputs.extend(inputs);
}
