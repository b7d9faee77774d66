//! Runs a connection's background work inside the connection's own future, so that all of it ends when
//! that is dropped.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::sync::mpsc;

/// Hands futures to [`Background::alongside`]. The connection's limits on streams and origins bound
/// their number.
#[derive(Clone)]
pub(crate) struct Tasks(mpsc::UnboundedSender<BoxFuture<'static, ()>>);

pub(crate) struct Background(mpsc::UnboundedReceiver<BoxFuture<'static, ()>>);

impl Tasks {
    pub fn new() -> (Self, Background) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), Background(receiver))
    }

    pub fn add(&self, task: impl Future<Output = ()> + Send + 'static) {
        // Without a receiver the connection has ended, and the task must not run.
        let _ = self.0.send(Box::pin(task));
    }
}

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Tasks {
    fn execute(&self, task: F) {
        self.add(task);
    }
}

impl Background {
    /// Runs `main` to its end, and the tasks for as long as that takes.
    pub async fn alongside<T>(mut self, main: impl Future<Output = T>) -> T {
        let mut main = pin!(main);
        let mut running = FuturesUnordered::new();
        poll_fn(|context| {
            let outcome = main.as_mut().poll(context);
            while let Poll::Ready(Some(task)) = self.0.poll_recv(context) {
                running.push(task);
            }
            while let Poll::Ready(Some(())) = running.poll_next_unpin(context) {}
            outcome
        })
        .await
    }
}
