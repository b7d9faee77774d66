//! Reads the secrets that the policy says where to find: in a file, or in Vault.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use glovebox_platform::secrets::SecretReader;
use glovebox_policy::secrets::{Secret, Source};
use rustls::pki_types::CertificateDer;
use serde_json::Value;
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use url::Url;

use crate::config::{Config, is_confidential};
use crate::policy::Folder;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANSWER: u64 = 1 << 20;

pub struct Sources {
    /// The policy's folder, where relative paths start.
    folder: Option<Folder>,
    vault: Option<Vault>,
}

struct Vault {
    agent: Agent,
    url: Url,
    namespace: Option<String>,
    token: Token,
}

enum Token {
    Fixed(String),
    /// The file is read for each request, as Vault's agent renews the token.
    File(Folder, PathBuf),
}

impl Sources {
    pub fn new(
        config: &Config,
        folder: Option<Folder>,
        roots: &[CertificateDer],
    ) -> anyhow::Result<Self> {
        let Some(url) = config.vault.url.clone() else { return Ok(Self { folder, vault: None }) };
        ensure!(is_confidential(&url), "vault.url must be https://, or http:// on loopback");
        let token = match &config.vault.token_file {
            Some(path) => {
                Token::File(Folder::of(path)?, path.file_name().unwrap_or_default().into())
            }
            None => Token::Fixed(
                std::env::var("VAULT_TOKEN")
                    .ok()
                    .context("vault.url needs vault.token_file, or VAULT_TOKEN")?,
            ),
        };
        let roots = RootCerts::from(roots.iter().map(|der| Certificate::from_der(der).to_owned()));
        // A redirect would take the token along.
        let settings = Agent::config_builder().max_redirects(0).timeout_global(Some(TIMEOUT));
        let agent = glovebox_client::agent_for(
            url.as_str(),
            settings.tls_config(TlsConfig::builder().root_certs(roots).build()),
        );
        Ok(Self {
            folder,
            vault: Some(Vault { agent, url, namespace: config.vault.namespace.clone(), token }),
        })
    }

    fn file(&self, path: &Path) -> anyhow::Result<String> {
        let text = self.folder.as_ref().context("there is no policy")?.read(path);
        Ok(value_in(&text.with_context(|| path.display().to_string())?).into())
    }
}

impl Vault {
    fn read(&self, path: &str, key: &str) -> anyhow::Result<String> {
        let token = match &self.token {
            Token::Fixed(token) => token.clone(),
            Token::File(folder, name) => folder.read(name).context("vault.token_file")?,
        };
        let mut url = self.url.clone();
        let parts = ["v1"].into_iter().chain(path.trim_matches('/').split('/'));
        url.path_segments_mut()
            .map_err(|()| anyhow!("vault.url has no path"))?
            .pop_if_empty()
            .extend(parts);
        let mut request = self.agent.get(url.as_str()).header("x-vault-token", token.trim());
        if let Some(namespace) = &self.namespace {
            request = request.header("x-vault-namespace", namespace);
        }
        let answer: Value =
            request.call()?.body_mut().with_config().limit(MAX_ANSWER).read_json()?;
        // Version 2 of the key-value engine wraps the data once more.
        let value = answer["data"]["data"][key].as_str().or(answer["data"][key].as_str());
        value.map(Into::into).with_context(|| format!("it has no text under the key {key}"))
    }
}

impl SecretReader for Sources {
    fn read(&self, source: &Source) -> Result<Secret, String> {
        let value = match (source, &self.vault) {
            (Source::File(path), _) => self.file(path),
            (Source::Vault { path, key }, Some(vault)) => {
                vault.read(path, key).with_context(|| format!("Vault's {path}"))
            }
            (Source::Vault { .. }, None) => Err(anyhow!("vault.url is not set")),
        };
        Ok(Secret::new(value.map_err(|error| format!("{error:#}"))?)?)
    }
}

/// Editors and `echo` end a file with a line end, which is no part of the value.
pub fn value_in(text: &str) -> &str {
    text.trim_end_matches('\n')
}
