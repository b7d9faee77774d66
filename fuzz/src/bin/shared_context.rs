//! CDP between a shared [browser](glovebox_fuzz::browser) and one of its sessions. A line is also a
//! command of that session's client (`a`).

#![no_main]

use std::time::Duration;

use glovebox_browser::shared_context::{ContextConfig, SharedContext};
use glovebox_browser::{Relay, RelayTimeouts, Scope};
use glovebox_fuzz::browser::Browser;
use glovebox_fuzz::{briefly, run, script, settle};

libfuzzer_sys::fuzz_target!(|input: &[u8]| run(check(input)));

async fn check(input: &[u8]) {
    let (shared, browser) = Browser::start(input);
    let config = ContextConfig { number: 1, home: "/home/agent/1".into() };
    let Some(Ok((shared_context, pipe))) = briefly(SharedContext::open(&shared, config)).await
    else {
        return;
    };
    let timeouts =
        RelayTimeouts { client: Duration::from_secs(1), browser: Duration::from_secs(2) };
    let Some(Ok(client)) = briefly(Relay::start(pipe, timeouts).attach(Scope::Browser)).await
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
    briefly(shared_context.close()).await;
}
