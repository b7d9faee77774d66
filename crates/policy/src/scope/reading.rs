//! Finds the ways in which a server could read a request.

use super::Match;
use super::body::{self, Body};
use super::form::{FormField, parse_form};
use super::method::{Method, is_method_field};
use super::path::Path;
use super::request::Request;

/// Many frameworks take a request's method from one of these headers, if it has one.
const METHOD_HEADERS: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];

/// Some servers take a request's path from one of these headers.
const PATH_HEADERS: [&str; 2] = ["x-original-url", "x-rewrite-url"];

/// A request with more methods than this is read as having all of them.
const MAX_METHODS: usize = 8;

/// A request with its parts parsed.
pub(super) struct Reading<'a> {
    pub request: Request<'a>,
    pub path: Path,
    pub query: Vec<FormField>,
    /// The body, or `None` if it has not been read.
    pub body: Option<&'a Body>,
}

impl<'a> Reading<'a> {
    pub fn new(request: Request<'a>, body: Option<&'a Body>) -> Self {
        let mut path = Path::parse(request.path());
        if PATH_HEADERS.iter().any(|name| request.header(name).next().is_some()) {
            path = path.doubted("it has a header that some servers take the path from");
        }
        let query = request.target.split_once('?').map_or("", |(_, query)| query);
        let body = body.or((!request.has_body).then_some(&Body::Empty));
        Self { request, path, query: parse_form(query.as_bytes()), body }
    }

    /// Returns every method that a server could take the request to have, its own first.
    pub fn methods(&self) -> Vec<Method> {
        let request = self.request;
        let named = |name: &str| Method::Named(name.trim().to_ascii_uppercase());
        let mut methods = vec![request.own_method(), named(request.method)];
        // A server that does not take up an upgrade answers the plain request, which is a read.
        if methods[0] == Method::WebSocket && methods[1].is_read() {
            methods.pop();
        }
        if request.has_body && methods[0].is_read() {
            methods.push(named("POST"));
        }
        let in_headers = METHOD_HEADERS.iter().flat_map(|name| request.header(name));
        for value in in_headers {
            methods.extend(String::from_utf8_lossy(value).split(',').map(named));
        }
        let in_body = self.body.map(Body::top_level_fields).unwrap_or_default();
        let fields = self.query.iter().chain(in_body.iter());
        let overrides = fields.filter(|field| is_method_field(&field.name));
        methods.extend(overrides.map(|field| named(&field.value)));
        methods.dedup();
        if methods.len() > MAX_METHODS || self.may_hide_method() {
            methods.truncate(1);
            methods.extend(usual_writes());
        }
        methods
    }

    /// Returns whether the request's body could name another method, and has not shown that it does not.
    pub fn may_hide_method(&self) -> bool {
        self.request.method == "POST"
            && body::may_have_fields(self.request)
            && matches!(self.body, None | Some(Body::Unreadable { may_name_method: true, .. }))
    }
}

impl Request<'_> {
    /// Returns whether the request's head has one of these methods and one of these paths, however a
    /// server reads it. An empty list does not restrict.
    pub fn is_within(self, methods: &[Method], paths: &[String]) -> bool {
        let reading = Reading::new(Self { has_body: false, ..self }, None);
        let is_listed = |sent: &Method| methods.iter().any(|method| method.covers(sent));
        (methods.is_empty() || reading.methods().iter().all(is_listed))
            && (paths.is_empty()
                || paths.iter().any(|path| reading.path.matches(path) == Match::Yes))
    }
}

fn usual_writes() -> [Method; 4] {
    ["POST", "PUT", "PATCH", "DELETE"].map(|name| Method::Named(name.into()))
}
