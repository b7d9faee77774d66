//! Decides which requests a task may send.
//!
//! A [`Scope`] is a list of rules. A sandbox has a stack of them, its [`Scopes`], and the strictest
//! answer holds, so adding one can only narrow.
//!
//! The proxy cannot know how a server parses a request. Each condition therefore answers yes, no or
//! maybe, and a request whose readings lead to different answers is refused.

mod body;
mod definition;
mod fields;
mod form;
mod graphql;
mod json;
mod layers;
mod method;
mod multipart;
mod path;
mod reading;
mod request;
mod rule;
mod suggest;

pub use self::body::Body;
pub use self::definition::Scope;
pub use self::form::FormField;
pub use self::json::json_fields;
pub use self::layers::{Decision, Layer, Reach, Scopes, Verdict};
pub use self::method::Method;
pub(crate) use self::multipart::boundary_in;
pub(crate) use self::path::check as check_path;
pub use self::request::Request;
pub use self::rule::{Action, ScopeRule};
pub use self::suggest::{UsedRoute, suggest};

/// Says whether a request meets a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Match {
    No,
    /// Servers differ over it, for this reason.
    Maybe(&'static str),
    Yes,
}

impl Match {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::No, _) | (_, Self::No) => Self::No,
            (Self::Yes, other) => other,
            (maybe, _) => maybe,
        }
    }
}

impl From<bool> for Match {
    fn from(is_met: bool) -> Self {
        if is_met { Self::Yes } else { Self::No }
    }
}
