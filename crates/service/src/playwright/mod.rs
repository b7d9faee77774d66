//! Joins a new session to a driver, for a client that speaks Playwright's own protocol.

mod channels;
mod files;

use std::sync::Arc;

use glovebox_api::network::Exposure;
use glovebox_api::{Error, NewSession, RequestId};
use glovebox_platform::access::{KeyHolder, Permission};
use glovebox_runs::{ClientVersion, DriverOptions, Drivers, RunningDriver};
use glovebox_sandbox::Stream;
use glovebox_sessions::{Connection, SessionFiles, Sessions, Tunnel};
use tokio::io::DuplexStream;

pub use self::channels::Channels;

/// Connects Playwright's clients.
pub struct Playwright {
    pub(crate) drivers: Arc<Drivers>,
    pub(crate) files: SessionFiles,
    pub(crate) sessions: Sessions,
}

/// What a client asks for when it connects.
pub struct PlaywrightRequest {
    /// The session's options.
    pub session: NewSession,
    /// The client's version, if it has named one.
    pub version: Option<ClientVersion>,
    /// The options for the driver.
    pub options: DriverOptions,
    /// The addresses that the session is to reach through the client's machine.
    pub exposure: Option<Exposure>,
}

/// A session and its driver. Both end when this is dropped.
pub struct DrivenSession {
    /// The driver's CDP connection.
    pub connection: Arc<Connection>,
    /// The driver.
    pub driver: RunningDriver,
    /// The stream on which the driver accepts a WebSocket.
    pub stream: Box<dyn Stream>,
    /// The tunnel to the client's machine, and the bytes that must be carried to and from there.
    pub tunnel: Option<(Tunnel, DuplexStream)>,
}

impl Playwright {
    /// Creates a session, and starts a driver on its browser.
    pub async fn connect(
        &self,
        caller: &KeyHolder,
        request: PlaywrightRequest,
        request_id: RequestId,
    ) -> Result<DrivenSession, Error> {
        let PlaywrightRequest { session, version, options, exposure } = request;
        caller.key().check_cdp()?;
        if exposure.is_some() {
            caller.key().tenant.check_permits(Permission::Expose)?;
        }
        let package = self.drivers.find(version)?;
        // The session comes first, so that its slot also bounds the number of drivers.
        let connection = self.sessions.create_and_connect(caller, session, request_id.clone());
        let connection = Arc::new(connection.await?);
        let session = caller.session(connection.session_id())?;
        let tunnel = match exposure {
            Some(exposure) => {
                Some(self.sessions.open_tunnel(&session, exposure, request_id).await?)
            }
            None => None,
        };
        let driver = self.drivers.take(package, caller.rules().limits).await?;
        let channels = Channels::new(Arc::clone(&connection), session, self.files.clone());
        let (driver, stream) = driver.start(Arc::new(channels), options).await?;
        Ok(DrivenSession { connection, driver, stream, tunnel })
    }
}
