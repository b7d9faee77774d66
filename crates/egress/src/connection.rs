//! Serves one client connection: reads its requests, routes each, and owns every socket opened for
//! it.
//!
//! Nothing here is spawned. The origin connection and the tunnel are polled by [`serve`], so they
//! end when it does.

use std::{future::poll_fn, pin::pin, task::Poll, time::Duration};

use futures_util::future::BoxFuture;
use glovebox_policy::network::{Destination, Rule};
use http::{Method, Request, Response, StatusCode, header, uri::Scheme};
use http_body_util::Either;
use hyper::{body::Incoming, server::conn::http1, service::service_fn, upgrade::OnUpgrade};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::{
    connector::Route,
    error::ProxyError,
    forward::{Origin, default_port},
    intercept::{self, TunnelProtocol},
    network::Stream,
    responses::{self, Body},
    secrets::Exchange,
    session::Session,
    tunnel,
};

const MAX_REQUEST_HEAD_BYTES: usize = 256 * 1024;
const MAX_REQUEST_HEADERS: usize = 256;

/// The wait for a complete request head, which is also how long a kept-alive connection may idle.
const HEAD_TIMEOUT: Duration = Duration::from_secs(60);
const OVER_LIMIT_HEAD_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Admission {
    Admitted,
    /// The connection is served only to be told of the limit.
    OverLimit,
}

struct Connection<'a> {
    session: &'a Session,
    admission: Admission,
    /// Where the newest origin connection leads.
    route: &'a SharedCell<Route>,
    /// This is set for the requests inside an intercepted tunnel.
    intercepted: Option<InterceptedTunnel>,
    idle_origin: SharedCell<Origin>,
    /// Hands [`Connection::serve`] the future that owns the origin's socket, in place of the last one.
    origin_drivers: mpsc::Sender<BoxFuture<'static, ()>>,
    tunnel: SharedCell<(OnUpgrade, TunnelPeer)>,
}

struct InterceptedTunnel {
    to: Destination,
    is_tls: bool,
    /// The tunnel's own connection, until the first request takes it.
    origin: SharedCell<Box<dyn Stream>>,
}

enum TunnelPeer {
    /// The destination of a `CONNECT`.
    Dialled(Destination, Box<dyn Stream>),
    /// The origin of a WebSocket inside an intercepted tunnel.
    Switched(OnUpgrade),
}

pub(crate) async fn serve(session: &Session, stream: Box<dyn Stream>, admission: Admission) {
    let route = SharedCell::new();
    let mut changes = session.operator.clone();
    let forbidden = async {
        while changes.changed().await.is_ok() {
            let Some(route) = route.get() else { continue };
            if let Err(denial) = session.connector.reevaluate(&session.policy(), &route) {
                return Some(session.denied(Some(&route.destination), &denial));
            }
        }
        None
    };
    let served = async {
        let outer = Connection::serve(session, admission, &route, None, stream).await;
        let (client, TunnelPeer::Dialled(to, origin)) = outer? else { return None };
        let Some(interceptor) =
            session.interceptor.as_ref().filter(|interceptor| interceptor.secrets.covers(&to))
        else {
            return Some((client, origin));
        };
        let opened = Box::pin(intercept::open(interceptor, session, &to, client, origin)).await;
        let (carried, (client, origin)) =
            opened.inspect_err(|why| session.report(&to, why)).ok()?;
        let TunnelProtocol::Http { is_tls } = carried else { return Some((client, origin)) };
        let intercepted =
            Some(InterceptedTunnel { to, is_tls, origin: SharedCell(Some(origin).into()) });
        let inner =
            Box::pin(Connection::serve(session, admission, &route, intercepted, client)).await;
        let (client, TunnelPeer::Switched(origin)) = inner? else { return None };
        Some((client, Box::new(TokioIo::new(origin.await.ok()?)) as _))
    };
    let carried = async {
        if let Some((client, origin)) = served.await {
            tunnel::relay(client, origin).await;
        }
    };
    tokio::select! {
        Some(_) = forbidden => {}
        () = carried => {}
    }
}

/// Runs `requests` to its end, and with it the newest origin connection.
async fn alongside_origin<T>(
    requests: impl Future<Output = T>,
    mut new_drivers: mpsc::Receiver<BoxFuture<'static, ()>>,
) -> T {
    let mut requests = pin!(requests);
    let mut driver = None;
    poll_fn(|context| {
        let outcome = requests.as_mut().poll(context);
        while let Poll::Ready(Some(newer)) = new_drivers.poll_recv(context) {
            driver = Some(newer);
        }
        if driver.as_mut().is_some_and(|driver| driver.as_mut().poll(context).is_ready()) {
            driver = None;
        }
        outcome
    })
    .await
}

impl<'a> Connection<'a> {
    /// Answers requests until the client leaves, or one of them turns the connection into a tunnel.
    async fn serve(
        session: &'a Session,
        admission: Admission,
        route: &'a SharedCell<Route>,
        intercepted: Option<InterceptedTunnel>,
        stream: Box<dyn Stream>,
    ) -> Option<(Box<dyn Stream>, TunnelPeer)> {
        let (origin_drivers, new_drivers) = mpsc::channel(1);
        let idle_origin = SharedCell::new();
        let tunnel = SharedCell::new();
        let connection =
            Self { session, admission, route, intercepted, idle_origin, origin_drivers, tunnel };
        let admitted = admission == Admission::Admitted;
        let requests = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(if admitted { HEAD_TIMEOUT } else { OVER_LIMIT_HEAD_TIMEOUT })
            .keep_alive(admitted)
            .max_header_size(MAX_REQUEST_HEAD_BYTES)
            .max_headers(MAX_REQUEST_HEADERS)
            .preserve_header_case(true)
            .title_case_headers(true)
            .auto_date_header(false)
            .serve_connection(
                TokioIo::new(stream),
                service_fn(|request| connection.answer(request)),
            )
            .with_upgrades();
        let ended = alongside_origin(requests, new_drivers).await;
        ended.inspect_err(|error| tracing::debug!(%error, "proxy connection ended")).ok()?;
        let (upgrade, peer) = connection.tunnel.take()?;
        Some((Box::new(TokioIo::new(upgrade.await.ok()?)), peer))
    }

    /// An error closes the connection without a response, which a browser reports as a network failure.
    async fn answer(&self, request: Request<Incoming>) -> Result<Response<Body>, ProxyError> {
        let inner = self.intercepted.as_ref().map(|intercepted| Ok(intercepted.to.clone()));
        let destination = match inner.unwrap_or_else(|| destination_of(&request)) {
            Ok(destination) => destination,
            Err(problem) => return Ok(responses::bad_request(problem)),
        };
        self.session.throttle.wait_for_room().await;
        self.session.observer.requested();
        let is_tunnel = request.method() == Method::CONNECT;
        let outcome = match self.admission {
            Admission::OverLimit => Err(ProxyError::Denied(Rule::Connections.into())),
            _ if self
                .intercepted
                .as_ref()
                .is_some_and(|intercepted| !intercepted.is_named_by(&request)) =>
            {
                Err(ProxyError::Denied(Rule::SecretHost.into()))
            }
            Admission::Admitted if is_tunnel => self.open_tunnel(request, &destination).await,
            Admission::Admitted => self.forward(request, &destination).await,
        };
        outcome.or_else(|error| match &error {
            ProxyError::Denied(denial) => {
                let request_id = self.session.denied(Some(&destination), denial);
                Ok(responses::denied(&destination, denial, &request_id))
            }
            ProxyError::Failed(detail) => {
                self.session.failed(&destination, detail);
                if is_tunnel { Ok(responses::bad_gateway()) } else { Err(error) }
            }
        })
    }

    fn is_tls(&self) -> bool {
        self.intercepted.as_ref().is_some_and(|intercepted| intercepted.is_tls)
    }

    async fn connect(&self, to: &Destination) -> Result<Box<dyn Stream>, ProxyError> {
        if let Some(origin) =
            self.intercepted.as_ref().and_then(|intercepted| intercepted.origin.take())
        {
            return Ok(origin);
        }
        let Session { connector, lookups, interceptor, .. } = self.session;
        let (stream, route) = connector.connect(&self.session.policy(), lookups, to).await?;
        // The rules may have changed meanwhile.
        self.route.put(route.clone());
        connector.reevaluate(&self.session.policy(), &route)?;
        match interceptor.as_ref().filter(|_| self.is_tls()) {
            Some(interceptor) => {
                connector.in_time(Box::pin(interceptor.authority.secure(to, stream))).await
            }
            None => Ok(stream),
        }
    }

    async fn open_tunnel(
        &self,
        request: Request<Incoming>,
        to: &Destination,
    ) -> Result<Response<Body>, ProxyError> {
        let origin = self.connect(to).await?;
        self.tunnel.put((hyper::upgrade::on(request), TunnelPeer::Dialled(to.clone(), origin)));
        Ok(responses::tunnel_open())
    }

    async fn forward(
        &self,
        mut request: Request<Incoming>,
        to: &Destination,
    ) -> Result<Response<Body>, ProxyError> {
        let mut origin = match self.reusable_origin(to).await {
            Some(origin) => origin,
            None => {
                let (origin, driver) = Origin::open(to, self.connect(to).await?).await?;
                // The receiver outlives every request.
                let _ = self.origin_drivers.send(driver).await;
                origin
            }
        };
        // After any other upgrade, such as to HTTP/2, replies would pass unscrubbed.
        let protocol = request.headers().get(header::UPGRADE).filter(|protocol| {
            self.intercepted.is_some() && protocol.as_bytes().eq_ignore_ascii_case(b"websocket")
        });
        let protocol = protocol.cloned();
        let upgrade = hyper::upgrade::on(&mut request);
        let mut exchange = match &self.session.interceptor {
            Some(interceptor) => Exchange::begin(&*interceptor.secrets, to, self.is_tls()).await,
            None => None,
        };
        let request = match &mut exchange {
            Some(exchange) => Box::pin(exchange.request(request)).await?,
            None => request.map(Either::Left),
        };
        let mut response = origin.exchange(request, self.is_tls(), protocol).await?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            self.tunnel.put((upgrade, TunnelPeer::Switched(hyper::upgrade::on(&mut response))));
        }
        self.idle_origin.put(origin);
        match exchange {
            Some(exchange) => exchange.reply(response),
            None => Ok(response.map(Either::Left)),
        }
    }

    async fn reusable_origin(&self, destination: &Destination) -> Option<Origin> {
        let mut origin = self.idle_origin.take()?;
        origin.can_serve(destination).await.then_some(origin)
    }
}

impl InterceptedTunnel {
    /// Returns whether the request names the tunnel's host, and no other.
    fn is_named_by(&self, request: &Request<Incoming>) -> bool {
        let is_own = |host: &http::HeaderValue| {
            let parse = |host| Destination::parse(host, Some(default_port(self.is_tls))).ok();
            host.to_str().ok().and_then(parse).as_ref() == Some(&self.to)
        };
        let mut hosts = request.headers().get_all(header::HOST).iter();
        request.method() != Method::CONNECT
            && request.uri().authority().is_none()
            && hosts.next().is_some_and(is_own)
            && hosts.next().is_none()
    }
}

fn destination_of(request: &Request<Incoming>) -> Result<Destination, &'static str> {
    let uri = request.uri();
    let default_port = match (request.method() == Method::CONNECT, uri.scheme()) {
        (true, None) => None,
        (false, Some(scheme)) if *scheme == Scheme::HTTP => Some(default_port(false)),
        _ => return Err("This is a proxy: send an absolute http:// URL, or CONNECT host:port.\n"),
    };
    uri.authority()
        .and_then(|authority| Destination::parse(authority.as_str(), default_port).ok())
        .ok_or("The destination is not a valid host and port.\n")
}

/// State that outlives one request. Requests take turns, but hyper lends their handler only a shared reference.
struct SharedCell<T>(Mutex<Option<T>>);

impl<T> SharedCell<T> {
    fn new() -> Self {
        Self(Mutex::new(None))
    }

    fn put(&self, value: T) {
        *self.0.lock() = Some(value);
    }

    fn get(&self) -> Option<T>
    where
        T: Clone,
    {
        self.0.lock().clone()
    }

    fn take(&self) -> Option<T> {
        self.0.lock().take()
    }
}
