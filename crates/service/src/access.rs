//! Keys, session tokens, and the proofs of permission that only they can produce.

use std::fmt;
use std::str::FromStr;

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::Error;

/// The tenant of the administrator's key.
const ADMIN_TENANT: &str = "default";

const SESSION_PREFIX: &str = "ses_";
const TOKEN_PREFIX: &str = "gbt_";
const TAG_BYTES: usize = 16;

/// What a narrower token opens stands before its tag: a link's id, or a recording until some time.
const LINK_CLAIM: &str = "l";
const RECORDING_CLAIM: &str = "r";
const RECORDING_LIFETIME_S: i64 = 86_400;

/// Makes an API key of 192 random bits.
pub fn new_key() -> String {
    format!("gbk_{}", hex::encode(random::<24>()))
}

pub(crate) fn new_session_id() -> String {
    new_id(SESSION_PREFIX)
}

/// An id for a session, a run or a kernel, which is safe as a folder's name.
pub(crate) fn new_id(prefix: &str) -> String {
    format!("{prefix}{}", hex::encode(random::<10>()))
}

pub(crate) fn new_link_id() -> String {
    hex::encode(random::<8>())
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
        self.sign(session_id, "")
    }

    pub fn link_token(&self, session_id: &str, link: &str) -> String {
        self.sign(session_id, &format!("_{LINK_CLAIM}{link}"))
    }

    pub fn recording_token(&self, session_id: &str, now: Timestamp) -> String {
        let expiry = now.as_second() + RECORDING_LIFETIME_S;
        self.sign(session_id, &format!("_{RECORDING_CLAIM}{expiry}"))
    }

    fn sign(&self, session_id: &str, claim: &str) -> String {
        let signed = format!("{}{claim}", session_id.trim_start_matches(SESSION_PREFIX));
        let tag = self.signer.clone().chain_update(&signed).finalize().into_bytes();
        format!("{TOKEN_PREFIX}{signed}_{}", hex::encode(&tag[..TAG_BYTES]))
    }

    pub fn authenticate(&self, credential: &str) -> Result<Caller, Error> {
        // The time that comparing hashes takes says nothing about the key.
        let scope = match KeyHash::of(credential) == self.admin {
            true => Scope::Everything,
            false => self.scope_of(credential).ok_or(Error::Unauthorized)?,
        };
        Ok(Caller { tenant: ADMIN_TENANT.into(), scope })
    }

    fn scope_of(&self, token: &str) -> Option<Scope> {
        let (signed, tag) = token.strip_prefix(TOKEN_PREFIX)?.rsplit_once('_')?;
        let tag: [u8; TAG_BYTES] = hex::FromHex::from_hex(tag).ok()?;
        self.signer.clone().chain_update(signed).verify_truncated_left(&tag).ok()?;
        let (id, claim) = signed.split_once('_').unwrap_or((signed, ""));
        let session = format!("{SESSION_PREFIX}{id}");
        match claim.split_at_checked(1) {
            None => Some(Scope::Session(session)),
            Some((LINK_CLAIM, link)) => Some(Scope::Link { session, link: link.into() }),
            Some((RECORDING_CLAIM, expiry)) => (Timestamp::now().as_second()
                < expiry.parse().ok()?)
            .then_some(Scope::Recording(session)),
            Some(_) => None,
        }
    }
}

/// What a credential opens.
#[derive(Clone, Debug)]
enum Scope {
    Everything,
    Session(String),
    Link { session: String, link: String },
    Recording(String),
}

/// Someone with a valid key or token.
#[derive(Clone, Debug)]
pub struct Caller {
    tenant: String,
    scope: Scope,
}

impl Caller {
    /// Permission to create and list sessions.
    pub fn key_holder(&self) -> Result<KeyHolder, Error> {
        match self.scope {
            Scope::Everything => Ok(KeyHolder { tenant: self.tenant.clone() }),
            _ => Err(Error::Forbidden),
        }
    }

    /// Permission to use the session `id`.
    pub fn session(&self, id: &str) -> Result<AuthorizedSession, Error> {
        match &self.scope {
            Scope::Everything => Ok(self.proof(id)),
            Scope::Session(own) if own == id => Ok(self.proof(id)),
            _ => Err(Error::Forbidden),
        }
    }

    /// Refuses a token that opens only a viewer or a recording.
    pub fn client(self) -> Result<Self, Error> {
        match self.scope {
            Scope::Everything | Scope::Session(_) => Ok(self),
            _ => Err(Error::Forbidden),
        }
    }

    /// Permission to open the viewer of the session `id`, for as long as the link stands.
    pub fn link(&self, id: &str) -> Result<LinkHolder, Error> {
        match &self.scope {
            Scope::Link { session, link } if session == id => {
                Ok(LinkHolder { session: self.proof(id), link: link.clone() })
            }
            _ => Err(Error::NoControl("the viewer takes the token of one of this session's links")),
        }
    }

    /// Permission to read the recording of the session `id`.
    pub fn recording(&self, id: &str) -> Result<RecordingPass, Error> {
        match &self.scope {
            Scope::Recording(own) if own == id => Ok(RecordingPass(self.proof(id))),
            _ => self.session(id).map(RecordingPass),
        }
    }

    /// The session that the caller's token opens, if it came with a token.
    pub fn own_session(&self) -> Option<AuthorizedSession> {
        let Scope::Session(id) = &self.scope else { return None };
        Some(self.proof(id))
    }

    fn proof(&self, id: &str) -> AuthorizedSession {
        AuthorizedSession { tenant: self.tenant.clone(), id: id.into() }
    }
}

/// Proof that the caller was given a link to a session's viewer.
#[derive(Clone, Debug)]
pub struct LinkHolder {
    pub(crate) session: AuthorizedSession,
    pub(crate) link: String,
}

/// Proof that the caller may read a session's recording.
#[derive(Clone, Debug)]
pub struct RecordingPass(pub(crate) AuthorizedSession);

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
    fn a_narrow_token_opens_one_thing_and_cannot_be_widened() {
        let access = Access::new(KeyHash::of("key"));
        let link = access.link_token("ses_a", "main");
        let recording = access.recording_token("ses_a", Timestamp::now());
        let opens = |token: &str, id| {
            let caller = access.authenticate(token).unwrap();
            assert!(caller.key_holder().is_err() && caller.own_session().is_none());
            [caller.session(id).is_ok(), caller.link(id).is_ok(), caller.recording(id).is_ok()]
        };
        assert_eq!(opens(&link, "ses_a"), [false, true, false]);
        assert_eq!(opens(&recording, "ses_a"), [false, false, true]);
        assert_eq!([opens(&link, "ses_b"), opens(&recording, "ses_b")], [[false; 3]; 2]);
        assert!(access.authenticate(&link.replace("_lmain", "")).is_err());
        assert!(
            access.authenticate(&access.recording_token("ses_a", Timestamp::UNIX_EPOCH)).is_err()
        );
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
