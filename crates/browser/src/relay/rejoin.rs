//! Takes over the pipe of a browser that an earlier relay has left in the middle of its work.

use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;

use super::envelope::{self, Head};
use super::pipe::{Incoming, Reader};
use super::{CallError, MAX_MESSAGE, Patience, Relay};

/// Below the ids that a relay gives out.
const DETACH: i32 = 1;
const LAST: i32 = 2;

impl Relay {
    /// The CDP sessions of its clients, which whoever [`rejoin`](Self::rejoin)s must end.
    pub fn sessions(&self) -> Vec<String> {
        self.0.lock().roots().map(|root| root.as_str().to_owned()).collect()
    }

    /// Ends the `stale` sessions, passes over all that they were still being told, and starts.
    pub async fn rejoin(
        mut pipe: UnixStream,
        stale: &[String],
        patience: Patience,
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
                return Ok(Self::start(pipe, patience));
            }
        }
    }
}
