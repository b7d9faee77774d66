//! Describes a request that the proxy holds, for the person who decides about it.

use std::time::Duration;

use data_encoding::BASE64;
use glovebox_api::approvals::{Approval, NamedValue};
use glovebox_egress::HeldRequest;
use glovebox_policy::scope::{FormField, json_fields};

use crate::audit::Subject;
use crate::clock;
use crate::secrets::SandboxSecrets;

/// The secrets that have been typed into the sender's pages are shown as their placeholders.
pub fn describe(
    id: String,
    request: HeldRequest,
    sender: Subject,
    secrets: Option<&SandboxSecrets>,
    timeout: Duration,
) -> Approval {
    let masked = |mut text: String| {
        if let Some(secrets) = secrets {
            secrets.mask(&mut text);
        }
        text
    };
    let named = |name: String, value| NamedValue { name: masked(name), value: masked(value) };
    let named_field = |field: FormField| named(field.name, field.value);
    let query = request.url.split_once('?').map_or("", |(_, query)| query);
    let query = url::form_urlencoded::parse(query.as_bytes());
    let query = query.map(|(name, value)| named(name.into(), value.into())).collect();
    let text = String::from_utf8_lossy(&request.body);
    let body = masked(text.to_string());
    let needs_bytes = text.as_bytes() != request.body && body == text;
    let created_at = clock::now();
    Approval {
        id,
        session_id: sender.session_id,
        run_id: sender.run_id,
        method: request.method,
        url: masked(request.url),
        body,
        body_base64: needs_bytes.then(|| BASE64.encode(&request.body)),
        query,
        form: request.form.into_iter().map(named_field).collect(),
        json: json_fields(&request.body).into_iter().map(named_field).collect(),
        headers: request.headers.into_iter().map(|(name, value)| named(name, value)).collect(),
        rule: request.reason.rule.as_str().into(),
        detail: request.reason.detail,
        created_at,
        expires_at: created_at + timeout,
    }
}
