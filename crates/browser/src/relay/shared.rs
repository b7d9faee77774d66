//! Holds the router behind its lock, and moves bytes between it and the pipe.

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use glovebox_api::Viewport;
use parking_lot::{Mutex, MutexGuard};
use tokio::io::AsyncRead;
use tokio::net::UnixStream;
use tokio::sync::{Notify, SetOnce};
use tokio::time::{Instant, interval};

use super::router::{self, Router};
use super::{MAX_MESSAGE, RelayEnd, RelayTimeouts, pipe};

/// How often timeouts are checked.
const TICK: Duration = Duration::from_secs(1);

pub struct Shared {
    router: Mutex<Router>,
    /// Wakes the pipe's writer.
    queued: Notify,
    /// Wakes whoever waits for a queue to shrink.
    pub room: Notify,
    pub ending: SetOnce<RelayEnd>,
    pub new_tab_size: OnceLock<Viewport>,
}

impl Shared {
    pub fn start(pipe: UnixStream, timeouts: RelayTimeouts) -> Arc<Self> {
        let shared = Arc::new(Self {
            router: Mutex::new(Router::new(timeouts, Instant::now())),
            queued: Notify::new(),
            room: Notify::new(),
            ending: SetOnce::new(),
            new_tab_size: OnceLock::new(),
        });
        tokio::spawn(Arc::clone(&shared).drive(pipe));
        shared
    }

    pub fn lock(&self) -> MutexGuard<'_, Router> {
        self.router.lock()
    }

    /// Changes the router, and wakes the tasks that the change gives work to.
    pub fn update(&self, change: impl FnOnce(&mut Router)) {
        let mut router = self.lock();
        change(&mut router);
        if router.has_output() {
            self.queued.notify_one();
        }
        if let Some(ending) = router.ending() {
            let _ = self.ending.set(ending.clone());
        }
    }

    /// Repeats `attempt` whenever the router has changed, until it returns true.
    pub async fn update_until(&self, mut attempt: impl FnMut(&mut Router) -> bool) {
        let mut is_done = false;
        while !is_done {
            let changed = pin!(self.room.notified());
            self.update(|router| is_done = attempt(router));
            if !is_done {
                changed.await;
            }
        }
    }

    pub async fn wait_until(&self, mut ready: impl FnMut(&Router) -> bool) {
        loop {
            let changed = pin!(self.room.notified());
            if ready(&self.lock()) {
                return;
            }
            changed.await;
        }
    }

    async fn drive(self: Arc<Self>, pipe: UnixStream) {
        let ending = match pipe::split(pipe) {
            Ok((from_browser, to_browser)) => tokio::select! {
                biased;
                ending = self.write(to_browser) => ending,
                ending = self.read(from_browser) => ending,
                ending = self.tick() => ending,
                ending = self.ending.wait() => ending.clone(),
            },
            Err(_) => RelayEnd::PipeClosed,
        };
        self.update(|router| router.end(ending));
        self.room.notify_waiters();
    }

    async fn read(&self, pipe: impl AsyncRead + Unpin) -> RelayEnd {
        let mut reader = pipe::Reader::new(pipe, MAX_MESSAGE);
        loop {
            match reader.next().await {
                Ok(message) => {
                    self.update(|router| router.browser_message(message, Instant::now()))
                }
                Err(ending) => return ending,
            }
            self.wait_until(Router::may_read).await;
        }
    }

    async fn write(&self, mut pipe: pipe::Writer) -> RelayEnd {
        loop {
            self.queued.notified().await;
            let output = self.lock().take_output();
            if output.len() >= router::MAX_OUTPUT {
                self.room.notify_waiters();
            }
            match pipe.write_all(&output).await {
                Ok(writer) => pipe = writer,
                Err(_) => return RelayEnd::PipeClosed,
            }
        }
    }

    async fn tick(&self) -> RelayEnd {
        let mut ticks = interval(TICK);
        loop {
            ticks.tick().await;
            self.update(|router| router.tick(Instant::now()));
            self.room.notify_waiters();
        }
    }
}
