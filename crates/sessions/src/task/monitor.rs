//! Serves a session's network, reports its limits, and requests its end when there is a reason.

use std::convert::Infallible;
use std::future::pending;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use glovebox_api::{EndReason, SessionSpec};
use glovebox_browser::RelayEnd;
use glovebox_platform::clock;
use glovebox_platform::egress::{self, MalformedReply};
use glovebox_policy::Isolation;
use glovebox_protocol::layout::ProxyAddress;
use glovebox_sandbox::{LimitHits, guest, memory};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::workload::SessionWorkload;
use crate::browser::Browser;
use crate::end::End;
use crate::pool::exit_report;

/// How often the host's counters are read.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

const SIGKILL: i32 = 9;

/// Watches over one browser.
pub struct Monitor<'a> {
    watched: Watched<'a>,
    reported: Reported,
    /// The sandbox's connections to the proxy.
    connections: JoinSet<()>,
}

struct Watched<'a> {
    workload: &'a SessionWorkload,
    browser: &'a Browser,
    /// How many kills for memory are too long ago to be why the browser has died.
    old_memory_kills: AtomicU64,
}

/// The counts that the session has had events for.
#[derive(Default)]
struct Reported {
    hits: LimitHits,
    oversized_events: u64,
}

impl<'a> Monitor<'a> {
    pub fn new(workload: &'a SessionWorkload, browser: &'a Browser) -> Self {
        let watched = Watched { workload, browser, old_memory_kills: AtomicU64::new(0) };
        Self { watched, reported: Reported::default(), connections: JoinSet::new() }
    }

    /// Runs beside the pause loop, which returns once this has requested the end.
    pub async fn run(&mut self) -> Infallible {
        let Self { watched, reported, connections } = self;
        let SessionWorkload { sandbox, authority, meter, handle, .. } = watched.workload;
        let proxy = handle.context.proxy.with_authority(authority.clone());
        let serve = |stream, ProxyAddress { context_proxy: number, .. }| {
            let context_proxy = watched.browser.relay.context_proxy(number);
            // A context whose proxy is not in its pause record must not go without it.
            let is_known = number == 0 || context_proxy.is_some();
            let served = is_known.then(|| proxy.serve(meter.count(stream, drop), context_proxy));
            OptionFuture::from(served).map(drop)
        };
        let report_limits = async {
            loop {
                sleep(POLL_INTERVAL).await;
                watched.old_memory_kills.store(reported.hits.memory, Relaxed);
                watched.report_limits(reported);
            }
        };
        let end = tokio::select! {
            biased;
            end = watched.reason_to_end() => end,
            never = report_limits => never,
            never = watched.browser.follow_approvals() => match never {},
            never = meter.follow(&**sandbox, POLL_INTERVAL) => match never {},
            MalformedReply = egress::serve(&**sandbox, serve, connections) => {
                End::new(EndReason::ProtocolViolation, MalformedReply::DETAIL)
            }
        };
        handle.lifecycle.request_end(end);
        pending().await
    }

    /// Reports the last limits, and closes the connections.
    pub async fn stop(mut self) {
        self.watched.report_limits(&mut self.reported);
        self.connections.shutdown().await;
    }
}

/// Watches over a session that is on disk and has no browser here.
pub async fn watch_detached(workload: &SessionWorkload) -> Infallible {
    let end = tokio::select! {
        biased;
        end = expiry(&workload.handle.context.spec) => end,
        how = workload.sandbox.died() => End::new(EndReason::SandboxFailed, how),
    };
    workload.handle.lifecycle.request_end(end);
    pending().await
}

async fn expiry(spec: &SessionSpec) -> End {
    sleep(clock::until(spec.expires_at)).await;
    End::new(EndReason::Timeout, format!("its {} s are over (timeout_s)", spec.timeout_s))
}

impl Watched<'_> {
    async fn reason_to_end(&self) -> End {
        let services = &self.workload.services;
        let spec = &self.browser.session.spec;
        tokio::select! {
            biased;
            () = services.lifecycle.shutdown.stopping.cancelled() => match services.cluster.has_lost_lease() {
                true => End::new(EndReason::NodeLost, "its node was cut off from the database"),
                false => End::new(EndReason::ServerShutdown, "the server was stopped"),
            },
            () = self.browser.relay.close_requested() => End::new(EndReason::BrowserClosed, "a client sent Browser.close"),
            end = self.failure() => match end.reason {
                EndReason::BrowserClosed => end,
                _ => End { detail: guest::with_console(end.detail, &self.workload.sandbox.console()), ..end },
            },
            end = expiry(spec) => end,
            // The idle clock starts a moment sooner, so a limit as long as the lifetime could end first.
            () = self.browser.idle(clock::seconds(spec.idle_timeout_s)), if spec.idle_timeout_s < spec.timeout_s => {
                let detail = format!("it had no command for {} s (idle_timeout_s)", spec.idle_timeout_s);
                End::new(EndReason::IdleTimeout, detail)
            }
        }
    }

    /// Waits for the browser or its sandbox to go, and works out why.
    async fn failure(&self) -> End {
        let ending = tokio::select! {
            biased;
            ending = self.browser.relay.ended() => ending,
            _ = self.workload.sandbox.died() => &RelayEnd::PipeClosed,
        };
        match ending {
            RelayEnd::Unresponsive => End::new(
                EndReason::BrowserUnresponsive,
                "the browser stopped answering (sessions.unresponsive_s)",
            ),
            RelayEnd::Violation(what) => {
                End::new(EndReason::ProtocolViolation, format!("the guest sent {what}"))
            }
            RelayEnd::PipeClosed => self.cause_of_death().await,
        }
    }

    async fn cause_of_death(&self) -> End {
        let sandbox = &*self.workload.sandbox;
        let old_memory_kills = self.old_memory_kills.load(Relaxed);
        let exit = exit_report(sandbox).await;
        let was_killed = exit.as_ref().is_none_or(|exit| exit.signal == Some(SIGKILL));
        match exit {
            _ if was_killed && sandbox.limit_hits().host_memory > 0 => End::new(
                EndReason::OutOfMemory,
                format!("it was killed because the server's memory ran short ({})", memory::RULE),
            ),
            _ if was_killed && sandbox.limit_hits().memory > old_memory_kills => End::new(
                EndReason::OutOfMemory,
                format!(
                    "the browser ran out of memory (limits.memory_mb){}",
                    self.source_of_counts()
                ),
            ),
            Some(exit) if exit.code == Some(0) => {
                End::new(EndReason::BrowserClosed, "by the guest's report, the browser quit")
            }
            Some(exit) => {
                let detail = format!("by the guest's report, the browser {exit}\n{}", exit.log);
                End::new(EndReason::BrowserCrashed, detail.trim_end())
            }
            None => {
                let how = timeout(POLL_INTERVAL, sandbox.died()).await;
                End::new(
                    EndReason::SandboxFailed,
                    how.unwrap_or("the guest stopped answering".into()),
                )
            }
        }
    }

    /// Words that mark the counts which the host cannot vouch for.
    fn source_of_counts(&self) -> &'static str {
        match self.browser.session.spec.isolation {
            Isolation::Microvm => ", by the guest's report",
            _ => "",
        }
    }

    /// Records an event for each limit that has been enforced since the last call.
    fn report_limits(&self, reported: &mut Reported) {
        let report = |reported: &mut u64, count: u64, rule, detail: &str| {
            if count > *reported {
                self.browser.session.events.record_limit(rule, detail, count - *reported);
                *reported = count;
            }
        };
        let hits = self.workload.sandbox.limit_hits();
        let process_was = |fate| format!("a process was {fate}{}", self.source_of_counts());
        report(&mut reported.hits.memory, hits.memory, "limits.memory_mb", &process_was("killed"));
        let detail = "a process was killed because the server's memory ran short";
        report(&mut reported.hits.host_memory, hits.host_memory, memory::RULE, detail);
        report(
            &mut reported.hits.processes,
            hits.processes,
            "limits.processes",
            &process_was("refused"),
        );
        let oversized = self.browser.relay.oversized_events();
        report(
            &mut reported.oversized_events,
            oversized,
            "limits.message",
            "a CDP event over 256 MiB was left out",
        );
    }
}
