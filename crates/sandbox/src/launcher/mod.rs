//! The server's side of the [launcher](glovebox_launcher), the process that starts, kills and
//! reclaims its sandboxes.

mod client;
mod lease;

pub use client::Launcher;
pub(crate) use glovebox_launcher::message::SandboxKind;
pub use glovebox_launcher::message::Setup;
pub(crate) use lease::Lease;
