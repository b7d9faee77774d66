//! Swaps secrets into the requests to their hosts, and scrubs them from the replies.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream;
use glovebox_policy::{
    network::{Destination, Rule},
    secrets::{Binding, Field, Scrubber, Secret, placeholder, swap},
};
use http::{HeaderValue, Method, Request, Response, StatusCode, header, request::Parts};
use http_body_util::{BodyExt, Either, Full, Limited, StreamBody};
use hyper::body::{Body as _, Frame, Incoming};

use crate::{error::ProxyError, forward::Outgoing, responses::Body};

/// The longest body of a request to a bound route.
const MAX_BODY: usize = 1 << 20;

/// A sandbox's permission to use one secret, for a short time.
pub struct Grant {
    /// The secret's name.
    pub name: String,
    /// Where the secret may go.
    pub binding: Binding,
    /// The secret's value, or why there is none.
    pub value: Result<Secret, String>,
}

/// The secrets that one sandbox may have swapped in.
#[async_trait]
pub trait Secrets: Send + Sync {
    /// Returns whether any secret is bound to `to`.
    fn covers(&self, to: &Destination) -> bool;

    /// Returns the grants for the secrets that are bound to `to`.
    async fn grants(&self, to: &Destination) -> Vec<Arc<Grant>>;

    /// Records that the secret `name` is about to be sent. After an error it is not sent.
    async fn record_use(&self, name: &str, to: &Destination) -> Result<(), String>;
}

/// One request to a host that has secrets, and its reply.
pub(crate) struct Exchange<'a> {
    secrets: &'a dyn Secrets,
    to: &'a Destination,
    grants: Vec<Arc<Grant>>,
    has_sent_one: bool,
}

impl<'a> Exchange<'a> {
    /// Begins an exchange, or returns `None` if no secret may go to `to` this way.
    pub async fn begin(
        secrets: &'a dyn Secrets,
        to: &'a Destination,
        is_tls: bool,
    ) -> Option<Self> {
        let mut grants = secrets.grants(to).await;
        grants.retain(|grant| grant.binding.admits(to, is_tls));
        (!grants.is_empty()).then_some(Self { secrets, to, grants, has_sent_one: false })
    }

    pub async fn request(&mut self, request: Request<Incoming>) -> Result<Outgoing, ProxyError> {
        let (mut head, body) = request.into_parts();
        // A compressed reply could not be scrubbed.
        head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        // The whole purpose of `TRACE` is to send the request back.
        if head.method.as_str().eq_ignore_ascii_case(Method::TRACE.as_str()) {
            return Ok(Request::from_parts(head, Either::Left(body)));
        }
        for grant in self.grants.clone() {
            self.swap_header(&grant, &mut head).await?;
        }
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        let on_route = |grant: &Arc<Grant>| {
            let field = grant.binding.field.clone()?;
            field.is_route(head.method.as_str(), target).then(|| (Arc::clone(grant), field))
        };
        let fields: Vec<_> = self.grants.iter().filter_map(on_route).collect();
        if fields.is_empty() {
            return Ok(Request::from_parts(head, Either::Left(body)));
        }

        let whole = Limited::new(body, MAX_BODY).collect().await;
        let whole =
            whole.map_err(|_| Rule::SecretMessage.because("its body broke off, or is over 1 MiB"));
        let mut body = whole?.to_bytes();
        let mut kinds = head.headers.get_all(header::CONTENT_TYPE).iter().map(HeaderValue::to_str);
        if let (Some(Ok(kind)), None) = (kinds.next(), kinds.next()) {
            for (grant, Field { name, .. }) in fields {
                let token = placeholder(&grant.name);
                let swap = |value: &str| swap::in_body(kind, &body, &name, &token, value);
                body = self.apply(&grant, swap).await?.map_or(body, Bytes::from);
            }
        }
        head.headers.remove(header::TRANSFER_ENCODING);
        head.headers.insert(header::CONTENT_LENGTH, body.len().into());
        Ok(Request::from_parts(head, Either::Right(Full::new(body))))
    }

    async fn swap_header(&mut self, grant: &Grant, head: &mut Parts) -> Result<(), ProxyError> {
        let name = grant.binding.header.as_deref();
        let Some(held) = name.and_then(|name| head.headers.get_mut(name)) else { return Ok(()) };
        let token = placeholder(&grant.name);
        let swap = |value: &str| swap::in_header(held.as_bytes(), &token, value);
        if let Some(new) = self.apply(grant, swap).await? {
            let unfit = |_| Rule::SecretUnavailable.because("its value does not fit in a header");
            *held = HeaderValue::try_from(new).map_err(unfit)?;
        }
        Ok(())
    }

    /// Returns what `swap` makes of the value, once its use is on record.
    async fn apply(
        &mut self,
        grant: &Grant,
        swap: impl Fn(&str) -> Option<Vec<u8>>,
    ) -> Result<Option<Vec<u8>>, ProxyError> {
        let Some(new) = swap(grant.value.as_ref().map_or("", Secret::expose)) else {
            return Ok(None);
        };
        let unavailable =
            |why: &str| Rule::SecretUnavailable.because(format_args!("{}: {why}", grant.name));
        grant.value.as_ref().map_err(|why| unavailable(why))?;
        self.secrets.record_use(&grant.name, self.to).await.map_err(|why| unavailable(&why))?;
        self.has_sent_one = true;
        Ok(Some(new))
    }

    pub fn reply(self, response: Response<Incoming>) -> Result<Response<Body>, ProxyError> {
        let values = self.grants.iter().filter_map(|g| Some((&*g.name, g.value.as_ref().ok()?)));
        let (mut head, body) = response.into_parts();
        let Some(scrubber) = Scrubber::new(values) else {
            return Ok(Response::from_parts(head, Either::Left(body)));
        };
        // The host's own words for its status are dropped unread.
        head.extensions.remove::<hyper::ext::ReasonPhrase>();
        for value in head.headers.values_mut() {
            if let Some(clean) = scrubber.scrub(value.as_bytes()) {
                *value = HeaderValue::try_from(clean).unwrap_or(HeaderValue::from_static(""));
            }
        }
        let is_encoded =
            head.headers.get_all(header::CONTENT_ENCODING).iter().any(|how| how != "identity");
        let is_empty = body.is_end_stream() || head.status == StatusCode::SWITCHING_PROTOCOLS;
        if is_encoded && !is_empty && self.has_sent_one {
            let why = "the reply is compressed, although that was not asked for";
            return Err(Rule::SecretMessage.because(why).into());
        }
        if is_encoded || is_empty {
            return Ok(Response::from_parts(head, Either::Left(body)));
        }
        head.headers.remove(header::CONTENT_LENGTH);
        Ok(Response::from_parts(head, scrubbed(body, scrubber)))
    }
}

/// Returns the body with its secrets scrubbed. Trailers are left out.
fn scrubbed(body: Incoming, scrubber: Scrubber) -> Body {
    let chunks = stream::try_unfold(Some((body, scrubber, Vec::new())), async |state| {
        let Some((mut body, scrubber, mut held)) = state else { return Ok(None) };
        let Some(frame) = body.frame().await.transpose()? else {
            return Ok(Some((Frame::data(scrubber.scrub_remainder(&held).into()), None)));
        };
        held.extend(frame.into_data().unwrap_or_default());
        let clean = Bytes::from(scrubber.scrub_chunk(&mut held));
        Ok(Some((Frame::data(clean), Some((body, scrubber, held)))))
    });
    Either::Right(StreamBody::new(chunks).boxed_unsync())
}
