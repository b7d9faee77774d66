//! Reads the operator's unpacked extensions, while the server may still read anything.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use glovebox_policy::secrets::check_name;
use glovebox_protocol::{GuestFile, layout};

/// The limits of each extension. They also end a loop of links.
const MAX_ENTRIES: usize = 10_000;
const MAX_BYTES: u64 = 128 << 20;

/// Reads each folder in `folder` as an extension of that name.
pub fn read(folder: Option<&Path>) -> anyhow::Result<BTreeMap<String, Arc<[GuestFile]>>> {
    let Some(folder) = folder else { return Ok(BTreeMap::new()) };
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
        let (name, path) =
            entry.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))?;
        if path.is_dir() && !name.starts_with('.') {
            let files = one(&name, &path).with_context(|| path.display().to_string())?;
            all.insert(name, files.into());
        }
    }
    Ok(all)
}

fn one(name: &str, root: &Path) -> anyhow::Result<Vec<GuestFile>> {
    check_name(name).map_err(|problem| anyhow!(problem))?;
    ensure!(root.join("manifest.json").is_file(), "it has no manifest.json");
    let mut files = Vec::new();
    let mut folders = vec![root.to_owned()];
    let mut entries = 0;
    let mut bytes = 0;
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.file_name().is_some_and(|name| name == ".git") {
                continue;
            }
            let found = fs::metadata(&path).with_context(|| path.display().to_string())?;
            entries += 1;
            bytes += found.len();
            ensure!(
                entries <= MAX_ENTRIES && bytes <= MAX_BYTES,
                "an extension may have 10,000 files and 128 MiB"
            );
            if found.is_dir() {
                folders.push(path);
            } else if found.is_file() {
                let inside =
                    path.strip_prefix(root)?.to_str().context("a file's name is not UTF-8")?;
                files.push(GuestFile {
                    path: format!("{}/{name}/{inside}", layout::EXTENSIONS),
                    content: fs::read(&path)?,
                });
            }
        }
    }
    Ok(files)
}
