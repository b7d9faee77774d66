//! Signs and verifies the tokens that open one session, one link to its viewer, or its recording.

use std::sync::Arc;

use glovebox_api::ids::{SESSION_PREFIX, random_bytes};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::Sha256;

use super::key::Key;
use super::proofs::{AuthorizedSession, Caller, Reach};

const TOKEN_PREFIX: &str = "gbt_";
const TAG_BYTES: usize = 16;

/// A narrow token has a claim before its tag: a link's id, or the expiry of access to a recording.
const LINK_CLAIM: &str = "l";
const RECORDING_CLAIM: &str = "r";
const RECORDING_LIFETIME_S: i64 = 86_400;

/// The session that a token claims to be for, which tells which node can check it.
pub fn session_of_token(token: &str) -> Option<String> {
    Some(format!("{SESSION_PREFIX}{}", token.strip_prefix(TOKEN_PREFIX)?.split_once('-')?.0))
}

/// The signing keys of tokens.
#[derive(Clone)]
pub struct Tokens {
    /// Signs the tokens of links. It lives only in memory, as the links do.
    links: Hmac<Sha256>,
    /// Signs all other tokens. Every node of a fleet has the same.
    shared: Hmac<Sha256>,
}

impl Tokens {
    /// Without a `fleet_key`, no token outlasts this process.
    pub fn new(fleet_key: Option<&[u8; 32]>) -> Self {
        let links = Hmac::new(&random_bytes::<64>().into());
        let shared = fleet_key.and_then(|key| Hmac::new_from_slice(key).ok());
        Self { shared: shared.unwrap_or(links.clone()), links }
    }

    /// The token in a session's `cdp_url`.
    pub fn for_session(&self, session: &AuthorizedSession) -> String {
        self.sign(session, "")
    }

    /// The token of the link with this id.
    pub fn for_link(&self, session: &AuthorizedSession, link: &str) -> String {
        self.sign(session, &format!("_{LINK_CLAIM}{link}"))
    }

    /// A token that opens the session's recording for a day from `now`.
    pub fn for_recording(&self, session: &AuthorizedSession, now: Timestamp) -> String {
        let expiry = now.as_second() + RECORDING_LIFETIME_S;
        self.sign(session, &format!("_{RECORDING_CLAIM}{expiry}"))
    }

    /// A token names the key that it came from, and has neither more rights nor a longer life.
    fn sign(&self, session: &AuthorizedSession, claim: &str) -> String {
        let session_digits = session.id().trim_start_matches(SESSION_PREFIX);
        let key_id = session.key().id().replace('_', "-");
        let signed = format!("{session_digits}-{key_id}{claim}");
        let tag = self.signer(session.key(), claim).chain_update(&signed).finalize().into_bytes();
        format!("{TOKEN_PREFIX}{signed}_{}", hex::encode(&tag[..TAG_BYTES]))
    }

    /// The key's hash is signed too, so that replacing the administrator's key ends its tokens.
    fn signer(&self, key: &Key, claim: &str) -> Hmac<Sha256> {
        let is_link = claim.trim_start_matches('_').starts_with(LINK_CLAIM);
        let signer = if is_link { &self.links } else { &self.shared };
        signer.clone().chain_update(key.hash.0)
    }

    pub(super) fn verify(
        &self,
        token: &str,
        key_by_id: impl FnOnce(&str) -> Option<Arc<Key>>,
    ) -> Option<Caller> {
        let (signed, tag) = token.strip_prefix(TOKEN_PREFIX)?.rsplit_once('_')?;
        let tag: [u8; TAG_BYTES] = hex::FromHex::from_hex(tag).ok()?;
        let (ids, claim) = signed.split_once('_').unwrap_or((signed, ""));
        let (session_digits, key_id) = ids.split_once('-')?;
        let key = key_by_id(&key_id.replace('-', "_"))?;
        self.signer(&key, claim).chain_update(signed).verify_truncated_left(&tag).ok()?;
        let session = format!("{SESSION_PREFIX}{session_digits}");
        let reach = match claim.split_at_checked(1) {
            None => Reach::Session(session),
            Some((LINK_CLAIM, link)) => Reach::Link { session, link: link.into() },
            Some((RECORDING_CLAIM, expiry))
                if Timestamp::now().as_second() < expiry.parse().ok()? =>
            {
                Reach::Recording(session)
            }
            Some(_) => return None,
        };
        Some(Caller { key, reach })
    }
}

#[cfg(test)]
mod tests {
    use glovebox_api::Error;

    use super::*;
    use crate::access::keys::describe_admin;
    use crate::access::{KeyHash, Tenants};
    use crate::audit::Audit;

    /// A server whose administrator has the key `secret`.
    struct Server {
        tokens: Tokens,
        key: Arc<Key>,
    }

    impl Server {
        fn new(secret: &str, fleet_key: Option<&[u8; 32]>) -> Self {
            let tenant = Tenants::default().get("tenant");
            let key =
                Key::new(describe_admin(), KeyHash::of(secret), tenant, &Audit::disconnected());
            Self { tokens: Tokens::new(fleet_key), key: key.into() }
        }

        fn session(&self) -> AuthorizedSession {
            Caller::with_key(Arc::clone(&self.key)).session("ses_a").unwrap()
        }

        fn verify(&self, token: &str) -> Option<Caller> {
            self.tokens.verify(token, |id| (id == self.key.id()).then(|| Arc::clone(&self.key)))
        }
    }

    #[test]
    fn a_token_opens_its_own_session_and_nothing_else() {
        let server = Server::new("key", None);
        let caller = server.verify(&server.tokens.for_session(&server.session())).unwrap();
        assert!(caller.session("ses_a").is_ok());
        assert!(matches!(caller.session("ses_b"), Err(Error::Forbidden)));
        assert!(matches!(caller.key_holder(), Err(Error::Forbidden)));
        assert!(Caller::with_key(server.key).key_holder().is_ok());
    }

    #[test]
    fn a_narrow_token_opens_one_thing_and_cannot_be_widened() {
        let server = Server::new("key", None);
        let link = server.tokens.for_link(&server.session(), "main");
        let recording = server.tokens.for_recording(&server.session(), Timestamp::now());
        let opens = |token: &str, id| {
            let caller = server.verify(token).unwrap();
            assert!(caller.key_holder().is_err() && caller.own_session().is_none());
            [caller.session(id).is_ok(), caller.link(id).is_ok(), caller.recording(id).is_ok()]
        };
        assert_eq!(opens(&link, "ses_a"), [false, true, false]);
        assert_eq!(opens(&recording, "ses_a"), [false, false, true]);
        assert_eq!([opens(&link, "ses_b"), opens(&recording, "ses_b")], [[false; 3]; 2]);
        assert!(server.verify(&link.replace("_lmain", "")).is_none());
        let expired = server.tokens.for_recording(&server.session(), Timestamp::UNIX_EPOCH);
        assert!(server.verify(&expired).is_none());
    }

    #[test]
    fn another_node_takes_a_sessions_token_but_no_link_and_none_of_a_replaced_key() {
        let node = |secret| Server::new(secret, Some(&[7; 32]));
        let owner = node("key");
        let token = owner.tokens.for_session(&owner.session());
        assert!(node("key").verify(&token).is_some());
        assert!(node("key").verify(&owner.tokens.for_link(&owner.session(), "main")).is_none());
        assert!(node("new key").verify(&token).is_none());
    }

    #[test]
    fn altered_tokens_are_refused() {
        let server = Server::new("key", None);
        let token = server.tokens.for_session(&server.session());
        let other_servers = Tokens::new(None).for_session(&server.session());
        let moved = token.replace("_a-", "_b-");
        for bad in ["", &token[..token.len() - 2], &moved, &other_servers] {
            assert!(server.verify(bad).is_none(), "{bad}");
        }
    }
}
