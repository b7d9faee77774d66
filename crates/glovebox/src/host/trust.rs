//! Which certificate authorities sandboxes trust, and the proxy's own among them.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_egress::Authority;
use glovebox_protocol::GuestFile;
use rustls::pki_types::CertificateDer;

use crate::config::Config;
use crate::tls;

pub struct Trust {
    /// The host's authorities and the operator's.
    pub roots: Vec<CertificateDer<'static>>,
    pub authority: Arc<Authority>,
    pub for_code: Arc<glovebox_exec::TrustedCertificates>,
    /// The operator's authorities and the proxy's, in DER, which `for_browsers` holds.
    pub added: Vec<Vec<u8>>,
    pub for_browsers: Vec<GuestFile>,
    /// Why browsers do not trust the proxy, if they do not.
    pub distrust: Option<String>,
}

impl Trust {
    pub fn gather(config: &Config) -> anyhow::Result<Self> {
        let system = rustls_native_certs::load_native_certs().certs;
        let mut added = Vec::new();
        for path in &config.network.ca_certs {
            added.extend(tls::certificates(path)?);
        }
        let roots = [&system[..], &added].concat();
        let authority = Arc::new(Authority::new()?);
        added.push(authority.certificate().clone());
        let ders: Vec<_> = added.iter().map(|der| der.to_vec()).collect();
        // A host without certutil can still do everything that needs no authority.
        let (for_browsers, distrust) = match glovebox_browser::trust::database(&ders) {
            Err(error) if config.network.ca_certs.is_empty() => {
                (Vec::new(), Some(error.to_string()))
            }
            database => (database?, None),
        };
        let for_code = Arc::new(glovebox_exec::TrustedCertificates {
            roots: pem(&system),
            added: pem(&added),
        });
        Ok(Self { roots, authority, for_code, added: ders, for_browsers, distrust })
    }
}

fn pem(certificates: &[CertificateDer]) -> String {
    let one = |der: &CertificateDer| {
        let lines: String =
            der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
        format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
    };
    certificates.iter().map(one).collect()
}
