//! Defines snapshots of a page, actions in it, and their errors.

mod acting;
mod error;
mod invisible;
mod quote;
mod reading;
mod traffic;

pub use self::acting::{
    Action, Button, Field, Modifier, Outcome, Step, StepResult, Tab, TabAction,
};
pub use self::error::{CallError, Error, LoadFailure};
pub use self::invisible::{escape_invisible, is_invisible, remove_invisible};
pub use self::quote::quote;
pub use self::reading::{
    Bounds, ConsoleMessage, Dialog, Filter, Format, ImageFormat, Node, ScreenshotQuery, Snapshot,
    SnapshotQuery,
};
pub use self::traffic::{Exchange, HttpHeader, HttpMessage, NetworkRequest};
