//! Reads the settings from a file and the environment, with errors that say where the fault is.
//!
//! No error repeats a line of the file, which may hold a password.

use std::path::Path;

use anyhow::{anyhow, bail};
use toml::{Table, Value};

use super::Config;
use crate::text;

const PREFIX: &str = "GLOVEBOX_";
const SECTIONS: [&str; 22] = [
    "store",
    "playwright",
    "fleet",
    "saved",
    "audit",
    "secrets",
    "vault",
    "exec",
    "viewer",
    "recordings",
    "files",
    "tls",
    "log",
    "sessions",
    "browser",
    "limits",
    "network",
    "jail",
    "image",
    "vm",
    "firecracker",
    "qemu",
];

/// Variables with our prefix that are read elsewhere.
const NOT_SETTINGS: [&str; 4] = ["API_KEY", "CONFIG", "SESSION", "URL"];

/// Keys whose relative paths, in a file, start from that file's folder.
const PATHS: [&str; 19] = [
    "policy",
    "viewer.openh264_path",
    "playwright.dir",
    "secrets.key_file",
    "vault.token_file",
    "exec.tool_files",
    "image.dir",
    "firecracker.path",
    "firecracker.jailer_path",
    "firecracker.seccomp_filter",
    "qemu.path",
    "qemu.vsock_path",
    "data_dir",
    "tls.cert",
    "tls.key",
    "browser.headless_path",
    "browser.full_path",
    "browser.extensions_dir",
    "network.ca_certs",
];

pub fn load(file: Option<&Path>) -> anyhow::Result<Config> {
    let config: Config = table(file)?.try_into()?;
    config.check().map(|()| config)
}

/// The keys that the file and the environment set.
pub fn table(file: Option<&Path>) -> anyhow::Result<Table> {
    let mut table = match file {
        Some(path) => parse(&text::read(path)?, path)?,
        None => Table::new(),
    };
    for (name, value) in std::env::vars_os() {
        let Some(name) = name.to_str().and_then(|name| name.strip_prefix(PREFIX)) else { continue };
        let value = value.to_str().ok_or_else(|| anyhow!("{PREFIX}{name} is not UTF-8"))?;
        // Kubernetes makes variables of this form for a service called glovebox, so an unknown one
        // cannot be an error.
        if !NOT_SETTINGS.contains(&name) && !value.is_empty() && !overlay(&mut table, name, value)?
        {
            eprintln!("warning: {PREFIX}{name} is not a setting, and is ignored");
        }
    }
    Ok(table)
}

/// Reads TOML. An error names its line and its key.
pub(super) fn located<T: serde::de::DeserializeOwned>(
    source: &str,
    path: &Path,
) -> anyhow::Result<T> {
    let located = |error: &toml::de::Error, key: Option<String>| {
        let before = error.span().and_then(|span| source.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        let key = key.or_else(|| key_on(source.lines().nth(line - 1)?));
        let key = key.map(|key| format!("{key}: ")).unwrap_or_default();
        anyhow!("{}:{line}: {key}{}", path.display(), error.message())
    };
    let document = toml::Deserializer::parse(source).map_err(|error| located(&error, None))?;
    serde_path_to_error::deserialize(document)
        .map_err(|error| located(error.inner(), Some(error.path().to_string())))
}

fn parse(source: &str, path: &Path) -> anyhow::Result<Table> {
    located::<Config>(source, path)?;

    let mut table: Table = source.parse()?;
    for key in PATHS {
        let (section, name) = key.split_once('.').unwrap_or(("", key));
        let value = match section {
            "" => table.get_mut(name),
            _ => table.get_mut(section).and_then(|section| section.get_mut(name)),
        };
        value.into_iter().for_each(|value| make_absolute(value, path.parent().unwrap_or(path)));
    }
    Ok(table)
}

/// The key of a line that is not valid TOML, if it has a plain one.
fn key_on(line: &str) -> Option<String> {
    let key = line.split_once('=')?.0.trim();
    let is_plain = key.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.'));
    (is_plain && !key.is_empty()).then(|| key.into())
}

fn make_absolute(value: &mut Value, folder: &Path) {
    match value {
        Value::String(path) => *path = folder.join(&path).display().to_string(),
        Value::Array(paths) => paths.iter_mut().for_each(|path| make_absolute(path, folder)),
        _ => {}
    }
}

/// Sets the key that the variable `name` stands for. Returns whether there is such a key.
fn overlay(table: &mut Table, name: &str, text: &str) -> anyhow::Result<bool> {
    let lower = name.to_lowercase();
    let (section, key) = match lower.split_once('_') {
        Some((section, key)) if SECTIONS.contains(&section) => (Some(section), key),
        _ => (None, lower.as_str()),
    };
    let list = Value::from(text.split(',').map(str::trim).collect::<Vec<_>>());
    let mut faults = Vec::new();
    for reading in text.parse().into_iter().chain([Value::from(text), list]) {
        let mut changed = table.clone();
        let target = match section {
            Some(section) => changed.entry(section).or_insert(Table::new().into()).as_table_mut(),
            None => Some(&mut changed),
        };
        target.map(|target| target.insert(key.into(), reading));
        match changed.clone().try_into::<Config>() {
            Ok(_) => {
                *table = changed;
                return Ok(true);
            }
            Err(error) if error.message().starts_with("unknown field") => return Ok(false),
            Err(error) => faults.push(error.message().to_owned()),
        }
    }
    let most_specific = faults.iter().find(|fault| !fault.starts_with("invalid type"));
    bail!("{PREFIX}{name}: {}", most_specific.unwrap_or(&faults[0]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(source: &str) -> String {
        parse(source, Path::new("a.toml")).unwrap_err().to_string()
    }

    #[test]
    fn a_fault_in_the_file_names_its_line_and_key() {
        assert!(
            fault("\n[sessions]\npol = 1").starts_with("a.toml:3: sessions.pol: unknown field")
        );
        assert!(
            fault("[sessions]\nmax = 0").starts_with("a.toml:2: sessions.max: expected a whole")
        );
        assert!(
            fault("[network]\ndeny = [\"a b\"]").starts_with("a.toml:2: network.deny[0]: \"a b\"")
        );
        assert!(fault("\nlisten = nowhere").starts_with("a.toml:2: listen: "));
    }

    #[test]
    fn a_password_is_never_repeated() {
        for value in ["\"ftp://u:hunter2@a:1\"", "http://u:hunter2@a:1", "\"http://u:hunter2@a"] {
            let fault = fault(&format!("[network]\nupstream = {value}"));
            assert!(fault.starts_with("a.toml:2: ") && !fault.contains("hunter2"), "{fault}");
        }
    }

    #[test]
    fn paths_start_from_the_files_folder() {
        let table =
            parse("[tls]\ncert = 'c.pem'\nkey = '/k.pem'", Path::new("/etc/a.toml")).unwrap();
        assert_eq!(table["tls"].to_string(), r#"{ cert = "/etc/c.pem", key = "/k.pem" }"#);
        let table = parse("browser.extensions_dir = 'more'", Path::new("/etc/a.toml")).unwrap();
        assert_eq!(table["browser"]["extensions_dir"].as_str(), Some("/etc/more"));
    }

    #[test]
    fn variables_are_read_as_their_key_demands() {
        let mut table = parse("[sessions]\npool = 1\nmax = 9", Path::new("a.toml")).unwrap();
        for (name, text) in [("SESSIONS_POOL", "5"), ("USER", "1000"), ("NETWORK_DENY", "a, b")] {
            assert!(overlay(&mut table, name, text).unwrap());
        }
        assert!(!overlay(&mut table, "SERVICE_HOST", "x").unwrap());
        let fault = overlay(&mut table, "NETWORK_ALLOW", "a b").unwrap_err().to_string();
        assert!(fault.starts_with("GLOVEBOX_NETWORK_ALLOW: \"a b\" is not"), "{fault}");

        let config: Config = table.try_into().unwrap();
        assert_eq!((config.sessions.pool.0, config.sessions.max.0), (5, 9));
        assert_eq!((config.user.unwrap().as_str(), config.network.deny.len()), ("1000", 2));
    }
}
