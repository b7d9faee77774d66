//! `glovebox migrate`: copies a stopped server's data folder into PostgreSQL and blob storage.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use glovebox_store::blobs::{Blobs, Kind};
use glovebox_store::{Client, Store};

use crate::config::Config;
use crate::data_dir::{DATABASE, DataDir, FILES, MEDIA};
use crate::{storage, text};

/// The folder inside `state/` that the copied data is set aside in.
const MIGRATED: &str = "migrated";

pub fn run(config: &Config) -> anyhow::Result<()> {
    let url = config
        .store
        .database_url
        .as_ref()
        .context("set store.database_url and store.blobs_url to where the data goes")?;
    let data = DataDir::locate(config)?;
    ensure!(data.url().is_none(), "stop the server first");
    data.check_has_database()?;
    let _lock = data.lock_folder()?;
    let state = data.state();
    let counts = tokio::runtime::Runtime::new()?.block_on(async {
        let source = storage::open_file(config, &state).await?;
        let (keyring, _) = source.unlock(&data.master_keys(config)?).await?;
        let paused = source.paused_records(&keyring).await?;
        if let Some(record) = paused.first() {
            anyhow::bail!("{} is paused on this disk, and cannot move; end it first", record.id);
        }
        let target = storage::open(config, &state, Client::Command).await?;
        target.check_is_unused().await?;
        let blobs = storage::blobs(config, &target)?.context("set store.blobs_url")?;
        blobs.check().await?;
        // The records come last and all at once, so a failure leaves a database that can be tried again.
        let (files, moved) = upload(&blobs, &source, &state).await?;
        let mut counts = target.copy_from(&source).await?;
        counts.push(("files", files));
        source.close().await;
        target.close().await;
        data.id()?;
        set_aside(&state, moved).map(|()| counts)
    })?;
    let rows = counts
        .iter()
        .filter(|(_, count)| *count > 0)
        .map(|(name, count)| vec![name.to_string(), count.to_string()]);
    let rows: Vec<_> = [vec!["COPIED".into(), "COUNT".into()]].into_iter().chain(rows).collect();
    Ok(text::print(format!(
        "{}\n\nThe data is in {url}. Every node needs the master key in {}, and the\nadministrator's key as GLOVEBOX_API_KEY.\nThe old data is in {}, which you can delete.",
        text::table(&rows),
        data.master_key_file(config).display(),
        state.join(MIGRATED).display(),
    ))?)
}

/// Returns how many files were stored, and the folders and files that they came from.
async fn upload(
    blobs: &Blobs,
    source: &Store,
    state: &Path,
) -> anyhow::Result<(u64, Vec<PathBuf>)> {
    let mut count = 0;
    let mut moved = Vec::new();
    for entry in entries(&state.join(FILES))? {
        let id = entry.file_name().to_string_lossy().into_owned();
        let kind = match source.has_checkpoint(&id).await? {
            true => Kind::Checkpoint,
            false if source.is_recent(&id, 0).await? => Kind::Files,
            false => continue,
        };
        if entry.file_type()?.is_dir() {
            let files = files_in(&entry.path(), "")?;
            blobs.put(kind, &id, &files, &[]).await?;
            count += files.len() as u64;
            moved.push(entry.path());
        }
    }
    for (name, path) in files_in(&state.join(MEDIA), "")? {
        let (id, kind) = match name.split_once('.') {
            Some((id, "mp4")) => (id, Kind::Recording),
            Some((id, "jpg")) => (id, Kind::Thumbnail),
            _ => continue,
        };
        blobs.put(kind, id, &[(String::new(), path.clone())], &[]).await?;
        count += 1;
        moved.push(path);
    }
    Ok((count, moved))
}

/// The server could write here, so no link that it left is followed.
fn entries(folder: &Path) -> anyhow::Result<Vec<fs::DirEntry>> {
    if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        return Ok(Vec::new());
    }
    fs::read_dir(folder).and_then(Iterator::collect).with_context(|| folder.display().to_string())
}

fn files_in(folder: &Path, prefix: &str) -> anyhow::Result<Vec<(String, PathBuf)>> {
    let mut files = Vec::new();
    for entry in entries(folder)? {
        let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
        let kind = entry.file_type()?;
        if kind.is_dir() {
            files.extend(files_in(&entry.path(), &format!("{name}/"))?);
        } else if kind.is_file() {
            files.push((name, entry.path()));
        }
    }
    Ok(files)
}

/// Moves the copied data away, as a node on this folder would take it for its own, newer copy.
fn set_aside(state: &Path, moved: Vec<PathBuf>) -> anyhow::Result<()> {
    let aside = state.join(MIGRATED);
    for folder in [aside.clone(), aside.join(FILES), aside.join(MEDIA)] {
        fs::create_dir(&folder)
            .with_context(|| format!("the data is copied, but {}", folder.display()))?;
    }
    let database = ["", "-wal", "-shm"].map(|ending| state.join(format!("{DATABASE}{ending}")));
    for path in moved.into_iter().chain(database).filter(|path| path.exists()) {
        fs::rename(&path, aside.join(path.strip_prefix(state)?))?;
    }
    Ok(())
}
