//! Decides where a sandbox may connect.
//!
//! A decision has two steps, because a look-up already carries a name out of the sandbox:
//! [`Policy::evaluate`] sees the destination as it was asked for, and [`Policy::evaluate_answers`]
//! sees what a permitted name resolved to.

mod bypass;
mod decision;
mod destination;
pub mod exposure;
mod failure;
mod pattern;
mod proxy;
mod ranges;
mod rules;

pub use bypass::Bypass;
pub use decision::{PermittedAddr, PermittedName, Policy, Verdict};
pub use destination::{Destination, Host, InvalidDestination};
pub use exposure::Exposure;
pub use failure::Failure;
pub use pattern::{InvalidPattern, Pattern};
pub use proxy::{Credentials, InvalidProxy, ProxyProtocol, ProxyServer, ProxySettings};
pub use rules::{Denial, MAX_RULES, OperatorRules, Rule, SessionRules, bounded_list};
