//! `glovebox playwright`: installs the drivers that Playwright's clients connect to.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Subcommand;
use glovebox_exec::playwright::{Package, Packages};
use nix::sys::stat::{Mode, umask};
use semver::Version;
use serde::Deserialize;
use sha2::{Digest, Sha512};
use ureq::tls::{RootCerts, TlsConfig};
use url::Url;

use crate::config::Config;
use crate::data_dir::DataDir;
use crate::text;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(300);

/// The archive and the list of versions each have a few megabytes.
const MAX_DOWNLOAD_BYTES: u64 = 128 << 20;

/// npm's short form of a package's list of versions.
const LISTING_TYPE: &str = "application/vnd.npm.install-v1+json";

#[derive(Subcommand)]
pub enum Flags {
    /// Install a version of playwright-core from npm. Running servers find it at once
    Add {
        /// A version such as 1.58.2, a minor version such as 1.58, or one of npm's tags
        #[arg(default_value = "latest")]
        version: String,
        /// The npm registry
        #[arg(long, value_name = "URL", env = "NPM_CONFIG_REGISTRY", hide_env_values = true)]
        #[arg(default_value = "https://registry.npmjs.org")]
        registry: Url,
    },
    /// List the installed versions
    List,
    /// Remove an installed version. Clients that are using it stay connected
    Remove {
        /// A version such as 1.58.2, or a minor version such as 1.58
        version: String,
    },
}

#[derive(Deserialize)]
struct Listing {
    #[serde(rename = "dist-tags")]
    tags: BTreeMap<String, String>,
    versions: BTreeMap<String, Release>,
}

#[derive(Deserialize)]
struct Release {
    dist: Archive,
}

#[derive(Deserialize)]
struct Archive {
    tarball: String,
    integrity: Option<String>,
}

pub fn run(flags: Flags, config: &Config) -> anyhow::Result<()> {
    let packages = DataDir::locate(config)?.playwright(config);
    let installed = packages.list().with_context(|| packages.folder.display().to_string())?;
    match flags {
        Flags::Add { version, registry } => add(&packages, &version, &registry),
        Flags::List => {
            installed.iter().try_for_each(|one| Ok(text::print(one.version.to_string())?))
        }
        Flags::Remove { version } => remove(&installed, &version),
    }
}

fn add(packages: &Packages, wanted: &str, registry: &Url) -> anyhow::Result<()> {
    let url = format!("{}/playwright-core", registry.as_str().trim_end_matches('/'));
    let place = registry.host_str().unwrap_or_default();
    let listing = download(&url, LISTING_TYPE).with_context(|| format!("asking {place}"))?;
    let listing: Listing = serde_json::from_slice(&listing)
        .with_context(|| format!("{place} did not answer as an npm registry does"))?;
    let exact = listing.tags.get(wanted).map_or(wanted, String::as_str);
    let releases = listing.versions.iter();
    let releases = releases.filter_map(|(name, release)| Some((name.parse().ok()?, release)));
    let (version, release) = releases
        .filter(|(version, _)| matches(version, exact))
        .max_by(|(a, _), (b, _)| a.cmp(b))
        .with_context(|| format!("{place} has no version {wanted} of playwright-core"))?;

    let package = packages.package(version);
    if package.path.exists() {
        return Ok(text::print(format!("Playwright {} is already installed.", package.version))?);
    }
    let archive = download(&release.dist.tarball, "*/*").context("downloading playwright-core")?;
    let digest = format!("sha512-{}", BASE64_STANDARD.encode(Sha512::digest(&archive)));
    let promised = release.dist.integrity.as_deref().unwrap_or_default();
    ensure!(
        promised.split(' ').any(|one| one == digest),
        "the download does not have the SHA-512 that {place} lists for it"
    );
    store(packages, &package, &archive).with_context(|| package.path.display().to_string())?;
    Ok(text::print(format!("Playwright {} is installed.", package.version))?)
}

/// Returns whether `version` is the one that is named, or a release of that minor version.
fn matches(version: &Version, name: &str) -> bool {
    let name = name.trim_start_matches('v');
    version.to_string() == name
        || (version.pre.is_empty() && format!("{}.{}", version.major, version.minor) == name)
}

fn download(url: &str, media_type: &str) -> anyhow::Result<Vec<u8>> {
    let settings = ureq::Agent::config_builder()
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_global(Some(DOWNLOAD_TIMEOUT))
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
    let request = glovebox_client::agent_for(url, settings).get(url).header("accept", media_type);
    Ok(request.call()?.into_body().into_with_config().limit(MAX_DOWNLOAD_BYTES).read_to_vec()?)
}

/// The file appears whole or not at all. A server that has given up root must be able to read it.
fn store(packages: &Packages, package: &Package, archive: &[u8]) -> anyhow::Result<()> {
    umask(Mode::from_bits_truncate(0o022));
    DirBuilder::new().recursive(true).mode(0o755).create(&packages.folder)?;
    let mut file = tempfile::NamedTempFile::new_in(&packages.folder)?;
    file.write_all(archive)?;
    file.as_file().set_permissions(Permissions::from_mode(0o644))?;
    file.as_file().sync_all()?;
    file.persist(&package.path)?;
    Ok(())
}

fn remove(installed: &[Package], name: &str) -> anyhow::Result<()> {
    let named: Vec<_> = installed.iter().filter(|one| matches(&one.version, name)).collect();
    ensure!(!named.is_empty(), "Playwright {name} is not installed");
    for Package { version, path } in named {
        fs::remove_file(path).with_context(|| path.display().to_string())?;
        text::print(format!("Playwright {version} is removed."))?;
    }
    Ok(())
}
