//! Keys, session tokens, and the proofs of permission that only they can produce.

mod keys;
mod proofs;
mod tenants;

use std::fmt;
use std::str::FromStr;

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

pub(crate) use self::keys::{Key, Keys};
pub(crate) use self::proofs::Footing;
use self::proofs::Reach;
pub use self::proofs::{
    AuthorizedSession, Caller, Credential, KeyHolder, LinkHolder, RecordingPass,
};
pub(crate) use self::tenants::{Crossing, Share, Tenant, Tenants};
use crate::Error;
use crate::ids::{SESSION_PREFIX, random};

const TOKEN_PREFIX: &str = "gbt_";
const TAG_BYTES: usize = 16;

/// What a narrower token opens stands before its tag: a link's id, or a recording until some time.
const LINK_CLAIM: &str = "l";
const RECORDING_CLAIM: &str = "r";
const RECORDING_LIFETIME_S: i64 = 86_400;

/// The session that a token claims to be for, which tells which node can check it.
pub fn session_of_token(token: &str) -> Option<String> {
    Some(format!("{SESSION_PREFIX}{}", token.strip_prefix(TOKEN_PREFIX)?.split_once('-')?.0))
}

/// Makes an API key of 192 random bits.
pub fn new_key() -> String {
    format!("gbk_{}", hex::encode(random::<24>()))
}

/// The SHA-256 of an API key, which is all that the server holds of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KeyHash([u8; 32]);

impl KeyHash {
    /// Hashes `key`.
    pub fn of(key: &str) -> Self {
        Self(Sha256::digest(key).into())
    }
}

impl fmt::Display for KeyHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for KeyHash {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

/// Checks credentials.
pub(crate) struct Access {
    pub keys: Keys,
    /// Signs the tokens of links. It lives only in memory, as the links do.
    own: Hmac<Sha256>,
    /// Signs all others. Every node of a fleet has the same.
    common: Hmac<Sha256>,
}

impl Access {
    pub fn new(keys: Keys, common: Option<&[u8; 32]>) -> Self {
        let own = Hmac::new(&random::<64>().into());
        let common = common.and_then(|key| Hmac::new_from_slice(key).ok()).unwrap_or(own.clone());
        Self { keys, own, common }
    }

    /// A token lasts no longer than its key's value, which the administrator's id outlives.
    fn signer(&self, key: &Key, claim: &str) -> Hmac<Sha256> {
        let is_link = claim.trim_start_matches('_').starts_with(LINK_CLAIM);
        (if is_link { &self.own } else { &self.common }).clone().chain_update(key.hash.0)
    }

    pub fn token(&self, session: &AuthorizedSession) -> String {
        self.sign(session, "")
    }

    pub fn link_token(&self, session: &AuthorizedSession, link: &str) -> String {
        self.sign(session, &format!("_{LINK_CLAIM}{link}"))
    }

    pub fn recording_token(&self, session: &AuthorizedSession, now: Timestamp) -> String {
        let expiry = now.as_second() + RECORDING_LIFETIME_S;
        self.sign(session, &format!("_{RECORDING_CLAIM}{expiry}"))
    }

    /// A token names the key that it came from, and has neither more rights nor a longer life.
    fn sign(&self, AuthorizedSession { key, id, .. }: &AuthorizedSession, claim: &str) -> String {
        let (id, key_id) = (id.trim_start_matches(SESSION_PREFIX), key.id().replace('_', "-"));
        let signed = format!("{id}-{key_id}{claim}");
        let tag = self.signer(key, claim).chain_update(&signed).finalize().into_bytes();
        format!("{TOKEN_PREFIX}{signed}_{}", hex::encode(&tag[..TAG_BYTES]))
    }

    /// Says whose a credential is, even if it no longer stands.
    pub fn identify(&self, credential: &str) -> Result<Caller, Error> {
        // The time that looking up a hash takes says nothing about the key.
        let by_key = self.keys.by_hash(&KeyHash::of(credential));
        let by_key = by_key.map(|key| Caller { key, reach: Reach::Everything });
        by_key.or_else(|| self.by_token(credential)).ok_or(Error::Unauthorized)
    }

    fn by_token(&self, token: &str) -> Option<Caller> {
        let (signed, tag) = token.strip_prefix(TOKEN_PREFIX)?.rsplit_once('_')?;
        let tag: [u8; TAG_BYTES] = hex::FromHex::from_hex(tag).ok()?;
        let (ids, claim) = signed.split_once('_').unwrap_or((signed, ""));
        let (id, key) = ids.split_once('-')?;
        let key = self.keys.by_id(&key.replace('-', "_"))?;
        self.signer(&key, claim).chain_update(signed).verify_truncated_left(&tag).ok()?;
        let session = format!("{SESSION_PREFIX}{id}");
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
    use super::*;

    fn access() -> (Access, AuthorizedSession) {
        let access = Access::new(Keys::new(KeyHash::of("key"), Tenant::unknown("t")), None);
        let session = access.identify("key").unwrap().session("ses_a").unwrap();
        (access, session)
    }

    #[test]
    fn a_token_opens_its_own_session_and_nothing_else() {
        let (access, session) = access();
        let caller = access.identify(&access.token(&session)).unwrap();
        assert!(caller.session("ses_a").is_ok());
        assert!(matches!(caller.session("ses_b"), Err(Error::Forbidden)));
        assert!(matches!(caller.key_holder(), Err(Error::Forbidden)));
        assert!(access.identify("key").unwrap().key_holder().is_ok());
    }

    #[test]
    fn a_narrow_token_opens_one_thing_and_cannot_be_widened() {
        let (access, session) = access();
        let link = access.link_token(&session, "main");
        let recording = access.recording_token(&session, Timestamp::now());
        let opens = |token: &str, id| {
            let caller = access.identify(token).unwrap();
            assert!(caller.key_holder().is_err() && caller.own_session().is_none());
            [caller.session(id).is_ok(), caller.link(id).is_ok(), caller.recording(id).is_ok()]
        };
        assert_eq!(opens(&link, "ses_a"), [false, true, false]);
        assert_eq!(opens(&recording, "ses_a"), [false, false, true]);
        assert_eq!([opens(&link, "ses_b"), opens(&recording, "ses_b")], [[false; 3]; 2]);
        assert!(access.identify(&link.replace("_lmain", "")).is_err());
        assert!(access.identify(&access.recording_token(&session, Timestamp::UNIX_EPOCH)).is_err());
    }

    #[test]
    fn another_node_takes_a_sessions_token_but_no_link_and_none_of_a_replaced_key() {
        let node =
            |key| Access::new(Keys::new(KeyHash::of(key), Tenant::unknown("t")), Some(&[7; 32]));
        let (owner, session) = (node("key"), access().1);
        assert!(node("key").identify(&owner.token(&session)).is_ok());
        assert!(node("key").identify(&owner.link_token(&session, "main")).is_err());
        assert!(node("new key").identify(&owner.token(&session)).is_err());
    }

    #[test]
    fn altered_credentials_are_refused() {
        let (access, session) = access();
        let token = access.token(&session);
        let other_servers = self::access().0.token(&session);
        let (moved, hash) = (token.replace("_a-", "_b-"), KeyHash::of("key").to_string());
        for bad in ["", "Key", &token[..token.len() - 2], &moved, &other_servers, &hash] {
            assert!(matches!(access.identify(bad), Err(Error::Unauthorized)), "{bad}");
        }
    }
}
