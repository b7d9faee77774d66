//! What the targets share. A target hands its input to the real code, and panics if that does, or
//! if what comes out breaks a promise.

pub mod browser;
pub mod guest;

use std::time::Duration;

use tokio::time::{sleep, timeout};

/// An input that is a conversation: on each line, one byte that says what it is, and then its text.
pub fn script(input: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    let lines = input.split(|&byte| byte == b'\n');
    lines.filter_map(|line| line.split_first().map(|(&kind, text)| (kind, text)))
}

/// Runs `work` on a clock that skips every wait.
pub fn run(work: impl Future<Output = ()>) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().start_paused(true).build().expect("a runtime").block_on(async {
        // The clock jumps to the next timer at each wait for a socket, so one must always be near.
        tokio::spawn(async {
            loop {
                sleep(Duration::from_millis(1)).await;
            }
        });
        work.await;
    });
}

/// Gives up on `work` if it waits for something that the input never says.
pub async fn briefly<T>(work: impl Future<Output = T>) -> Option<T> {
    timeout(Duration::from_millis(300), work).await.ok()
}

/// Lets other tasks take in what has been sent.
pub async fn settle() {
    sleep(Duration::from_millis(5)).await;
}
