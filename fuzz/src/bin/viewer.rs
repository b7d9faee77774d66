//! A person's screen, of a [browser](glovebox_fuzz::browser). A line is also a gesture (`>`).

#![no_main]

use std::future::pending;
use std::sync::Arc;

use async_trait::async_trait;
use glovebox_browser::screen::{Audience, Line, Screen};
use glovebox_fuzz::browser::Browser;
use glovebox_fuzz::{run, script, settle};
use tokio::sync::watch;

const MAX_FRAME: usize = 30;

libfuzzer_sys::fuzz_target!(|input: &[u8]| run(check(input)));

struct Watcher;

#[async_trait]
impl Audience for Watcher {
    fn limits(&self) -> (u16, usize) {
        (2048, MAX_FRAME)
    }

    fn show(&self, frame: Vec<u8>) {
        assert!(frame.len() <= MAX_FRAME + 3, "a frame was not cut just past the limit");
    }

    async fn has_room(&self) {
        settle().await;
    }

    async fn has_left(&self) {
        pending().await
    }
}

async fn check(input: &[u8]) {
    let (relay, browser) = Browser::start(input);
    relay.set_person_in_control(true);
    let (line, turn) = (Line::open(&relay, 1).await.unwrap(), watch::Sender::new(Some(1)));
    let screen = Screen::open(Arc::new(line), Arc::new(Watcher), turn.subscribe());
    for (kind, text) in script(input) {
        for _ in 0..3 {
            settle().await;
        }
        match kind {
            b'>' => serde_json::from_slice(text).into_iter().for_each(|it| screen.perform(it)),
            _ => browser.say(kind, text).await,
        }
    }
    settle().await;
    serde_json::to_string(&*screen.view().borrow()).unwrap();
}
