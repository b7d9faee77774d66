//! Builds a jail's file system and moves into it.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use glovebox_protocol::layout;
use glovebox_sys::Context;
use glovebox_sys::mount::seal_tree;
use nix::fcntl::{OFlag, open};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::{Mode, SFlag, fstat};
use nix::unistd::{chdir, pivot_root};

use super::Root;
use crate::Shape;

/// Where the root is put together. Covering it hides nothing, as the sources are already open.
const STAGE: &str = "/tmp";

const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// Bounds the kernel memory that empty files take: one for every 8 KiB of the disk limit.
const INODES_PER_MB: u32 = 128;

/// Open handles on everything that is bound in from the host.
pub struct Sources {
    files: Vec<OwnedFd>,
    devices: Vec<OwnedFd>,
}

impl Sources {
    pub fn open(root: &Root) -> io::Result<Self> {
        let open = |path: &Path| {
            open(path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty()).context(path.display())
        };
        Ok(Self {
            files: root.binds.values().map(|path| open(path)).collect::<io::Result<_>>()?,
            devices: DEVICES.iter().map(|path| open(path.as_ref())).collect::<io::Result<_>>()?,
        })
    }
}

pub fn build_and_enter(root: &Root, sources: Sources, shape: Shape) -> io::Result<()> {
    let none = None::<&str>;
    mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none)
        .context("making mounts private")?;
    mount_tmpfs(Path::new(STAGE), "size=1m,mode=755")?;
    chdir(STAGE)?;

    for (target, source) in root.binds.keys().zip(&sources.files) {
        bind(source, &staged(target))?;
    }
    for (link, target) in &root.links {
        symlink(target, staged(link)).context(link.display())?;
    }
    for folder in layout::WRITABLE.iter().chain(&["/proc", "/etc"]) {
        fs::create_dir_all(staged(folder))?;
    }
    for device in DEVICES {
        File::create(staged(device))?;
    }
    symlink("/proc/self/fd", "dev/fd")?;
    seal_tree(Path::new(STAGE)).context("making the root read-only")?;

    for (device, source) in DEVICES.iter().zip(&sources.devices) {
        mount_bind(&handle_path(source), &staged(device))?;
    }
    mount_writable(shape)?;
    mount_proc()?;

    pivot_root(".", ".").context("entering the root")?;
    umount2(".", MntFlags::MNT_DETACH).context("leaving the host's files")?;
    Ok(chdir("/")?)
}

/// All writable folders are parts of one file system, so that they share the disk limit.
fn mount_writable(shape: Shape) -> io::Result<()> {
    let scratch = staged("/proc");
    let inodes = u64::from(shape.disk_mb) * u64::from(INODES_PER_MB);
    mount_tmpfs(&scratch, &format!("size={}m,nr_inodes={inodes}", shape.disk_mb))?;
    for (index, folder) in layout::WRITABLE.iter().enumerate() {
        let part = scratch.join(index.to_string());
        fs::create_dir(&part)?;
        mount_bind(&part, &staged(folder))?;
    }
    umount2(&scratch, MntFlags::MNT_DETACH).context("placing the writable folders")
}

fn mount_proc() -> io::Result<()> {
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(Some("proc"), "proc", Some("proc"), flags, Some("subset=pid,hidepid=invisible"))
        .context("mounting /proc")
}

fn mount_tmpfs(target: &Path, options: &str) -> io::Result<()> {
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(Some("tmpfs"), target, Some("tmpfs"), flags, Some(options)).context("mounting a tmpfs")
}

fn bind(source: &OwnedFd, target: &Path) -> io::Result<()> {
    let is_folder = fstat(source)?.st_mode & SFlag::S_IFMT.bits() == SFlag::S_IFDIR.bits();
    let make = || if is_folder { fs::create_dir(target) } else { File::create(target).map(drop) };
    make()
        .or_else(|_| target.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| make()))
        .context(target.display())?;
    mount_bind(&handle_path(source), target)
}

fn mount_bind(source: &Path, target: &Path) -> io::Result<()> {
    let none = None::<&str>;
    mount(Some(source), target, none, MsFlags::MS_BIND | MsFlags::MS_REC, none)
        .context(format_args!("binding /{}", target.display()))
}

fn handle_path(handle: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", handle.as_raw_fd()).into()
}

/// A guest path, relative to the stage.
fn staged(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    path.strip_prefix("/").unwrap_or(path).to_owned()
}
