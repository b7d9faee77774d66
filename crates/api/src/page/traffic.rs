//! Defines what is reported of the requests that pages make.

use serde::Serialize;
use utoipa::ToSchema;

/// A network request that a page made.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct NetworkRequest {
    /// The request's number in the session, counted from 1.
    pub index: u64,
    /// The request's HTTP method.
    pub method: String,
    /// The request's URL, without a login or the values of parameters such as `token`.
    pub url: String,
    /// The resource type, such as `Document`, `Fetch` or `Image`.
    pub r#type: String,
    /// The HTTP status, once a response has arrived.
    pub status: Option<u16>,
    /// The reason that the request failed, if it did.
    pub error: Option<String>,
    /// Whether the request came after the latest navigation of any tab began.
    #[serde(skip)]
    pub is_since_navigation: bool,
}

/// A request and its response, without their credentials.
#[derive(Debug, Serialize, ToSchema)]
pub struct Exchange {
    /// The request as the list of requests has it.
    #[serde(flatten)]
    pub summary: NetworkRequest,
    /// What the page sent.
    pub request: HttpMessage,
    /// What the server answered, once it has.
    pub response: Option<HttpMessage>,
}

/// The headers and the body of a request or a response.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct HttpMessage {
    /// The headers. The value of one that holds a credential is `***`.
    pub headers: Vec<HttpHeader>,
    /// The body, if there is one and it is text.
    pub body: Option<String>,
    /// Why the body is not given, if there was one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_left_out: Option<&'static str>,
}

/// An HTTP header.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[expect(missing_docs, reason = "the names say it")]
pub struct HttpHeader {
    pub name: String,
    pub value: String,
}
