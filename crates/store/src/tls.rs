//! Refuses the TLS settings for PostgreSQL that would verify less than they do in libpq.
//!
//! sqlx takes libpq's names, but checks no certificate in any mode below `verify-ca`, and always
//! trusts the system's authorities besides `sslrootcert`. With `verify-ca`, which ignores the host
//! name, anyone who has a public certificate would pass.

use std::env;

use sqlx::postgres::PgSslMode;

/// libpq's variables that demand a check which sqlx would leave out.
const UNSUPPORTED_VARIABLES: [&str; 7] = [
    "PGSSLCRL",
    "PGSSLCRLDIR",
    "PGREQUIRESSL",
    "PGREQUIREAUTH",
    "PGREQUIREPEER",
    "PGSSLMINPROTOCOLVERSION",
    "PGGSSENCMODE",
];

/// The values with which those variables demand nothing.
const UNDEMANDING_VALUES: [&str; 5] = ["", "0", "disable", "prefer", "TLSv1.2"];

/// Returns whether the URL or the environment names an authority to trust.
pub fn has_root_certificate(url: &url::Url) -> bool {
    url.query_pairs().any(|(name, _)| name == "sslrootcert") || variable("PGSSLROOTCERT").is_some()
}

/// Returns whether the settings require channel binding. sqlx has none, so the caller must verify the
/// certificate instead, which keeps out the same attacker.
pub fn requires_channel_binding(url: &url::Url, mode: PgSslMode) -> Result<bool, String> {
    let in_url = url.query_pairs().filter(|(name, _)| name == "channel_binding").last();
    let setting = in_url.map(|(_, value)| value.into()).or_else(|| variable("PGCHANNELBINDING"));
    match setting.as_deref() {
        None | Some("disable" | "prefer") => Ok(false),
        Some("require") if matches!(mode, PgSslMode::Disable) => {
            Err("channel_binding=require needs TLS; use sslmode=verify-full".into())
        }
        Some("require") => Ok(true),
        Some(_) => Err("channel_binding must be disable, prefer or require".into()),
    }
}

/// sqlx would log that it ignores the parameter.
pub fn without_channel_binding(url: &url::Url) -> url::Url {
    let others = url.query_pairs().filter(|(name, _)| name != "channel_binding");
    let mut known = url.clone();
    known.query_pairs_mut().clear().extend_pairs(others);
    known
}

/// Checks the TLS settings. `mode` is the one that sqlx has read from `url` and the environment.
pub fn check(url: &url::Url, mode: PgSslMode) -> Result<(), String> {
    // sqlx takes a mode that it does not know for `prefer`.
    if variable("PGSSLMODE").is_some_and(|text| text.parse::<PgSslMode>().is_err()) {
        return Err("PGSSLMODE is not a TLS mode; use verify-full".into());
    }
    let demands = |name: &&str| variable(name).is_some_and(|v| !UNDEMANDING_VALUES.contains(&&*v));
    if let Some(name) = UNSUPPORTED_VARIABLES.into_iter().find(demands) {
        return Err(format!("{name} is not supported; unset it, and use sslmode=verify-full"));
    }
    // libpq verifies the server in `require` if this file exists.
    let has_default_root =
        env::home_dir().is_some_and(|home| home.join(".postgresql/root.crt").exists());
    let fault = match mode {
        PgSslMode::VerifyFull | PgSslMode::Disable => return Ok(()),
        PgSslMode::VerifyCa => "sslmode=verify-ca would accept any public certificate",
        _ if has_root_certificate(url) => {
            "in this sslmode the server would not be checked against sslrootcert or PGSSLROOTCERT"
        }
        PgSslMode::Require if has_default_root => {
            "with sslmode=require the server would not be checked against ~/.postgresql/root.crt"
        }
        _ => return Ok(()),
    };
    Err(format!("{fault}; use sslmode=verify-full, with your authority in sslrootcert"))
}

fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}
