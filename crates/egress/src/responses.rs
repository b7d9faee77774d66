//! Builds the responses that the proxy writes itself.

use bytes::Bytes;
use glovebox_policy::network::{Denial, Destination, Rule};
use http::{HeaderValue, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};

/// The body of a request or a response, whether streamed or whole.
pub(crate) type BoxedBody = UnsyncBoxBody<Bytes, hyper::Error>;

pub(crate) fn whole(bytes: Bytes) -> BoxedBody {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}

pub(crate) fn empty() -> BoxedBody {
    whole(Bytes::new())
}

pub(crate) fn tunnel_open() -> Response<BoxedBody> {
    Response::new(empty())
}

pub(crate) fn bad_gateway() -> Response<BoxedBody> {
    closing(StatusCode::BAD_GATEWAY, "The destination could not be reached.\n")
}

/// Passes on another proxy's `challenges`, which a browser's client answers as it would that proxy's.
pub(crate) fn login_required(challenges: &[HeaderValue]) -> Response<BoxedBody> {
    let text = "The proxy asks for credentials.\n";
    let mut response = closing(StatusCode::PROXY_AUTHENTICATION_REQUIRED, text);
    for challenge in challenges {
        response.headers_mut().append(header::PROXY_AUTHENTICATE, challenge.clone());
    }
    response
}

pub(crate) fn bad_request(problem: &'static str) -> Response<BoxedBody> {
    closing(StatusCode::BAD_REQUEST, problem)
}

pub(crate) fn denied(
    destination: &Destination,
    denial: &Denial,
    request_id: &str,
) -> Response<BoxedBody> {
    let page = format!(
        include_str!("denied.html"),
        destination = escape(&destination.to_string()),
        detail = escape(&denial.detail),
        rule = denial.rule,
        request_id = escape(request_id),
        advice = escape(&advice(denial.rule, destination)),
    );
    let mut response = own(StatusCode::FORBIDDEN, "text/html; charset=utf-8", page.into());
    let headers = response.headers_mut();
    // Chromium fails the load of a page that is both an error and an attachment. Closing the connection
    // would fail it too, but Chromium would then send the request again.
    headers.insert(header::CONTENT_DISPOSITION, HeaderValue::from_static("attachment"));
    headers.insert("glovebox-rule", HeaderValue::from_static(denial.rule.as_str()));
    if let Ok(request_id) = HeaderValue::from_str(request_id) {
        headers.insert("glovebox-request-id", request_id);
    }
    response
}

/// Returns what the user or the agent can do about a denial.
pub(crate) fn advice(rule: Rule, destination: &Destination) -> String {
    match rule {
        Rule::Public | Rule::Loopback | Rule::Private | Rule::HostAddress => {
            format!("The operator can open it by starting Glovebox with --allow {destination}")
        }
        Rule::LinkLocal | Rule::Metadata | Rule::Reserved => {
            "The operator can open it by adding its address, not a name, to network.allow.".into()
        }
        Rule::OwnListener => {
            "No setting opens this. Call the Glovebox API from outside the session.".into()
        }
        Rule::OperatorDeny => "Ask the operator to take it off network.deny.".into(),
        Rule::SessionDeny => "Create a session that does not have it in network.deny.".into(),
        Rule::SessionAllow => format!("Create a session that has {destination} in network.allow."),
        Rule::NeedsTls => "Use HTTPS for a host that has a secret or a sealed login.".into(),
        Rule::NotExposed => format!("Add {destination} to GLOVEBOX_EXPOSE."),
        Rule::SecretHost => "Send each request to the host that it names.".into(),
        Rule::ScopeNoMatch | Rule::ScopeDeny | Rule::ScopeAsk | Rule::ScopePrivate => {
            "The task's scope does not permit this. If the task needs it, tell your user.".into()
        }
        Rule::ScopeAmbiguous => {
            "Send the request in its plainest form, or ask your user for a wider rule.".into()
        }
        Rule::ScopeProtocol => "Send HTTP, and send each request to the host that it names.".into(),
        Rule::ApprovalRefused => "Do not send it again unless your user says so.".into(),
        Rule::ApprovalTimeout | Rule::ApprovalUnavailable => {
            "The request has not been sent. Tell your user before you try again.".into()
        }
        Rule::SecretCertificate | Rule::ScopeCertificate => {
            "The operator can add its authority to network.ca_certs.".into()
        }
        Rule::SecretUnavailable => "The server's log has the cause.".into(),
        Rule::SecretMessage => {
            "Send this request from a sandbox that does not list the secret.".into()
        }
        Rule::Connections => {
            "Close some pages, or ask the operator to raise network.max_connections.".into()
        }
    }
}

fn closing(status: StatusCode, text: &'static str) -> Response<BoxedBody> {
    let mut response = own(status, "text/plain; charset=utf-8", text.into());
    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    response
}

fn own(status: StatusCode, content_type: &'static str, body: Bytes) -> Response<BoxedBody> {
    let mut response = Response::new(whole(body));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
