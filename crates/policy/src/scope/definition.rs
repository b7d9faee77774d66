//! Defines a scope as its author writes it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::method::Method;
use super::rule::{Action, ScopeRule};
use crate::network::{MAX_RULES, Pattern};

/// The most hosts in `private`, and in `sealed`.
const MAX_HOSTS: usize = 64;

/// The most bytes of a scope as JSON. A session's record holds each of its scopes.
const MAX_BYTES: usize = 256 << 10;

/// The limits of what one task may do. The proxy enforces them, whatever the agent or a page does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scope {
    /// The first rule that matches a request decides, and a request that matches none is denied.
    /// Without this list, the scope does not restrict requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(max_items = 1024)]
    pub rules: Option<Vec<ScopeRule>>,
    /// The hosts that may see private data. After the first request to one of them, requests to all
    /// other hosts are denied, and a navigation there needs approval.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<String>, max_items = 64)]
    pub private: Vec<Pattern>,
    /// The hosts whose HttpOnly cookies stay in the proxy. The browser gets placeholders.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<String>, max_items = 64)]
    pub sealed: Vec<Pattern>,
    /// With `false`, no client can connect to the session over CDP.
    #[serde(skip_serializing_if = "is_true")]
    pub cdp: bool,
    /// With `false`, the agent cannot run scripts in pages. That turns off `cdp` too.
    #[serde(skip_serializing_if = "is_true")]
    pub evaluate: bool,
    /// With `true`, `rules` and `private` stop nothing, and what they would have stopped is recorded.
    /// Without `rules`, every request is read, so that a scope can be suggested.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub watch_only: bool,
}

fn is_true(value: &bool) -> bool {
    *value
}

impl Default for Scope {
    fn default() -> Self {
        Self {
            rules: None,
            private: Vec::new(),
            sealed: Vec::new(),
            cdp: true,
            evaluate: true,
            watch_only: false,
        }
    }
}

impl Scope {
    /// Returns the scope that lets a task read these hosts, and do nothing else.
    pub fn read_only(hosts: Vec<Pattern>) -> Self {
        let rule = |host| ScopeRule::new(host, vec![Method::Read], Action::Allow);
        Self { rules: Some(hosts.into_iter().map(rule).collect()), ..Self::default() }
    }

    /// Returns the hosts that a rule lets some request go to.
    pub fn permitted_hosts(&self) -> impl Iterator<Item = &Pattern> {
        let rules = self.rules.iter().flatten();
        rules.filter(|rule| rule.then != Action::Deny).map(|rule| &rule.host)
    }

    /// Checks what the types do not. The error begins with the name of the field at fault.
    pub fn check(&self) -> Result<(), String> {
        let rules = self.rules.as_deref().unwrap_or_default();
        if rules.len() > MAX_RULES {
            return Err(format!("rules: a scope has at most {MAX_RULES} rules"));
        }
        for (name, hosts) in [("private", &self.private), ("sealed", &self.sealed)] {
            if hosts.len() > MAX_HOSTS {
                return Err(format!("{name}: the list has at most {MAX_HOSTS} hosts"));
            }
        }
        for (index, rule) in rules.iter().enumerate() {
            rule.check().map_err(|problem| format!("rules[{index}].{problem}"))?;
        }
        match serde_json::to_vec(self).is_ok_and(|json| json.len() <= MAX_BYTES) {
            true => Ok(()),
            false => Err("rules: the scope is longer than 256 KiB".into()),
        }
    }
}
