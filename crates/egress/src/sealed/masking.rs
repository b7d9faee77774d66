//! Decides which sealed values are masked where their host repeats them, and builds the scrubbers.

use std::sync::Arc;

use glovebox_policy::secrets::Scrubber;
use percent_encoding::percent_decode;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use zeroize::Zeroizing;

use crate::error::ProxyError;

/// A shorter value is too weak for a login, and may turn up in a page by chance.
const MIN_CREDENTIAL_BYTES: usize = 12;

/// A longer run of letters or of digits is no word or number.
const MAX_WORD_BYTES: usize = 15;

/// Pages and redirects must repeat these tokens against forgery, which are no login by themselves.
const FORGERY_TOKEN_NAMES: [&str; 4] = ["csrf", "xsrf", "state", "nonce"];

/// Each host of a page has cookies of its own, and so a scrubber of its own.
const MAX_SCRUBBERS: usize = 4;

/// Values, each in the spelling that a cookie has.
pub type Values = Vec<Zeroizing<Vec<u8>>>;

/// The scrubbers that a sandbox has needed last. Building one takes longer than a request.
#[derive(Default)]
pub struct Scrubbers(Mutex<Vec<(Values, Arc<Scrubber>)>>);

impl Scrubbers {
    /// Returns a scrubber for `values`, unless there are none.
    pub async fn get(&self, values: Values) -> Result<Option<Arc<Scrubber>>, ProxyError> {
        if values.is_empty() {
            return Ok(None);
        }
        // The lock is held while one is built, so that a sandbox keeps at most one processor busy.
        let mut known = self.0.lock().await;
        if let Some((_, scrubber)) = known.iter().find(|(same, _)| *same == values) {
            return Ok(Some(Arc::clone(scrubber)));
        }
        let texts: Vec<_> = values.iter().flat_map(|value| texts_of(value)).collect();
        let built = spawn_blocking(move || Scrubber::blanking(&texts)).await.ok().flatten();
        let unmasked = || ProxyError::Failed("the sealed cookies could not be masked".into());
        let scrubber = Arc::new(built.ok_or_else(unmasked)?);
        known.insert(0, (values, Arc::clone(&scrubber)));
        known.truncate(MAX_SCRUBBERS);
        Ok(Some(scrubber))
    }
}

/// Returns whether a cookie could be a login. Masking any other value would only damage pages.
pub fn is_credential(name: &str, value: &[u8]) -> bool {
    let name = name.to_ascii_lowercase();
    let text = decoded(value);
    text.len() >= MIN_CREDENTIAL_BYTES
        && !FORGERY_TOKEN_NAMES.iter().any(|word| name.contains(word))
        && !is_address(&text)
        && !text.split(|c: char| !c.is_ascii_alphanumeric()).all(is_word_or_number)
}

/// Returns the value as it is sent, and as a framework gives it to a page.
fn texts_of(value: &[u8]) -> Vec<Zeroizing<String>> {
    let sent = Zeroizing::new(String::from_utf8_lossy(value).trim_matches('"').to_owned());
    let mut texts = vec![sent, decoded(value)];
    texts.dedup();
    texts
}

fn decoded(value: &[u8]) -> Zeroizing<String> {
    Zeroizing::new(percent_decode(value).decode_utf8_lossy().trim_matches('"').to_owned())
}

/// A token in base64 may begin with a slash too, but hardly with a word between two.
fn is_address(text: &str) -> bool {
    let folder = text.strip_prefix('/').and_then(|rest| rest.split_once(['/', '?']));
    let is_name = |name: &str| name.len() > 2 && name.bytes().all(|byte| byte.is_ascii_lowercase());
    ["http://", "https://"].iter().any(|scheme| text.starts_with(scheme))
        || folder.is_some_and(|(name, _)| is_name(name))
}

fn is_word_or_number(text: &str) -> bool {
    let is_word = !text.contains(|c: char| c.is_ascii_digit())
        && text.bytes().skip(1).all(|byte| byte.is_ascii_lowercase());
    text.len() <= MAX_WORD_BYTES && (is_word || text.bytes().all(|byte| byte.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_credentials_and_ordinary_text_is_not() {
        for token in [
            "k3Jd9sLq0Zx7",
            "qwertzuiopasdfghjk",
            "550e8400-e29b-41d4-a716-446655440000",
            "s%3AAbCd_EfGh.IjKl",
            "/AbC/d3fGh1jKlMn0p==",
        ] {
            assert!(is_credential("sid", token.as_bytes()), "{token}");
            assert!(!is_credential("XSRF-TOKEN", token.as_bytes()), "{token}");
        }
        for text in ["a1", "%2Forders%2F8f3a9c4d", "https://a.test/8f3a", "Europe/Amsterdam"] {
            assert!(!is_credential("last", text.as_bytes()), "{text}");
        }
    }
}
