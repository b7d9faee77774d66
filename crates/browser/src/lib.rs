//! Controls Chromium from the host: its command line, the relay that shares its one DevTools pipe
//! among several clients, and the service's own uses of that relay.

mod address;
mod bounded;
mod cdp;
mod clipboard;
pub mod computer;
pub mod downloads;
mod json;
mod launch;
pub mod page;
mod relay;
pub mod render;
pub mod screen;
mod scripts;
pub mod settings;
pub mod shared_context;
pub mod storage_state;
pub mod tabs;
pub mod trust;

pub use launch::{Flavor, arguments};
pub use relay::{
    ActionRecord, Client, DropReason, FirstUse, Fragment, MAX_COMMAND, MAX_MESSAGE, NetworkFacts,
    Relay, RelayEnd, RelayState, RelayTimeouts, Scope, Warmer,
};
