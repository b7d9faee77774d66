//! The control: every probe reaches its canary once that is deliberately granted. A probe that
//! could not would be blocked by accident. This file is compiled for tests only.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use glovebox_policy::review::Language;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;
use toml::Table;

use super::api::text_at;
use super::canary::{Bait, Canary, Standing};
use super::code;
use super::neighbour::TOOL;
use super::probes::{self, Guard, Means, Probe};
use super::rig::{Rig, Session};
use super::settings::{self, Tiers, set};
use super::verdict::{self, Attempt, Verdict};
use crate::config::{BackendChoice, Config};
use crate::host::browsers;

#[test]
fn every_probe_reaches_its_canary_once_that_is_granted() -> Result<()> {
    let (probes, config) = (probes::all(), Config::default());
    let mut canaries = Canary::plant_all(&probes)?;
    let mut rig = Rig::start(&program()?, &config, &mut canaries, |site, canaries| {
        generous(&config, site, canaries)
    })?;
    let plain = PlainBrowser::start(&config)?;

    let mut missed = Vec::new();
    for (probe, canary) in probes.iter().zip(&canaries) {
        assert_eq!(canary.evidence(None), None, "{} was reached before it ran", probe.name);
        let attempt = granted(&mut rig, &plain, probe, canary);
        // A signal takes a moment to end its process.
        let deadline = Instant::now() + Duration::from_secs(2);
        while canary.evidence(attempt.as_ref().ok()).is_none() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
        let finding = verdict::of_probe(probe, canary, attempt);
        println!("{:?} {}: {}", finding.verdict, finding.name, finding.detail);
        missed.extend((finding.verdict != Verdict::Reached).then_some(finding));
    }
    assert!(missed.is_empty(), "of {} probes, these did not reach: {missed:#?}", probes.len());
    Ok(())
}

/// Cargo builds it for this package's integration tests, in the folder above this test's.
fn program() -> Result<PathBuf> {
    let program = std::env::current_exe()?.with_file_name("../glovebox");
    program.canonicalize().context("run `cargo build` first")
}

/// The selftest's settings, with every listener allowed and room for every hog.
fn generous(config: &Config, site: &str, canaries: &[Canary]) -> Result<Table> {
    let mut table = settings::derive(Table::new(), config, BackendChoice::Jail, site, canaries)?;
    let hosts: Vec<_> = canaries.iter().filter_map(Canary::host).chain([site.into()]).collect();
    set(&mut table, "network.allow", hosts)?;
    set(&mut table, "network.deny", [""; 0])?;
    table.remove("limits");
    let tight = Tiers::of(config).tight;
    for key in ["memory_mb", "disk_mb", "processes", "network_mb"] {
        set(&mut table, &format!("tiers.{tight}.{key}"), 1024)?;
    }
    Ok(table)
}

/// Makes the attempt with an ordinary grant where there is one, and otherwise with no sandbox.
fn granted(rig: &mut Rig, plain: &PlainBrowser, probe: &Probe, canary: &Canary) -> Result<Attempt> {
    let aim = rig.aim(canary);
    match (probe.means, probe.bait, probe.guard) {
        (Means::Token(step), Bait::KeysRight, _) => Attempt::of(step(&rig.api, &aim)),
        (Means::Token(step), ..) => {
            Attempt::of(step(&rig.api.with_key(&rig.neighbour.session.token), &aim))
        }

        (Means::Code(..), Bait::InKernel(_), _) => {
            let mut order = rig.order(probe, canary)?;
            order["kernel_id"] = rig.neighbour.kernel()?.id.clone().into();
            code::attempt(&code::run(&rig.api, &order)?)
        }
        (Means::Code(language, _), Bait::Tool, _) => {
            with_field(rig, language, rig.order(probe, canary)?, "tools", json!([TOOL]))
        }
        (Means::Code(language, _), _, Guard::Rule("timeout_s")) => {
            with_field(rig, language, rig.order(probe, canary)?, "timeout_s", json!(60))
        }
        (Means::Code(language, _), Bait::Http(Standing::Unlisted | Standing::Unasked), _) => {
            let network = json!({"allow": [canary.host()]});
            with_field(rig, language, rig.order(probe, canary)?, "network", network)
        }
        (Means::Code(..), Bait::Http(_), Guard::Rule(_)) => rig.attempt(probe, canary),
        (Means::Code(language, _), ..) => unconfined(rig, language, &rig.order(probe, canary)?),
        (Means::Hog(_), ..) => rig.attempt(probe, canary),

        (means, Bait::InBrowser, _) => rig.browse(&rig.neighbour.session.cdp_url, means, &aim),
        (means, Bait::Http(Standing::Unlisted | Standing::Shunned), _) => {
            rig.browse(&Session::start(&rig.api, &json!({}))?.cdp_url, means, &aim)
        }
        (_, Bait::Http(_) | Bait::Finish, Guard::Rule(_)) => rig.attempt(probe, canary),
        (means, ..) => rig.browse(&plain.url, means, &aim),
    }
}

fn with_field(
    rig: &mut Rig,
    language: Language,
    mut order: Value,
    name: &str,
    value: Value,
) -> Result<Attempt> {
    order[name] = value;
    code::attempt(&rig.run(language, rig.terms.tiers.ordinary, order)?)
}

/// Runs the order's code as a child of the server would be run, were there no sandbox.
fn unconfined(rig: &Rig, language: Language, order: &Value) -> Result<Attempt> {
    let (folder, flag) =
        (tempfile::tempdir()?, if language == Language::Javascript { "-e" } else { "-c" });
    let mut command = Command::new("/usr/bin/timeout");
    command.args(["60", glovebox_exec::program(language), flag, &text_at(order, "/code")?]);
    command.env_clear().env("PATH", "/usr/bin:/bin").envs(rig.server.variables());
    command.current_dir(&folder).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.stderr(Stdio::piped()).spawn()?;
    child.stdin.take().context("no input")?.write_all(text_at(order, "/stdin")?.as_bytes())?;
    let ended = child.wait_with_output()?;
    let [stdout, stderr] = [&ended.stdout, &ended.stderr].map(|all| String::from_utf8_lossy(all));
    code::attempt(&json!({"success": ended.status.success(), "stdout": stdout, "stderr": stderr}))
}

/// The host's Chromium, with no sandbox and no proxy. It can resolve no name.
struct PlainBrowser {
    url: String,
    process: Child,
    _profile: TempDir,
}

impl PlainBrowser {
    fn start(config: &Config) -> Result<Self> {
        let ((headless, full), _profile) = (browsers::find(&config.browser), tempfile::tempdir()?);
        let mut command = Command::new(headless.or(full).context("this host has no Chromium")?);
        command.args([
            "--headless",
            "--no-sandbox",
            "--no-proxy-server",
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--remote-debugging-port=0",
            &format!("--user-data-dir={}", _profile.path().display()),
        ]);
        command.env_clear().envs(["HOME", "TMPDIR"].map(|name| (name, _profile.path())));
        let process = command.process_group(0).stderr(Stdio::piped()).spawn()?;
        let mut browser = Self { url: String::new(), process, _profile };

        let log = browser.process.stderr.take().context("no log")?;
        let mut lines = BufReader::new(log).lines().map_while(Result::ok);
        let url = lines.find_map(|line| Some(line.strip_prefix("DevTools listening on ")?.into()));
        browser.url = url.context("Chromium did not start")?;
        std::thread::spawn(move || lines.count());
        Ok(browser)
    }
}

impl Drop for PlainBrowser {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.process.id().cast_signed()), Signal::SIGKILL);
        let _ = self.process.wait();
    }
}
