//! Runs the proxy's own certificate authority, and TLS on both sides of an intercepted tunnel.

use std::{
    collections::HashMap,
    io,
    sync::Arc,
    time::{Duration, SystemTime},
};

use glovebox_policy::network::{Destination, Host, Rule};
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName},
};
use tokio_rustls::TlsConnector;

use crate::{abrupt_end::MayEndAbruptly, error::ProxyError, network::Stream};

/// These are the names of the protocols in a TLS handshake.
pub(crate) const HTTP2: &[u8] = b"h2";
const HTTP1: &[u8] = b"http/1.1";

const DAY: Duration = Duration::from_secs(86_400);

/// Longer than any server runs. The key is only in memory, so it ends with the server.
const LIFETIME: Duration = DAY.saturating_mul(3650);

/// The most hosts whose certificates are remembered.
const MAX_HOSTS: usize = 1024;

/// A key or a certificate could not be made.
#[derive(Debug, thiserror::Error)]
#[error("the proxy's certificate could not be made: {0}")]
pub struct AuthorityError(Box<dyn std::error::Error + Send + Sync>);

/// Vouches to sandboxes for the hosts whose requests the proxy reads, and checks those hosts on their behalf.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    issued: Mutex<HashMap<Host, Arc<ServerConfig>>>,
    http1_client: TlsConnector,
    /// This client offers both HTTP/2 and HTTP/1.1.
    http2_client: TlsConnector,
}

/// A connection to an origin.
pub(crate) struct Secured {
    pub stream: Box<dyn Stream>,
    pub is_http2: bool,
}

impl Authority {
    /// Creates an authority whose own connections trust `roots`.
    pub fn new(roots: Vec<CertificateDer<'static>>) -> Result<Self, AuthorityError> {
        let make = || {
            let mut params = valid_now(CertificateParams::default(), "Glovebox proxy");
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
            let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;

            let mut trusted = RootCertStore::empty();
            trusted.add_parsable_certificates(roots);
            let builder = ClientConfig::builder_with_provider(provider());
            let builder = builder.with_safe_default_protocol_versions()?;
            let mut client = builder.with_root_certificates(trusted).with_no_client_auth();
            // A resumed session would tell a host that two tenants share a server.
            client.resumption = rustls::client::Resumption::disabled();
            let offering = |protocols: &[&[u8]]| {
                let mut client = client.clone();
                client.alpn_protocols = protocols.iter().map(|name| name.to_vec()).collect();
                TlsConnector::from(Arc::new(client))
            };
            Ok(Self {
                issuer,
                issued: Mutex::default(),
                http1_client: offering(&[HTTP1]),
                http2_client: offering(&[HTTP2, HTTP1]),
            })
        };
        make().map_err(AuthorityError)
    }

    /// Returns the certificate that sandboxes must trust.
    pub fn certificate(&self) -> &CertificateDer<'static> {
        self.issuer.der()
    }

    /// Returns the TLS configuration for answering as `host`.
    pub(crate) fn as_host(&self, host: &Host) -> Result<Arc<ServerConfig>, AuthorityError> {
        let mut issued = self.issued.lock();
        if let Some(known) = issued.get(host) {
            return Ok(Arc::clone(known));
        }
        let make = || {
            let params = CertificateParams::new([server_name_of(host)])?;
            let mut params = valid_now(params, "Glovebox host");
            let key = KeyPair::generate()?;
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
            params.use_authority_key_identifier_extension = true;
            let chain = vec![params.signed_by(&key, &self.issuer)?.into()];
            let builder = ServerConfig::builder_with_provider(provider());
            let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
            let key = PrivatePkcs8KeyDer::from(key.serialize_der());
            let mut config = builder.with_single_cert(chain, key.into())?;
            config.alpn_protocols = vec![HTTP2.into(), HTTP1.into()];
            Ok(Arc::new(config))
        };
        let config = make().map_err(AuthorityError)?;
        if issued.len() >= MAX_HOSTS {
            issued.clear();
        }
        issued.insert(host.clone(), Arc::clone(&config));
        Ok(config)
    }

    /// Starts TLS with the real host. A certificate that does not verify is denied by `rule`.
    pub(crate) async fn secure(
        &self,
        to: &Destination,
        stream: Box<dyn Stream>,
        offers_http2: bool,
        rule: Rule,
    ) -> Result<Secured, ProxyError> {
        let classify = |error: io::Error| match error.get_ref().and_then(|e| e.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(why)) => rule.because(why).into(),
            _ => ProxyError::failed("could not start TLS", error),
        };
        let name = ServerName::try_from(server_name_of(to.host()));
        let name = name.map_err(|error| rule.because(error))?;
        let client = if offers_http2 { &self.http2_client } else { &self.http1_client };
        let stream = client.connect(name, stream).await.map_err(classify)?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(HTTP2);
        Ok(Secured { stream: Box::new(MayEndAbruptly(stream)), is_http2 })
    }
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

fn valid_now(mut params: CertificateParams, name: &str) -> CertificateParams {
    let now = SystemTime::now();
    params.not_before = (now - DAY).into();
    params.not_after = (now + LIFETIME).into();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn server_name_of(host: &Host) -> String {
    match host {
        Host::Name(name) => name.clone(),
        Host::Address(ip) => ip.to_string(),
    }
}
