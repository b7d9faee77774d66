//! Browser sessions, from their start to their end.
//!
//! One task owns each session, and is in the module `task`. Everyone else finds the session's handle in
//! the [`Registry`]. Snapshots, actions and CDP traffic take the running browser from that handle, and
//! do not go through the task.

mod browser;
mod browsing;
mod checkpoints;
mod client_session;
mod computer;
mod connection;
mod context;
mod control;
mod end;
mod events;
mod extensions;
mod files;
mod handle;
mod links;
mod live;
mod network;
mod notes;
mod pool;
mod profiles;
mod recorder;
mod records;
mod registry;
mod saved_quota;
mod scopes;
mod screencast;
mod script_limits;
mod sealing;
mod sessions;
mod spec;
mod stored;
mod task;
mod transfers;
mod tunnel;
mod viewer;
mod viewing;

pub use self::browsing::{Browsing, Replayed};
pub use self::checkpoints::Checkpoints;
pub use self::client_session::{ClientSession, CurrentSession};
pub use self::connection::{Connection, Disconnect, Tabs};
pub use self::extensions::Extensions;
pub use self::files::{NewUpload, SessionFiles};
pub use self::handle::EndOnDrop;
pub use self::live::{LiveSessions, Subscription};
pub use self::pool::{BrowserPool, BrowserSettings, PoolSettings, probe};
pub use self::profiles::Profiles;
pub use self::records::SessionRecords;
pub use self::registry::Registry;
pub use self::saved_quota::{SavedQuota, SavedSettings};
pub use self::scopes::Scoping;
pub use self::screencast::ViewerSettings;
pub use self::sessions::Sessions;
pub use self::spec::SessionDefaults;
pub use self::stored::StoredSpec;
pub use self::task::TaskServices;
pub use self::tunnel::Tunnel;
pub use self::viewer::{Outgoing, Viewer};
pub use self::viewing::Viewing;
pub use glovebox_egress::{Endpoint, Stream};
pub use glovebox_store::SealedExtension;
