//! What the host and the guest agent say to each other.
//!
//! The host opens one connection per request. It writes a [`Hello`], the agent answers with one
//! [`Reply`], and for some requests the connection then carries raw bytes. No state is tied to a
//! connection, so an agent outlives the loss of all of them.

pub mod console;
pub mod frame;
pub mod layout;
mod message;

pub use message::{
    EntropyAndTime, Exit, GuestFile, Hello, Interpreter, Launch, ListedFile, MachineInit, Reply,
    Request,
};

/// Raised whenever a message changes shape. An agent refuses any other version.
pub const VERSION: u32 = 4;
