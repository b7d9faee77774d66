//! A running session: what others hold of it, and the watch over its browser.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use glovebox_browser::jar::Jar;
use glovebox_browser::page::Pages;
use glovebox_browser::screen::Line;
use glovebox_browser::settings::Applied;
use glovebox_browser::{Ending, Relay, tabs};
use glovebox_egress::Proxy;
use glovebox_policy::Isolation;
use glovebox_sandbox::{LimitHits, Sandbox, Shape, Stream, guest};
use jiff::Timestamp;
use tokio::sync::{OnceCell, Semaphore, SetOnce, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, sleep};

use crate::RequestId;
use crate::access::Tenant;
use crate::audit::Meter;
use crate::browsers::{Running, autopsy};
use crate::events::Journal;
use crate::files::Files;
use crate::files::transfers::{Inbox, Transfers};
use crate::model::{EndReason, Facts};
use crate::pausing::Switch;
use crate::secrets::Wallet;
use crate::viewing::{Control, Links, Show};

/// The most CDP connections to one session.
pub const MAX_CLIENTS: usize = 64;

/// How often the host's counters are read.
const WATCH: Duration = Duration::from_secs(1);

/// The pause after the host refuses to accept a connection, as it does when out of descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// How long an ending session waits for a finished download to be copied out.
const LAST_COPY: Duration = Duration::from_secs(10);

const EMULATION_SLOWNESS: u32 = 20;

/// How many times longer than usual things take in a sandbox.
pub fn slowness(is_emulated: bool) -> u32 {
    if is_emulated { EMULATION_SLOWNESS } else { 1 }
}

/// A sandbox opens at most 2,000 connections a second.
const ACCEPTS_PER_WINDOW: usize = 200;
const ACCEPT_WINDOW: Duration = Duration::from_millis(100);

const SIGKILL: i32 = 9;

/// Why a session ends.
#[derive(Clone, Debug)]
pub struct End {
    pub reason: EndReason,
    pub detail: String,
    pub request_id: RequestId,
    /// The key that ended it, if one did.
    pub by: Option<String>,
}

impl End {
    pub fn new(reason: EndReason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into(), request_id: RequestId::random(), by: None }
    }
}

/// What a session keeps while it is paused, and when it rolls back and so gets another browser.
pub struct Lasting {
    pub id: String,
    pub tenant: Arc<Tenant>,
    pub facts: Facts,
    pub shape: Shape,
    pub wallet: Arc<Wallet>,
    pub journal: Arc<Journal>,
    pub links: Links,
    /// How many times longer than usual things take in its sandbox.
    pub slowness: u32,
    /// Set by whoever wants the session to end. The first reason stands.
    pub stop: SetOnce<End>,
    /// Set by its task, once that has no more to do.
    pub finished: SetOnce<()>,
    pub switch: Switch,
    /// How many connections it would end with.
    pub leashes: AtomicUsize,
    /// The highest ref that it has given out.
    pub refs: Arc<AtomicU64>,
    /// Takes a browser to go on in.
    pub successors: mpsc::Sender<Successor>,
    /// Lets one checkpoint, rollback or pause go on at a time.
    pub keeping: Semaphore,
    /// A profile that has the same name by its end is then another.
    pub is_profile_deleted: AtomicBool,
}

/// A browser that is ready to take the place of a session's.
pub struct Successor {
    pub browser: Running,
    /// The files that the session gets.
    pub files: crate::files::Staging,
    pub installed: oneshot::Sender<Arc<Live>>,
}

/// What others hold of a running session, and of its present browser.
pub struct Live {
    pub lasting: Arc<Lasting>,
    pub relay: Relay,
    pub jar: Jar,
    _settings: Option<Applied>,
    pub version: tabs::Version,
    pub clients: Arc<Semaphore>,
    pub transfers: Transfers,
    pub control: Control,
    /// Made when someone first watches or records.
    pub line: OnceCell<Arc<Line>>,
    /// Lives while someone does.
    pub show: std::sync::Mutex<Weak<Show>>,
    /// Lets one thumbnail be taken at a time.
    pub photographer: Semaphore,
    /// Made when an agent first looks or acts.
    pub pages: OnceCell<Pages>,
    /// Set by the session's task, once this browser is reclaimed and its end recorded.
    pub ended: SetOnce<End>,
}

impl std::ops::Deref for Live {
    type Target = Lasting;

    fn deref(&self) -> &Lasting {
        &self.lasting
    }
}

impl Live {
    pub fn new(
        lasting: Arc<Lasting>,
        Running { sandbox, downloads, relay, jar, settings, version }: Running,
        files: Arc<Files>,
    ) -> (Arc<Self>, Inbox) {
        let (owner, journal) =
            ((lasting.id.clone(), Arc::clone(&lasting.tenant)), &lasting.journal);
        let (transfers, inbox) =
            Transfers::new(owner, files, sandbox, Arc::clone(journal), downloads);
        let observer = Arc::clone(journal);
        relay.observe(move |deed| observer.deed(deed));
        let live = Self {
            control: Control::new(relay.clone(), Arc::clone(journal)),
            line: OnceCell::new(),
            photographer: Semaphore::new(1),
            show: Default::default(),
            lasting,
            relay,
            jar,
            _settings: settings,
            version,
            transfers,
            pages: OnceCell::new(),
            clients: Arc::new(Semaphore::new(MAX_CLIENTS)),
            ended: SetOnce::new(),
        };
        (Arc::new(live), inbox)
    }
}

impl Lasting {
    pub fn request_stop(&self, end: End) {
        let _ = self.stop.set(end);
    }
}

/// Ends a session when dropped, unless it is let go first.
pub struct Leash(Option<Arc<Lasting>>);

impl Leash {
    pub(crate) fn new(live: &Live) -> Self {
        live.leashes.fetch_add(1, Relaxed);
        Self(Some(Arc::clone(&live.lasting)))
    }

    pub(crate) fn let_go(mut self) {
        self.0.take().inspect(|lasting| _ = lasting.leashes.fetch_sub(1, Relaxed));
    }
}

impl Drop for Leash {
    fn drop(&mut self) {
        if let Some(live) = &self.0 {
            live.request_stop(End::new(EndReason::Disconnected, "the client that created it left"));
        }
    }
}

/// Serves the browser until there is a reason to stop, and says which.
pub async fn run(
    live: &Live,
    sandbox: &dyn Sandbox,
    inbox: Inbox,
    (proxy, meter): (&Proxy, &Meter),
    interruption: impl Future<Output = End>,
) -> End {
    let facts = &live.facts;
    let witness = match facts.isolation {
        Isolation::Microvm => ", by the guest's report",
        _ => "",
    };
    let old_kills = AtomicU64::new(0);
    let mut watch = Watch {
        live,
        sandbox,
        witness,
        old_kills: &old_kills,
        hits: LimitHits::default(),
        oversized: 0,
    };
    let mut connections = JoinSet::new();
    let seconds = |count: u32| Duration::from_secs(count.into());
    let mut transfers = std::pin::pin!(live.transfers.run(inbox));
    let end = tokio::select! {
        biased;
        end = live.stop.wait() => end.clone(),
        end = interruption => end,
        () = live.relay.close_requested() => End::new(EndReason::BrowserClosed, "a client sent Browser.close"),
        end = failure(&live.relay, sandbox, &old_kills, witness) => match end.reason {
            EndReason::BrowserClosed => end,
            _ => End { detail: guest::with_console(end.detail, &sandbox.console()), ..end },
        },
        end = expiry(facts) => end,
        // Its clock starts a moment sooner, so a limit as long as the lifetime could end first.
        () = idle(live, seconds(facts.idle_timeout_s)), if facts.idle_timeout_s < facts.timeout_s => {
            let detail = format!("it had no command for {} s (idle_timeout_s)", facts.idle_timeout_s);
            End::new(EndReason::IdleTimeout, detail)
        }
        never = watch.keep() => match never {},
        never = &mut transfers => match never {},
        never = meter.follow(sandbox, WATCH) => match never {},
        end = serve_egress(sandbox, |stream| proxy.serve(meter.count(stream, drop)), &mut connections) => end,
    };
    if end.reason != EndReason::RolledBack {
        live.request_stop(end.clone());
    }
    if live.transfers.mark() > 0 && !live.switch.is_paused() {
        tokio::select! {
            _ = tokio::time::timeout(LAST_COPY, live.transfers.catch_up()) => {}
            never = &mut transfers => match never {},
        }
    }
    watch.report();
    connections.shutdown().await;
    end
}

/// How long it is until `time`.
pub fn until(time: Timestamp) -> Duration {
    Timestamp::now().duration_until(time).try_into().unwrap_or_default()
}

pub async fn expiry(facts: &Facts) -> End {
    sleep(until(facts.expires_at)).await;
    End::new(EndReason::Timeout, format!("its {} s are over (timeout_s)", facts.timeout_s))
}

pub async fn idle(live: &Live, limit: Duration) {
    loop {
        let since = live.relay.idle_since().zip(live.control.unasked_since());
        let idle_for = since.map_or(Duration::ZERO, |(used, asked)| used.max(asked).elapsed());
        match limit.checked_sub(idle_for) {
            Some(left) if !left.is_zero() => sleep(left).await,
            _ => return,
        }
    }
}

/// Waits for the browser or its sandbox to go, and works out why.
async fn failure(
    relay: &Relay,
    sandbox: &dyn Sandbox,
    old_kills: &AtomicU64,
    witness: &str,
) -> End {
    let ending = tokio::select! {
        biased;
        ending = relay.ended() => ending,
        _ = sandbox.died() => &Ending::PipeClosed,
    };
    match ending {
        Ending::Unresponsive => End::new(
            EndReason::BrowserUnresponsive,
            "the browser stopped answering (sessions.unresponsive_s)",
        ),
        Ending::Violation(what) => {
            End::new(EndReason::ProtocolViolation, format!("the guest sent {what}"))
        }
        Ending::PipeClosed => cause_of_death(sandbox, old_kills.load(Relaxed), witness).await,
    }
}

async fn cause_of_death(sandbox: &dyn Sandbox, old_kills: u64, witness: &str) -> End {
    let exit = autopsy(sandbox).await;
    let was_killed = exit.as_ref().is_none_or(|exit| exit.signal == Some(SIGKILL));
    match exit {
        _ if was_killed && sandbox.limit_hits().memory > old_kills => End::new(
            EndReason::OutOfMemory,
            format!("the browser ran out of memory (limits.memory_mb){witness}"),
        ),
        Some(exit) if exit.code == Some(0) => {
            End::new(EndReason::BrowserClosed, "by the guest's report, the browser quit")
        }
        Some(exit) => {
            let detail = format!("by the guest's report, the browser {exit}\n{}", exit.log);
            End::new(EndReason::BrowserCrashed, detail.trim_end())
        }
        None => {
            let how = tokio::time::timeout(WATCH, sandbox.died()).await;
            End::new(EndReason::SandboxFailed, how.unwrap_or("the guest stopped answering".into()))
        }
    }
}

pub async fn serve_egress<Served: Future<Output = ()> + Send + 'static>(
    sandbox: &dyn Sandbox,
    serve: impl Fn(Box<dyn Stream>) -> Served,
    tasks: &mut JoinSet<()>,
) -> End {
    accept_paced(sandbox, |stream, _| {
        tasks.spawn(serve(stream));
        while tasks.try_join_next().is_some() {}
    })
    .await
}

/// Gives `take` each connection to the proxy, and the address that it was made to.
pub async fn accept_paced(
    sandbox: &dyn Sandbox,
    mut take: impl FnMut(Box<dyn Stream>, Ipv4Addr),
) -> End {
    let (mut window, mut accepted) = (Instant::now(), 0_usize);
    loop {
        accepted += 1;
        if accepted.is_multiple_of(ACCEPTS_PER_WINDOW) {
            tokio::time::sleep_until(window + ACCEPT_WINDOW).await;
            window = Instant::now();
        }
        match sandbox.accept_addressed_egress().await {
            Ok((stream, address)) => take(stream, address),
            Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
                return End::new(EndReason::ProtocolViolation, "the guest sent a malformed reply");
            }
            Err(error) => {
                tracing::debug!(%error, "a connection from the sandbox could not be accepted");
                sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}

/// Turns the host's counters into events.
struct Watch<'a> {
    live: &'a Live,
    sandbox: &'a dyn Sandbox,
    /// Marks the counts that the host cannot vouch for.
    witness: &'static str,
    /// Kills for memory that are too long ago to be why the browser has died.
    old_kills: &'a AtomicU64,
    hits: LimitHits,
    oversized: u64,
}

impl Watch<'_> {
    async fn keep(&mut self) -> Infallible {
        let mut ticks = interval(WATCH);
        ticks.reset();
        loop {
            ticks.tick().await;
            self.old_kills.store(self.hits.memory, Relaxed);
            self.report();
        }
    }

    fn report(&mut self) {
        let (hits, oversized) = (self.sandbox.limit_hits(), self.live.relay.oversized_events());
        let process_was = |fate| format!("a process was {fate}{}", self.witness);
        let limits = [
            (&mut self.hits.memory, hits.memory, "limits.memory_mb", process_was("killed")),
            (&mut self.hits.processes, hits.processes, "limits.processes", process_was("refused")),
            (
                &mut self.oversized,
                oversized,
                "limits.message",
                "a CDP event over 100 MiB was left out".into(),
            ),
        ];
        for (reported, count, rule, detail) in limits {
            if count > *reported {
                self.live.journal.limit_enforced(rule, &detail, count - *reported);
                *reported = count;
            }
        }
    }
}
