//! Sandboxes: the backends that make them, the launcher that owns their processes, and the pool
//! that keeps some warm.

mod backend;
mod cgroup;
pub mod guest;
pub mod image;
pub mod jail;
pub mod launcher;
mod pool;
pub mod process;
mod root;
mod stage;
pub mod vm;

pub use backend::{
    Backend, Description, Error, Layer, LimitHits, MissingLayer, Programs, Sandbox, Shape, Stream,
    Usage,
};
pub use pool::{Pool, Start, Stock};
pub use root::Root;
