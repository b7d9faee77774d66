//! Why a session ends.

use glovebox_api::{EndReason, RequestId};

/// The reason for a session's end, and who asked for it.
#[derive(Clone, Debug)]
pub struct End {
    pub reason: EndReason,
    pub detail: String,
    pub request_id: RequestId,
    /// The id of the key that ended the session, if a key did.
    pub by: Option<String>,
}

impl End {
    /// An end that the server decides by itself.
    pub fn new(reason: EndReason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into(), request_id: RequestId::random(), by: None }
    }

    /// The end of a session that lives only as long as its client's connection.
    pub fn client_left() -> Self {
        Self::new(EndReason::Disconnected, "the client that created it left")
    }
}
