//! What other tasks hold of a kernel.

use std::convert::Infallible;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use glovebox_api::code::Kernel;
use glovebox_api::{Error, StateName};
use glovebox_egress::{Authority, LiveScope};
use glovebox_platform::files::Folder;
use glovebox_platform::lifecycle::{Handle, Unavailable};
use glovebox_policy::tiers::Level;
use glovebox_sandbox::{Sandbox, memory};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use crate::environment::Environment;
use crate::handle::RunState;
use crate::interpreter::{ActiveInterpreter, InterpreterGuard};

/// How long a run waits for the one before it.
const TURN_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a kernel's task finishes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KernelEnd {
    /// The kernel was deleted, has reached a limit or has died.
    Final,
    /// The server is stopping. A kernel that is on disk stays there for the next server.
    ServerShutdown,
}

/// Lets other tasks see a kernel's state, run code in it, and ask its task to pause or end it.
pub struct KernelHandle {
    pub tenant: String,
    pub environment: Environment,
    /// The kernel's own folder, which is not pruned while it is open here.
    pub folder: Folder,
    /// The limits on the private data that earlier runs may have left in the kernel.
    pub privacy: Arc<LiveScope>,
    /// This is set once a cell has used `page`. Later cells may call that cell's functions.
    pub has_used_page: AtomicBool,
    /// The proxy's authority that the kernel trusts, which may be an earlier server's.
    pub authority: Option<Arc<Authority>>,
    pub(super) description: Kernel,
    /// A kernel has no jobs. Each run takes `interpreter` for its turn instead.
    pub(super) lifecycle: Handle<(), KernelEnd, Infallible>,
    /// The interpreter. There is none while the kernel is detached, or once it has ended.
    pub(super) interpreter: Arc<tokio::sync::Mutex<Option<ActiveInterpreter>>>,
    pub(super) latest_run: Mutex<Weak<RunState>>,
    pub(super) last_used: Mutex<Instant>,
    /// The limit that has ended the kernel, if one has.
    pub(super) end_rule: OnceLock<&'static str>,
    pub(super) ended_at: OnceLock<Instant>,
}

impl KernelHandle {
    pub fn id(&self) -> &str {
        &self.description.id
    }

    pub(super) fn describe(&self) -> Kernel {
        Kernel {
            state: if self.is_ending() { StateName::Ended } else { self.lifecycle.state().name() },
            end_rule: self.end_rule.get().map(|&rule| rule.into()),
            ..self.description.clone()
        }
    }

    /// Waits for the run before, and takes the interpreter. A pause needs the interpreter too, so the
    /// kernel does not pause during a run.
    pub async fn take_turn(&self) -> Result<InterpreterGuard, Error> {
        loop {
            match self.lifecycle.running().await {
                Err(Unavailable::Paused) if !self.is_ending() => return Err(Error::KernelPaused),
                Err(Unavailable::NotResumed(error)) => return Err(error),
                _ => {}
            }
            let lock = timeout(TURN_TIMEOUT, Arc::clone(&self.interpreter).lock_owned());
            let guard = lock.await.map_err(|_| Error::KernelBusy)?;
            if let Some(active) = &*guard {
                self.end_if_killed_for_memory(&*active.interpreter.sandbox);
            }
            if self.is_ending() {
                return Err(self
                    .end_rule
                    .get()
                    .copied()
                    .map_or(Error::KernelEnded, Error::KernelEndedAt));
            }
            if !self.lifecycle.is_paused() {
                return Ok(guard);
            }
        }
    }

    pub fn set_latest_run(&self, run: &Arc<RunState>) {
        *self.latest_run.lock() = Arc::downgrade(run);
    }

    /// Starts the idle time again.
    pub fn mark_used(&self) {
        *self.last_used.lock() = Instant::now();
    }

    /// Asks the kernel's task to end it, without waiting.
    pub fn request_end(&self) {
        self.lifecycle.request_end(KernelEnd::Final);
    }

    pub(super) fn end_at_limit(&self, rule: &'static str) {
        self.end_rule.get_or_init(|| rule);
        self.request_end();
    }

    /// Ends the kernel if any of its processes has been killed for memory, as a run would have ended.
    pub(super) fn end_if_killed_for_memory(&self, sandbox: &dyn Sandbox) {
        let hits = sandbox.limit_hits();
        self.end_at_limit(match self.environment.level {
            _ if hits.host_memory > 0 => memory::RULE,
            _ if hits.memory == 0 => return,
            Level::Low => "tiers.low.memory_mb",
            Level::Medium => "tiers.medium.memory_mb",
            Level::High => "tiers.high.memory_mb",
        });
    }

    pub(super) fn is_between_runs(&self) -> bool {
        self.interpreter.try_lock().is_ok()
    }

    /// Waits until the kernel has had no run for `limit`.
    pub(super) async fn idle(&self, limit: Duration) {
        loop {
            let since = *self.last_used.lock();
            sleep_until(since + limit).await;
            if !self.is_between_runs() {
                self.mark_used();
            } else if *self.last_used.lock() == since {
                return;
            }
        }
    }

    fn is_ending(&self) -> bool {
        self.lifecycle.requested_end().is_some()
    }
}
