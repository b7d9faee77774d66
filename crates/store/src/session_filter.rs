//! Turns a filter of sessions into a statement.

use crate::sql::{Dialect, Sql, sql};

/// Which sessions to list. A field that is `None` or empty matches every session.
#[derive(Clone, Debug, Default)]
pub struct SessionFilter {
    /// Whether the session has ended.
    pub has_ended: Option<bool>,
    /// Whether the session is paused.
    pub is_paused: Option<bool>,
    /// The code of the reason that the session ended.
    pub end_reason: Option<String>,
    /// The earliest time of creation.
    pub since: Option<i64>,
    /// The time that the session was created before.
    pub until: Option<i64>,
    /// Words that must all be in the session's id or metadata, in either case.
    pub words: Vec<String>,
}

impl SessionFilter {
    /// Whether the database may have to look at many more sessions than it returns.
    pub(crate) fn is_search(&self) -> bool {
        !self.words.is_empty() || self.end_reason.is_some() || self.since.or(self.until).is_some()
    }

    /// The pattern of each word, for [`select`](Self::select).
    pub(crate) fn patterns(&self, dialect: Dialect) -> Vec<Pattern> {
        self.words.iter().map(|word| Pattern::new(word, dialect)).collect()
    }

    /// Selects the tenant's sessions that match, without an order.
    pub(crate) fn select<'a>(&'a self, tenant: &'a str, patterns: &'a [Pattern]) -> Sql<'a> {
        let mut select = sql!("sessions");
        select.push_value("WHERE tenant = ", tenant);
        match self.has_ended {
            Some(true) => select.push(" AND ended_at IS NOT NULL"),
            Some(false) => select.push(" AND ended_at IS NULL"),
            None => {}
        }
        if let Some(is_paused) = self.is_paused {
            select.push_value(" AND is_paused = ", is_paused);
        }
        if let Some(reason) = &self.end_reason {
            select.push_value(" AND end_reason = ", reason);
        }
        if let Some(since) = self.since {
            select.push_value(" AND created_at >= ", since);
        }
        if let Some(until) = self.until {
            select.push_value(" AND created_at < ", until);
        }
        for Pattern { operator, text } in patterns {
            select.push_value(&format!(" AND search_text {operator} "), text);
        }
        select
    }
}

/// Finds one word anywhere in the column `search_text`. No character of the word is a wildcard.
///
/// That column has only its ASCII letters in lower case, which is all that both databases can do in
/// every locale. The pattern therefore lists both cases of any other letter.
pub(crate) struct Pattern {
    operator: &'static str,
    text: String,
}

impl Pattern {
    fn new(word: &str, dialect: Dialect) -> Self {
        let word = word.to_ascii_lowercase();
        match dialect {
            Dialect::Sqlite => Self { operator: "GLOB", text: glob(&word) },
            // LIKE is several times quicker than a regular expression.
            Dialect::Postgres if word.is_ascii() => Self { operator: "LIKE", text: like(&word) },
            Dialect::Postgres => Self { operator: "~", text: regular_expression(&word) },
        }
    }
}

fn glob(word: &str) -> String {
    let part = |character: char| match character {
        '*' | '?' | '[' => format!("[{character}]"),
        _ if character.is_ascii() => character.into(),
        _ => format!("[{}]", cases_of(character).concat()),
    };
    format!("*{}*", word.chars().map(part).collect::<String>())
}

fn like(word: &str) -> String {
    format!("%{}%", word.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_"))
}

fn regular_expression(word: &str) -> String {
    let part = |character: char| match character {
        _ if character.is_ascii_punctuation() => format!(r"\{character}"),
        _ if character.is_ascii() => character.into(),
        _ => format!("(?:{})", cases_of(character).join("|")),
    };
    word.chars().map(part).collect()
}

/// A character, and those of its cases that are one character too.
fn cases_of(character: char) -> Vec<String> {
    let cases = [
        character.to_string(),
        character.to_lowercase().to_string(),
        character.to_uppercase().to_string(),
    ];
    cases.into_iter().filter(|case| case.chars().count() == 1).collect()
}
