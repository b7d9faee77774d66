//! Takes over the pipe of a browser that an earlier relay has left in the middle of its work.

use glovebox_api::page::CallError;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;

use super::aliases::Alias;
use super::context_proxies::ContextProxies;
use super::envelope::{self, CdpId, Head};
use super::pipe::{Incoming, Reader};
use super::tab_list::TabList;
use super::{MAX_MESSAGE, Relay, RelayTimeouts};

/// These ids are below those that a relay gives out.
const DETACH: i32 = 1;
const LAST: i32 = 2;

/// What only the relay knows of its browser, and a later relay needs. It is stored in a pause record, so
/// a field that is added here, or to one of these types, must have a default.
#[derive(Default, Serialize, Deserialize)]
pub struct RelayState {
    tabs: TabList,
    aliases: Vec<Alias>,
    contexts: Vec<CdpId>,
    context_proxies: ContextProxies,
}

impl Relay {
    /// Returns the state that a later [`rejoin`](Self::rejoin) continues from.
    pub fn state(&self) -> RelayState {
        let router = self.0.lock();
        RelayState {
            tabs: router.control.tabs.borrow().clone(),
            aliases: router.aliases.list(),
            contexts: router.contexts.lasting(),
            context_proxies: router.context_proxies.clone(),
        }
    }

    /// Returns the CDP sessions of the relay's clients, which a later [`rejoin`](Self::rejoin) must
    /// end.
    pub fn sessions(&self) -> Vec<String> {
        self.0.lock().roots().map(|root| root.as_str().to_owned()).collect()
    }

    /// Ends the `stale` sessions, discards the messages that were still coming for them, and starts
    /// a relay that continues from `state`.
    pub async fn rejoin(
        mut pipe: UnixStream,
        stale: &[String],
        state: RelayState,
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
                let relay = Self::start(pipe, timeouts);
                relay.restore(state);
                return Ok(relay);
            }
        }
    }

    fn restore(&self, RelayState { tabs, aliases, contexts, context_proxies }: RelayState) {
        self.0.update(|router| {
            router.control.tabs.send_replace(tabs);
            aliases.into_iter().for_each(|alias| router.aliases.add(alias));
            contexts.into_iter().for_each(|context| router.add_context(context, None));
            router.context_proxies = context_proxies;
        });
    }
}
