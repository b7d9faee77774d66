//! Sandboxes: the backends that make them, the launcher that owns their processes, and the pool
//! that keeps some warm.

mod backend;
mod cgroup;
mod channel;
pub mod daemon;
mod disk;
pub mod guest;
pub mod image;
pub mod jail;
mod keepsake;
pub mod launcher;
mod layer;
mod limits;
pub mod memory;
mod monitor;
mod pool;
pub mod process;
mod root;
mod stage;
pub mod vm;

pub use backend::{Backend, Description, Error, Sandbox, Stream};
pub use disk::DiskReserve;
pub use keepsake::Keepsake;
pub use layer::{Layer, MissingLayer};
pub use limits::{LimitHits, Shape, Usage};
pub use pool::{Pool, Start, Stock};
pub use root::{Programs, Root};
