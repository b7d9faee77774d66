//! Defines the lists that operators and sessions write, and the names under which they deny.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de::Error};

use super::pattern::Pattern;

/// The most patterns in one list. Every connection is compared with each of them.
pub const MAX_RULES: usize = 1024;

/// What the operator lets any session reach.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OperatorRules {
    /// Whether public addresses are open without being listed.
    pub public: bool,
    /// The destinations that are open in addition.
    pub allow: Vec<Pattern>,
    /// Destinations that are closed, whatever is allowed.
    pub deny: Vec<Pattern>,
}

impl Default for OperatorRules {
    fn default() -> Self {
        Self { public: true, allow: Vec::new(), deny: Vec::new() }
    }
}

/// How one session narrows the operator's rules.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SessionRules {
    /// The destinations that are open. If the list is not empty, everything else is closed.
    #[serde(deserialize_with = "bounded_list")]
    pub allow: Vec<Pattern>,
    /// Destinations that are closed, whatever is allowed.
    #[serde(deserialize_with = "bounded_list")]
    pub deny: Vec<Pattern>,
}

impl SessionRules {
    /// Returns these rules, for a sandbox that may reach no more than `hosts`, each of which is one
    /// host. An empty `allow` in the result means that it may reach none of them.
    pub fn restricted_to(&self, hosts: &[Pattern]) -> Self {
        let overlaps = |host: &Pattern| -> Vec<_> {
            self.allow.iter().filter_map(|allowed| host.overlap(allowed)).collect()
        };
        let allow = if self.allow.is_empty() {
            hosts.to_vec()
        } else {
            hosts.iter().flat_map(overlaps).collect()
        };
        Self { allow, deny: self.deny.clone() }
    }
}

/// Reads a list of at most [`MAX_RULES`] patterns.
pub fn bounded_list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Pattern>, D::Error> {
    let list = Vec::deserialize(deserializer)?;
    if list.len() > MAX_RULES {
        return Err(D::Error::custom(format!(
            "a list holds at most {MAX_RULES} patterns, not {}",
            list.len()
        )));
    }
    Ok(list)
}

/// The rule behind a denial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    /// The destination is one of the service's own listeners.
    OwnListener,
    /// The destination is on the operator's deny list.
    OperatorDeny,
    /// The destination is not on the operator's allow list, while public addresses are closed.
    Public,
    /// The destination is a loopback address.
    Loopback,
    /// The destination is a private address.
    Private,
    /// The destination is a link-local address.
    LinkLocal,
    /// The destination is a cloud's metadata service.
    Metadata,
    /// The destination is any other special-purpose address.
    Reserved,
    /// The destination is an address of one of the host's interfaces.
    HostAddress,
    /// The destination is on the session's deny list.
    SessionDeny,
    /// The destination is not on the session's allow list.
    SessionAllow,
    /// The session has too many connections open.
    Connections,
    /// A request with a secret or a sealed cookie would pass a proxy or a tunnel without TLS.
    NeedsTls,
    /// The client's machine has refused a connection through its tunnel.
    NotExposed,
    /// A request to a secret's host names another one too.
    SecretHost,
    /// A secret's host has no certificate that verifies.
    SecretCertificate,
    /// A secret's value cannot be read, or its use cannot be recorded.
    SecretUnavailable,
    /// A message that would carry a secret, or might bring one back, cannot be read.
    SecretMessage,
    /// No rule of the scope matches the request.
    ScopeNoMatch,
    /// A rule of the scope denies the request.
    ScopeDeny,
    /// A rule of the scope asks for approval of the request.
    ScopeAsk,
    /// The request's readings lead to different rules.
    ScopeAmbiguous,
    /// The sandbox may have private data, and the destination may not see it.
    ScopePrivate,
    /// A connection whose requests must be read carries something else, or names another host.
    ScopeProtocol,
    /// A host whose requests must be read has no certificate that verifies.
    ScopeCertificate,
    /// A person has refused the request.
    ApprovalRefused,
    /// Nobody has answered in time.
    ApprovalTimeout,
    /// The request cannot be put before a person.
    ApprovalUnavailable,
}

impl Rule {
    /// Returns the name used in events and headers.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::OwnListener => "network.own_listener",
            Self::OperatorDeny => "network.deny",
            Self::Public => "network.public",
            Self::Loopback => "network.loopback",
            Self::Private => "network.private",
            Self::LinkLocal => "network.link_local",
            Self::Metadata => "network.metadata",
            Self::Reserved => "network.reserved",
            Self::HostAddress => "network.host_address",
            Self::SessionDeny => "session.deny",
            Self::SessionAllow => "session.allow",
            Self::Connections => "limits.connections",
            Self::NeedsTls => "network.needs_tls",
            Self::NotExposed => "network.not_exposed",
            Self::SecretHost => "secret.host",
            Self::SecretCertificate => "secret.certificate",
            Self::SecretUnavailable => "secret.unavailable",
            Self::SecretMessage => "secret.message",
            Self::ScopeNoMatch => "scope.no_match",
            Self::ScopeDeny => "scope.deny",
            Self::ScopeAsk => "scope.ask",
            Self::ScopeAmbiguous => "scope.ambiguous",
            Self::ScopePrivate => "scope.private",
            Self::ScopeProtocol => "scope.protocol",
            Self::ScopeCertificate => "scope.certificate",
            Self::ApprovalRefused => "approval.refused",
            Self::ApprovalTimeout => "approval.timeout",
            Self::ApprovalUnavailable => "approval.unavailable",
        }
    }

    const fn reason(self) -> &'static str {
        match self {
            Self::OwnListener => "the destination is Glovebox itself",
            Self::OperatorDeny => "the destination is on the operator's deny list",
            Self::Public => "the destination is not on the operator's allow list",
            Self::Loopback => "the destination is a loopback address",
            Self::Private => "the destination is a private address",
            Self::LinkLocal => "the destination is a link-local address",
            Self::Metadata => "the destination is a cloud metadata service",
            Self::Reserved => "the destination is a reserved address",
            Self::HostAddress => "the destination is the machine that Glovebox runs on",
            Self::SessionDeny => "the destination is on the session's deny list",
            Self::SessionAllow => "the destination is not on the session's allow list",
            Self::Connections => "the session has too many connections open",
            Self::NeedsTls => "the request could show a credential to a proxy or to the client",
            Self::NotExposed => "the client's machine does not expose the destination",
            Self::SecretHost => "the tunnel, the TLS name and the Host header do not name one host",
            Self::SecretCertificate => "the certificate of a secret's host does not verify",
            Self::SecretUnavailable => "a secret cannot be used now",
            Self::SecretMessage => "a message with a secret cannot be read",
            Self::ScopeNoMatch => "no rule of the scope allows the request",
            Self::ScopeDeny => "a rule of the scope denies the request",
            Self::ScopeAsk => "a rule of the scope asks for approval",
            Self::ScopeAmbiguous => "a server could read the request in two ways",
            Self::ScopePrivate => "private data has been read, which this host may not see",
            Self::ScopeProtocol => "the connection does not carry HTTP for its own host",
            Self::ScopeCertificate => "the host's certificate does not verify",
            Self::ApprovalRefused => "a person has refused the request",
            Self::ApprovalTimeout => "nobody has approved the request in time",
            Self::ApprovalUnavailable => "the request cannot be put up for approval",
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A refusal and its reason.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail} ({rule})")]
pub struct Denial {
    /// The rule that refused.
    pub rule: Rule,
    /// A readable reason. The sandbox reads it, so it never tells what a name resolved to.
    pub detail: String,
}

impl Rule {
    /// Returns this rule's denial, with `cause` added to the reason.
    pub fn because(self, cause: impl fmt::Display) -> Denial {
        Denial { rule: self, detail: format!("{}: {cause}", self.reason()) }
    }
}

impl From<Rule> for Denial {
    fn from(rule: Rule) -> Self {
        Self { rule, detail: rule.reason().to_owned() }
    }
}
