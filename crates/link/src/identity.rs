//! Makes certificates that follow from the fleet's key, so that an operator has none to manage.
//!
//! The key is the seed of an authority, which is all that either side trusts. Each process has that
//! sign a certificate for a new key of its own.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PKCS_ED25519,
};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::version::TLS13;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

/// The name in every node's certificate.
pub const NAME: &str = "node.glovebox.invalid";

/// What stands before an Ed25519 seed in PKCS #8 (RFC 8410).
const PKCS8: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

pub fn configs(
    seed: &[u8; 32],
) -> Result<(ServerConfig, ClientConfig), Box<dyn std::error::Error + Send + Sync>> {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "Glovebox fleet");
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let signer =
        KeyPair::from_pkcs8_der_and_sign_algo(&[PKCS8, seed].concat().into(), &PKCS_ED25519)?;
    let authority = CertifiedIssuer::self_signed(authority, signer)?;
    let mut roots = RootCertStore::empty();
    roots.add(authority.der().clone())?;

    let key = KeyPair::generate_for(&PKCS_ED25519)?;
    let own = CertificateParams::new([NAME.into()])?.signed_by(&key, &authority)?;
    let chain = vec![own.der().clone()];
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());

    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let roots = Arc::new(roots);
    let clients =
        WebPkiClientVerifier::builder_with_provider(Arc::clone(&roots), Arc::clone(&provider));
    let server = ServerConfig::builder_with_provider(Arc::clone(&provider))
        .with_protocol_versions(&[&TLS13])?
        .with_client_cert_verifier(clients.build()?)
        .with_single_cert(chain.clone(), key.clone_key())?;
    let client = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&TLS13])?
        .with_root_certificates(roots)
        .with_client_auth_cert(chain, key)?;
    Ok((server, client))
}

#[cfg(test)]
mod tests {
    use tokio_rustls::{TlsAcceptor, TlsConnector};

    use super::*;

    /// Returns whether the server accepts the client, and the client the server.
    async fn meet(server: ServerConfig, client: ClientConfig) -> (bool, bool) {
        let (near, far) = tokio::io::duplex(1 << 16);
        let (accepted, connected) = tokio::join!(
            TlsAcceptor::from(Arc::new(server)).accept(near),
            TlsConnector::from(Arc::new(client)).connect(NAME.try_into().unwrap(), far),
        );
        (accepted.is_ok(), connected.is_ok())
    }

    #[tokio::test]
    async fn each_side_accepts_only_one_with_the_same_key() {
        let ours = || configs(&[1; 32]).unwrap();
        let theirs = || configs(&[2; 32]).unwrap();
        assert_eq!(meet(ours().0, ours().1).await, (true, true));
        assert_eq!(meet(theirs().0, ours().1).await, (false, false));
        // This client trusts our server, and has another fleet's certificate.
        let mut stranger = ours().1;
        stranger.client_auth_cert_resolver = theirs().1.client_auth_cert_resolver;
        assert!(!meet(ours().0, stranger).await.0);
    }
}
