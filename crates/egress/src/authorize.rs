//! Puts one request to the sandbox's scopes, and to a person if they ask for one.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, stream};
use glovebox_policy::network::{Denial, Destination, Rule};
use glovebox_policy::scope::{Body, Decision, Scopes, UsedRoute, Verdict};
use http::request::Parts;
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::body::{Body as _, Frame};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::approval::HeldRequest;
use crate::error::ProxyError;
use crate::head_view::HeadView;
use crate::headers;
use crate::responses::{self, BoxedBody};
use crate::session::Session;

/// The longest body that is read for a scope. Only a body that can change the decision is read.
const MAX_READ_BYTES: usize = 32 << 20;

/// The most bytes of bodies that one sandbox may have in memory. Further requests wait.
pub(crate) const MAX_BUFFERED_BYTES: usize = 2 * MAX_READ_BYTES;

/// The longest body that a person is asked to approve.
const MAX_HELD_BYTES: usize = 1 << 20;

/// How long a client has to send a body that is being read.
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// A request on its way through the proxy.
pub(crate) struct Pending {
    pub head: Parts,
    pub to: Destination,
    pub is_tls: bool,
    pub body: RequestBody,
}

/// A request's body, of which some may have been read.
pub(crate) struct RequestBody {
    read: Bytes,
    /// The rest of the body, or `None` if all of it has been read.
    unread: Option<BoxedBody>,
    permit: Option<OwnedSemaphorePermit>,
}

/// What the scopes have made of a request.
struct Outcome {
    enforced: Decision,
    watched: Decision,
    routes: Vec<UsedRoute>,
}

/// Lets a request go on, or denies it. Returns whether a person has approved it.
pub(crate) async fn authorize(
    session: &Session,
    request: &mut Pending,
) -> Result<bool, ProxyError> {
    let scopes = session.scope.current();
    let view = HeadView::new(&request.head, &request.to, !request.body.is_empty());
    let outcome = match evaluate(&scopes, &view, None) {
        Some(outcome) => outcome,
        None => {
            request.body.read(session, MAX_READ_BYTES).await?;
            let bytes = request.body.whole().cloned();
            // Parsing megabytes would hold up every other session on this thread.
            let parse_and_evaluate = move || {
                let parse = |bytes: Bytes| view.with(|request| Body::parse(request, &bytes));
                evaluate(&scopes, &view, Some(&bytes.map_or(Body::TOO_LONG, parse)))
            };
            let outcome = spawn_blocking(parse_and_evaluate).await.ok().flatten();
            outcome.ok_or(Rule::ScopeAmbiguous.because("its body could not be read"))?
        }
    };
    let is_approved = match outcome.enforced {
        Decision::Allow => false,
        Decision::Ask(reason) => ask(session, request, reason).await.map(|()| true)?,
        Decision::Deny(denial) => return Err(denial.into()),
    };
    if let Decision::Ask(why) | Decision::Deny(why) = &outcome.watched {
        session.would_stop(&request.to, why, &headers::summary(&request.head));
    }
    outcome.routes.into_iter().for_each(|route| session.observer.used(route));
    session.scope.note_request(&request.to);
    Ok(is_approved)
}

/// Returns `None` if the body must be read first.
fn evaluate(all: &[Arc<Scopes>], view: &HeadView, body: Option<&Body>) -> Option<Outcome> {
    view.with(|request| {
        let mut outcome =
            Outcome { enforced: Decision::Allow, watched: Decision::Allow, routes: Vec::new() };
        for scopes in all {
            let Verdict::Decided { enforced, watched } = scopes.evaluate(request, body) else {
                return None;
            };
            outcome.enforced = outcome.enforced.stricter(enforced);
            outcome.watched = outcome.watched.stricter(watched);
        }
        outcome.routes = UsedRoute::of(request, body);
        Some(outcome)
    })
}

async fn ask(session: &Session, request: &mut Pending, reason: Denial) -> Result<(), ProxyError> {
    let unavailable = |why: &str| Rule::ApprovalUnavailable.because(why);
    let approver = session.scope.approver.as_ref().ok_or(unavailable("nobody can be asked"))?;
    request.body.read(session, MAX_HELD_BYTES).await?;
    let body = request.body.whole().filter(|body| body.len() <= MAX_HELD_BYTES);
    let body = body.ok_or(unavailable("its body is over 1 MiB"))?.clone();
    let view = HeadView::new(&request.head, &request.to, !body.is_empty());
    let form = match view.with(|request| Body::parse(request, &body)) {
        Body::Form(fields) => fields,
        _ => Vec::new(),
    };
    let held = HeldRequest {
        method: request.head.method.to_string(),
        url: headers::url_of(&request.head, &request.to, request.is_tls),
        headers: view.headers_as_text(),
        body,
        form,
        reason,
    };
    Ok(approver.ask(held).await?)
}

impl RequestBody {
    pub fn new(body: BoxedBody) -> Self {
        Self { read: Bytes::new(), unread: (!body.is_end_stream()).then_some(body), permit: None }
    }

    pub fn is_empty(&self) -> bool {
        self.whole().is_some_and(Bytes::is_empty)
    }

    fn whole(&self) -> Option<&Bytes> {
        self.unread.is_none().then_some(&self.read)
    }

    /// Reads the body to its end, or until it is known to be over `limit`. Trailers are left out.
    async fn read(&mut self, session: &Session, limit: usize) -> Result<(), ProxyError> {
        let Some(body) = self.unread.as_mut().filter(|_| self.permit.is_none()) else {
            return Ok(());
        };
        let promised = body.size_hint().exact().unwrap_or(limit as u64);
        if promised > limit as u64 {
            return Ok(());
        }
        let budget = Arc::clone(&session.buffered_bytes);
        self.permit = budget.acquire_many_owned(promised as u32).await.ok();
        let mut bytes = BytesMut::new();
        let collect = async {
            while let Some(frame) = body.frame().await.transpose()? {
                bytes.extend(frame.into_data());
                if bytes.len() > limit {
                    return Ok(false);
                }
            }
            Ok::<_, hyper::Error>(true)
        };
        let has_ended = timeout(BODY_TIMEOUT, collect).await.ok().and_then(Result::ok);
        if has_ended.ok_or(ProxyError::Failed("the request's body broke off".into()))? {
            self.unread = None;
        }
        self.read = bytes.freeze();
        Ok(())
    }

    /// Returns the whole body again. Its share of memory is freed once it has been sent.
    pub fn into_stream(self) -> BoxedBody {
        let Self { read, unread, permit } = self;
        let body = match unread {
            None => responses::whole(read),
            Some(rest) if read.is_empty() => rest,
            Some(rest) => {
                let frames = stream::iter([Ok(Frame::data(read))]).chain(BodyStream::new(rest));
                BodyExt::boxed_unsync(StreamBody::new(frames))
            }
        };
        let keep_permit = move |error| {
            let _ = &permit;
            error
        };
        body.map_err(keep_permit).boxed_unsync()
    }
}
