//! Defines how the proxy asks a person about a request.

use async_trait::async_trait;
use bytes::Bytes;
use glovebox_policy::network::Denial;
use glovebox_policy::scope::FormField;

/// A request that waits at the proxy. These are the bytes that an approval releases.
pub struct HeldRequest {
    /// The request's method.
    pub method: String,
    /// The request's whole URL.
    pub url: String,
    /// The request's headers, in their order.
    pub headers: Vec<(String, String)>,
    /// The request's whole body.
    pub body: Bytes,
    /// The body's fields, if it is a form.
    pub form: Vec<FormField>,
    /// Why the request needs approval.
    pub reason: Denial,
}

/// Puts requests before a person.
#[async_trait]
pub trait Approver: Send + Sync {
    /// Waits until the request is approved or denied. Dropping the future withdraws it.
    async fn ask(&self, request: HeldRequest) -> Result<(), Denial>;
}
