//! Shows the head of a request to the policy, which knows nothing of the proxy's HTTP library.

use glovebox_policy::network::Destination;
use glovebox_policy::scope::Request;
use http::request::Parts;
use http::{HeaderMap, HeaderValue};

use crate::headers::target_of;

/// A copy of a request's head, from which the policy's view of it is made.
pub(crate) struct HeadView {
    to: Destination,
    method: http::Method,
    target: String,
    headers: HeaderMap,
    has_body: bool,
}

impl HeadView {
    pub fn new(head: &Parts, to: &Destination, has_body: bool) -> Self {
        Self {
            to: to.clone(),
            method: head.method.clone(),
            target: target_of(head),
            headers: head.headers.clone(),
            has_body,
        }
    }

    pub fn with<T>(&self, work: impl FnOnce(Request) -> T) -> T {
        let headers: Vec<_> =
            self.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
        work(Request {
            to: &self.to,
            method: self.method.as_str(),
            target: &self.target,
            headers: &headers,
            has_body: self.has_body,
        })
    }

    pub fn headers_as_text(&self) -> Vec<(String, String)> {
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        self.headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect()
    }
}
