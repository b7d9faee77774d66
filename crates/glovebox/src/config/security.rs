//! The settings of what is kept encrypted: audit payloads, secrets, profiles and checkpoints.

use std::path::PathBuf;

use serde::Deserialize;

use super::DAY;
use super::values::Within;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Audit {
    pub retention_s: Within<1, { 36_600 * DAY }>,
    pub payloads_mb: Within<0, 1_048_576>,
}

impl Default for Audit {
    fn default() -> Self {
        Self { retention_s: Within(90 * DAY), payloads_mb: Within(1024) }
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Secrets {
    pub key_file: Option<PathBuf>,
    pub grant_s: Within<1, 60>,
}

impl Default for Secrets {
    fn default() -> Self {
        Self { key_file: None, grant_s: Within(60) }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Vault {
    pub url: Option<url::Url>,
    pub token_file: Option<PathBuf>,
    pub namespace: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Saved {
    pub total_mb: Within<0, { 1 << 30 }>,
    pub checkpoint_retention_s: Within<1, { 3660 * DAY }>,
}

impl Default for Saved {
    fn default() -> Self {
        Self { total_mb: Within(10_240), checkpoint_retention_s: Within(7 * DAY) }
    }
}
