//! What sessions and runs share. Each component owns its state, takes its own settings, and is handed
//! the components that it uses. Cloning one gives another handle on the same state.

pub mod access;
pub mod admission;
pub mod approvals;
pub mod archive;
pub mod audit;
pub mod audit_queries;
pub mod clock;
pub mod cluster;
pub mod egress;
pub mod files;
pub mod lifecycle;
pub mod media;
pub mod metrics;
pub mod paging;
pub mod paused;
pub mod secrets;
pub mod shutdown;
pub mod stored;
pub mod webhooks;
