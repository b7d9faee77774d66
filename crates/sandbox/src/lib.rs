//! Sandboxes as the server sees them: the backends that make them, and the pool that keeps some
//! warm. Whatever needs root is asked of the launcher, which is the crate `glovebox-launcher`.

mod backend;
mod channel;
mod disk;
pub mod guest;
mod idle_time;
pub mod image;
pub mod jail;
pub mod launcher;
pub mod memory;
mod pool;
pub mod process;
mod snapshot;
mod snapshot_host;
pub mod vm;

pub use backend::{Backend, Description, Error, Sandbox, Stream, report_missing_layer};
pub use disk::DiskReserve;
pub use glovebox_launcher::{
    Layer, LimitHits, MissingLayer, Programs, ResourceLimits, Root, Usage,
};
pub use pool::{ItemFactory, Pool, Start};
pub use snapshot::SnapshotRef;
