//! Compares a request's path with a rule's, in each of the ways that servers read paths.

use percent_encoding::percent_decode_str;

use super::Match;

const NOT_NORMAL: &str = "its path has a part that servers normalise in different ways";
const ALMOST: &str = "its path differs from a rule's only in case, escapes or a final slash";

/// A request's path.
pub struct Path {
    /// The path as a pattern with no star would have it, unless a server may take another path instead.
    literal: Option<String>,
    /// The path without its escapes.
    decoded: String,
    /// The spelling that the most lenient server would take for the same path.
    lenient: String,
    /// Why a server could take the request for one of any other path.
    doubt: Option<&'static str>,
    /// Whether a character is escaped without need, which only some routers undo.
    has_needless_escape: bool,
}

impl Path {
    pub fn parse(sent: &str) -> Self {
        let decoded = decode(sent);
        let is_unreserved = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
        Self {
            literal: Some(as_pattern(sent)),
            doubt: (!is_normal(sent, &decoded)).then_some(NOT_NORMAL),
            has_needless_escape: escaped_bytes(sent).flatten().any(is_unreserved),
            lenient: lenient(&decoded),
            decoded,
        }
    }

    /// Marks the path as one that a server may replace with any other.
    pub fn doubted(self, why: &'static str) -> Self {
        Self { literal: None, doubt: Some(why), ..self }
    }

    pub fn matches(&self, pattern: &str) -> Match {
        // However a server reads this path, it is the very one that the rule names.
        if self.literal.as_deref() == Some(pattern) {
            return Match::Yes;
        }
        if let Some(why) = self.doubt {
            return Match::Maybe(why);
        }
        if !is_normal(pattern, &decode(pattern)) {
            let is_near = lenient(&decode(pattern)) == self.lenient;
            return if is_near { Match::Maybe(NOT_NORMAL) } else { Match::No };
        }
        // The pattern is split first, so that `%2A` stays a literal star.
        let exact: Vec<_> = pattern.split('*').map(decode).collect();
        if !self.has_needless_escape && glob(&exact, &self.decoded) {
            return Match::Yes;
        }
        let folded: Vec<_> = exact.iter().map(|part| part.to_lowercase()).collect();
        let with_slash = format!("{}/", self.lenient);
        match glob(&folded, &self.lenient) || glob(&folded, &with_slash) {
            true => Match::Maybe(ALMOST),
            false => Match::No,
        }
    }
}

/// Checks a rule's path.
pub fn check(pattern: &str) -> Result<(), &'static str> {
    if !pattern.starts_with('/') {
        return Err("begin it with /");
    }
    if pattern.contains(['?', '#']) {
        return Err("leave the query out, and use the rule's `query`");
    }
    if pattern.split('/').any(|segment| segment.matches('*').count() > 1) {
        return Err("use at most one * between two slashes");
    }
    let decoded = decode(pattern);
    if decoded.split('/').any(is_dots) {
        return Err("leave dot segments out");
    }
    if pattern.contains('*') && !is_normal(pattern, &decoded) {
        return Err("servers differ over ;, // and escaped slashes, so a path with those has no *");
    }
    Ok(())
}

/// Returns the pattern that names exactly this path.
pub fn as_pattern(sent: &str) -> String {
    sent.replace('*', "%2A")
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Yields the byte of each escape, or `None` for a percent sign that begins none.
fn escaped_bytes(text: &str) -> impl Iterator<Item = Option<u8>> {
    text.split('%').skip(1).map(|rest| {
        let digits =
            rest.get(..2).filter(|two| two.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        u8::from_str_radix(digits, 16).ok()
    })
}

/// Returns whether all servers split the path into the same segments.
fn is_normal(sent: &str, decoded: &str) -> bool {
    let is_special = |c: char| c.is_control() || matches!(c, '\\' | ';' | '?' | '#' | '\u{fffd}');
    sent.starts_with('/')
        && escaped_bytes(sent).all(|byte| byte.is_some_and(|byte| byte != b'/'))
        // A second decoding would find these.
        && escaped_bytes(decoded).all(|byte| byte.is_none())
        && !decoded.contains(is_special)
        && !decoded.contains("//")
        && !decoded.split('/').any(is_dots)
}

fn is_dots(segment: &str) -> bool {
    !segment.is_empty() && segment.chars().all(|c| c == '.' || c.is_whitespace())
}

fn lenient(decoded: &str) -> String {
    let segments = decoded.split(['/', '\\']).filter_map(|segment| segment.split(';').next());
    let path: String =
        segments.filter(|name| !name.is_empty()).flat_map(|name| ["/", name]).collect();
    path.trim_end_matches(['.', ' ']).to_lowercase()
}

/// Matches `text` with literal parts that have a star between each two. A segment has at most one
/// star, so no backtracking is needed.
fn glob(parts: &[String], text: &str) -> bool {
    let Some((first, later)) = parts.split_first() else { return false };
    let Some(mut rest) = text.strip_prefix(first.as_str()) else { return false };
    for (index, part) in later.iter().enumerate() {
        if part.is_empty() && index + 1 == later.len() {
            return true;
        }
        let segment_end = rest.find('/').unwrap_or(rest.len());
        let suffix_length = part.find('/').unwrap_or(part.len());
        let after_star = segment_end.checked_sub(suffix_length).and_then(|at| rest.get(at..));
        let Some(after_part) = after_star.and_then(|rest| rest.strip_prefix(part.as_str())) else {
            return false;
        };
        rest = after_part;
    }
    rest.is_empty()
}
