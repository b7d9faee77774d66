//! Keeps things that are slow to make ready to hand over. One task owns the stock.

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

/// While others are ready, a refill waits this long, which leaves the processors to the first page
/// of the session that has just begun.
const HEAD_START: Duration = Duration::from_millis(300);

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// What a pool holds. Each item is handed out once and never comes back.
#[async_trait]
pub trait Stock: Send + Sync + 'static {
    /// The thing itself. Dropping one must release it.
    type Item: Send + Sync + 'static;
    /// Why one could not be made.
    type Error: std::fmt::Display + Send + 'static;

    /// Makes one, within a deadline of its own.
    async fn make(&self) -> Result<Self::Item, Self::Error>;

    /// Whether there is room for one that nobody has asked for yet.
    fn may_refill(&self) -> bool {
        true
    }

    /// Waits until an idle item has become useless, and says why.
    async fn spoiled(&self, item: &Self::Item) -> String;
}

/// Whether an item was ready when it was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// It was.
    Warm,
    /// The caller waited for it to be made.
    Cold,
}

type Waiter<S> = oneshot::Sender<Result<(<S as Stock>::Item, Start), <S as Stock>::Error>>;

enum Request<S: Stock> {
    Any(Waiter<S>),
    /// Dropped unanswered if nothing is ready.
    Ready(Waiter<S>),
}

/// A handle on the pool's task.
pub struct Pool<S: Stock> {
    requests: mpsc::Sender<Request<S>>,
    ready: watch::Receiver<usize>,
}

impl<S: Stock> Pool<S> {
    /// Keeps `size` items ready, beginning with `first`, until `closing` is cancelled.
    pub fn new(stock: S, size: usize, first: Option<S::Item>, closing: CancellationToken) -> Self {
        let (requests, inbox) = mpsc::channel(1);
        let (gauge, ready) = watch::channel(0);
        let keeper = Keeper {
            stock: Arc::new(stock),
            size,
            ready: first.into_iter().take(size).collect(),
            waiters: VecDeque::new(),
            making: JoinSet::new(),
            backoff: Duration::ZERO,
            refill_at: Instant::now(),
        };
        tokio::spawn(closing.run_until_cancelled_owned(keeper.run(inbox, gauge)));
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
        let (asker, answer) = oneshot::channel();
        self.requests.send(Request::Ready(asker)).await.ok()?;
        answer.await.ok()?.ok().map(|(item, _)| item)
    }

    /// How many items are ready.
    pub fn ready(&self) -> usize {
        *self.ready.borrow()
    }
}

struct Keeper<S: Stock> {
    stock: Arc<S>,
    size: usize,
    ready: VecDeque<S::Item>,
    waiters: VecDeque<Waiter<S>>,
    making: JoinSet<Result<S::Item, S::Error>>,
    backoff: Duration,
    refill_at: Instant,
}

impl<S: Stock> Keeper<S> {
    async fn run(mut self, mut inbox: mpsc::Receiver<Request<S>>, gauge: watch::Sender<usize>) {
        loop {
            gauge.send_replace(self.ready.len());
            self.waiters.retain(|waiter| !waiter.is_closed());
            while self.making.len() < self.waiters.len() {
                self.make_one();
            }
            // Refills go one at a time and behind waiters, to leave the processors to sessions.
            let short = self.making.is_empty() && self.ready.len() < self.size;
            tokio::select! {
                biased;
                (index, why) = first_spoiled(&*self.stock, &self.ready) => {
                    tracing::warn!(%why, "replacing a warm sandbox");
                    self.ready.remove(index);
                    self.back_off();
                }
                Some(made) = self.making.join_next() => match made {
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
        if self.stock.may_refill() {
            self.make_one();
        } else {
            self.refill_at = Instant::now() + FIRST_BACKOFF;
        }
    }

    fn make_one(&mut self) {
        let stock = Arc::clone(&self.stock);
        self.making.spawn(async move { stock.make().await });
    }

    fn serve(&mut self, waiter: Waiter<S>) {
        let Some(item) = self.ready.pop_front() else { return self.waiters.push_back(waiter) };
        self.backoff = Duration::ZERO;
        if self.ready.is_empty() {
            self.refill_at = Instant::now();
        } else if self.ready.len() + 1 == self.size {
            self.refill_at = Instant::now() + HEAD_START;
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
            self.ready.push_back(item);
        }
    }

    fn back_off(&mut self) {
        self.backoff = (self.backoff * 2).clamp(FIRST_BACKOFF, MAX_BACKOFF);
        self.refill_at = Instant::now() + self.backoff;
    }
}

async fn first_spoiled<S: Stock>(stock: &S, ready: &VecDeque<S::Item>) -> (usize, String) {
    let watch = |(index, item)| async move { (index, stock.spoiled(item).await) };
    let mut watched = pin!(ready.iter().enumerate().map(watch).collect::<FuturesUnordered<_>>());
    match watched.next().await {
        Some(spoiled) => spoiled,
        None => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

    use tokio::time::sleep;

    use super::*;

    const MAKING: Duration = Duration::from_secs(1);

    #[derive(Default)]
    struct Numbers {
        attempts: AtomicUsize,
        broken: AtomicBool,
        first_spoils: CancellationToken,
    }

    #[async_trait]
    impl Stock for Arc<Numbers> {
        type Item = usize;
        type Error = &'static str;

        async fn make(&self) -> Result<usize, Self::Error> {
            let number = self.attempts.fetch_add(1, SeqCst);
            sleep(MAKING).await;
            if self.broken.load(SeqCst) { Err("broken") } else { Ok(number) }
        }

        async fn spoiled(&self, item: &usize) -> String {
            match item {
                0 => self.first_spoils.cancelled().await,
                _ => std::future::pending().await,
            }
            "spoiled".into()
        }
    }

    fn pool(size: usize) -> (Arc<Numbers>, Pool<Arc<Numbers>>) {
        let stock = Arc::new(Numbers::default());
        (Arc::clone(&stock), Pool::new(stock, size, None, CancellationToken::new()))
    }

    #[tokio::test(start_paused = true)]
    async fn a_taken_item_is_replaced_in_the_background() {
        let (_, pool) = pool(2);
        sleep(MAKING * 3).await;
        assert_eq!(pool.take().await, Some(Ok((0, Start::Warm))));
        sleep(MAKING * 2).await;
        assert_eq!(pool.ready(), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_caller_takes_over_a_refill_under_way() {
        let (_, pool) = pool(1);
        sleep(MAKING / 2).await;
        let asked = Instant::now();
        assert_eq!(pool.take().await, Some(Ok((0, Start::Cold))));
        assert!(asked.elapsed() < MAKING);
    }

    #[tokio::test(start_paused = true)]
    async fn a_spoiled_item_is_never_handed_out() {
        let (stock, pool) = pool(1);
        sleep(MAKING * 2).await;
        stock.first_spoils.cancel();
        assert_eq!(pool.take().await, Some(Ok((1, Start::Cold))));
    }

    #[tokio::test(start_paused = true)]
    async fn failures_reach_the_caller_and_refills_slow_down() {
        let (stock, pool) = pool(1);
        stock.broken.store(true, SeqCst);
        assert_eq!(pool.take().await, Some(Err("broken")));
        sleep(MAKING * 300).await;
        assert!(stock.attempts.load(SeqCst) < 20);
    }
}
