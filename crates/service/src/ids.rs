//! Makes ids, and recognises them.

use std::fmt;

pub const SESSION_PREFIX: &str = "ses_";
const ID_BYTES: usize = 10;

/// The length of the end of an id that names its node.
pub const TAG_DIGITS: usize = 8;

/// In a fleet, the ids of sessions, runs and kernels end with their node's `tag`.
pub fn new_session_id(tag: &str) -> String {
    new_id(SESSION_PREFIX) + tag
}

pub fn is_session_id(text: &str) -> bool {
    let digits = text.strip_prefix(SESSION_PREFIX);
    let lengths = [2 * ID_BYTES, 2 * ID_BYTES + TAG_DIGITS];
    digits.is_some_and(|digits| lengths.contains(&digits.len()) && hex::decode(digits).is_ok())
}

/// An id for a session, a run or a kernel, which is safe as a folder's name.
pub fn new_id(prefix: &str) -> String {
    format!("{prefix}{}", hex::encode(random::<ID_BYTES>()))
}

pub fn new_link_id() -> String {
    hex::encode(random::<8>())
}

pub fn random<const N: usize>() -> [u8; N] {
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

    /// One that another node has made.
    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_prefix("req_")?;
        <[u8; 8] as hex::FromHex>::from_hex(digits).ok().map(|_| Self(text.into()))
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
