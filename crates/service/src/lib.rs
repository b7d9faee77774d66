//! Joins sessions and runs into one server: start-up, shutdown, replay, pruning, and a fleet's work.
//!
//! The use cases themselves are methods of the components in [`Service`], and each takes the proof of
//! permission that it needs.

mod documents;
mod heartbeat;
mod peers;
pub mod placement;
mod playwright;
mod policy;
mod pruning;
mod replay;
mod session_access;
mod settings;
mod startup;
mod status;
mod stopping;

pub use self::documents::Documents;
pub use self::peers::Peers;
pub use self::playwright::{DrivenSession, Playwright, PlaywrightRequest};
pub use self::policy::PolicyUpdates;
pub use self::replay::Replays;
pub use self::settings::Settings;
pub use self::startup::{Dependencies, Service};
pub use self::status::Health;
pub use self::stopping::Stopper;
