//! A person's screen, of a [browser](glovebox_fuzz::browser). A line is also a gesture (`>`).

#![no_main]

use std::future::pending;
use std::sync::Arc;

use async_trait::async_trait;
use glovebox_browser::screen::{FrameSink, Screen, ScreenClient};
use glovebox_fuzz::browser::Browser;
use glovebox_fuzz::{run, script, settle};
use tokio::sync::watch;

const MAX_FRAME: usize = 30;

libfuzzer_sys::fuzz_target!(|input: &[u8]| run(check(input)));

struct Watcher;

#[async_trait]
impl FrameSink for Watcher {
    fn max_side(&self) -> u16 {
        2048
    }

    fn max_bytes(&self) -> usize {
        MAX_FRAME
    }

    fn submit(&self, frame: Vec<u8>) {
        assert!(frame.len() <= MAX_FRAME + 3, "a frame was not cut just past the limit");
    }

    async fn ready(&self) {
        settle().await;
    }

    async fn closed(&self) {
        pending().await
    }
}

async fn check(input: &[u8]) {
    let (relay, browser) = Browser::start(input);
    relay.set_person_in_control(true);
    let client = ScreenClient::open(&relay, 1).await.unwrap();
    let turn = watch::Sender::new(Some(1));
    let screen = Screen::open(Arc::new(client), Arc::new(Watcher), turn.subscribe());
    for (kind, text) in script(input) {
        for _ in 0..3 {
            settle().await;
        }
        match kind {
            b'>' => serde_json::from_slice(text).into_iter().for_each(|it| screen.send_input(it)),
            _ => browser.say(kind, text).await,
        }
    }
    settle().await;
    serde_json::to_string(&*screen.view().borrow()).unwrap();
}
