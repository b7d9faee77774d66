//! Pure decisions, with no I/O: network rules, isolation levels, tiers and code review.

mod isolation;
pub mod network;
pub mod review;
pub mod tiers;

pub use isolation::{Isolation, UnknownIsolation};
