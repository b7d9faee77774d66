//! The use cases that every front end shares: who may do what, and the life of a session.

mod access;
mod admission;
mod archive;
mod audit;
mod browsers;
mod clock;
mod code;
mod connection;
mod error;
mod events;
mod files;
mod fleet;
mod ids;
mod metrics;
pub mod model;
mod pausing;
mod plan;
mod records;
mod replay;
mod saved;
mod secrets;
mod service;
mod session;
mod settings;
mod sharing;
mod viewing;

pub use access::{
    AuthorizedSession, Caller, Credential, KeyHash, KeyHolder, LinkHolder, RecordingPass, new_key,
    session_of_token,
};
pub use admission::Expected;
pub use archive::{Content, Recording};
pub use audit::AuditSettings;
pub use browsers::probe;
pub use code::{CodeSettings, Progress, RunHandle};
pub use connection::{Connection, Disconnect, Tabs};
pub use error::Error;
pub use files::{FilePath, FileSettings};
pub use fleet::{ERRANDS, Errand, FleetSettings, Peer};
pub use ids::RequestId;
pub use saved::SavedSettings;
pub use secrets::{SecretReader, SecretSettings};
pub use service::{Folder, Service, Steps};
pub use session::Leash;
pub use settings::{BrowserSettings, Settings};
pub use viewing::{MediaSettings, Outgoing, Viewer, ViewerSettings};

/// No holder of these locks leaves its value half changed, so a panic spoils nothing.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
