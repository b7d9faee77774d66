//! Lists the STUN and TURN servers that viewers are given.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde::Serialize;
use sha1::Sha1;

/// How long a password that is made from the secret lasts.
const LIFETIME: Duration = Duration::from_secs(86_400);

/// The operator's STUN and TURN servers.
#[derive(Clone, Default)]
pub struct IceServers {
    /// The servers' `stun:`, `turn:` and `turns:` URLs.
    pub urls: Vec<String>,
    /// A user name and password, which every viewer is given.
    pub login: Option<(String, String)>,
    /// A secret that is shared with the TURN server, so that each viewer gets a password that
    /// expires.
    pub secret: Option<String>,
}

/// An `RTCIceServer`.
#[derive(Debug, Serialize)]
pub struct IceServer {
    urls: Vec<String>,
    username: String,
    credential: String,
}

impl IceServers {
    /// Returns the servers and credentials for a viewer who connects at `now`.
    pub fn for_viewer(&self, now: SystemTime) -> Option<IceServer> {
        let expiring = |secret: &String| {
            let expiry = (now + LIFETIME).duration_since(UNIX_EPOCH).ok()?.as_secs();
            let username = format!("{expiry}:glovebox");
            let signer = Hmac::<Sha1>::new_from_slice(secret.as_bytes()).ok()?;
            let tag = signer.chain_update(&username).finalize().into_bytes();
            Some((username, BASE64_STANDARD.encode(tag)))
        };
        let login = self.secret.as_ref().and_then(expiring).or(self.login.clone());
        let (username, credential) = login.unwrap_or_default();
        let urls = self.urls.clone();
        (!urls.is_empty()).then_some(IceServer { urls, username, credential })
    }
}
