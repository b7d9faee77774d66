//! A tunnel through which a session reaches addresses of a client's own machine.

use std::sync::Arc;

use glovebox_api::network::Exposure;
use glovebox_api::{Error, EventKind, RequestId};
use glovebox_egress::ClientTunnel;
use glovebox_platform::access::{AuthorizedSession, Key, Permission};
use glovebox_platform::audit::Record;
use tokio::io::{DuplexStream, duplex};
use tokio::sync::OwnedSemaphorePermit;

use crate::browser::MAX_CLIENTS;
use crate::handle::SessionHandle;
use crate::registry::Registry;

const BUFFER_BYTES: usize = 256 << 10;

/// An open tunnel. The session stops using it when this is dropped.
pub struct Tunnel {
    tunnel: Arc<ClientTunnel>,
    handle: SessionHandle,
    key: Arc<Key>,
    request_id: RequestId,
    _permit: OwnedSemaphorePermit,
}

impl Tunnel {
    /// Opens a tunnel, and returns it with the bytes that must be carried to and from the client.
    pub(crate) async fn open(
        registry: &Registry,
        session: &AuthorizedSession,
        exposure: Exposure,
        request_id: RequestId,
    ) -> Result<(Self, DuplexStream), Error> {
        let key = Arc::clone(session.key());
        // Whoever answers for an address can run scripts in its pages, as a CDP client can.
        key.check_cdp()?;
        key.tenant.check_permits(Permission::Expose)?;
        let browser = registry.running(session).await?;
        browser.session.check_cdp()?;
        let permit = Arc::clone(&browser.client_permits).try_acquire_owned();
        let _permit = permit.map_err(|_| Error::TooManyClients(MAX_CLIENTS))?;
        let handle = registry.open(session).await?;

        let addresses: Vec<_> = exposure.patterns().iter().map(ToString::to_string).collect();
        let record = Record::TunnelOpened { addresses: &addresses };
        session.audit().record(&request_id, record).write_or_refuse().await?;
        let (ours, theirs) = duplex(BUFFER_BYTES);
        let tunnel = ClientTunnel::start(ours, exposure).await.map_err(Error::internal)?;
        handle.context.routing.add_tunnel(&tunnel);
        let opened = EventKind::TunnelOpened { addresses, request_id: request_id.to_string() };
        handle.context.events.record(&opened);
        Ok((Self { tunnel, handle, key, request_id, _permit }, theirs))
    }

    /// Waits until the tunnel must close. Returns why, unless its session has ended.
    pub async fn closing(&self) -> Option<Error> {
        let session = &self.handle.context;
        tokio::select! {
            () = self.handle.lifecycle.finished() => None,
            why = self.key.lost_cdp() => Some(why),
            why = session.lost_cdp() => Some(why),
            why = session.tenant.lost(Permission::Expose) => Some(why),
        }
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        let reached = self.tunnel.reached();
        let request_id = self.request_id.to_string();
        self.handle.context.events.record(&EventKind::TunnelClosed { reached, request_id });
    }
}
