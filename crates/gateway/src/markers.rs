//! What one layer notes on a request, or on its answer, for the layers around it.

use axum::http::HeaderName;

/// Marks a request that has come over the link.
#[derive(Clone, Copy)]
pub struct FromPeer;

/// Marks a request whose key or token this server knows. Its route still decides what that opens.
#[derive(Clone, Copy)]
pub struct Identified;

/// Marks a request that is refused at once if this node is full, because another node may have room.
#[derive(Clone, Copy)]
pub struct FailFast;

/// Marks a request that this node has already counted against its tenant's rate.
#[derive(Clone, Copy)]
pub struct Counted;

/// This header is on the refusal of a [`FailFast`] request that another node may accept. Its value is
/// the error's code.
pub const PASS_ON: HeaderName = HeaderName::from_static("glovebox-pass-on");

/// The header that names a request in its answer, and on its way to another node.
pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
