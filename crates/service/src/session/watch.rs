//! Watches over a session's browser, until there is a reason to stop.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use glovebox_browser::{Ending, Relay};
use glovebox_egress::Proxy;
use glovebox_policy::Isolation;
use glovebox_sandbox::{LimitHits, Sandbox, guest, memory};
use tokio::task::JoinSet;
use tokio::time::{interval, sleep};

use super::{End, Live, serve_egress};
use crate::audit::Meter;
use crate::browsers::autopsy;
use crate::clock::until;
use crate::files::transfers::Inbox;
use crate::model::{EndReason, Facts};

/// How often the host's counters are read.
const WATCH: Duration = Duration::from_secs(1);

/// How long an ending session waits for a finished download to be copied out.
const LAST_COPY: Duration = Duration::from_secs(10);

const SIGKILL: i32 = 9;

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
        _ if was_killed && sandbox.limit_hits().host_memory > 0 => End::new(
            EndReason::OutOfMemory,
            format!("it was killed because the server's memory ran short ({})", memory::RULE),
        ),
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
            (
                &mut self.hits.host_memory,
                hits.host_memory,
                memory::RULE,
                "a process was killed because the server's memory ran short".into(),
            ),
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
