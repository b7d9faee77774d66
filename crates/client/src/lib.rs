//! A typed client of a Glovebox server's REST API and WebSockets.
//!
//! A method takes and returns the types of `glovebox-api` where those can be sent and read by a
//! client, and plain JSON otherwise. A refusal is an [`Error::Problem`].
//!
//! For `https://` servers, the program must have installed a default `rustls` crypto provider.

mod answer;
mod error;
mod http;
mod local_server;
mod routes;
pub mod websocket;

use std::time::Duration;

use glovebox_api::Origin;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

pub use self::answer::Answer;
pub use self::error::{Error, Problem, Result};
pub use self::http::agent_for;
pub use self::local_server::LocalServer;
pub use self::routes::RunEvent;

/// This is above the longest that a server waits for a slot and a browser by default.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Sends requests to one server, with one credential. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    agent: Agent,
    origin: Origin,
    credential: String,
    timeout: Duration,
}

impl Client {
    /// Makes a client whose `credential` is an API key or a session's token.
    pub fn new(origin: Origin, credential: String) -> Self {
        let settings = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
        let agent = agent_for(&origin.to_string(), settings);
        Self { agent, origin, credential, timeout: DEFAULT_TIMEOUT }
    }

    /// Sets how long a request may take. For a stream, that bounds only the wait for its start.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Returns a client of the same server that has another credential.
    pub fn with_credential(&self, credential: &str) -> Self {
        Self { credential: credential.into(), ..self.clone() }
    }

    /// Returns the server's URL.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// Returns the key or token that requests carry.
    pub fn credential(&self) -> &str {
        &self.credential
    }

    fn authorization(&self) -> String {
        format!("Bearer {}", self.credential)
    }
}
