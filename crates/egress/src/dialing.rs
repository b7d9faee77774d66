//! Opens the sockets of one client connection, and remembers where they lead.

use std::sync::Arc;

use glovebox_policy::network::{Denial, Destination, Rule};
use parking_lot::Mutex;

use crate::connector::Route;
use crate::error::ProxyError;
use crate::network::Stream;
use crate::session::Session;
use crate::tls::Secured;

/// The most addresses of one destination that are remembered, the newest first.
const MAX_ROUTES: usize = 16;

pub(crate) struct Dialing {
    pub session: Arc<Session>,
    /// The destination of the latest request, whether or not it has been dialled.
    destination: Mutex<Option<Destination>>,
    routes: Mutex<Vec<Route>>,
    /// An intercepted tunnel's own connection, until the first request takes it.
    spare: Mutex<Option<Box<dyn Stream>>>,
}

impl Dialing {
    pub fn new(session: Arc<Session>) -> Self {
        Self {
            session,
            destination: Mutex::default(),
            routes: Mutex::default(),
            spare: Mutex::default(),
        }
    }

    /// Notes where the connection is about to lead. This comes before the rules are asked, so that a
    /// change of them cannot fall between the two.
    pub fn set_destination(&self, to: &Destination) {
        *self.destination.lock() = Some(to.clone());
        self.routes.lock().retain(|route| route.destination == *to);
    }

    pub fn destination(&self) -> Option<Destination> {
        self.destination.lock().clone()
    }

    pub fn keep_spare(&self, stream: Option<Box<dyn Stream>>) {
        *self.spare.lock() = stream;
    }

    /// Checks the connection's sockets against network rules that have changed.
    pub fn reevaluate(&self) -> Result<(), Denial> {
        let policy = self.session.policy();
        let check = |route| self.session.connector.reevaluate(&policy, route);
        self.routes.lock().iter().try_for_each(check)
    }

    pub async fn dial(&self, to: &Destination) -> Result<Box<dyn Stream>, ProxyError> {
        let Session { connector, lookups, observer, .. } = &*self.session;
        let (stream, route) = connector.connect(&self.session.policy(), lookups, to).await?;
        {
            let mut routes = self.routes.lock();
            routes.retain(|known| *known != route);
            routes.insert(0, route);
            routes.truncate(MAX_ROUTES);
        }
        // The rules may have changed meanwhile.
        self.reevaluate()?;
        observer.reached(&to.host().to_string(), to.port());
        Ok(stream)
    }

    /// Returns a connection for the proxy's own HTTP client.
    pub async fn open(
        &self,
        to: &Destination,
        is_tls: bool,
        offers_http2: bool,
    ) -> Result<Secured, ProxyError> {
        let spare = self.spare.lock().take();
        if let Some(stream) = spare {
            match self.secure(to, stream, is_tls, offers_http2).await {
                // The origin may have closed the spare, if the browser opened its tunnel in advance.
                Err(ProxyError::Failed(_)) => {}
                outcome => return outcome,
            }
        }
        self.secure(to, self.dial(to).await?, is_tls, offers_http2).await
    }

    async fn secure(
        &self,
        to: &Destination,
        stream: Box<dyn Stream>,
        is_tls: bool,
        offers_http2: bool,
    ) -> Result<Secured, ProxyError> {
        let Some(authority) = self.session.authority.as_ref().filter(|_| is_tls) else {
            return Ok(Secured { stream, is_http2: false });
        };
        let rule = if self.session.has_secret_for(to) {
            Rule::SecretCertificate
        } else {
            Rule::ScopeCertificate
        };
        let secure = Box::pin(authority.secure(to, stream, offers_http2, rule));
        self.session.connector.in_time(secure).await
    }
}
