//! Serves the calls that code makes to the host.
//!
//! The host opens each connection with 16 random bytes. Every message after that, either way, is a
//! little-endian `u32` length, an HMAC-SHA256, and that many bytes of JSON. The HMAC covers the
//! random bytes, the number of messages before it as a little-endian `u64`, and the JSON. So a
//! message is valid once, on one connection, at one position.

use std::io;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use glovebox_sandbox::{Sandbox, guest};
use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::Sha256;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The longest call, and the longest answer, in bytes.
const MAX_CALL: usize = 2 << 20;
const MAX_ANSWER: usize = 32 << 20;

/// More calls than this at once wait their turn. Each takes two of the agent's threads.
const MAX_CONNECTIONS: usize = 2;

/// A listener that has failed is started again after this long.
const RESTART_DELAY: Duration = Duration::from_millis(100);

/// The pause after a connection, which bounds how fast code can make them.
const ACCEPT_DELAY: Duration = Duration::from_millis(1);

/// The key with which one sandbox signs its calls.
#[derive(Clone, serde::Serialize, Deserialize)]
pub struct Key([u8; 32]);

impl Key {
    pub(crate) fn random() -> io::Result<Self> {
        random().map(Self)
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// Why a call failed, for the code that made it.
pub struct HostCallError {
    /// The error's stable name.
    pub code: &'static str,
    /// A readable explanation.
    pub detail: String,
}

/// Carries out calls.
#[async_trait]
pub trait Host: Sync {
    /// Calls the tool `name`, if the run may.
    async fn call(&self, name: &str, arguments: Value) -> Result<Value, HostCallError>;
}

/// A message had the wrong HMAC: it was forged, replayed or out of turn.
#[derive(Debug, PartialEq, Eq)]
pub struct InvalidSignature;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    tool: String,
    arguments: Value,
}

/// Answers a sandbox's calls until one is forged.
pub async fn serve(sandbox: &dyn Sandbox, key: &Key, host: &dyn Host) -> InvalidSignature {
    let listen = async |_| loop {
        match guest::accept_host_call(sandbox).await {
            Ok(stream) => match answer(stream, key, host).await {
                Ok(invalid) => return invalid,
                Err(_) => tokio::time::sleep(ACCEPT_DELAY).await,
            },
            Err(error) => {
                tracing::debug!(%error, "the listener for calls to the host starts again");
                tokio::time::sleep(RESTART_DELAY).await;
            }
        }
    };
    let mut listeners: FuturesUnordered<_> = (0..MAX_CONNECTIONS).map(listen).collect();
    listeners.next().await.unwrap_or(InvalidSignature)
}

/// Answers the calls on one connection. An error means that the connection has ended.
async fn answer(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    key: &Key,
    host: &dyn Host,
) -> io::Result<InvalidSignature> {
    let challenge = random::<16>()?;
    stream.write_all(&challenge).await?;
    let signer =
        Hmac::<Sha256>::new_from_slice(&key.0).map_err(io::Error::other)?.chain_update(challenge);
    let signed = |sequence: u64, json: &[u8]| {
        signer.clone().chain_update(sequence.to_le_bytes()).chain_update(json)
    };
    let too_large = |what, most: usize| HostCallError {
        code: "too_large",
        detail: format!("{what} may be at most {} MiB", most >> 20),
    };
    let mut sequence = 0;
    loop {
        let length = stream.read_u32_le().await?;
        let mut tag = [0; 32];
        stream.read_exact(&mut tag).await?;
        let outcome = if length as usize > MAX_CALL {
            tokio::io::copy(&mut (&mut stream).take(length.into()), &mut tokio::io::sink()).await?;
            Err(too_large("a call", MAX_CALL))
        } else {
            let mut json = vec![0; length as usize];
            stream.read_exact(&mut json).await?;
            if signed(sequence, &json).verify_slice(&tag).is_err() {
                return Ok(InvalidSignature);
            }
            match serde_json::from_slice(&json) {
                Ok(Call { tool, arguments }) => host.call(&tool, arguments).await,
                Err(error) => Err(HostCallError {
                    code: "invalid_request",
                    detail: format!("{:.500}", error.to_string()),
                }),
            }
        };
        let encoded =
            outcome.map(|result| json!({"result": result}).to_string()).and_then(|json| {
                Some(json)
                    .filter(|json| json.len() <= MAX_ANSWER)
                    .ok_or(too_large("an answer", MAX_ANSWER))
            });
        let json = encoded.unwrap_or_else(|HostCallError { code, detail }| {
            json!({"error": {"code": code, "detail": detail}}).to_string()
        });
        let tag = signed(sequence + 1, json.as_bytes()).finalize().into_bytes();
        stream
            .write_all(&[&(json.len() as u32).to_le_bytes()[..], &tag, json.as_bytes()].concat())
            .await?;
        sequence += 2;
    }
}

fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map(|()| bytes).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use glovebox_protocol::{Reply, Request};
    use glovebox_sandbox::image::Image;
    use glovebox_sandbox::{Error, LimitHits, MissingLayer};
    use parking_lot::Mutex;
    use tokio::net::UnixStream;
    use tokio::time::{Instant, timeout};

    use super::*;

    /// A sandbox that fails every request until `recovers_at`, and then has one caller.
    struct Broken {
        recovers_at: Instant,
        caller: Mutex<Option<UnixStream>>,
        accepted: Mutex<Option<Instant>>,
    }

    #[async_trait]
    impl Sandbox for Broken {
        async fn request(&self, request: Request) -> Result<(Reply, UnixStream), Error> {
            assert_eq!(request, Request::AcceptHostCall);
            if Instant::now() < self.recovers_at {
                return Err(io::Error::from(io::ErrorKind::ConnectionReset).into());
            }
            let caller = self.caller.lock().take();
            let Some(caller) = caller else { return pending().await };
            *self.accepted.lock() = Some(Instant::now());
            Ok((Reply::Done, caller))
        }

        fn missing_layers(&self) -> &[MissingLayer] {
            &[]
        }

        fn image(&self) -> Option<&Image> {
            None
        }

        fn limit_hits(&self) -> LimitHits {
            LimitHits::default()
        }

        async fn died(&self) -> String {
            pending().await
        }

        async fn outdated(&self) {}

        async fn destroy(&self) {}
    }

    #[async_trait]
    impl Host for () {
        async fn call(&self, _: &str, arguments: Value) -> Result<Value, HostCallError> {
            Ok(arguments)
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_listener_is_back_within_5_s_however_long_it_has_failed() {
        for outage in [Duration::from_millis(1), Duration::from_secs(600)] {
            let (mut code, caller) = UnixStream::pair().unwrap();
            // An empty message with a wrong HMAC, which only a listener that reads it can notice.
            code.write_all(&[0; 36]).await.unwrap();
            let recovers_at = Instant::now() + outage;
            let caller = Mutex::new(Some(caller));
            let sandbox = Broken { recovers_at, caller, accepted: Mutex::default() };
            let served =
                timeout(outage * 2 + RESTART_DELAY * 600, serve(&sandbox, &Key([1; 32]), &()))
                    .await;
            assert_eq!(served, Ok(InvalidSignature));
            let accepted = sandbox.accepted.lock().unwrap();
            assert!(accepted - recovers_at < Duration::from_secs(5));
        }
    }
}
