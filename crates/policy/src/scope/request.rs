//! Describes a request to a scope.

use super::method::Method;
use crate::network::Destination;

/// The head of an HTTP request.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Where the request goes.
    pub to: &'a Destination,
    /// The method, as it was sent.
    pub method: &'a str,
    /// The path and the query, as they were sent.
    pub target: &'a str,
    /// The headers, with their names in lower case.
    pub headers: &'a [(&'a str, &'a [u8])],
    /// Whether a body follows.
    pub has_body: bool,
}

impl<'a> Request<'a> {
    /// Returns the values of a header. CGI servers read `_` in a name as `-`.
    pub(super) fn header(self, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
        let is_same = move |other: &str| {
            other.len() == name.len()
                && other.bytes().zip(name.bytes()).all(|(a, b)| a == b || (a, b) == (b'_', b'-'))
        };
        self.headers.iter().filter(move |(other, _)| is_same(other)).map(|(_, value)| *value)
    }

    /// Returns the request's own method, as a rule would name it.
    pub fn own_method(self) -> Method {
        match self.header("upgrade").next() {
            Some(_) => Method::WebSocket,
            None => Method::Named(self.method.into()),
        }
    }

    /// Returns the path, without the query.
    pub fn path(self) -> &'a str {
        self.target.split('?').next().unwrap_or_default()
    }

    /// Returns whether the request loads a tab's page. Over plain HTTP, Chromium does not say whether
    /// the page is a frame's.
    pub(super) fn is_navigation(self) -> bool {
        match self.header("sec-fetch-dest").next() {
            Some(destination) => destination == b"document",
            None => self.header("upgrade-insecure-requests").next().is_some(),
        }
    }
}
