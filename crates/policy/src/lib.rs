//! Pure decisions, with no I/O: network rules and isolation levels.

mod isolation;
pub mod network;

pub use isolation::{Isolation, UnknownIsolation};
