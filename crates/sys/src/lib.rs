//! Safe wrappers over the Linux calls that isolation needs, and over one of OpenH264's. No other
//! crate holds `unsafe` code.

#![allow(unsafe_code)]

mod channel;
pub mod confine;
pub mod folder;
pub mod h264;
pub mod heap;
pub mod machine;
pub mod mount;
pub mod net;
pub mod process;
mod seccomp;
pub mod syscall_filter;

pub use channel::{Channel, Packet};

use std::fmt::Display;
use std::io;

/// Adds what was being done to a failed system call's error, keeping its kind.
pub trait Context<T> {
    /// Prefixes the error with `doing`.
    fn context(self, doing: impl Display) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, doing: impl Display) -> io::Result<T> {
        self.map_err(|error| {
            let error = error.into();
            io::Error::new(error.kind(), format!("{doing}: {error}"))
        })
    }
}
