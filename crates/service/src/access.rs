//! Keys, session tokens, and the proofs of permission that only they can produce.

use std::fmt;
use std::str::FromStr;

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use crate::Error;

/// The tenant of the administrator's key.
const ADMIN_TENANT: &str = "default";

const SESSION_PREFIX: &str = "ses_";
const TOKEN_PREFIX: &str = "gbt_";
const TAG_BYTES: usize = 16;

/// Makes an API key of 192 random bits.
pub fn new_key() -> String {
    format!("gbk_{}", hex::encode(random::<24>()))
}

pub(crate) fn new_session_id() -> String {
    format!("{SESSION_PREFIX}{}", hex::encode(random::<10>()))
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("Linux always has random bytes");
    bytes
}

/// Names one request in its answer, the log and the events that it causes.
#[derive(Clone, Debug)]
pub struct RequestId(String);

impl RequestId {
    /// A new one.
    pub fn random() -> Self {
        Self(format!("req_{}", hex::encode(random::<8>())))
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The SHA-256 of an API key, which is all that the server holds of it.
#[derive(Clone, Debug, PartialEq, Eq)]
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
    admin: KeyHash,
    /// Signs session tokens. It lives only in memory, as the sessions do.
    signer: Hmac<Sha256>,
}

impl Access {
    pub fn new(admin: KeyHash) -> Self {
        Self { admin, signer: Hmac::new(&random::<64>().into()) }
    }

    pub fn token(&self, session_id: &str) -> String {
        let tag = self.signer.clone().chain_update(session_id).finalize().into_bytes();
        let id = session_id.trim_start_matches(SESSION_PREFIX);
        format!("{TOKEN_PREFIX}{id}_{}", hex::encode(&tag[..TAG_BYTES]))
    }

    pub fn authenticate(&self, credential: &str) -> Result<Caller, Error> {
        // The time that comparing hashes takes says nothing about the key.
        let session = match KeyHash::of(credential) == self.admin {
            true => None,
            false => Some(self.session_of(credential).ok_or(Error::Unauthorized)?),
        };
        Ok(Caller { tenant: ADMIN_TENANT.into(), session })
    }

    fn session_of(&self, token: &str) -> Option<String> {
        let (id, tag) = token.strip_prefix(TOKEN_PREFIX)?.split_once('_')?;
        let tag: [u8; TAG_BYTES] = hex::FromHex::from_hex(tag).ok()?;
        let id = format!("{SESSION_PREFIX}{id}");
        self.signer.clone().chain_update(&id).verify_truncated_left(&tag).ok().map(|()| id)
    }
}

/// Someone with a valid key or token.
#[derive(Clone, Debug)]
pub struct Caller {
    tenant: String,
    /// The one session that a token opens; `None` for a key.
    session: Option<String>,
}

impl Caller {
    /// Permission to create and list sessions.
    pub fn key_holder(&self) -> Result<KeyHolder, Error> {
        match self.session {
            None => Ok(KeyHolder { tenant: self.tenant.clone() }),
            Some(_) => Err(Error::Forbidden),
        }
    }

    /// Permission to use the session `id`.
    pub fn session(&self, id: &str) -> Result<AuthorizedSession, Error> {
        match &self.session {
            Some(own) if own != id => Err(Error::Forbidden),
            _ => Ok(AuthorizedSession { tenant: self.tenant.clone(), id: id.into() }),
        }
    }

    /// The session that the caller's token opens, if it came with a token.
    pub fn own_session(&self) -> Option<AuthorizedSession> {
        self.session(self.session.as_deref()?).ok()
    }
}

/// Proof of an API key.
#[derive(Clone, Debug)]
pub struct KeyHolder {
    pub(crate) tenant: String,
}

impl KeyHolder {
    /// Permission to use the session `id`.
    pub fn session(&self, id: &str) -> AuthorizedSession {
        AuthorizedSession { tenant: self.tenant.clone(), id: id.into() }
    }
}

/// Proof that the caller may use a session, if its tenant has one of that id.
#[derive(Clone, Debug)]
pub struct AuthorizedSession {
    pub(crate) tenant: String,
    pub(crate) id: String,
}

impl AuthorizedSession {
    /// The session's id.
    pub fn id(&self) -> &str {
        &self.id
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_opens_its_own_session_and_nothing_else() {
        let access = Access::new(KeyHash::of("key"));
        let caller = access.authenticate(&access.token("ses_a")).unwrap();
        assert!(caller.session("ses_a").is_ok());
        assert!(matches!(caller.session("ses_b"), Err(Error::Forbidden)));
        assert!(matches!(caller.key_holder(), Err(Error::Forbidden)));
        assert!(access.authenticate("key").unwrap().key_holder().is_ok());
    }

    #[test]
    fn altered_credentials_are_refused() {
        let access = Access::new(KeyHash::of("key"));
        let token = access.token("ses_a");
        let other_servers = Access::new(KeyHash::of("key")).token("ses_a");
        let (moved, hash) = (token.replace("_a_", "_b_"), KeyHash::of("key").to_string());
        for bad in ["", "Key", &token[..token.len() - 2], &moved, &other_servers, &hash] {
            assert!(matches!(access.authenticate(bad), Err(Error::Unauthorized)), "{bad}");
        }
    }
}
