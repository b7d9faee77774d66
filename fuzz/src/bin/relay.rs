//! CDP between a [browser](glovebox_fuzz::browser) and two clients. A line is also a command of
//! either client (`a`, `b`), or a person's taking control (`+`) or giving it back (`-`).

#![no_main]

use glovebox_browser::Scope;
use glovebox_fuzz::browser::Browser;
use glovebox_fuzz::{run, script, settle};

libfuzzer_sys::fuzz_target!(|input: &[u8]| run(check(input)));

async fn check(input: &[u8]) {
    let (relay, browser) = Browser::start(input);
    relay.observe(drop);
    let attach = async || relay.attach(Scope::Browser).await.unwrap();
    let clients = [attach().await, attach().await];
    let mut is_alone = true;
    for (kind, text) in script(input) {
        is_alone &= kind == b'a';
        match kind {
            b'a' | b'b' => clients[usize::from(kind - b'a')].send(text.to_vec().into()).await,
            b'+' | b'-' => relay.set_person_in_control(kind == b'+'),
            _ => browser.say(kind, text).await,
        }
        settle().await;
        assert!(!is_alone || clients[1].try_receive().is_none(), "one client reached the other");
        for client in &clients {
            while let Some(Ok(_)) = client.try_receive() {}
        }
    }
}
