//! Swaps secrets into the requests to their hosts, and scrubs them from the replies.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use glovebox_policy::{
    network::{Denial, Destination, Rule},
    secrets::{Binding, Field, Scrubber, Secret, UseLimits, placeholder, swap},
};
use http::{HeaderValue, Response, header, request::Parts};
use http_body_util::{BodyExt, Limited};

use crate::{
    error::ProxyError,
    head_view::HeadView,
    responses::{self, BoxedBody},
    scrubbing,
};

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

impl Grant {
    /// Returns the denial of a request that needs this secret, which cannot be used now.
    pub(crate) fn unavailable(&self, why: &str) -> Denial {
        Rule::SecretUnavailable.because(format_args!("{}: {why}", self.name))
    }
}

/// The secrets that one sandbox may have swapped in.
#[async_trait]
pub trait Secrets: Send + Sync {
    /// Returns whether the proxy delivers any secret to `to`.
    fn covers(&self, to: &Destination) -> bool;

    /// Returns whether `to` may get the value of a secret, from the proxy or by its being typed.
    fn reveals_to(&self, to: &Destination) -> bool;

    /// Returns whether a client certificate is bound to `to`.
    fn has_certificate(&self, to: &Destination) -> bool;

    /// Returns the grants for the secrets that are swapped into requests to `to`.
    async fn grants(&self, to: &Destination) -> Vec<Arc<Grant>>;

    /// Returns the grant for the client certificate of `to`.
    async fn certificate(&self, to: &Destination) -> Option<Arc<Grant>>;

    /// Records that a secret is about to be used. After an error it is not used.
    async fn record_use(&self, grant: &Grant, to: &Destination) -> Result<(), String>;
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

    /// Puts the secrets into a request, and returns its body.
    pub async fn request(
        &mut self,
        head: &mut Parts,
        body: BoxedBody,
    ) -> Result<BoxedBody, ProxyError> {
        scrubbing::ask_for_plain_reply(head);
        if scrubbing::is_echo(head) {
            return Ok(body);
        }
        let view = HeadView::new(head, self.to, false);
        for grant in self.grants.clone() {
            let UseLimits { methods, paths, .. } = &grant.binding.limits;
            if view.with(|request| request.is_within(methods, paths)) {
                self.swap_header(&grant, head).await?;
            }
        }
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        let on_route = |grant: &Arc<Grant>| {
            let field = grant.binding.field.clone()?;
            field.is_route(head.method.as_str(), target).then(|| (Arc::clone(grant), field))
        };
        let fields: Vec<_> = self.grants.iter().filter_map(on_route).collect();
        if fields.is_empty() {
            return Ok(body);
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
        head.headers.insert(header::CONTENT_LENGTH, body.len().into());
        Ok(responses::whole(body))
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
        grant.value.as_ref().map_err(|why| grant.unavailable(why))?;
        self.secrets.record_use(grant, self.to).await.map_err(|why| grant.unavailable(&why))?;
        self.has_sent_one = true;
        Ok(Some(new))
    }

    pub fn reply(self, response: Response<BoxedBody>) -> Result<Response<BoxedBody>, ProxyError> {
        let values = self.grants.iter().filter_map(|g| Some((&*g.name, g.value.as_ref().ok()?)));
        let Some(scrubber) = Scrubber::new(values) else { return Ok(response) };
        if self.has_sent_one && scrubbing::is_compressed(&response) {
            let why = "the reply is compressed, although that was not asked for";
            return Err(Rule::SecretMessage.because(why).into());
        }
        Ok(scrubbing::scrub(response, Arc::new(scrubber)))
    }
}
