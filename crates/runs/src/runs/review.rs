//! Checks code before it runs.

use glovebox_api::Error;
use glovebox_policy::review::{self, Finding, Language};

/// Longer code is reviewed on a blocking thread.
const MAX_INLINE_REVIEW: usize = 2 << 10;

/// Returns the code as it would be had it been saved on Linux.
pub fn normalize(code: &str, language: Language) -> Result<String, Error> {
    match code.strip_prefix('\u{feff}').unwrap_or(code) {
        code if code.contains('\0') => {
            Err(Error::Invalid("code must not hold a NUL character".into()))
        }
        // The other two languages read either kind of line end by themselves.
        code if language == Language::Bash => Ok(code.replace("\r\n", "\n")),
        code => Ok(code.into()),
    }
}

/// Finds the code's risky calls.
pub async fn find_risks(language: Language, code: &str) -> Result<Vec<Finding>, Error> {
    if code.len() <= MAX_INLINE_REVIEW {
        return Ok(review::review(language, code));
    }
    let code = code.to_owned();
    tokio::task::spawn_blocking(move || review::review(language, &code))
        .await
        .map_err(Error::internal)
}
