//! Sends the HTTP requests of webhooks.

use std::time::Duration;

use glovebox_platform::webhooks::WebhookSender;
use rustls::pki_types::CertificateDer;
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

/// A server that is stopping waits this long for an endpoint.
const TIMEOUT: Duration = Duration::from_secs(10);

pub struct HttpSender {
    tls: TlsConfig,
}

impl HttpSender {
    pub fn new(roots: &[CertificateDer]) -> Self {
        let roots = RootCerts::from(roots.iter().map(|der| Certificate::from_der(der).to_owned()));
        Self { tls: TlsConfig::builder().root_certs(roots).build() }
    }
}

impl WebhookSender for HttpSender {
    fn send(&self, url: &str, headers: &[(&str, &str)], body: &str) -> Result<(), String> {
        let settings = Agent::config_builder()
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(TIMEOUT))
            .tls_config(self.tls.clone());
        let mut request =
            glovebox_client::agent_for(url, settings).post(url).content_type("application/json");
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let status = request.send(body).map_err(|error| error.to_string())?.status();
        if status.is_success() { Ok(()) } else { Err(format!("the endpoint answered {status}")) }
    }
}
