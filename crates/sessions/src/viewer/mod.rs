//! Admits one person's viewer, and decides when it must close.

mod connection;
mod messages;

use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use glovebox_api::{EndReason, Error, Link, RequestId};
use glovebox_platform::access::{Key, LinkHolder, Permission};
use tokio::sync::mpsc;
use tokio::time::timeout;

pub use self::messages::Outgoing;
use self::messages::ToViewer;
use crate::browser::Browser;
use crate::control::{Person, RECONNECT_TIMEOUT};
use crate::screencast::ViewerSettings;

/// The folder, among a session's files, of what people upload.
pub const UPLOADS: &str = "from-viewer";

/// A viewer that has been admitted. Dropping it frees its seat among the viewers, and gives up
/// control unless it reconnects in time.
pub struct Viewer {
    browser: Arc<Browser>,
    settings: ViewerSettings,
    link: Link,
    /// The key that the link came from.
    key: Arc<Key>,
    person: Person,
    /// The server's addresses that the viewer has reached.
    reached: Vec<IpAddr>,
}

impl Drop for Viewer {
    fn drop(&mut self) {
        if !self.browser.control.leave(&self.person) {
            return;
        }
        let browser = Arc::clone(&self.browser);
        let key = Arc::clone(&self.key);
        let person = self.person.clone();
        tokio::spawn(async move {
            let _ = timeout(RECONNECT_TIMEOUT, access_ended(&browser, &person.link, &key)).await;
            browser.control.give_up_on(&person);
        });
    }
}

/// Waits until a link can no longer show this browser, and returns why.
async fn access_ended(browser: &Browser, link: &str, key: &Key) -> Error {
    tokio::select! {
        biased;
        end = browser.closed.wait() => Error::Ended(end.reason),
        () = browser.session.links.invalidated(link) => Error::LinkExpired,
        () = key.invalidated() => Error::LinkExpired,
    }
}

impl Viewer {
    pub(crate) fn admit(
        browser: Arc<Browser>,
        settings: ViewerSettings,
        holder: &LinkHolder,
        viewer_id: Option<String>,
        reached: Vec<IpAddr>,
        request_id: RequestId,
    ) -> Result<Self, Error> {
        let link = browser.session.links.get(holder.link())?;
        let key = Arc::clone(holder.session().key());
        // An agent must not be able to keep people out with viewers of its own.
        let max_viewers = settings.max_viewers;
        let limit = if link.made_by_token { max_viewers / 2 } else { max_viewers };
        let person = browser.control.admit(&link.id, viewer_id, limit, request_id)?;
        Ok(Self { browser, settings, link, key, person, reached })
    }

    /// Exchanges messages until the viewer must close, and returns the message that says why.
    pub async fn run(
        self,
        inbox: mpsc::Receiver<Bytes>,
        outbox: mpsc::Sender<Outgoing>,
    ) -> Outgoing {
        let why = tokio::select! {
            biased;
            why = access_ended(&self.browser, &self.link.id, &self.key) => why,
            () = self.browser.control.replaced(&self.person) => {
                Error::NoControl("this viewer has connected again")
            }
            Err(why) = self.serve(inbox, &outbox) => why,
        };
        match why {
            Error::Ended(EndReason::RolledBack) => Outgoing::json(&ToViewer::RolledBack {}),
            why => Outgoing::json(&ToViewer::closed(&why)),
        }
    }

    fn check_permits(&self, what: Permission) -> Result<(), Error> {
        let record = |why: &Error| {
            self.browser
                .session
                .events
                .auditor
                .viewer_refused(why.rule().unwrap_or_default(), &self.person.request_id)
        };
        self.browser.session.tenant.check_permits(what).inspect_err(record)
    }

    fn has_control(&self) -> bool {
        self.browser.control.is_held_by(&self.person)
    }
}
