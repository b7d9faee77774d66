//! Opens the sockets of one client connection, and remembers where they lead.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use glovebox_policy::network::{Denial, Destination, ProxySettings, Rule};
use http::HeaderValue;
use parking_lot::Mutex;

use crate::connector::Connected;
use crate::error::ProxyError;
use crate::network::Stream;
use crate::outcomes::Outcome;
use crate::path::{self, Path, Transport, Via};
use crate::session::Session;
use crate::tls::Authority;
use crate::tls_client::{ClientCertificate, Secured};

/// The most addresses of one destination that are remembered, the newest first.
const MAX_PATHS: usize = 16;

pub(crate) struct Dialing {
    pub session: Arc<Session>,
    /// The authority that the connection's sandbox trusts.
    pub authority: Option<Arc<Authority>>,
    /// The proxy of the browser context that the connection comes from, if that has its own.
    pub context_proxy: Option<Arc<ProxySettings>>,
    /// The sandbox's latest `Proxy-Authorization`, which is for the next proxy.
    pub login: Mutex<Option<HeaderValue>>,
    /// The destination of the latest request, whether or not it has been dialled.
    destination: Mutex<Option<Destination>>,
    paths: Mutex<Vec<Path>>,
    /// An intercepted tunnel's own connection, until the first request takes it.
    spare: Mutex<Option<Box<dyn Stream>>>,
    has_presented_certificate: AtomicBool,
}

impl Dialing {
    pub fn new(
        session: Arc<Session>,
        authority: Option<Arc<Authority>>,
        context_proxy: Option<Arc<ProxySettings>>,
    ) -> Self {
        Self {
            session,
            authority,
            context_proxy,
            login: Mutex::default(),
            destination: Mutex::default(),
            paths: Mutex::default(),
            spare: Mutex::default(),
            has_presented_certificate: AtomicBool::new(false),
        }
    }

    /// Notes where the connection is about to lead. This comes before the rules are asked, so that a
    /// change of them cannot fall between the two.
    pub fn set_destination(&self, to: &Destination) {
        *self.destination.lock() = Some(to.clone());
        self.paths.lock().retain(|path| path.destination.to == *to);
    }

    pub fn destination(&self) -> Option<Destination> {
        self.destination.lock().clone()
    }

    pub fn keep_spare(&self, stream: Option<Box<dyn Stream>>) {
        *self.spare.lock() = stream;
    }

    /// Checks the connection's sockets against network rules that have changed.
    pub fn reevaluate(&self) -> Result<(), Denial> {
        self.paths.lock().iter().try_for_each(|path| path.check(&self.session))
    }

    /// Returns the proxy that `to` is reached through, if any.
    pub fn via(&self, to: &Destination, transport: Transport) -> Option<Via<'_>> {
        Via::choose(&self.session, self.context_proxy.as_deref(), to, transport)
    }

    /// Fails if a request that is about to go to `to` would give away a credential, or use one that
    /// has been deleted. Its socket is open by now, so a tunnel that opens later changes nothing.
    pub fn check_credentials(&self, to: &Destination, is_tls: bool) -> Result<(), Denial> {
        let session = &self.session;
        if !is_tls
            && session.has_credentials_for(to)
            && !self.paths.lock().iter().all(Path::is_direct)
        {
            return Err(Rule::NeedsTls.into());
        }
        let has_certificate =
            || session.secrets.as_ref().is_some_and(|all| all.has_certificate(to));
        if self.has_presented_certificate.load(Relaxed) && !has_certificate() {
            return Err(Rule::SecretUnavailable.because("its client certificate has been deleted"));
        }
        Ok(())
    }

    pub async fn dial(
        &self,
        to: &Destination,
        transport: Transport,
    ) -> Result<Box<dyn Stream>, ProxyError> {
        let session = &*self.session;
        let open = async {
            match self.via(to, transport) {
                Some(via) => {
                    let login = self.login.lock().clone();
                    Box::pin(path::open_via(session, via, to, transport, login)).await
                }
                None => path::open(session, to).await,
            }
        };
        let (Connected { stream, address }, path) = session.connector.in_time(open).await?;
        session.routing.outcomes.update(to, |outcome| {
            *outcome = Outcome { address, ..Outcome::default() };
        });
        {
            let mut paths = self.paths.lock();
            paths.retain(|known| *known != path);
            paths.insert(0, path.clone());
            paths.truncate(MAX_PATHS);
        }
        // The rules may have changed meanwhile.
        self.reevaluate()?;
        for place in path.proxy.iter().chain([&path.destination]) {
            session.observer.reached(&place.to.host().to_string(), place.to.port());
        }
        Ok(stream)
    }

    /// Returns a connection for the proxy's own HTTP client.
    pub async fn open(
        &self,
        to: &Destination,
        transport: Transport,
        is_tls: bool,
        offers_http2: bool,
    ) -> Result<Secured, ProxyError> {
        let spare = self.spare.lock().take();
        if let Some(stream) = spare {
            match self.secure(to, stream, is_tls, offers_http2).await {
                // The origin may have closed the spare, if the browser opened its tunnel in advance.
                Err(ProxyError::Failed(_) | ProxyError::Unreachable(..)) => {}
                outcome => return outcome,
            }
        }
        self.secure(to, self.dial(to, transport).await?, is_tls, offers_http2).await
    }

    async fn secure(
        &self,
        to: &Destination,
        stream: Box<dyn Stream>,
        is_tls: bool,
        offers_http2: bool,
    ) -> Result<Secured, ProxyError> {
        if !is_tls {
            return Ok(Secured { stream, is_http2: false });
        }
        let session = &self.session;
        let rule = match session.has_secret_for(to) {
            true => Rule::SecretCertificate,
            false => Rule::ScopeCertificate,
        };
        let classify = |error: io::Error| match error.get_ref().and_then(|e| e.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(why)) => rule.because(why).into(),
            _ => ProxyError::failed("could not start TLS", error),
        };
        let certificate = self.client_certificate(to).await?;
        let connect = session.tls_for(to).connect(to, stream, offers_http2, certificate);
        session.connector.in_time(async { Box::pin(connect).await.map_err(classify) }).await
    }

    /// Returns the certificate that is bound to `to`, once its use is on record.
    async fn client_certificate(
        &self,
        to: &Destination,
    ) -> Result<Option<ClientCertificate>, Denial> {
        let Some(secrets) = &self.session.secrets else { return Ok(None) };
        let Some(grant) = secrets.certificate(to).await else { return Ok(None) };
        let pem = grant.value.as_ref().map_err(|why| grant.unavailable(why))?;
        let certificate = ClientCertificate::from_pem(pem.expose());
        let certificate = certificate.map_err(|why| grant.unavailable(why))?;
        secrets.record_use(&grant, to).await.map_err(|why| grant.unavailable(&why))?;
        self.has_presented_certificate.store(true, Relaxed);
        Ok(Some(certificate))
    }
}
