//! Protects a known caller's connection while its request is answered, and bounds how many
//! connections one caller can keep busy.

use std::pin::Pin;
use std::task::{Context, Poll};

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use glovebox_api::security::Credential;
use glovebox_platform::access::Caller;
use hyper::body::{Frame, SizeHint};

use crate::connections::InUse;
use crate::listener::Accepted;
use crate::markers::{FromPeer, Identified};
use crate::problem::Problem;
use crate::quota::{Limits, Permit};
use crate::{App, auth, compat};

/// The most requests that the tokens of one kind may have under way in one session.
const MAX_TOKEN_REQUESTS: usize = 256;

pub async fn intake(State(app): State<App>, mut request: Request, next: Next) -> Response {
    if request.uri().path().starts_with("/compat/") {
        request = compat::with_bearer(request);
    }
    let (mut parts, body) = request.into_parts();
    let caller = auth::credential(&parts)
        .and_then(|credential| app.service.access.identify(&credential).ok());
    let accepted = parts.extensions.remove::<Accepted>();
    let permit = match caller.as_ref().map(|caller| count_request(&app, caller)).transpose() {
        Ok(permit) => permit,
        Err(problem) => return problem.into_response(),
    };
    let is_known = caller.is_some() || parts.extensions.get::<FromPeer>().is_some();
    let in_use =
        accepted.as_ref().filter(|_| is_known).map(|accepted| accepted.slot.begin_request());
    if caller.is_some() {
        parts.extensions.insert(Identified);
    }

    let is_mcp = parts.uri.path() == "/mcp";
    let response = next.run(Request::from_parts(parts, body)).await;
    // A CDP client that is stopped in a debugger reads nothing, and its session judges that itself.
    if response.status() == StatusCode::SWITCHING_PROTOCOLS && !is_mcp {
        accepted.iter().for_each(Accepted::allow_stalls);
    }
    response.map(|body| Body::new(GuardedBody { body, _in_use: in_use, _permit: permit }))
}

fn count_request(app: &App, caller: &Caller) -> Result<Permit, Problem> {
    // One key leaves a quarter of the connections to the others, and to health checks.
    let for_key = app.settings.max_connections / 4 * 3;
    let each = match caller.credential() {
        Credential::Key => for_key,
        _ => MAX_TOKEN_REQUESTS.min(for_key),
    };
    let holder = format!("{} {:?}", caller.id(), caller.credential());
    app.requests.take(holder, Limits { each, total: usize::MAX }).ok_or_else(|| {
        let detail =
            format!("this key or token has {each} requests under way; wait for some to end");
        Problem::new(StatusCode::TOO_MANY_REQUESTS, "too_many_clients", detail)
            .with_rule("limits.requests")
    })
}

/// A response's body, which holds its request's guards until it has been sent.
struct GuardedBody {
    body: Body,
    _in_use: Option<InUse>,
    _permit: Option<Permit>,
}

impl HttpBody for GuardedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
