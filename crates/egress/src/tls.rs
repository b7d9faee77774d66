//! Runs the proxy's own certificate authority, with which it answers as the host of an intercepted tunnel.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    time::{Duration, SystemTime},
};

use glovebox_policy::network::Host;
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::{
    ServerConfig,
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivatePkcs8KeyDer},
};
use serde::{Deserialize, Serialize};

/// These are the names of the protocols in a TLS handshake.
pub(crate) const HTTP2: &[u8] = b"h2";
pub(crate) const HTTP1: &[u8] = b"http/1.1";

const DAY: Duration = Duration::from_secs(86_400);

/// This is longer than any server runs, and than any sandbox stays paused.
const LIFETIME: Duration = DAY.saturating_mul(3650);

/// The most hosts whose certificates are remembered.
const MAX_HOSTS: usize = 1024;

/// A key or a certificate could not be made.
#[derive(Debug, thiserror::Error)]
#[error("the proxy's certificate could not be made: {0}")]
pub struct AuthorityError(Box<dyn std::error::Error + Send + Sync>);

/// Vouches to sandboxes for the hosts whose requests the proxy reads.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    issued: Mutex<HashMap<Host, Arc<ServerConfig>>>,
}

/// An authority as the encrypted record of a paused sandbox has it, which is its private key. That
/// sandbox goes on trusting this authority alone, whereas the next server makes a new one.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Vec<u8>", into = "Vec<u8>")]
pub struct StoredAuthority(pub Arc<Authority>);

impl From<StoredAuthority> for Vec<u8> {
    fn from(StoredAuthority(authority): StoredAuthority) -> Self {
        authority.issuer.key().serialize_der()
    }
}

impl TryFrom<Vec<u8>> for StoredAuthority {
    type Error = AuthorityError;

    fn try_from(key: Vec<u8>) -> Result<Self, AuthorityError> {
        let authority = Authority::with_key(|| KeyPair::try_from(key.as_slice()))?;
        Ok(Self(Arc::new(authority)))
    }
}

impl Authority {
    /// Creates an authority with a new key.
    pub fn new() -> Result<Self, AuthorityError> {
        Self::with_key(KeyPair::generate)
    }

    fn with_key(key: impl Fn() -> Result<KeyPair, rcgen::Error>) -> Result<Self, AuthorityError> {
        let make = || {
            let mut params = valid_now(CertificateParams::default(), "Glovebox proxy");
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
            let issuer = CertifiedIssuer::self_signed(params, key()?)?;
            Ok(Self { issuer, issued: Mutex::default() })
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
}

pub(crate) fn provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> =
        LazyLock::new(|| Arc::new(aws_lc_rs::default_provider()));
    Arc::clone(&PROVIDER)
}

fn valid_now(mut params: CertificateParams, name: &str) -> CertificateParams {
    let now = SystemTime::now();
    params.not_before = (now - DAY).into();
    params.not_after = (now + LIFETIME).into();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

pub(crate) fn server_name_of(host: &Host) -> String {
    match host {
        Host::Name(name) => name.clone(),
        Host::Address(ip) => ip.to_string(),
    }
}
