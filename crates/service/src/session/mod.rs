//! A running session: what others hold of it.

mod egress;
mod explain;
mod watch;

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use glovebox_browser::jar::Jar;
use glovebox_browser::page::Pages;
use glovebox_browser::screen::Line;
use glovebox_browser::settings::Applied;
use glovebox_browser::{Relay, tabs};
use glovebox_sandbox::Shape;
use tokio::sync::{OnceCell, Semaphore, SetOnce, mpsc, oneshot};

pub use self::egress::{accept_paced, serve_egress};
pub use self::watch::{expiry, idle, run};
use crate::access::Tenant;
use crate::browsers::Running;
use crate::events::Journal;
use crate::files::Files;
use crate::files::transfers::{Inbox, Transfers};
use crate::model::{EndReason, Facts};
use crate::pausing::Switch;
use crate::secrets::Wallet;
use crate::viewing::{Control, Links, Show};
use crate::{Error, RequestId};

/// The most CDP connections to one session.
pub const MAX_CLIENTS: usize = 64;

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
        if lasting.facts.profile.is_some() {
            relay.manage_contexts();
        }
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

    pub async fn pages(&self) -> Result<&Pages, Error> {
        let open = async || {
            let pages = Pages::open(&self.relay, self.wallet.clone(), self.slowness).await?;
            Ok(pages.counting_refs_in(self.refs.clone()))
        };
        self.explain(self.pages.get_or_try_init(open).await).await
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
