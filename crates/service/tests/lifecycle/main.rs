//! The lives of sessions, runs and kernels, against a fake backend and with the clock stopped.

#![allow(clippy::unwrap_used)]

mod ending;
mod fake;
mod files;
mod hostile_guest;
mod pausing;
mod random;
mod restart;
mod server;
