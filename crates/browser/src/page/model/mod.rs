//! The shapes of snapshots and actions in the API. Their comments are the OpenAPI descriptions.

mod acting;
mod reading;

pub use self::acting::{
    Action, Button, Field, Modifier, Outcome, Step, StepResult, Tab, TabAction,
};
pub use self::reading::{
    Bounds, ConsoleMessage, Dialog, Filter, Format, ImageFormat, NetworkRequest, Node,
    ScreenshotQuery, Snapshot, SnapshotQuery,
};
