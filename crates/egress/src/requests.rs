//! Answers the requests of one client connection: it opens tunnels, and forwards the HTTP that the
//! proxy reads.

use std::sync::Arc;

use glovebox_policy::network::{Destination, Rule};
use glovebox_policy::scope::{Reach, UsedRoute};
use http::request::Parts;
use http::uri::Scheme;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::upgrade::OnUpgrade;
use parking_lot::Mutex;

use crate::authorize::{Pending, RequestBody, authorize};
use crate::dialing::Dialing;
use crate::error::ProxyError;
use crate::headers::{self, Hop, default_port};
use crate::intercept::Interception;
use crate::network::Stream;
use crate::origins::Origins;
use crate::path::{Path, Transport};
use crate::responses::{self, BoxedBody};
use crate::routing::Endpoint;
use crate::scrubbing;
use crate::secrets::Exchange;
use crate::session::Session;
use crate::tasks::Tasks;
use crate::upstream;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Admission {
    Admitted,
    /// The connection is served only to be told of the limit.
    OverLimit,
}

pub(crate) struct Handler {
    dialing: Arc<Dialing>,
    origins: Origins,
    admission: Admission,
    transport: Transport,
    /// This is set for the requests inside an intercepted tunnel.
    intercepted: Option<InterceptedTunnel>,
    /// The client's end of the tunnel that a request has opened, and its other end.
    tunnel: Mutex<Option<(OnUpgrade, TunnelPeer)>>,
}

pub(crate) struct InterceptedTunnel {
    pub to: Destination,
    pub is_tls: bool,
    pub is_http2: bool,
}

pub(crate) enum TunnelPeer {
    /// The destination of a `CONNECT` whose bytes are not read.
    Opaque(Box<dyn Stream>),
    /// A `CONNECT` whose requests are read. Its origin is not dialled before a request is allowed,
    /// unless the sandbox may read it.
    Intercepted { to: Destination, origin: Option<Box<dyn Stream>>, interception: Interception },
    /// A `CONNECT` that the server answers itself.
    Endpoint(Arc<dyn Endpoint>),
    /// The origin of a WebSocket inside an intercepted tunnel.
    Switched(OnUpgrade),
}

impl Handler {
    pub fn new(
        dialing: Arc<Dialing>,
        tasks: Tasks,
        admission: Admission,
        intercepted: Option<InterceptedTunnel>,
    ) -> Self {
        let is_tls = intercepted.as_ref().is_some_and(|tunnel| tunnel.is_tls);
        let is_http2 = intercepted.as_ref().is_some_and(|tunnel| tunnel.is_http2);
        let transport =
            if intercepted.is_some() { Transport::Tunnelled } else { Transport::Forwarded };
        let origins = Origins::new(Arc::clone(&dialing), tasks, transport, is_tls, is_http2);
        Self { dialing, origins, admission, transport, intercepted, tunnel: Mutex::default() }
    }

    pub fn take_tunnel(&self) -> Option<(OnUpgrade, TunnelPeer)> {
        self.tunnel.lock().take()
    }

    fn session(&self) -> &Session {
        &self.dialing.session
    }

    /// An error closes the connection or the stream, which a browser reports as a network failure.
    pub async fn answer(
        &self,
        request: Request<Incoming>,
    ) -> Result<Response<BoxedBody>, ProxyError> {
        let (head, body) = request.into_parts();
        let inner = self.intercepted.as_ref().map(|intercepted| Ok(intercepted.to.clone()));
        let to = match inner.unwrap_or_else(|| destination_of(&head)) {
            Ok(destination) => destination,
            Err(problem) => return Ok(responses::bad_request(problem)),
        };
        let session = self.session();
        session.throttle.wait_for_room().await;
        session.observer.requested();
        self.dialing.set_destination(&to);
        if self.intercepted.is_none() {
            *self.dialing.login.lock() = head.headers.get(header::PROXY_AUTHORIZATION).cloned();
        }
        let is_tunnel = head.method == Method::CONNECT;
        let summary = (!is_tunnel).then(|| headers::summary(&head));
        let is_misdirected =
            self.intercepted.as_ref().is_some_and(|tunnel| !tunnel.is_named_by(&head));
        let outcome = match self.admission {
            Admission::OverLimit => Err(ProxyError::Denied(Rule::Connections.into())),
            _ if is_misdirected => Err(ProxyError::Denied(session.wrong_host_rule(&to).into())),
            Admission::Admitted if is_tunnel => self.open_tunnel(head, &to).await,
            Admission::Admitted => Box::pin(self.forward(head, body, &to)).await,
        };
        outcome.or_else(|error| match &error {
            ProxyError::Denied(denial) => {
                let request_id = session.denied(Some(&to), denial, summary.as_deref());
                Ok(responses::denied(&to, denial, &request_id))
            }
            ProxyError::LoginRequired(challenges) if self.intercepted.is_none() => {
                Ok(responses::login_required(challenges))
            }
            _ => {
                session.failed(&to, &error);
                if is_tunnel { Ok(responses::bad_gateway()) } else { Err(error) }
            }
        })
    }

    /// Applies the network rules that need no look-up, before anyone is asked about a request.
    fn check_name(&self, to: &Destination) -> Result<(), ProxyError> {
        Ok(Path::unresolved(self.session(), to).check(self.session())?)
    }

    async fn open_tunnel(
        &self,
        mut head: Parts,
        to: &Destination,
    ) -> Result<Response<BoxedBody>, ProxyError> {
        let peer = match self.session().routing.endpoint_at(to) {
            Some(endpoint) => TunnelPeer::Endpoint(endpoint),
            None => self.connect_tunnel(to).await?,
        };
        *self.tunnel.lock() = head.extensions.remove().map(|upgrade| (upgrade, peer));
        Ok(responses::tunnel_open())
    }

    async fn connect_tunnel(&self, to: &Destination) -> Result<TunnelPeer, ProxyError> {
        let session = self.session();
        let scope = &session.scope;
        let dial = || self.dialing.dial(to, Transport::Tunnelled);
        let intercepted =
            |origin, interception| TunnelPeer::Intercepted { to: to.clone(), origin, interception };
        Ok(match scope.reach(to) {
            Reach::Closed(denial) => return Err(denial.into()),
            // A browser names the cause only if it is the tunnel that fails.
            Reach::PerRequest if scope.may_read(to) => {
                intercepted(Some(dial().await?), Interception::Required)
            }
            Reach::PerRequest => {
                self.check_name(to)?;
                intercepted(None, Interception::Required)
            }
            Reach::Open => {
                scope.note_request(to);
                let origin = dial().await?;
                // The browser would trust the session's authorities for a host that secrets are typed into.
                let needs_verifying =
                    !session.routing.authorities.is_empty() && session.has_credentials_for(to);
                if scope.sealed_for(to).is_some() {
                    intercepted(Some(origin), Interception::Required)
                } else if scope.is_watched(to) || session.has_secret_for(to) || needs_verifying {
                    intercepted(Some(origin), Interception::IfHttp)
                } else {
                    session.observer.used(UsedRoute::unread(to));
                    TunnelPeer::Opaque(origin)
                }
            }
        })
    }

    async fn forward(
        &self,
        mut head: Parts,
        body: Incoming,
        to: &Destination,
    ) -> Result<Response<BoxedBody>, ProxyError> {
        let session = self.session();
        let is_tls = self.intercepted.as_ref().is_some_and(|tunnel| tunnel.is_tls);
        let client_upgrade: Option<OnUpgrade> = head.extensions.remove();
        headers::keep_forwarded(&mut head);
        // After any other upgrade, such as to HTTP/2, requests and replies would pass unread.
        let is_websocket = self.intercepted.is_some()
            && head
                .headers
                .get(header::UPGRADE)
                .is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"));
        if session.scope.reach(to) == Reach::PerRequest {
            self.check_name(to)?;
        }
        let body = RequestBody::new(body.boxed_unsync());
        let mut request = Pending { head, to: to.clone(), is_tls, body };
        let is_approved = authorize(session, &mut request).await?;
        let Pending { mut head, body, .. } = request;
        let may_repeat = body.is_empty() && head.method.is_safe() && !is_approved;
        let mut body = body.into_stream();

        let mut secrets = match &session.secrets {
            Some(secrets) => Exchange::begin(&**secrets, to, is_tls).await,
            None => None,
        };
        if let Some(exchange) = &mut secrets {
            body = Box::pin(exchange.request(&mut head, body)).await?;
        }
        let sealed = session.scope.sealed_for(to).map(|sealed| sealed.begin(&mut head, to, is_tls));

        let is_chunked = body.size_hint().exact().is_none();
        let via = self.dialing.via(to, self.transport).filter(|via| via.forwards(self.transport));
        let proxy = via.map(|via| via.server);
        if proxy.is_some_and(|proxy| proxy.credentials.is_some()) && scrubbing::is_echo(&head) {
            return Err(Rule::SecretMessage.because("the proxy would echo its credentials").into());
        }
        let hop = Hop { to, is_tls, is_http2: false, is_chunked, is_websocket, proxy };
        let is_scrubbed = sealed.is_some() || secrets.is_some();
        let mut response = match is_scrubbed.then(|| scrubbing::without_range(&head)).flatten() {
            Some(whole) if may_repeat => Box::pin(self.send_range(head, whole, hop)).await?,
            whole => self.send(whole.unwrap_or(head), body, hop, may_repeat).await?,
        };
        let is_switch = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        if let Some(proxy) = proxy
            && response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED
        {
            return Err(upstream::login_required(proxy, response.headers()));
        }
        // A browser would take either as coming from the proxy.
        if (is_switch && !is_websocket)
            || response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED
        {
            return Err(ProxyError::failed("unexpected response", response.status()));
        }
        if is_switch {
            let origin = TunnelPeer::Switched(hyper::upgrade::on(&mut response));
            *self.tunnel.lock() = client_upgrade.map(|client| (client, origin));
        }
        let (mut head, body) = response.into_parts();
        headers::address_to_client(&mut head, is_switch);
        let mut response = Response::from_parts(head, body.boxed_unsync());
        if let Some(exchange) = sealed {
            response = exchange.reply(response).await?;
        }
        match secrets {
            Some(exchange) => exchange.reply(response),
            None => Ok(response),
        }
    }

    /// Asks for a `part` of something, and then for the `whole` if the part could not be scrubbed.
    async fn send_range(
        &self,
        part: Parts,
        whole: Parts,
        hop: Hop<'_>,
    ) -> Result<Response<Incoming>, ProxyError> {
        let response = self.send(part, responses::empty(), hop, true).await?;
        if !scrubbing::is_part_of_text(&response) {
            return Ok(response);
        }
        drop(response);
        self.send(whole, responses::empty(), hop, true).await
    }

    /// Sends a request. With `may_repeat`, it is sent again if its idle connection has just closed.
    async fn send(
        &self,
        mut head: Parts,
        mut body: BoxedBody,
        mut hop: Hop<'_>,
        mut may_repeat: bool,
    ) -> Result<Response<Incoming>, ProxyError> {
        loop {
            let lease = self.origins.lease(hop.to).await?;
            self.dialing.check_credentials(hop.to, hop.is_tls)?;
            let copy = (std::mem::take(&mut may_repeat) && lease.is_reused).then(|| head.clone());
            hop.is_http2 = lease.is_http2();
            headers::address_to_origin(&mut head, &hop)
                .map_err(|error| ProxyError::failed("bad request", error))?;
            let login = self.dialing.login.lock().clone();
            if let Some(login) = hop.proxy.and_then(|proxy| upstream::authorization(proxy, login)) {
                head.headers.insert(header::PROXY_AUTHORIZATION, login);
            }
            match (self.origins.send(lease, Request::from_parts(head, body)).await, copy) {
                (Ok(response), _) => return Ok(response),
                (Err(error), None) => return Err(ProxyError::failed("no valid response", error)),
                (Err(_), Some(copy)) => head = copy,
            }
            body = responses::empty();
        }
    }
}

impl InterceptedTunnel {
    /// Returns whether the request names the tunnel's host, and no other.
    fn is_named_by(&self, head: &Parts) -> bool {
        let is_own = |host: Option<&str>| {
            let parse = |host| Destination::parse(host, Some(default_port(self.is_tls))).ok();
            host.and_then(parse).as_ref() == Some(&self.to)
        };
        let authority = head.uri.authority().map(|authority| Some(authority.as_str()));
        let hosts = head.headers.get_all(header::HOST).iter().map(|host| host.to_str().ok());
        let names: Vec<_> = authority.into_iter().chain(hosts).collect();
        head.method != Method::CONNECT
            && authority.is_some() == self.is_http2
            && matches!(names[..], [name] if is_own(name))
    }
}

fn destination_of(head: &Parts) -> Result<Destination, &'static str> {
    let default_port = match (head.method == Method::CONNECT, head.uri.scheme()) {
        (true, None) => None,
        (false, Some(scheme)) if *scheme == Scheme::HTTP => Some(default_port(false)),
        _ => return Err("This is a proxy: send an absolute http:// URL, or CONNECT host:port.\n"),
    };
    head.uri
        .authority()
        .and_then(|authority| Destination::parse(authority.as_str(), default_port).ok())
        .ok_or("The destination is not a valid host and port.\n")
}
