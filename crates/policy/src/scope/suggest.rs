//! Writes the narrowest scope that lets a session's requests through.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::definition::Scope;
use super::graphql::{self, Operation};
use super::method::Method;
use super::path;
use super::reading::Reading;
use super::request::Request;
use super::rule::{Action, ScopeRule};
use crate::network::{Destination, Pattern};

/// A longer path is recorded by its beginning.
const MAX_PATH_BYTES: usize = 1000;

/// A kind of request that a session has sent.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct UsedRoute {
    /// The host and its port.
    pub host: String,
    /// The method, as a rule names it. It is null for a connection that the proxy did not read.
    #[schema(value_type = Option<String>, required)]
    pub method: Option<Method>,
    /// The path of a write, as a rule names it.
    #[schema(required)]
    pub path: Option<String>,
    /// The kind of GraphQL operation that a write is, if it is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub graphql: Option<Operation>,
}

impl UsedRoute {
    /// Describes a connection whose requests are unknown.
    pub fn unread(to: &Destination) -> Self {
        Self { host: to.to_string(), method: None, path: None, graphql: None }
    }

    /// Describes a request, once for each method that a server could take it to have.
    pub fn of(request: Request, body: Option<&super::Body>) -> Vec<Self> {
        let reading = Reading::new(request, body.or(Some(&super::Body::Empty)));
        let describe = |method: Method| {
            let host = request.to.to_string();
            if method.is_read() {
                return Self { host, method: Some(Method::Read), path: None, graphql: None };
            }
            let method = Method::try_from(method.to_string()).unwrap_or(Method::Write);
            // A body that has not been read is unknown here, and not empty.
            let graphql = graphql::kind_of(&Reading::new(request, body));
            Self { host, method: Some(method), path: path_pattern(&reading), graphql }
        };
        reading.methods().into_iter().map(describe).collect()
    }
}

/// Returns the narrowest path of a rule that is certain to match the request, if there is one.
fn path_pattern(reading: &Reading) -> Option<String> {
    let sent = reading.request.path();
    let pattern = match sent.get(..MAX_PATH_BYTES).and_then(|start| start.rsplit_once('/')) {
        Some((folder, _)) => format!("{}/*", path::as_pattern(folder)),
        None => path::as_pattern(sent),
    };
    let is_certain = reading.path.matches(&pattern) == super::Match::Yes;
    (is_certain && path::check(&pattern).is_ok()).then_some(pattern)
}

/// Returns a scope that allows reading the hosts that were read, and does `on_write` with the writes
/// that were sent.
pub fn suggest(routes: &[UsedRoute], on_write: Action) -> Scope {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct Target<'a> {
        host: &'a str,
        is_write: bool,
        path: &'a Option<String>,
        graphql: Option<Operation>,
    }
    let mut by_target = BTreeMap::<_, BTreeSet<_>>::new();
    for UsedRoute { host, method, path, graphql } in routes {
        let is_write = method.as_ref().is_some_and(|method| !method.is_read());
        let target = Target { host, is_write, path, graphql: *graphql };
        by_target.entry(target).or_default().insert(method.clone());
    }
    let mut rules = Vec::new();
    for (target, methods) in by_target {
        let Ok(host) = target.host.parse::<Pattern>() else { continue };
        let may_change = target.is_write && target.graphql != Some(Operation::Query);
        let then = if may_change { on_write } else { Action::Allow };
        rules.push(ScopeRule {
            // One connection that was not read makes this `None`, which allows all methods.
            methods: methods.into_iter().collect(),
            path: target.path.clone(),
            graphql: target.graphql,
            ..ScopeRule::new(host, Vec::new(), then)
        });
    }
    Scope { rules: Some(rules), ..Scope::default() }
}
