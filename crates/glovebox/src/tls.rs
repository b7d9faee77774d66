//! Certificates and keys from PEM files.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::config::Tls;
use crate::text;

/// The server's own TLS, if it is configured.
pub fn server(settings: &Tls) -> anyhow::Result<Option<Arc<ServerConfig>>> {
    let Some(cert) = &settings.cert else { return Ok(None) };
    let Some(key) = &settings.key else { return Ok(None) };
    let chain = certificates(cert).context("tls.cert")?;
    let key = PrivateKeyDer::from_pem_slice(text::read(key).context("tls.key")?.as_bytes())
        .ok()
        .with_context(|| format!("tls.key: {} holds no unencrypted PEM key", key.display()))?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = builder.with_no_client_auth();
    let mut config = builder.with_single_cert(chain, key).context("tls.cert and tls.key")?;
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(Some(Arc::new(config)))
}

pub fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(text::read(path)?.as_bytes()).collect();
    let found = found.with_context(|| path.display().to_string())?;
    ensure!(!found.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(found)
}
