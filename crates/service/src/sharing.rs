//! Fast mode: a tenant's sessions as contexts of one browser. Each looks like a sandbox of its own.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{future, io};

use async_trait::async_trait;
use glovebox_browser::Relay;
use glovebox_browser::lodging::{Lodging, Quarters};
use glovebox_protocol::{Reply, Request, layout};
use glovebox_sandbox::image::Image;
use glovebox_sandbox::{LimitHits, MissingLayer, Sandbox, Shape, Stream, guest};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use crate::access::Tenant;
use crate::browsers::Running;
use crate::clock::slowness;
use crate::model::{Browser, Start};
use crate::service::Inner;
use crate::session::accept_paced;
use crate::{Error, lock};

/// How long a browser waits for another session after its last.
const LINGER: Duration = Duration::from_secs(30);

/// A browser takes no more sessions than this in all, so that what they leave behind is bounded.
const MAX_SERVED: u8 = 250;

/// How many of a session's connections may wait to be served.
const BACKLOG: usize = 1024;

/// How long a browser gets to dispose of a session's contexts and files.
const CLEARING: Duration = Duration::from_secs(10);

/// Each tenant's shared browsers.
#[derive(Default)]
pub struct Houses(Mutex<HashMap<String, Arc<Street>>>);

/// Held while a browser is started, so that a rush of sessions starts only as many as it fills.
type Street = tokio::sync::Mutex<Vec<Arc<House>>>;

struct House {
    sandbox: Arc<dyn Sandbox>,
    relay: Relay,
    shape: Shape,
    register: watch::Sender<Register>,
}

#[derive(Default)]
struct Register {
    served: u8,
    is_closed: bool,
    /// Where each session's connections go, by the address at which it seeks the proxy.
    doors: HashMap<Ipv4Addr, mpsc::Sender<Box<dyn Stream>>>,
}

/// A session's entry in the register, until this is dropped.
struct Room {
    house: Arc<House>,
    quarters: Quarters,
    connections: tokio::sync::Mutex<mpsc::Receiver<Box<dyn Stream>>>,
}

struct Lodger {
    room: Room,
    lodging: Lodging,
    earlier_hits: LimitHits,
    slowness: u32,
    /// The files that it has been given.
    files: Mutex<HashSet<String>>,
}

impl Inner {
    /// A new context in one of the tenant's browsers, or in a new one if those are full.
    pub async fn lodge(&self, tenant: &Tenant, shape: Shape) -> Result<(Running, Start), Error> {
        let most = tenant.rules().limits.sessions_per_browser as usize;
        let houses = Arc::clone(lock(&self.houses.0).entry(tenant.name.clone()).or_default());
        let (mut houses, mut start) = (houses.lock().await, Start::Warm);
        let room = loop {
            houses.retain(|house| !house.register.borrow().is_closed);
            if let Some(room) = houses
                .iter()
                .filter(|house| house.shape == shape)
                .find_map(|house| house.admit(most))
            {
                break room;
            }
            let (Running { sandbox, relay, .. }, how) =
                self.own_browser(Browser::Headless, shape, &Default::default()).await?;
            let house = Arc::new(House { sandbox, relay, shape, register: Default::default() });
            self.sessions.spawn(Arc::clone(&house).keep(self.draining.clone()));
            houses.push(house);
            start = how;
        };
        drop(houses);

        let (settings, slowness) =
            (&self.settings.browsers, slowness(self.backend.describe().emulated));
        let open = async {
            let (lodging, pipe) = Lodging::open(&room.house.relay, room.quarters.clone()).await?;
            let (earlier_hits, files) = (room.house.sandbox.limit_hits(), Mutex::default());
            let lodger = Arc::new(Lodger { room, lodging, earlier_hits, slowness, files });
            Running::on(lodger, pipe, (Browser::Headless, settings), slowness).await
        };
        let opened = timeout(settings.start_timeout, open).await;
        let late = |_| {
            Error::StartFailed(
                "the shared browser did not answer (sessions.start_timeout_s)".into(),
            )
        };
        Ok((opened.map_err(late)?.map_err(|error| Error::StartFailed(error.to_string()))?, start))
    }
}

impl House {
    fn admit(self: &Arc<Self>, most: usize) -> Option<Room> {
        let mut room = None;
        self.register.send_if_modified(|register| {
            if register.is_closed || register.doors.len() >= most.max(1) {
                return false;
            }
            register.served += 1;
            register.is_closed = register.served == MAX_SERVED;
            let (number, (door, connections)) = (register.served, mpsc::channel(BACKLOG));
            let quarters = Quarters {
                proxy: [127, 1, 0, number].into(),
                home: format!("{}/session-{number}", layout::HOME),
            };
            register.doors.insert(quarters.proxy, door);
            room =
                Some(Room { house: Arc::clone(self), quarters, connections: connections.into() });
            true
        });
        room
    }

    /// Hands out its connections until it is no longer wanted, or has failed.
    async fn keep(self: Arc<Self>, draining: tokio_util::sync::CancellationToken) {
        let close = || self.register.send_modify(|register| register.is_closed = true);
        let hand_out = accept_paced(&*self.sandbox, |stream, address| {
            self.register.borrow().doors.get(&address).inspect(|door| drop(door.try_send(stream)));
        });
        let retire = async {
            tokio::select! {
                () = self.sandbox.outdated() => {}
                () = draining.cancelled() => {}
                // Its sessions end by themselves, once they have asked the guest why.
                _ = self.relay.ended() => {}
                () = self.forsaken() => {}
            }
            close();
            let _ = self.register.subscribe().wait_for(|register| register.doors.is_empty()).await;
        };
        tokio::select! {
            _ = hand_out => close(),
            () = retire => {}
        }
        self.sandbox.destroy().await;
    }

    async fn forsaken(&self) {
        let mut changes = self.register.subscribe();
        loop {
            let _ = changes.wait_for(|register| register.doors.is_empty()).await;
            tokio::select! {
                () = sleep(LINGER) => return,
                _ = changes.changed() => {}
            }
        }
    }
}

impl Room {
    fn vacate(&self) {
        self.house
            .register
            .send_if_modified(|register| register.doors.remove(&self.quarters.proxy).is_some());
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.vacate();
    }
}

#[async_trait]
impl Sandbox for Lodger {
    fn missing_layers(&self) -> &[MissingLayer] {
        self.room.house.sandbox.missing_layers()
    }

    fn image(&self) -> Option<&Image> {
        self.room.house.sandbox.image()
    }

    async fn request(
        &self,
        mut request: Request,
    ) -> Result<(Reply, UnixStream), glovebox_sandbox::Error> {
        if let Request::PutFile { path, .. }
        | Request::TakeFile { path }
        | Request::RemoveFile { path } = &mut request
        {
            *path = self.room.quarters.relocate(path);
        }
        match &request {
            Request::PutFile { path, .. } => lock(&self.files).insert(path.clone()),
            Request::RemoveFile { path } => lock(&self.files).remove(path),
            _ => false,
        };
        self.room.house.sandbox.request(request).await
    }

    async fn accept_egress(&self) -> io::Result<(Box<dyn Stream>, Ipv4Addr)> {
        match self.room.connections.lock().await.recv().await {
            Some(stream) => Ok((stream, Ipv4Addr::LOCALHOST)),
            None => future::pending().await,
        }
    }

    fn limit_hits(&self) -> LimitHits {
        let (now, before) = (self.room.house.sandbox.limit_hits(), self.earlier_hits);
        LimitHits {
            memory: now.memory.saturating_sub(before.memory),
            host_memory: now.host_memory.saturating_sub(before.host_memory),
            processes: now.processes.saturating_sub(before.processes),
        }
    }

    async fn died(&self) -> String {
        tokio::select! {
            how = self.room.house.sandbox.died() => how,
            () = self.lodging.dropped() => "it held up its shared browser (sessions.stall_timeout_s)".into(),
        }
    }

    async fn outdated(&self) {
        self.room.house.sandbox.outdated().await;
    }

    async fn destroy(&self) {
        let (sandbox, files) = (&*self.room.house.sandbox, std::mem::take(&mut *lock(&self.files)));
        let clear = async {
            self.lodging.close().await;
            for path in files {
                let _ = guest::remove_file(sandbox, path).await;
            }
        };
        // A browser that cannot let go of a session must not keep it either.
        if timeout(CLEARING * self.slowness, clear).await.is_err() {
            sandbox.destroy().await;
        }
        self.room.vacate();
    }
}
