//! Starts TLS with real hosts, and presents client certificates to them.

use std::io;
use std::sync::Arc;

use glovebox_policy::network::Destination;
use rustls::client::Resumption;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, InconsistentKeys, RootCertStore};
use tokio_rustls::TlsConnector;

use crate::abrupt_end::MayEndAbruptly;
use crate::network::Stream;
use crate::tls::{HTTP1, HTTP2, provider, server_name_of};

/// Verifies hosts against one set of authorities.
#[derive(Clone)]
pub(crate) struct TlsClient {
    roots: Arc<RootCertStore>,
}

/// A connection to an origin.
pub(crate) struct Secured {
    pub stream: Box<dyn Stream>,
    pub is_http2: bool,
}

/// A certificate chain and its private key.
pub struct ClientCertificate(CertifiedKey);

impl TlsClient {
    pub fn new(roots: &[CertificateDer<'static>]) -> Self {
        Self { roots: Arc::new(RootCertStore::empty()) }.with_roots(roots)
    }

    /// Returns a client that also trusts `added`.
    pub fn with_roots(&self, added: &[CertificateDer<'static>]) -> Self {
        if added.is_empty() {
            return self.clone();
        }
        let mut roots = RootCertStore::clone(&self.roots);
        roots.add_parsable_certificates(added.iter().cloned());
        Self { roots: Arc::new(roots) }
    }

    pub async fn connect(
        &self,
        to: &Destination,
        stream: Box<dyn Stream>,
        offers_http2: bool,
        certificate: Option<ClientCertificate>,
    ) -> io::Result<Secured> {
        let builder = ClientConfig::builder_with_provider(provider());
        let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
        let builder = builder.with_root_certificates(Arc::clone(&self.roots));
        let mut config = match certificate {
            Some(ClientCertificate(key)) => {
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key)))
            }
            None => builder.with_no_client_auth(),
        };
        // A resumed session would tell a host that two tenants share a server.
        config.resumption = Resumption::disabled();
        config.alpn_protocols.extend(offers_http2.then(|| HTTP2.into()));
        config.alpn_protocols.push(HTTP1.into());
        let name = ServerName::try_from(server_name_of(to.host())).map_err(io::Error::other)?;
        let stream = TlsConnector::from(Arc::new(config)).connect(name, stream).await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(HTTP2);
        Ok(Secured { stream: Box::new(MayEndAbruptly(stream)), is_http2 })
    }
}

impl ClientCertificate {
    /// Reads a private key and its certificates, in any order. The error quotes nothing of the text.
    pub fn from_pem(pem: &str) -> Result<Self, &'static str> {
        if pem.contains("ENCRYPTED") {
            return Err("its private key has a password; remove that with `openssl pkey`");
        }
        let key = PrivateKeyDer::from_pem_slice(pem.as_bytes());
        let key = key.map_err(|_| "it has no private key in PEM")?;
        let key = provider().key_provider.load_private_key(key);
        let key =
            key.map_err(|_| "its private key is not RSA of 2,048 bits or more, ECDSA or Ed25519")?;
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
        let mut chain = chain.map_err(|_| "one of its certificates is damaged")?;
        // A certificate of version 1, which servers accept, cannot be compared with its key.
        let may_match = |certificate: &CertificateDer<'static>| {
            let pair = CertifiedKey::new(vec![certificate.clone()], Arc::clone(&key));
            pair.keys_match() != Err(InconsistentKeys::KeyMismatch.into())
        };
        let own = chain.iter().position(may_match);
        let own = own.ok_or("it has no certificate in PEM that belongs to its private key")?;
        chain[..=own].rotate_right(1);
        Ok(Self(CertifiedKey::new(chain, key)))
    }
}

/// Reads the certificates of authorities from PEM. The error says what is wrong with them.
pub fn authorities_from_pem(pem: &str) -> Result<Vec<CertificateDer<'static>>, &'static str> {
    if pem.contains("PRIVATE KEY") {
        return Err("it has a private key, which must not be sent");
    }
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    let all = all.ok().filter(|all| !all.is_empty()).ok_or("it is not a certificate in PEM")?;
    let (_, unreadable) = RootCertStore::empty().add_parsable_certificates(all.iter().cloned());
    if unreadable == 0 { Ok(all) } else { Err("a certificate in it is damaged") }
}
