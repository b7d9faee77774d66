//! Makes ids and keys, and recognises them.

use std::fmt;

/// The prefix of a session's id.
pub const SESSION_PREFIX: &str = "ses_";

/// The prefix of a checkpoint's id.
pub const CHECKPOINT_PREFIX: &str = "chk_";

/// The start of the id of every extension that a tenant has uploaded.
pub const EXTENSION_PREFIX: &str = "ext_";

/// In a fleet, the id of a session, a run or a kernel ends with a tag of this many digits, which
/// names its node.
pub const NODE_TAG_DIGITS: usize = 8;

const ID_BYTES: usize = 10;

/// Returns a random id that is safe as the name of a folder.
pub fn new_id(prefix: &str) -> String {
    format!("{prefix}{}", hex::encode(random_bytes::<ID_BYTES>()))
}

/// Returns a random id for a link to the viewer.
pub fn new_link_id() -> String {
    hex::encode(random_bytes::<8>())
}

/// Returns an API key of 192 random bits.
pub fn new_key() -> String {
    format!("gbk_{}", hex::encode(random_bytes::<24>()))
}

/// Whether `text` has the form of a session's id.
pub fn is_session_id(text: &str) -> bool {
    let digits = text.strip_prefix(SESSION_PREFIX);
    let lengths = [2 * ID_BYTES, 2 * ID_BYTES + NODE_TAG_DIGITS];
    digits.is_some_and(|digits| lengths.contains(&digits.len()) && hex::decode(digits).is_ok())
}

/// Returns bytes from the operating system's random source.
pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system has random bytes");
    bytes
}

/// Names one request in its answer, in the log and in the events that it causes.
#[derive(Clone, Debug)]
pub struct RequestId(String);

impl RequestId {
    /// Makes a new id.
    pub fn random() -> Self {
        Self(format!("req_{}", hex::encode(random_bytes::<8>())))
    }

    /// Reads an id that was written as text, such as one from another node.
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
