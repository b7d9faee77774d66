//! The launcher, and all set-up of sandboxes that needs root.
//!
//! This crate calls into no other crate of ours but `glovebox-sys`, and `glovebox-protocol` for
//! constants and plain types. So a review of what sandboxes need root for can stop at these.
//!
//! # What runs as root
//!
//! When Glovebox is started as root, these processes of this crate begin as root. When it is started
//! by another user, they are that user, and use user namespaces instead.
//!
//! | process | entry point | is root |
//! | --- | --- | --- |
//! | The launcher | [`daemon::run`] | Until the server has gone and every sandbox is reclaimed |
//! | A jail's init | [`jail::enter`] | Until it has joined its cgroups and opened the files of its root. It holds capabilities only in its own user namespace, and drops them before `enter` returns |
//! | A `process` sandbox's agent | [`process::enter`] | Until it has joined its cgroups, which is before `enter` returns |
//! | A VMM's supervisor | [`vmm::supervise`] | Until it has built the VMM's root. For Firecracker it starts the jailer as root first, and the jailer changes user before it runs Firecracker |
//!
//! The launcher makes cgroups and namespaces, assigns user ids, measures memory, and freezes, kills
//! and reaps sandboxes. No workload starts before its first process has given up root.
//!
//! The server also begins as root. It reads its configuration, prepares the data folder, finds the
//! host's browsers and VMMs, and starts the launcher. It then gives up root for good, before it
//! serves a client or talks to a guest: see `crates/glovebox/src/privileges.rs`. Commands other than
//! the server, such as `glovebox image build`, run as whoever starts them.
//!
//! # What the launcher trusts
//!
//! The launcher's [`Setup`](message::Setup) names paths and programs, and is sent once, before the
//! server gives up root. After that the launcher takes only the requests in [`message`], which hold
//! nothing but numbers and flags. Each sandbox has a lease: a socket whose closing kills the
//! sandbox, so that none outlives the server however that ends.

mod cgroup;
mod child;
pub mod codec;
pub mod daemon;
pub mod image;
pub mod jail;
mod kernel_text;
mod layer;
mod limits;
pub mod memory;
pub mod message;
pub mod process;
mod root;
mod staging;
pub mod vmm;

pub use cgroup::Counters;
pub use layer::{Layer, MissingLayer};
pub use limits::{LimitHits, ResourceLimits, Usage};
pub use root::{Programs, Root};
pub use staging::handle_path;
