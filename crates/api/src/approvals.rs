//! Defines the requests that wait for a person's approval, and the answers to them.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A request that waits at the proxy until a person approves it. Its sender has chosen every word.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    /// The approval's id.
    pub id: String,
    /// The session that sent the request, or whose files its run shares.
    #[schema(required)]
    pub session_id: Option<String>,
    /// The run that sent the request, if code did.
    #[schema(required)]
    pub run_id: Option<String>,
    /// The request's method.
    pub method: String,
    /// The request's URL, as it will be sent.
    pub url: String,
    /// The request's whole body, as text.
    pub body: String,
    /// The bytes of `body` in base64, present only if they are not valid UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_base64: Option<String>,
    /// The parameters of the URL's query, decoded.
    pub query: Vec<NamedValue>,
    /// The fields of the body, decoded, if it is a form.
    pub form: Vec<NamedValue>,
    /// The values in the body, decoded, if it is JSON. A name is like `items[0].to`.
    pub json: Vec<NamedValue>,
    /// The request's headers.
    pub headers: Vec<NamedValue>,
    /// The rule that asks: `scope.ask` or `scope.private`.
    pub rule: String,
    /// Why the request needs approval.
    pub detail: String,
    /// When the request began to wait.
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// When the request is denied, unless it has been answered.
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}

/// The sender's words are quoted, and each character that would not be seen is written as an escape.
impl fmt::Display for Approval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} {:?}", self.method, self.url)?;
        writeln!(f, "It waits because {}.", self.detail)?;
        write_list(f, "Query", &self.query)?;
        write_list(f, "Form", &self.form)?;
        write_list(f, "JSON", &self.json)?;
        match &self.body_base64 {
            Some(bytes) => writeln!(f, "Body, in base64: {bytes}")?,
            None if self.body.is_empty() => {}
            None => writeln!(f, "Body: {:?}", self.body)?,
        }
        write_list(f, "Headers", &self.headers)
    }
}

fn write_list(f: &mut fmt::Formatter<'_>, title: &str, entries: &[NamedValue]) -> fmt::Result {
    if !entries.is_empty() {
        writeln!(f, "{title}:")?;
    }
    entries.iter().try_for_each(|NamedValue { name, value }| writeln!(f, "  {name:?} = {value:?}"))
}

/// A header, a parameter or a field of a request.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NamedValue {
    /// The name, which other entries may have too.
    pub name: String,
    /// The value.
    pub value: String,
}

/// A person's answer to a request that waits.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ApprovalAnswer {
    /// With `true`, the request is sent once. With `false`, it is denied.
    pub approve: bool,
}

/// What an agent is told about one of its requests that needs approval.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ApprovalStatus {
    /// The approval's id.
    pub id: String,
    /// The request's method.
    pub method: String,
    /// The request's URL, without its query.
    pub url: String,
    /// What has become of the request.
    pub state: ApprovalState,
}

/// What has become of a request that needs approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalState {
    /// The request waits for an answer, and has not been sent.
    Waiting,
    /// A person has approved the request, and it has been released.
    Approved,
    /// A person has refused the request.
    Refused,
    /// Nobody has answered in time.
    Expired,
    /// The sender has given the request up, or has gone.
    Withdrawn,
}
