//! Builds a private root file system from parts of the host's, and moves into it.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use glovebox_sys::Context;
use glovebox_sys::mount::make_tree_read_only;
use nix::fcntl::{OFlag, open};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::{Mode, SFlag, fstat};
use nix::unistd::{chdir, pivot_root};

use crate::Root;

/// Where the root is built. Mounting over this folder hides nothing, as the sources are already
/// open.
pub const STAGING_DIR: &str = "/tmp";

pub const NOSUID_NODEV_NOEXEC: MsFlags =
    MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV).union(MsFlags::MS_NOEXEC);

/// Open handles on the host's files, with the path of each in the new root.
#[derive(Default)]
pub struct MountSources {
    binds: Vec<(PathBuf, OwnedFd)>,
    links: Vec<(PathBuf, PathBuf)>,
    texts: Vec<(PathBuf, String)>,
}

impl MountSources {
    pub fn open(root: &Root) -> io::Result<Self> {
        let Root { links, texts, .. } = root.clone();
        let links = links.into_iter().collect();
        let texts = texts.into_iter().collect();
        let mut sources = Self { links, texts, binds: Vec::new() };
        root.binds.iter().try_for_each(|(inner_path, source)| sources.add(inner_path, source))?;
        Ok(sources)
    }

    /// Opens files that have the same path in the new root as on the host.
    pub fn at_same_paths<'a>(paths: impl IntoIterator<Item = &'a str>) -> io::Result<Self> {
        let mut sources = Self::default();
        paths.into_iter().try_for_each(|path| sources.add(path, path))?;
        Ok(sources)
    }

    pub fn add(
        &mut self,
        inner_path: impl AsRef<Path>,
        source: impl AsRef<Path>,
    ) -> io::Result<()> {
        let source = source.as_ref();
        let flags = OFlag::O_PATH | OFlag::O_CLOEXEC;
        self.add_open(inner_path, open(source, flags, Mode::empty()).context(source.display())?);
        Ok(())
    }

    pub fn add_open(&mut self, inner_path: impl AsRef<Path>, source: OwnedFd) {
        self.binds.push((staged(inner_path), source));
    }

    /// Binds everything below the current folder, as writable as it is on the host.
    pub fn mount(self) -> io::Result<Vec<PathBuf>> {
        for (link, target) in &self.links {
            symlink(target, staged(link)).context(link.display())?;
        }
        for (inner_path, text) in &self.texts {
            staged(inner_path).parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(staged(inner_path), text).context(inner_path.display())?;
        }
        self.binds
            .into_iter()
            .map(|(inner_path, source)| bind(&source, &inner_path).map(|()| inner_path))
            .collect()
    }

    /// Binds everything below the current folder, read-only.
    pub fn mount_read_only(self) -> io::Result<()> {
        self.mount()?.iter().try_for_each(|inner_path| {
            make_tree_read_only(inner_path).context(inner_path.display())
        })
    }
}

/// Detaches this process's mounts from the host's, and enters an empty staging folder.
pub fn begin(flags: MsFlags, options: &str) -> io::Result<()> {
    let none = None::<&str>;
    mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none)
        .context("making mounts private")?;
    mount_tmpfs(Path::new(STAGING_DIR), flags, options)?;
    Ok(chdir(STAGING_DIR)?)
}

/// Makes the staging folder the root, and unmounts the host's.
pub fn enter() -> io::Result<()> {
    pivot_root(".", ".").context("entering the root")?;
    umount2(".", MntFlags::MNT_DETACH).context("leaving the host's files")?;
    Ok(chdir("/")?)
}

pub fn mount_tmpfs(target: &Path, flags: MsFlags, options: &str) -> io::Result<()> {
    mount(Some("tmpfs"), target, Some("tmpfs"), flags, Some(options)).context("mounting a tmpfs")
}

pub fn mount_bind(source: &Path, target: &Path) -> io::Result<()> {
    let none = None::<&str>;
    mount(Some(source), target, none, MsFlags::MS_BIND | MsFlags::MS_REC, none)
        .context(format_args!("binding /{}", target.display()))
}

/// Turns a path in the new root into one relative to the staging folder.
pub fn staged(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    path.strip_prefix("/").unwrap_or(path).to_owned()
}

/// Returns a path to an open file or folder that works even if its ancestors cannot be entered.
pub fn handle_path(handle: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", handle.as_raw_fd()).into()
}

fn bind(source: &OwnedFd, target: &Path) -> io::Result<()> {
    let is_folder = fstat(source)?.st_mode & SFlag::S_IFMT.bits() == SFlag::S_IFDIR.bits();
    let make =
        || if is_folder { fs::create_dir(target) } else { File::create_new(target).map(drop) };
    if make().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        target
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| make())
            .context(target.display())?;
    }
    mount_bind(&handle_path(source), target)
}
