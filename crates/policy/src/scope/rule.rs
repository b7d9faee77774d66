//! Defines one rule of a scope, and compares it with a request.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::fields::{self, Place};
use super::graphql::{self, Operation};
use super::method::Method;
use super::reading::Reading;
use super::{Match, path};
use crate::network::Pattern;

const MAX_METHODS: usize = 32;
const MAX_FIELDS: usize = 32;

/// The most bytes of one rule's path, field names and values, as JSON.
const MAX_RULE_BYTES: usize = 16 << 10;

/// A rule of a scope. A request matches it if it meets all of its conditions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ScopeRule {
    /// The request's host, as a network pattern such as `example.com` or `*.example.com:443`.
    #[schema(value_type = String)]
    pub host: Pattern,
    /// The methods, each `read`, `write`, `websocket` or a name such as `POST`. `read` is GET, HEAD
    /// and OPTIONS with no upgrade, and `write` is the rest. The default is all methods.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>)]
    pub methods: Option<Vec<Method>>,
    /// The path, without its query. A `*` at the end stands for any text, and elsewhere for any text
    /// without a slash.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The value that each of these query parameters must have, or a list of permitted values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = Object)]
    pub query: BTreeMap<String, Value>,
    /// The values that the fields of a form must have, as in `query`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = Object)]
    pub form: BTreeMap<String, Value>,
    /// The values that the fields of a JSON body must have, as in `query`. `to.name` is `name` inside
    /// `to`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = Object)]
    pub json: BTreeMap<String, Value>,
    /// The kind of GraphQL operation that the request must be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub graphql: Option<Operation>,
    /// What becomes of a request that matches.
    pub then: Action,
}

/// What a scope does with a request. Each action is stricter than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ScopeAction)]
pub enum Action {
    /// The request is sent.
    Allow,
    /// The request is held until a person approves it.
    Ask,
    /// The request is refused.
    Deny,
}

impl ScopeRule {
    /// Returns a rule with no condition but its host and its methods.
    pub fn new(host: Pattern, methods: Vec<Method>, then: Action) -> Self {
        Self {
            host,
            methods: Some(methods),
            path: None,
            query: BTreeMap::new(),
            form: BTreeMap::new(),
            json: BTreeMap::new(),
            graphql: None,
            then,
        }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if self.methods.as_ref().is_some_and(|all| !(1..=MAX_METHODS).contains(&all.len())) {
            return Err(format!(
                "methods: list 1 to {MAX_METHODS} methods, or leave the field out"
            ));
        }
        if let Some(pattern) = &self.path {
            path::check(pattern).map_err(|problem| format!("path: {problem}"))?;
        }
        for (place, wanted) in self.field_conditions() {
            if wanted.len() > MAX_FIELDS {
                return Err(format!("{place}: a rule can require at most {MAX_FIELDS} fields"));
            }
            for (name, values) in wanted {
                fields::check(values)
                    .map_err(|problem| format!("{place}.{name:.64}: {problem}"))?;
            }
        }
        match serde_json::to_vec(self).is_ok_and(|json| json.len() <= MAX_RULE_BYTES) {
            true => Ok(()),
            false => Err("path, query, form and json: together they are over 16 KiB".into()),
        }
    }

    fn field_conditions(&self) -> [(Place, &BTreeMap<String, Value>); 3] {
        [(Place::Query, &self.query), (Place::Form, &self.form), (Place::Json, &self.json)]
    }

    /// Returns whether the rule has a condition that a request's body can bear on.
    pub(super) fn reads_fields(&self) -> bool {
        self.graphql.is_some() || self.field_conditions().iter().any(|(_, all)| !all.is_empty())
    }

    /// Returns whether every request to the rule's host matches it.
    pub(super) fn is_unconditional(&self) -> bool {
        let covers_all = |all: &Vec<_>| all.contains(&Method::Read) && all.contains(&Method::Write);
        self.methods.as_ref().is_none_or(covers_all) && self.path.is_none() && !self.reads_fields()
    }

    /// Compares the host, the method and the path.
    pub(super) fn match_route(&self, reading: &Reading, method: &Method) -> Match {
        let has_method = |all: &Vec<Method>| all.iter().any(|one| one.covers(method));
        if !self.host.matches(reading.request.to) || !self.methods.as_ref().is_none_or(has_method) {
            return Match::No;
        }
        self.path.as_ref().map_or(Match::Yes, |pattern| reading.path.matches(pattern))
    }

    /// Compares the fields, and the GraphQL operation.
    pub(super) fn match_fields(&self, reading: &Reading) -> Match {
        let mut outcome = self.graphql.map_or(Match::Yes, |kind| graphql::matches(reading, kind));
        for (place, wanted) in self.field_conditions() {
            for (name, values) in wanted {
                outcome = outcome.and(fields::matches(reading, place, name, values));
            }
        }
        outcome
    }
}
