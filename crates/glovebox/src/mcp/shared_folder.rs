//! The folder of `glovebox mcp --files`. A page chooses the names of downloads and can mislead the
//! model, so nothing outside the folder is read or written, and no file in it is replaced.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use glovebox_api::FilePath;

pub struct SharedFolder(PathBuf);

/// A file of the folder, open for reading.
pub struct LocalFile {
    /// The file's path, counted from the folder.
    pub name: String,
    pub file: File,
}

impl SharedFolder {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let open = || fs::create_dir_all(path).and_then(|()| path.canonicalize());
        open().map(Self).with_context(|| format!("--files {}", path.display()))
    }

    /// Returns the names of the folder's own entries, apart from hidden ones.
    pub fn list(&self) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(&self.0)? {
            let entry = entry?;
            let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
            names.push(format!("{}{slash}", entry.file_name().to_string_lossy()));
        }
        names.retain(|name| !name.starts_with('.'));
        names.sort();
        Ok(names)
    }

    /// Opens the file that `path` names. `None` means that it may be one of the session's instead.
    pub fn find(&self, path: &str) -> anyhow::Result<Option<LocalFile>> {
        let outside = || format!("only files in {} can be used", self.0.display());
        let Ok(real) = self.0.join(path).canonicalize() else {
            ensure!(Path::new(path).is_relative(), "{}, and they must exist", outside());
            return Ok(None);
        };
        let inside = real.strip_prefix(&self.0).ok().with_context(outside)?;
        let name = inside.to_str().context("the file's name is not valid Unicode")?.to_owned();
        ensure!(!name.split('/').any(|part| part.starts_with('.')), "hidden files are not shared");
        real.is_file().then(|| Ok(LocalFile { name, file: File::open(&real)? })).transpose()
    }

    /// Stores a file of the session under its own name or a similar one, and returns where.
    pub fn receive(&self, session_path: &str, mut content: impl Read) -> anyhow::Result<PathBuf> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
        io::copy(&mut content, &mut draft)?;
        let own_name = session_path.rsplit('/').next().unwrap_or_default();
        for candidate in FilePath::for_download(own_name.trim_start_matches('.')) {
            let name = candidate.as_str().rsplit('/').next().unwrap_or_default();
            let path = self.0.join(name);
            match draft.persist_noclobber(&path) {
                Ok(_) => return Ok(path),
                Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => draft = taken.file,
                Err(failed) => return Err(failed.error.into()),
            }
        }
        anyhow::bail!("too many files have this name")
    }
}
