//! Makes pure decisions, with no I/O: network rules, scopes, isolation levels, tiers, code review,
//! tenants' rules and where a secret may go.

mod isolation;
pub mod network;
pub mod review;
pub mod scope;
pub mod secrets;
pub mod tenant;
pub mod tiers;

pub use isolation::{Isolation, UnknownIsolation};
