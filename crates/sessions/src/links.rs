//! The valid links to one session's viewer.

use std::time::Duration;

use glovebox_api::ids::new_link_id;
use glovebox_api::security::Credential;
use glovebox_api::{Error, Link, LinkAccess, NewLink, check_range};
use glovebox_platform::clock::{self, until};
use jiff::Timestamp;
use tokio::sync::watch;

/// The id of the control link that every session starts with.
pub const MAIN_LINK: &str = "main";

/// The most links that keys make. A token may make as many again, and so cannot use up theirs.
const MAX_LINKS: usize = 100;
const DEFAULT_TIMEOUT_S: u32 = 3600;

/// One session's links. Each `url` is left empty, since that depends on where the server was reached.
pub struct Links {
    links: watch::Sender<Vec<Link>>,
    session_end: Timestamp,
}

impl Links {
    pub fn new(session_end: Timestamp) -> Self {
        let main = Link {
            id: MAIN_LINK.into(),
            access: LinkAccess::Control,
            url: String::new(),
            expires_at: session_end,
            made_by_token: false,
        };
        Self { links: watch::Sender::new(vec![main]), session_end }
    }

    pub fn list(&self) -> Vec<Link> {
        self.links.borrow().iter().filter(|link| is_valid(link)).cloned().collect()
    }

    pub fn get(&self, id: &str) -> Result<Link, Error> {
        let links = self.links.borrow();
        links.iter().find(|link| link.id == id && is_valid(link)).cloned().ok_or(Error::LinkExpired)
    }

    pub fn create(&self, request: NewLink, maker: Credential) -> Result<Link, Error> {
        let NewLink { access, timeout_s } = request;
        let link = Link {
            id: new_link_id(),
            access: access.unwrap_or_default(),
            url: String::new(),
            expires_at: self.expiry(timeout_s.unwrap_or(DEFAULT_TIMEOUT_S))?,
            made_by_token: maker != Credential::Key,
        };
        let has_room = self.links.send_if_modified(|links| {
            links.retain(is_valid);
            let alike = links.iter().filter(|other| other.made_by_token == link.made_by_token);
            let has_room = alike.count() < MAX_LINKS;
            links.extend(has_room.then(|| link.clone()));
            has_room
        });
        has_room.then_some(link).ok_or(Error::TooManyLinks(MAX_LINKS))
    }

    /// Makes a valid link last for at least `timeout_s` more.
    pub fn extend(&self, id: &str, timeout_s: u32) -> Result<Link, Error> {
        let expiry = self.expiry(timeout_s)?;
        self.links.send_modify(|links| {
            for link in links.iter_mut().filter(|link| link.id == id && is_valid(link)) {
                link.expires_at = link.expires_at.max(expiry);
            }
        });
        self.get(id)
    }

    fn expiry(&self, timeout_s: u32) -> Result<Timestamp, Error> {
        check_range("timeout_s", timeout_s, 1..=u32::MAX)?;
        Ok((clock::now() + clock::seconds(timeout_s)).min(self.session_end))
    }

    pub fn revoke(&self, id: &str) {
        self.links.send_modify(|links| links.retain(|link| link.id != id));
    }

    /// Waits until a link has expired or been revoked. One that ends with the session leaves it to
    /// the session to say why.
    pub async fn invalidated(&self, id: &str) {
        let mut changes = self.links.subscribe();
        while let Ok(Link { expires_at, .. }) = self.get(id) {
            let left = match expires_at < self.session_end {
                true => until(expires_at),
                false => Duration::MAX,
            };
            let _ = tokio::time::timeout(left, changes.changed()).await;
        }
    }
}

fn is_valid(link: &Link) -> bool {
    Timestamp::now() < link.expires_at
}
