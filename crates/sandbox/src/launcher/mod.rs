//! The server's side of the launcher, the [process](crate::daemon) that starts, kills and reclaims
//! its sandboxes.
//!
//! The launcher is the only part that stays root. Its [`Setup`] is fixed before the server drops
//! its privileges; after that it takes requests that hold nothing but numbers. Each sandbox has a
//! lease, a socket whose closing kills it, so none outlives the server however that ends.

mod client;
mod lease;
pub(crate) mod message;

use std::ffi::CStr;

pub use client::Launcher;
pub(crate) use lease::Lease;
pub use message::Setup;
pub(crate) use message::{Kind, receive_spec};

/// The argument for which the executable must call [`daemon::run`](crate::daemon::run).
pub const MODE: &CStr = c"internal-launcher";
