//! CDP between a shared [browser](glovebox_fuzz::browser) and one of its sessions. A line is also a
//! command of that session's client (`a`).

#![no_main]

use std::time::Duration;

use glovebox_browser::lodging::{Lodging, Quarters};
use glovebox_browser::{Patience, Relay, Scope};
use glovebox_fuzz::browser::Browser;
use glovebox_fuzz::{briefly, run, script, settle};

libfuzzer_sys::fuzz_target!(|input: &[u8]| run(check(input)));

async fn check(input: &[u8]) {
    let (shared, browser) = Browser::start(input);
    let quarters = Quarters { proxy: [127, 1, 0, 1].into(), home: "/home/agent/1".into() };
    let Some(Ok((lodging, pipe))) = briefly(Lodging::open(&shared, quarters)).await else { return };
    let patience = Patience { client: Duration::from_secs(1), browser: Duration::from_secs(2) };
    let Some(Ok(client)) = briefly(Relay::start(pipe, patience).attach(Scope::Browser)).await
    else {
        return;
    };
    for (kind, text) in script(input) {
        match kind {
            b'a' => drop(briefly(client.send(text.to_vec().into())).await),
            _ => browser.say(kind, text).await,
        }
        settle().await;
        while let Some(Ok(_)) = client.try_receive() {}
    }
    briefly(lodging.close()).await;
}
