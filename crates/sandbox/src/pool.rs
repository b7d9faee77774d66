//! Keeps a pool of items that are slow to create. One task owns the items.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::idle_time::IdleTime;

/// While others are ready, a refill waits this long, which leaves the processors to the first page
/// of the session that has just begun.
const REFILL_DELAY: Duration = Duration::from_millis(300);

/// While at least half of the pool is ready and the host is busy, a refill waits for up to this long. On
/// two cores, a start can make a session's actions take three times as long.
const MAX_POSTPONEMENT: Duration = Duration::from_secs(5);

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// Creates the items of a pool. Each item is handed out once and never comes back.
#[async_trait]
pub trait ItemFactory: Send + Sync + 'static {
    /// What the pool holds. Dropping an item must release it.
    type Item: Send + Sync + 'static;
    /// Why an item could not be created.
    type Error: std::fmt::Display + Send + 'static;

    /// Creates an item, within a deadline of its own.
    async fn create(&self) -> Result<Self::Item, Self::Error>;

    /// Whether there is room for an item that nobody has asked for yet.
    fn may_refill(&self) -> bool {
        true
    }

    /// Starts work on an item that nobody is waiting for, which would only delay someone who is.
    fn warm_up(&self, _item: &Self::Item) {}

    /// Waits until an idle item has become useless, and says why.
    async fn unusable(&self, item: &Self::Item) -> String;
}

/// Whether an item was ready when it was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// The item was ready.
    Warm,
    /// The caller waited for the item to be created.
    Cold,
}

type Waiter<S> =
    oneshot::Sender<Result<(<S as ItemFactory>::Item, Start), <S as ItemFactory>::Error>>;

enum Request<S: ItemFactory> {
    Any(Waiter<S>),
    /// This request is dropped unanswered if no item is ready.
    Ready(Waiter<S>),
}

/// A handle on the pool's task.
pub struct Pool<S: ItemFactory> {
    requests: mpsc::Sender<Request<S>>,
    ready: watch::Receiver<usize>,
}

impl<S: ItemFactory> Pool<S> {
    /// Keeps `size` items ready, beginning with `first`, until `closing` is cancelled.
    pub fn new(
        factory: S,
        size: usize,
        first: Option<S::Item>,
        closing: CancellationToken,
    ) -> Self {
        let (requests, inbox) = mpsc::channel(1);
        let (gauge, ready) = watch::channel(0);
        first.iter().take(size).for_each(|item| factory.warm_up(item));
        let task = PoolTask {
            factory: Arc::new(factory),
            size,
            ready: first.into_iter().take(size).collect(),
            waiters: VecDeque::new(),
            creating: JoinSet::new(),
            backoff: Duration::ZERO,
            refill_at: Instant::now(),
            postponement: None,
        };
        tokio::spawn(closing.run_until_cancelled_owned(task.run(inbox, gauge)));
        Self { requests, ready }
    }

    /// Takes a ready item, or else the next one made. `None` means that the pool has closed.
    pub async fn take(&self) -> Option<Result<(S::Item, Start), S::Error>> {
        let (waiter, answer) = oneshot::channel();
        self.requests.send(Request::Any(waiter)).await.ok()?;
        answer.await.ok()
    }

    /// Takes a ready item, if there is one.
    pub async fn take_ready(&self) -> Option<S::Item> {
        let (reply_to, answer) = oneshot::channel();
        self.requests.send(Request::Ready(reply_to)).await.ok()?;
        answer.await.ok()?.ok().map(|(item, _)| item)
    }

    /// How many items are ready.
    pub fn ready(&self) -> usize {
        *self.ready.borrow()
    }
}

struct PoolTask<S: ItemFactory> {
    factory: Arc<S>,
    size: usize,
    ready: VecDeque<S::Item>,
    waiters: VecDeque<Waiter<S>>,
    creating: JoinSet<Result<S::Item, S::Error>>,
    backoff: Duration,
    refill_at: Instant,
    postponement: Option<Postponement>,
}

/// A refill that may wait for idle processors.
struct Postponement {
    until: Instant,
    last_reading: IdleTime,
}

impl<S: ItemFactory> PoolTask<S> {
    async fn run(mut self, mut inbox: mpsc::Receiver<Request<S>>, gauge: watch::Sender<usize>) {
        loop {
            gauge.send_replace(self.ready.len());
            self.waiters.retain(|waiter| !waiter.is_closed());
            while self.creating.len() < self.waiters.len() {
                self.create_one();
            }
            // Refills go one at a time and behind waiters, to leave the processors to sessions.
            let short = self.creating.is_empty() && self.ready.len() < self.size;
            tokio::select! {
                biased;
                (index, why) = first_unusable(&*self.factory, &self.ready) => {
                    tracing::warn!(%why, "replacing a warm sandbox");
                    self.ready.remove(index);
                    self.back_off();
                }
                Some(made) = self.creating.join_next() => match made {
                    Ok(made) => self.deliver(made),
                    Err(panic) => std::panic::resume_unwind(panic.into_panic()),
                },
                waiter = inbox.recv() => match waiter {
                    Some(Request::Ready(_)) if self.ready.is_empty() => {}
                    Some(Request::Any(waiter) | Request::Ready(waiter)) => self.serve(waiter),
                    None => return,
                },
                () = sleep_until(self.refill_at), if short => self.refill(),
            }
        }
    }

    fn refill(&mut self) {
        if self.factory.may_refill() && !self.is_postponed() {
            self.create_one();
        } else {
            self.refill_at = Instant::now() + FIRST_BACKOFF;
        }
    }

    fn is_postponed(&mut self) -> bool {
        let has_enough = 2 * self.ready.len() >= self.size;
        self.postponement = self.postponement.take().and_then(|earlier| {
            let last_reading = IdleTime::read()?;
            let may_wait = has_enough && Instant::now() < earlier.until;
            (may_wait && last_reading.was_busy_since(&earlier.last_reading))
                .then_some(Postponement { last_reading, ..earlier })
        });
        self.postponement.is_some()
    }

    fn create_one(&mut self) {
        let factory = Arc::clone(&self.factory);
        self.creating.spawn(async move { factory.create().await });
    }

    fn serve(&mut self, waiter: Waiter<S>) {
        let Some(item) = self.ready.pop_front() else { return self.waiters.push_back(waiter) };
        self.backoff = Duration::ZERO;
        if self.ready.is_empty() {
            self.refill_at = Instant::now();
        } else if self.ready.len() + 1 == self.size {
            self.refill_at = Instant::now() + REFILL_DELAY;
            let until = Instant::now() + MAX_POSTPONEMENT;
            self.postponement =
                IdleTime::read().map(|last_reading| Postponement { until, last_reading });
        }
        if let Err(Ok((item, _))) = waiter.send(Ok((item, Start::Warm))) {
            self.ready.push_front(item);
        }
    }

    fn deliver(&mut self, made: Result<S::Item, S::Error>) {
        if let Err(error) = &made {
            tracing::warn!(%error, "a sandbox did not start");
            self.back_off();
        }
        let mut answer = made.map(|item| (item, Start::Cold));
        while let Some(waiter) = self.waiters.pop_front() {
            match waiter.send(answer) {
                Ok(()) => return,
                Err(unwanted) => answer = unwanted,
            }
        }
        if let Ok((item, _)) = answer
            && self.ready.len() < self.size
        {
            self.factory.warm_up(&item);
            self.ready.push_back(item);
        }
    }

    fn back_off(&mut self) {
        self.backoff = (self.backoff * 2).clamp(FIRST_BACKOFF, MAX_BACKOFF);
        self.refill_at = Instant::now() + self.backoff;
    }
}

async fn first_unusable<S: ItemFactory>(factory: &S, ready: &VecDeque<S::Item>) -> (usize, String) {
    let watch = |(index, item)| async move { (index, factory.unusable(item).await) };
    let mut watched = pin!(ready.iter().enumerate().map(watch).collect::<FuturesUnordered<_>>());
    match watched.next().await {
        Some(unusable) => unusable,
        None => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

    use tokio::time::sleep;

    use super::*;

    const CREATE_TIME: Duration = Duration::from_secs(1);

    #[derive(Default)]
    struct Numbers {
        attempts: AtomicUsize,
        broken: AtomicBool,
        first_fails: CancellationToken,
    }

    #[async_trait]
    impl ItemFactory for Arc<Numbers> {
        type Item = usize;
        type Error = &'static str;

        async fn create(&self) -> Result<usize, Self::Error> {
            let number = self.attempts.fetch_add(1, SeqCst);
            sleep(CREATE_TIME).await;
            if self.broken.load(SeqCst) { Err("broken") } else { Ok(number) }
        }

        async fn unusable(&self, item: &usize) -> String {
            match item {
                0 => self.first_fails.cancelled().await,
                _ => std::future::pending().await,
            }
            "spoiled".into()
        }
    }

    fn pool(size: usize) -> (Arc<Numbers>, Pool<Arc<Numbers>>) {
        let factory = Arc::new(Numbers::default());
        (Arc::clone(&factory), Pool::new(factory, size, None, CancellationToken::new()))
    }

    #[tokio::test(start_paused = true)]
    async fn a_taken_item_is_replaced_in_the_background() {
        let (_, pool) = pool(2);
        sleep(CREATE_TIME * 3).await;
        assert_eq!(pool.take().await, Some(Ok((0, Start::Warm))));
        sleep(MAX_POSTPONEMENT + CREATE_TIME * 2).await;
        assert_eq!(pool.ready(), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_caller_takes_over_a_refill_under_way() {
        let (_, pool) = pool(1);
        sleep(CREATE_TIME / 2).await;
        let asked = Instant::now();
        assert_eq!(pool.take().await, Some(Ok((0, Start::Cold))));
        assert!(asked.elapsed() < CREATE_TIME);
    }

    #[tokio::test(start_paused = true)]
    async fn an_unusable_item_is_never_handed_out() {
        let (factory, pool) = pool(1);
        sleep(CREATE_TIME * 2).await;
        factory.first_fails.cancel();
        assert_eq!(pool.take().await, Some(Ok((1, Start::Cold))));
    }

    #[tokio::test(start_paused = true)]
    async fn failures_reach_the_caller_and_refills_slow_down() {
        let (factory, pool) = pool(1);
        factory.broken.store(true, SeqCst);
        assert_eq!(pool.take().await, Some(Err("broken")));
        sleep(CREATE_TIME * 300).await;
        assert!(factory.attempts.load(SeqCst) < 20);
    }
}
