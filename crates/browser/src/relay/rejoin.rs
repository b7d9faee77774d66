//! Takes over the pipe of a browser that an earlier relay has left in the middle of its work.

use glovebox_api::page::CallError;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;

use super::envelope::{self, Head};
use super::pipe::{Incoming, Reader};
use super::{MAX_MESSAGE, Relay, RelayTimeouts};

/// These ids are below those that a relay gives out.
const DETACH: i32 = 1;
const LAST: i32 = 2;

impl Relay {
    /// Returns the CDP sessions of the relay's clients, which a later [`rejoin`](Self::rejoin) must
    /// end.
    pub fn sessions(&self) -> Vec<String> {
        self.0.lock().roots().map(|root| root.as_str().to_owned()).collect()
    }

    /// Ends the `stale` sessions, discards the messages that were still coming for them, and starts
    /// a relay.
    pub async fn rejoin(
        mut pipe: UnixStream,
        stale: &[String],
        timeouts: RelayTimeouts,
    ) -> Result<Self, CallError> {
        let detach = |id| json!({"id": DETACH, "method": "Target.detachFromTarget", "params": {"sessionId": id}});
        let commands =
            stale.iter().map(detach).chain([json!({"id": LAST, "method": "Browser.getVersion"})]);
        // The browser may have half of a command, which the first two bytes spoil and end.
        let bytes = commands.fold("!\0".to_owned(), |bytes, command| format!("{bytes}{command}\0"));
        pipe.write_all(bytes.as_bytes()).await.map_err(|_| CallError::Gone)?;
        let mut reader = Reader::new(&mut pipe, MAX_MESSAGE);
        loop {
            let next = reader.next().await.map_err(|_| CallError::Gone)?;
            if matches!(next, Incoming::Whole(message) if envelope::head(&message) == Some(Head::Reply(LAST)))
            {
                return Ok(Self::start(pipe, timeouts));
            }
        }
    }
}
