//! Fast mode: a tenant's sessions as contexts of one browser. Each looks like a sandbox of its own.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;
use std::{future, io};

use async_trait::async_trait;
use glovebox_api::page::CallError;
use glovebox_api::{BrowserKind, Error, Start};
use glovebox_browser::shared_context::{ContextConfig, SharedContext};
use glovebox_browser::{Relay, RelayTimeouts};
use glovebox_platform::access::Tenant;
use glovebox_platform::egress::accept_paced;
use glovebox_platform::shutdown::Shutdown;
use glovebox_protocol::layout::ProxyAddress;
use glovebox_protocol::{Reply, Request, layout};
use glovebox_sandbox::image::Image;
use glovebox_sandbox::{LimitHits, MissingLayer, ResourceLimits, Sandbox, Stream, guest};
use parking_lot::Mutex;
use tokio::net::UnixStream;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::launch::Launched;

/// How long a browser waits for another session after its last.
const LINGER: Duration = Duration::from_secs(30);

/// A browser takes no more sessions than this in all, so that what they leave behind is bounded.
const MAX_SERVED: u8 = 250;

/// How many of a session's connections may wait to be served.
const BACKLOG: usize = 1024;

/// How long a browser gets to dispose of a session's contexts and files.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(10);

/// Each tenant's shared browsers.
pub struct SharedBrowsers {
    by_tenant: Mutex<HashMap<String, Arc<TenantBrowsers>>>,
    shutdown: Shutdown,
}

/// One tenant's browsers. The list is locked while a browser starts, so that a burst of sessions
/// starts only as many browsers as it fills.
type TenantBrowsers = tokio::sync::Mutex<Vec<Arc<SharedBrowser>>>;

struct SharedBrowser {
    sandbox: Arc<dyn Sandbox>,
    relay: Relay,
    resources: ResourceLimits,
    members: watch::Sender<Members>,
}

/// The sessions in a shared browser.
#[derive(Default)]
struct Members {
    /// How many sessions the browser has had in all.
    served: u8,
    /// Whether the browser takes no more sessions.
    is_closed: bool,
    /// Where each session's connections go, by its number.
    connections: HashMap<u8, mpsc::Sender<Accepted>>,
}

/// A connection to the proxy, and the address that it was made to.
type Accepted = (Box<dyn Stream>, Ipv4Addr);

/// A session's entry among a shared browser's members, until this is dropped.
pub struct Membership {
    browser: Arc<SharedBrowser>,
    layout: ContextConfig,
    connections: tokio::sync::Mutex<mpsc::Receiver<Accepted>>,
}

/// One session's contexts in a shared browser, as a sandbox.
struct ContextSandbox {
    membership: Membership,
    context: SharedContext,
    /// The browser's limit hits from before the session joined.
    earlier_hits: LimitHits,
    slowness: u32,
    /// The paths of the files that the session has been given.
    files: Mutex<HashSet<String>>,
}

impl SharedBrowsers {
    pub fn new(shutdown: Shutdown) -> Self {
        Self { by_tenant: Mutex::default(), shutdown }
    }

    /// Adds a session to one of the tenant's browsers. If those are full, it calls `launch` first.
    pub async fn join<F: Future<Output = Result<(Launched, Start), Error>>>(
        &self,
        tenant: &Tenant,
        resources: ResourceLimits,
        launch: impl Fn() -> F,
    ) -> Result<(Membership, Start), Error> {
        let max_members = tenant.rules().limits.sessions_per_browser.max(1) as usize;
        let browsers = Arc::clone(self.by_tenant.lock().entry(tenant.name.clone()).or_default());
        let mut browsers = browsers.lock().await;
        let mut start = Start::Warm;
        loop {
            browsers.retain(|browser| !browser.members.borrow().is_closed);
            let mut suitable = browsers.iter().filter(|browser| browser.resources == resources);
            if let Some(membership) = suitable.find_map(|browser| browser.admit(max_members)) {
                return Ok((membership, start));
            }
            let (Launched { sandbox, relay, .. }, how) = launch().await?;
            let browser =
                Arc::new(SharedBrowser { sandbox, relay, resources, members: Default::default() });
            self.shutdown.tasks.spawn(Arc::clone(&browser).serve(self.shutdown.draining.clone()));
            browsers.push(browser);
            start = how;
        }
    }
}

impl SharedBrowser {
    fn admit(self: &Arc<Self>, max_members: usize) -> Option<Membership> {
        let mut membership = None;
        self.members.send_if_modified(|members| {
            if members.is_closed || members.connections.len() >= max_members {
                return false;
            }
            members.served += 1;
            members.is_closed = members.served == MAX_SERVED;
            let layout = ContextConfig {
                number: ProxyAddress::DEFAULT.session + members.served,
                home: format!("{}/session-{}", layout::HOME, members.served),
            };
            let (sender, receiver) = mpsc::channel(BACKLOG);
            members.connections.insert(layout.number, sender);
            let browser = Arc::clone(self);
            membership = Some(Membership { browser, layout, connections: receiver.into() });
            true
        });
        membership
    }

    /// Hands the browser's connections to its sessions, until it is no longer wanted or has failed.
    async fn serve(self: Arc<Self>, draining: CancellationToken) {
        let close = || self.members.send_modify(|members| members.is_closed = true);
        let hand_out = accept_paced(&*self.sandbox, |stream, address| {
            if let Some(session) =
                self.members.borrow().connections.get(&ProxyAddress::from(address).session)
            {
                let _ = session.try_send((stream, address));
            }
        });
        let retire = async {
            tokio::select! {
                () = self.sandbox.outdated() => {}
                () = draining.cancelled() => {}
                // The sessions end by themselves, once they have asked the guest why.
                _ = self.relay.ended() => {}
                () = self.unused() => {}
            }
            close();
            let _ = self.members.subscribe().wait_for(|all| all.connections.is_empty()).await;
        };
        tokio::select! {
            _ = hand_out => close(),
            () = retire => {}
        }
        self.sandbox.destroy().await;
    }

    /// Waits until the browser has had no session for [`LINGER`].
    async fn unused(&self) {
        let mut changes = self.members.subscribe();
        loop {
            let _ = changes.wait_for(|members| members.connections.is_empty()).await;
            tokio::select! {
                () = sleep(LINGER) => return,
                _ = changes.changed() => {}
            }
        }
    }
}

impl Membership {
    /// Makes the session's context, which then looks like a browser of its own.
    pub async fn open_context(
        self,
        timeouts: RelayTimeouts,
        slowness: u32,
    ) -> Result<Launched, CallError> {
        let (context, pipe) = SharedContext::open(&self.browser.relay, self.layout.clone()).await?;
        let sandbox = Arc::new(ContextSandbox {
            earlier_hits: self.browser.sandbox.limit_hits(),
            membership: self,
            context,
            slowness,
            files: Mutex::default(),
        });
        Launched::connect(sandbox, pipe, BrowserKind::Headless, timeouts, slowness).await
    }

    fn leave(&self) {
        let remove =
            |members: &mut Members| members.connections.remove(&self.layout.number).is_some();
        self.browser.members.send_if_modified(remove);
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.leave();
    }
}

impl ContextSandbox {
    /// The sandbox of the whole browser.
    fn shared(&self) -> &dyn Sandbox {
        &*self.membership.browser.sandbox
    }
}

#[async_trait]
impl Sandbox for ContextSandbox {
    fn missing_layers(&self) -> &[MissingLayer] {
        self.shared().missing_layers()
    }

    fn image(&self) -> Option<&Image> {
        self.shared().image()
    }

    async fn request(
        &self,
        mut request: Request,
    ) -> Result<(Reply, UnixStream), glovebox_sandbox::Error> {
        if let Request::PutFile { path, .. }
        | Request::TakeFile { path }
        | Request::RemoveFile { path } = &mut request
        {
            *path = self.membership.layout.relocate(path);
        }
        match &request {
            Request::PutFile { path, .. } => self.files.lock().insert(path.clone()),
            Request::RemoveFile { path } => self.files.lock().remove(path),
            _ => false,
        };
        self.shared().request(request).await
    }

    async fn accept_egress(&self) -> io::Result<(Box<dyn Stream>, Ipv4Addr)> {
        match self.membership.connections.lock().await.recv().await {
            Some(accepted) => Ok(accepted),
            None => future::pending().await,
        }
    }

    fn limit_hits(&self) -> LimitHits {
        let now = self.shared().limit_hits();
        LimitHits {
            memory: now.memory.saturating_sub(self.earlier_hits.memory),
            host_memory: now.host_memory.saturating_sub(self.earlier_hits.host_memory),
            processes: now.processes.saturating_sub(self.earlier_hits.processes),
        }
    }

    async fn died(&self) -> String {
        tokio::select! {
            how = self.shared().died() => how,
            () = self.context.dropped() => "it held up its shared browser (sessions.stall_timeout_s)".into(),
        }
    }

    async fn outdated(&self) {
        self.shared().outdated().await;
    }

    async fn destroy(&self) {
        let files = std::mem::take(&mut *self.files.lock());
        let clean_up = async {
            self.context.close().await;
            for path in files {
                let _ = guest::remove_file(self.shared(), path).await;
            }
        };
        // A browser that cannot let go of a session must not keep that session's data either.
        if timeout(CLEANUP_TIMEOUT * self.slowness, clean_up).await.is_err() {
            self.shared().destroy().await;
        }
        self.membership.leave();
    }
}
