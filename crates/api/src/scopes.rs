//! Defines the requests and responses about scopes.

use std::fmt;

use glovebox_policy::network::Pattern;
use glovebox_policy::scope::{Action, Layer, Scope, Scopes};
use glovebox_policy::tenant::Rules;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use crate::Error;

/// A scope, or the name of one in the policy.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(untagged)]
pub enum ScopeChoice {
    /// The name of one of the policy's scopes.
    Named(String),
    /// The scope itself.
    Given(Scope),
}

/// A derived implementation would not say which field of a scope is at fault.
impl<'de> Deserialize<'de> for ScopeChoice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ChoiceVisitor)
    }
}

struct ChoiceVisitor;

impl<'de> Visitor<'de> for ChoiceVisitor {
    type Value = ScopeChoice;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a scope, or the name of one in the policy")
    }

    fn visit_str<E>(self, name: &str) -> Result<ScopeChoice, E> {
        Ok(ScopeChoice::Named(name.into()))
    }

    fn visit_map<M: MapAccess<'de>>(self, fields: M) -> Result<ScopeChoice, M::Error> {
        Scope::deserialize(MapAccessDeserializer::new(fields)).map(ScopeChoice::Given)
    }
}

impl ScopeChoice {
    /// Reads the text of a flag or of a URL's parameter, which is a scope as JSON or a name.
    pub fn text_as_json(text: &str) -> Result<Value, serde_json::Error> {
        if text.trim_start().starts_with('{') {
            serde_json::from_str(text)
        } else {
            Ok(text.into())
        }
    }

    /// Checks the scope, or finds it among a tenant's `rules`.
    pub fn resolve(self, rules: &Rules) -> Result<Scope, Error> {
        match self {
            Self::Given(scope) => {
                scope.check().map_err(|problem| Error::Invalid(format!("scope.{problem}")))?;
                Ok(scope)
            }
            Self::Named(name) => rules.named_scopes.get(&name).cloned().ok_or_else(|| {
                let known = rules.named_scopes.keys();
                Error::Invalid(format!(
                    "scope: the policy has no scope {name:.64?}, only {known:?}"
                ))
            }),
        }
    }
}

/// The scopes that a request for a session or a run asks for.
pub struct ScopeRequest {
    /// The request's `scope`.
    pub scope: Option<ScopeChoice>,
    /// The request's `read_only`.
    pub read_only: Option<Vec<Pattern>>,
}

impl ScopeRequest {
    /// Checks the request's own scopes, and returns them.
    pub fn resolve(self, rules: &Rules) -> Result<Vec<Scope>, Error> {
        let read_only = self.read_only.map(|hosts| ScopeChoice::Given(Scope::read_only(hosts)));
        self.scope.into_iter().chain(read_only).map(|choice| choice.resolve(rules)).collect()
    }
}

/// Returns the scopes of a new sandbox: those that it has `inherited`, the policy's, and its `own`.
pub fn stack(mut inherited: Scopes, rules: &Rules, own: Vec<Scope>) -> Result<Scopes, Error> {
    for scope in rules.scopes.iter().cloned().chain(own) {
        inherited.narrow(Layer::new(scope)).map_err(invalid_scope)?;
    }
    Ok(inherited)
}

/// Returns the error for a `problem` with a request's scope.
pub fn invalid_scope(problem: String) -> Error {
    Error::Invalid(format!("scope: {problem}"))
}

/// A scope to add to those of a session. The body may also be the scope alone.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewScope {
    /// The scope to add. It cannot have `sealed` hosts that the session lacks.
    pub scope: ScopeChoice,
}

impl TryFrom<Map<String, Value>> for NewScope {
    type Error = Error;

    fn try_from(body: Map<String, Value>) -> Result<Self, Error> {
        let is_wrapped = body.is_empty() || body.contains_key("scope");
        let wrapped = if is_wrapped { body.into() } else { serde_json::json!({"scope": body}) };
        serde_path_to_error::deserialize(wrapped).map_err(|error| Error::Invalid(error.to_string()))
    }
}

/// The present scopes of a session.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SessionScopes {
    /// The scopes, oldest first. A request must pass all of them.
    pub scopes: Scopes,
}

/// The options of a suggested scope.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SuggestionQuery {
    /// What the scope does with the writes that the session has sent. The default is `allow`.
    #[param(inline)]
    pub writes: Option<Action>,
}

/// The narrowest rules that would have let a session's requests through.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ScopeSuggestion {
    /// The suggested scope.
    pub scope: Scope,
    /// The hosts whose requests the proxy did not read, so that the scope allows all requests to them.
    pub unread_hosts: Vec<String>,
    /// Whether every route of the session is known. Only its first 1,000 are stored.
    pub is_complete: bool,
}
