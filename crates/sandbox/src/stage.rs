//! Puts a private file system together from parts of the host's, and moves into it.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use glovebox_sys::Context;
use glovebox_sys::mount::seal_tree;
use nix::fcntl::{OFlag, open};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::{Mode, SFlag, fstat};
use nix::unistd::{chdir, pivot_root};

use crate::Root;

/// Where the root is put together. Covering it hides nothing, as the parts are already open.
pub const STAGE: &str = "/tmp";

pub const INERT: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV).union(MsFlags::MS_NOEXEC);

/// Open handles on the host's files, with the place of each in the new root.
#[derive(Default)]
pub struct Parts {
    binds: Vec<(PathBuf, OwnedFd)>,
    links: Vec<(PathBuf, PathBuf)>,
    texts: Vec<(PathBuf, String)>,
}

impl Parts {
    pub fn open(root: &Root) -> io::Result<Self> {
        let Root { links, texts, .. } = root.clone();
        let (links, texts) = (links.into_iter().collect(), texts.into_iter().collect());
        let mut parts = Self { links, texts, binds: Vec::new() };
        root.binds.iter().try_for_each(|(place, source)| parts.add(place, source))?;
        Ok(parts)
    }

    /// The same files at the same places as on the host.
    pub fn same_places<'a>(paths: impl IntoIterator<Item = &'a str>) -> io::Result<Self> {
        let mut parts = Self::default();
        paths.into_iter().try_for_each(|path| parts.add(path, path))?;
        Ok(parts)
    }

    pub fn add(&mut self, place: impl AsRef<Path>, source: impl AsRef<Path>) -> io::Result<()> {
        let (source, flags) = (source.as_ref(), OFlag::O_PATH | OFlag::O_CLOEXEC);
        self.add_open(place, open(source, flags, Mode::empty()).context(source.display())?);
        Ok(())
    }

    pub fn add_open(&mut self, place: impl AsRef<Path>, source: OwnedFd) {
        self.binds.push((staged(place), source));
    }

    /// Binds everything below the current folder, as writable as it is on the host.
    pub fn place(self) -> io::Result<Vec<PathBuf>> {
        for (link, target) in &self.links {
            symlink(target, staged(link)).context(link.display())?;
        }
        for (place, text) in &self.texts {
            staged(place).parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(staged(place), text).context(place.display())?;
        }
        self.binds
            .into_iter()
            .map(|(place, source)| bind(&source, &place).map(|()| place))
            .collect()
    }

    /// Binds everything below the current folder, read-only.
    pub fn place_sealed(self) -> io::Result<()> {
        self.place()?.iter().try_for_each(|place| seal_tree(place).context(place.display()))
    }
}

/// Detaches this process's mounts from the host's, and makes an empty stage its current folder.
pub fn begin(flags: MsFlags, options: &str) -> io::Result<()> {
    let none = None::<&str>;
    mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none)
        .context("making mounts private")?;
    mount_tmpfs(Path::new(STAGE), flags, options)?;
    Ok(chdir(STAGE)?)
}

/// Makes the stage the root, and lets go of the host's.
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

/// A path in the new root, relative to the stage.
pub fn staged(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    path.strip_prefix("/").unwrap_or(path).to_owned()
}

/// A path to an open file or folder that holds whatever its ancestors allow.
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
