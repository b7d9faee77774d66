//! Reads and rewrites the two ends of a browser's message, without parsing what lies between.
//!
//! Chromium writes `id` or `method` first and `sessionId` last, with no spaces. A guest that does
//! otherwise confuses only its own clients.

use bytes::{Buf, Bytes, BytesMut};
use glovebox_api::ids::random_bytes;
use serde::{Deserialize, Serialize};

const SESSION_KEY: &[u8] = b",\"sessionId\":\"";
const SUFFIX_LENGTH: usize = SESSION_KEY.len() + 32 + 2;

/// The id of a CDP session or of a target: 32 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct CdpId([u8; 32]);

impl TryFrom<String> for CdpId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(text.as_bytes()).ok_or("a CDP id has 32 hexadecimal digits")
    }
}

impl From<CdpId> for String {
    fn from(id: CdpId) -> Self {
        id.as_str().into()
    }
}

impl CdpId {
    pub fn parse(text: &[u8]) -> Option<Self> {
        text.iter().all(u8::is_ascii_hexdigit).then_some(Self(text.try_into().ok()?))
    }

    /// Returns an id that looks like one of Chromium's.
    pub fn random() -> Self {
        Self(random_bytes().map(|byte| b"0123456789ABCDEF"[usize::from(byte % 16)]))
    }

    /// Returns the token that first follows `key` in `message`.
    pub fn after(key: &str, message: &[u8]) -> Option<Self> {
        let start = memchr::memmem::find(message, key.as_bytes())? + key.len();
        Self::parse(message.get(start..start + 32)?)
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }
}

/// The kind of a message from the browser.
#[derive(Debug, PartialEq)]
pub enum Head<'a> {
    Reply(i32),
    Event(&'a [u8]),
    /// An error about a command that Chromium could not read an id from.
    StrayError,
}

pub fn head(message: &[u8]) -> Option<Head<'_>> {
    let start = &message[..message.len().min(128)];
    if let Some(rest) = start.strip_prefix(b"{\"id\":") {
        let digits = &rest[..memchr::memchr(b',', rest)?];
        Some(Head::Reply(str::from_utf8(digits).ok()?.parse().ok()?))
    } else if let Some(rest) = start.strip_prefix(b"{\"method\":\"") {
        Some(Head::Event(&rest[..memchr::memchr(b'"', rest)?]))
    } else {
        start.starts_with(b"{\"error\":").then_some(Head::StrayError)
    }
}

/// Returns the session that a message belongs to; `None` for the pipe's own.
pub fn session(message: &[u8]) -> Option<CdpId> {
    let suffix = &message[message.len().checked_sub(SUFFIX_LENGTH)?..];
    CdpId::parse(suffix.strip_prefix(SESSION_KEY)?.strip_suffix(b"\"}")?)
}

/// Removes the `sessionId` of a message that has one.
pub fn strip_session(message: &mut BytesMut) {
    if session(message).is_some() {
        message.truncate(message.len() - SUFFIX_LENGTH);
        message.extend_from_slice(b"}");
    }
}

/// Replaces the `sessionId` of a message that has one.
pub fn set_session(message: &mut [u8], id: CdpId) {
    if session(message).is_some() {
        let start = message.len() - SUFFIX_LENGTH + SESSION_KEY.len();
        message[start..start + id.0.len()].copy_from_slice(&id.0);
    }
}

/// Gives a reply the id that its client chose. The relay's ids have ten digits, so the new one
/// nearly always fits in place.
pub fn with_id(mut reply: BytesMut, id: i32) -> Bytes {
    let new = format!("{{\"id\":{id}");
    let old = memchr::memchr(b',', &reply).unwrap_or(0);
    let Some(spare) = old.checked_sub(new.len()) else {
        return [new.as_bytes(), &reply[old..]].concat().into();
    };
    reply.advance(spare);
    reply[..new.len()].copy_from_slice(new.as_bytes());
    reply.freeze()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    const SESSION: &str = "0123456789ABCDEF0123456789ABCDEF";

    #[test]
    fn a_nested_session_id_is_not_the_messages_own() {
        let message = format!(r#"{{"method":"M","params":{{"a":1,"sessionId":"{SESSION}"}}}}"#);
        assert_eq!(session(message.as_bytes()), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn rewriting_changes_the_envelope_and_nothing_else(id: i32, text: String) {
            let result = json!({"value": text, "sessionId": SESSION});
            let reply = format!(r#"{{"id":1000000000,"result":{result},"sessionId":"{SESSION}"}}"#);
            let mut reply = BytesMut::from(reply.as_str());
            prop_assert_eq!(head(&reply), Some(Head::Reply(1_000_000_000)));
            strip_session(&mut reply);
            let rewritten: Value = serde_json::from_slice(&with_id(reply, id)).unwrap();
            prop_assert_eq!(rewritten, json!({"id": id, "result": result}));
        }

        #[test]
        fn no_bytes_cause_a_panic(start in r#"(\{"id":|\{"method":"|)"#, rest: Vec<u8>) {
            let mut message = BytesMut::from(&[start.as_bytes(), &rest].concat()[..]);
            let is_reply = matches!(head(&message), Some(Head::Reply(_)));
            strip_session(&mut message);
            let message = with_id(message, 7);
            prop_assert!(!is_reply || head(&message) == Some(Head::Reply(7)));
        }
    }
}
