//! Defines the requests, responses and errors of the API, which servers and clients share.
//!
//! The comments on these types and their fields are the descriptions in the OpenAPI file.

mod actions;
pub mod approvals;
pub mod code;
mod common;
pub mod computer;
pub mod documents;
mod error;
mod events;
mod file_path;
pub mod ids;
pub mod network;
pub mod numbers;
mod origin;
pub mod page;
pub mod page_settings;
pub mod plain_text;
pub mod saved;
pub mod scopes;
pub mod security;
mod session;
pub mod session_options;
mod status;
pub mod switches;
pub mod tools;
pub mod transfers;
pub mod updates;
mod viewing;

pub use self::actions::{Acted, Download, DownloadState, Log, Steps};
pub use self::common::{
    BrowserKind, Denial, EndReason, FileEntry, MissingLayer, Page, Start, StateName, Viewport,
};
pub use self::error::{Error, ErrorClass, check_range};
pub use self::events::{Event, EventKind, EventQuery};
pub use self::file_path::FilePath;
pub use self::ids::RequestId;
pub use self::origin::{InvalidOrigin, Origin};
pub use self::session::{
    ReachedHost, RemoteSessionInfo, Session, SessionQuery, SessionSpec, UsageSamples,
};
pub use self::session_options::NewSession;
pub use self::status::{Node, Status};
pub use self::viewing::{
    HandBack, HumanOutcome, HumanRequest, Link, LinkAccess, NewLink, Presence, ViewerQuery,
};
