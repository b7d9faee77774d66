//! Sends the session the files and folders that the client names in its commands.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::session::Session;

/// The most files and folders below one folder. This also ends a loop of links.
const MAX_ENTRIES: usize = 10_000;

/// How many files of a folder are sent at once, so that small ones do not each cost a round trip.
const AT_ONCE: usize = 8;

pub struct Uploads {
    session: Session,
    /// Where the browser has what has been sent. A file that changes is sent to a new path, because a
    /// page may not have read the old one yet.
    sent: Mutex<HashMap<Vec<LocalFile>, String>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct LocalFile {
    path: PathBuf,
    /// The path that pages see, which begins with the name of what the client has named.
    name: String,
    size: u64,
    modified: Option<SystemTime>,
}

impl Uploads {
    pub fn new(session: Session) -> Self {
        Self { session, sent: Mutex::default() }
    }

    /// Replaces each of the `files` in a command's `params` with the browser's path for it.
    pub async fn upload_files_in(&self, params: &mut Value) -> anyhow::Result<()> {
        for file in params.get_mut("files").and_then(Value::as_array_mut).into_iter().flatten() {
            *file = self.upload(file.as_str().unwrap_or_default()).await?.into();
        }
        Ok(())
    }

    /// Returns the browser's path for `path`. One that names nothing here is left as it is, since it may
    /// be one of the session's own files.
    pub async fn upload(&self, path: &str) -> anyhow::Result<String> {
        let named = PathBuf::from(path);
        if !named.try_exists().with_context(|| path.to_owned())? {
            return Ok(path.into());
        }
        self.send(named).await.with_context(|| format!("{path} cannot be sent to the browser"))
    }

    async fn send(&self, named: PathBuf) -> anyhow::Result<String> {
        let files = self.session.off_thread(move |_| list(&named)).await?;
        let mut sent = self.sent.lock().await;
        if let Some(known) = sent.get(&files) {
            return Ok(known.clone());
        }
        let number = sent.len();
        let send = |file: LocalFile| {
            self.session.off_thread(move |Session { client, id }| {
                let path = format!("{number}/{}", file.name);
                Ok(client.upload(id, &path, File::open(&file.path)?)?.parse()?.path)
            })
        };
        let paths: Vec<_> =
            stream::iter(files.clone()).map(send).buffered(AT_ONCE).try_collect().await?;
        let (first, path) = files.first().zip(paths.first()).context("it has no files")?;
        let below = first.name.find('/').map_or("", |at| &first.name[at..]);
        let remote = path.strip_suffix(below).context("the server has renamed it")?;
        sent.insert(files, remote.into());
        Ok(remote.into())
    }
}

/// Lists the file `named`, or the files below that folder.
fn list(named: &Path) -> anyhow::Result<Vec<LocalFile>> {
    let root = named.canonicalize()?;
    let name_of = |path: &Path| {
        let name = path.file_name().and_then(|name| name.to_str()).map(String::from);
        name.with_context(|| format!("{} has no name in Unicode", path.display()))
    };
    let mut files = Vec::new();
    let mut waiting = vec![(root.clone(), name_of(named).or_else(|_| name_of(&root))?)];
    let mut entries = 0;
    while let Some((path, name)) = waiting.pop() {
        let target = path.canonicalize().with_context(|| name.clone())?;
        ensure!(target.starts_with(&root), "{name} is a link to something outside the folder");
        let metadata = fs::metadata(&target)?;
        if metadata.is_file() {
            let modified = metadata.modified().ok();
            files.push(LocalFile { path: target, name, size: metadata.len(), modified });
        } else if metadata.is_dir() {
            for entry in fs::read_dir(target)? {
                let path = entry?.path();
                let name = format!("{name}/{}", name_of(&path)?);
                entries += 1;
                ensure!(entries <= MAX_ENTRIES, "a folder may have at most 10,000 entries");
                waiting.push((path, name));
            }
        } else {
            bail!("{name} is neither a file nor a folder");
        }
    }
    Ok(files)
}
