//! Code's calls to the host. A line is a call that is signed (`s`), one that is signed for the
//! place before its own (`r`), or else bytes of the connection as they are.

#![no_main]

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use async_trait::async_trait;
use glovebox_exec::host_api::{self, Host, HostCallError};
use glovebox_fuzz::{guest, run, script};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use sha2::Sha256;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

libfuzzer_sys::fuzz_target!(|input: &[u8]| run(check(input)));

/// Counts calls, and returns their arguments.
#[derive(Default)]
struct Echo(AtomicU64);

#[async_trait]
impl Host for Echo {
    async fn call(&self, _: &str, arguments: Value) -> Result<Value, HostCallError> {
        self.0.fetch_add(1, Relaxed);
        Ok(arguments)
    }
}

async fn check(input: &[u8]) {
    let (interpreter, mut guest) = guest::start().await;
    let host = Echo::default();
    let mut genuine = 0;
    let talk = async {
        let mut stream = guest.requests.recv().await.unwrap().1;
        let mut challenge = [0; 16];
        stream.read_exact(&mut challenge).await.unwrap();
        let signer = Hmac::<Sha256>::new_from_slice(&guest.key).unwrap().chain_update(challenge);
        let message = |place: u64, json: &[u8]| {
            let tag = signer.clone().chain_update(place.to_le_bytes()).chain_update(json);
            [&(json.len() as u32).to_le_bytes()[..], &tag.finalize().into_bytes(), json].concat()
        };
        let mut said = Vec::new();
        for (kind, text) in script(input) {
            said.extend(match kind {
                b's' => message(2 * genuine, text),
                b'r' => message((2 * genuine).wrapping_sub(2), text),
                _ => text.into(),
            });
            genuine += u64::from(kind == b's');
        }
        let (mut reader, mut writer) = stream.into_split();
        let say = async move { writer.write_all(&said).await };
        let _ = tokio::join!(say, async { reader.read_to_end(&mut Vec::new()).await });
    };
    tokio::select! {
        biased;
        _ = host_api::serve(&*interpreter.sandbox, &interpreter.key, &host) => {}
        () = talk => {}
    }
    assert!(host.0.load(Relaxed) <= genuine, "a call got through without its signature");
}
