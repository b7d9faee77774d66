//! Snapshots and actions, against a [browser](glovebox_fuzz::browser). A line is also the query of
//! a snapshot (`?`), a cursor (`c`) or an action (`>`).

#![no_main]

use std::sync::Arc;

use async_trait::async_trait;
use glovebox_api::page::{Error, Format, SnapshotQuery, Step};
use glovebox_browser::page::{Pages, TypedSecrets, Uploads};
use glovebox_fuzz::browser::Browser;
use glovebox_fuzz::{briefly, run, script};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|input: &[u8]| run(check(input)));

struct AnyFile;

#[async_trait]
impl Uploads for AnyFile {
    async fn stage(&self, path: &str) -> Result<String, Error> {
        Ok(path.into())
    }
}

/// One secret, typed already, so that every message is searched for it.
struct OneSecret;

#[async_trait]
impl TypedSecrets for OneSecret {
    fn is_placeholder(&self, text: &str) -> bool {
        text == "{{word}}"
    }

    async fn reveal(&self, _text: &str, _origin: &str) -> Result<String, Error> {
        Ok("sesame".into())
    }

    fn has_revealed(&self) -> bool {
        true
    }

    fn mask(&self, text: &mut String) {
        *text = text.replace("sesame", "{{word}}");
    }
}

async fn check(input: &[u8]) {
    let (relay, browser) = Browser::start(input);
    let Some(Ok(pages)) = briefly(Pages::open(&relay, Arc::new(OneSecret), 1)).await else {
        return;
    };
    // A cursor begins with a number that differs from run to run.
    let mut serial = String::new();
    for (kind, text) in script(input) {
        match kind {
            b'?' => {
                let Ok(query) = serde_json::from_slice::<SnapshotQuery>(text) else { continue };
                let is_lines = query.format == Format::Text && query.cursor.is_none();
                let Some(Ok(snapshot)) = briefly(pages.snapshot(query)).await else { continue };
                let is_ours = |line: &str| line.trim_start().starts_with("- ");
                assert!(!is_lines || snapshot.text.lines().all(is_ours), "{}", snapshot.text);
                let cursor = snapshot.next_cursor.unwrap_or_default();
                serial = cursor.split('-').next().unwrap_or_default().into();
            }
            b'c' => {
                let cursor = Some(format!("{serial}{}", String::from_utf8_lossy(text)));
                let query = SnapshotQuery { cursor, max_tokens: Some(100), ..Default::default() };
                briefly(pages.snapshot(query)).await;
            }
            b'>' => {
                let step = serde_json::from_slice::<Value>(text).map(Step::try_from);
                let Ok(Ok(step)) = step else { continue };
                briefly(pages.act(step, &AnyFile)).await;
            }
            _ => browser.say(kind, text).await,
        }
    }
}
