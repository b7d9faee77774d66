//! What one layer notes on a request, or on its answer, for the layers around it.

use axum::http::HeaderName;

/// Marks a request that has come over the link.
#[derive(Clone, Copy)]
pub struct FromPeer;

/// Marks a request whose key or token this server knows. Its route still decides what that opens.
#[derive(Clone, Copy)]
pub struct Identified;

/// Marks a request that has somewhere else to go.
#[derive(Clone, Copy)]
pub struct Hasty;

/// Marks one that this node has counted against its tenant's rate already.
#[derive(Clone, Copy)]
pub struct Counted;

/// On a refusal of a [`Hasty`] request: another node may not refuse it.
pub const PASS_ON: HeaderName = HeaderName::from_static("glovebox-pass-on");
