//! Chromium from the host's side: how it is launched, and the relay that shares its one DevTools
//! pipe among several clients.

mod address;
mod bounded;
pub mod downloads;
pub mod jar;
mod json;
mod launch;
mod link;
pub mod lodging;
pub mod page;
mod relay;
pub mod render;
pub mod screen;
mod scripts;
pub mod settings;
pub mod tabs;
pub mod trust;

pub use launch::{Flavor, Viewport, arguments};
pub use relay::{
    CallError, Client, Deed, Dropped, Ending, Fragment, MAX_MESSAGE, Patience, Relay, Scope,
};

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
