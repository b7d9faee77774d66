//! One client connection: reads its requests, routes each, and owns every socket opened for it.
//!
//! Nothing here is spawned. The origin connection and the tunnel are polled by [`serve`], so they end when it does.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{Mutex, PoisonError},
    task::Poll,
    time::Duration,
};

use futures_util::future::BoxFuture;
use glovebox_policy::network::{Destination, Rule};
use http::{Method, Request, Response, uri::Scheme};
use http_body_util::Either;
use hyper::{body::Incoming, server::conn::http1, service::service_fn, upgrade::OnUpgrade};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::mpsc;

use crate::{
    connector::Refusal,
    forward::{HTTP_PORT, Origin},
    network::Stream,
    proxy::Session,
    responses::{self, Body},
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
    /// Served only to be told of the limit.
    OverLimit,
}

struct Connection<'a> {
    session: &'a Session,
    admission: Admission,
    idle_origin: Slot<Origin>,
    /// Hands [`serve`] the future that owns the origin's socket, in place of the last one.
    origin_drivers: mpsc::Sender<BoxFuture<'static, ()>>,
    tunnel: Slot<(OnUpgrade, Box<dyn Stream>)>,
}

pub(crate) async fn serve(session: &Session, stream: Box<dyn Stream>, admission: Admission) {
    let (origin_drivers, new_drivers) = mpsc::channel(1);
    let connection = Connection {
        session,
        admission,
        idle_origin: Slot::new(),
        origin_drivers,
        tunnel: Slot::new(),
    };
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
        .serve_connection(TokioIo::new(stream), service_fn(|request| connection.answer(request)))
        .with_upgrades();
    if let Err(error) = alongside_origin(requests, new_drivers).await {
        tracing::debug!(%error, "proxy connection ended");
    } else if let Some((upgrade, origin)) = connection.tunnel.take()
        && let Ok(client) = upgrade.await
    {
        tunnel::relay(TokioIo::new(client), origin).await;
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

impl Connection<'_> {
    /// An error closes the connection without a response, which a browser reports as a network failure.
    async fn answer(&self, request: Request<Incoming>) -> Result<Response<Body>, Refusal> {
        let destination = match destination_of(&request) {
            Ok(destination) => destination,
            Err(problem) => return Ok(responses::bad_request(problem)),
        };
        self.session.pace.wait_for_room().await;
        let is_tunnel = request.method() == Method::CONNECT;
        let outcome = match self.admission {
            Admission::OverLimit => Err(Refusal::Denied(Rule::Connections.into())),
            Admission::Admitted if is_tunnel => self.open_tunnel(request, &destination).await,
            Admission::Admitted => self.forward(request, &destination).await,
        };
        outcome.or_else(|refusal| match &refusal {
            Refusal::Denied(denial) => {
                let request_id = self.session.denied(Some(&destination), denial);
                Ok(responses::denied(&destination, denial, &request_id))
            }
            Refusal::Failed(detail) => {
                self.session.failed(&destination, detail);
                if is_tunnel { Ok(responses::bad_gateway()) } else { Err(refusal) }
            }
        })
    }

    async fn connect(&self, destination: &Destination) -> Result<Box<dyn Stream>, Refusal> {
        self.session
            .connector
            .connect(&self.session.policy, &self.session.lookups, destination)
            .await
    }

    async fn open_tunnel(
        &self,
        request: Request<Incoming>,
        to: &Destination,
    ) -> Result<Response<Body>, Refusal> {
        let origin = self.connect(to).await?;
        self.tunnel.put((hyper::upgrade::on(request), origin));
        Ok(responses::tunnel_open())
    }

    async fn forward(
        &self,
        request: Request<Incoming>,
        to: &Destination,
    ) -> Result<Response<Body>, Refusal> {
        let mut origin = match self.reusable_origin(to).await {
            Some(origin) => origin,
            None => {
                let (origin, driver) = Origin::open(to, self.connect(to).await?).await?;
                // The receiver outlives every request.
                let _ = self.origin_drivers.send(driver).await;
                origin
            }
        };
        let response = origin.exchange(request).await?;
        self.idle_origin.put(origin);
        Ok(response.map(Either::Left))
    }

    async fn reusable_origin(&self, destination: &Destination) -> Option<Origin> {
        let mut origin = self.idle_origin.take()?;
        origin.can_serve(destination).await.then_some(origin)
    }
}

fn destination_of(request: &Request<Incoming>) -> Result<Destination, &'static str> {
    let uri = request.uri();
    let default_port = match (request.method() == Method::CONNECT, uri.scheme()) {
        (true, None) => None,
        (false, Some(scheme)) if *scheme == Scheme::HTTP => Some(HTTP_PORT),
        _ => return Err("This is a proxy: send an absolute http:// URL, or CONNECT host:port.\n"),
    };
    uri.authority()
        .and_then(|authority| Destination::parse(authority.as_str(), default_port).ok())
        .ok_or("The destination is not a valid host and port.\n")
}

/// State that outlives one request. Requests take turns, but hyper lends their handler only a shared reference.
struct Slot<T>(Mutex<Option<T>>);

impl<T> Slot<T> {
    fn new() -> Self {
        Self(Mutex::new(None))
    }

    fn put(&self, value: T) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(value);
    }

    fn take(&self) -> Option<T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}
