//! Checks a fleet's database and blob storage, and changes neither.

use std::path::Path;

use super::Check;
use crate::config::Config;
use crate::host::advice::Unavailable;
use crate::storage;

/// Returns a check for each store that the settings name.
pub async fn check(config: &Config, scratch: &Path) -> Vec<Check> {
    let mut checks = Vec::new();
    if let Some(url) = &config.store.database_url {
        let outcome = match url.probe().await {
            Ok(version) => Ok(format!("{url} is PostgreSQL {version}")),
            Err(error) => Err(Unavailable::new(format!("{url}: {error}"), None)),
        };
        checks.push(Check::new("database", outcome).required(true));
    }
    if let Some(url) = &config.store.blobs_url {
        let outcome = match try_blobs(config, scratch).await {
            Ok(()) => Ok(format!("an object was written to {url}, and deleted")),
            Err(error) => Err(Unavailable::new(format!("{error:#}"), None)),
        };
        checks.push(Check::new("blobs", outcome).required(true));
    }
    checks
}

/// Blob storage needs a database for its index. Opening the real one would migrate it.
async fn try_blobs(config: &Config, scratch: &Path) -> anyhow::Result<()> {
    let store = storage::open_file(config, scratch).await?;
    let outcome = match storage::blobs(config, &store)? {
        Some(blobs) => blobs.check().await,
        None => Ok(()),
    };
    store.close().await;
    Ok(outcome?)
}
