//! Defines the methods that rules name.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Some frameworks take a request's method from a field of this name.
const METHOD_FIELD: &str = "_method";

/// One HTTP method, or a class of them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Method {
    /// GET, HEAD and OPTIONS, with no upgrade.
    Read,
    /// Every request that is not a read.
    Write,
    /// A request to switch protocols.
    WebSocket,
    /// The method of this name, with no upgrade.
    Named(String),
}

impl Method {
    /// Returns whether this covers `sent`, which is a request's own method.
    pub(super) fn covers(&self, sent: &Self) -> bool {
        match self {
            Self::Read => sent.is_read(),
            Self::Write => !sent.is_read(),
            _ => self == sent,
        }
    }

    pub(super) fn is_read(&self) -> bool {
        match self {
            Self::Named(name) => matches!(name.as_str(), "GET" | "HEAD" | "OPTIONS"),
            _ => *self == Self::Read,
        }
    }
}

impl TryFrom<String> for Method {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_name = (1..=32).contains(&text.len())
            && text.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'-');
        match text.as_str() {
            "read" => Ok(Self::Read),
            "write" => Ok(Self::Write),
            "websocket" => Ok(Self::WebSocket),
            // In a rule that denies, these would silently match nothing.
            "READ" | "WRITE" | "WEBSOCKET" => Err(format!("write {text} in lower case")),
            _ if is_name => Ok(Self::Named(text)),
            _ => Err(format!(
                "{text:.40?} is not read, write, websocket, or a method in capitals such as POST"
            )),
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::WebSocket => "websocket",
            Self::Named(name) => name,
        })
    }
}

impl From<Method> for String {
    fn from(method: Method) -> Self {
        method.to_string()
    }
}

/// PHP reads a dot, a space or a bracket in a name as `_`.
pub(super) fn is_method_field(name: &str) -> bool {
    let name = name.split('\0').next().unwrap_or_default();
    let name = name.trim_start().trim_end_matches(['[', ']']).replace(['.', ' ', '['], "_");
    name.eq_ignore_ascii_case(METHOD_FIELD)
}
