//! A jail's file system: a read-only root, capped scratch space, and its own processes.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use glovebox_protocol::layout;
use glovebox_sys::Context;
use glovebox_sys::mount::seal_tree;
use nix::mount::{MntFlags, mount, umount2};

use crate::Shape;
use crate::stage::{self, INERT, Parts, staged};

/// `with_memfds` adds the tmpfs at [`layout::MEMFDS`].
pub fn build_and_enter(
    files: Parts,
    devices: Parts,
    shape: Shape,
    with_memfds: bool,
) -> io::Result<()> {
    stage::begin(INERT, "size=1m,mode=755")?;
    files.place()?;
    for folder in layout::WRITABLE.iter().chain(&["/proc"]) {
        fs::create_dir_all(staged(folder))?;
    }
    if with_memfds {
        fs::create_dir_all(staged(layout::MEMFDS))?;
    }
    for device in layout::DEVICES {
        File::create(staged(device))?;
    }
    for (link, target) in layout::DEVICE_LINKS {
        symlink(target, staged(link))?;
    }
    seal_tree(Path::new(stage::STAGE)).context("making the root read-only")?;

    devices.place()?;
    mount_writable(shape)?;
    if with_memfds {
        // It is larger than the memory limit, so that code which fills it is killed for that limit.
        let options = layout::scratch_options(shape.memory_mb.saturating_mul(16));
        stage::mount_tmpfs(&staged(layout::MEMFDS), INERT, &options)?;
    }
    mount(Some("proc"), "proc", Some("proc"), INERT, Some("subset=pid,hidepid=invisible"))
        .context("mounting /proc")?;
    stage::enter()
}

/// All writable folders are parts of one file system, so that they share the disk limit.
fn mount_writable(shape: Shape) -> io::Result<()> {
    let scratch = staged("/proc");
    stage::mount_tmpfs(&scratch, INERT, &layout::scratch_options(shape.disk_mb))?;
    for (index, folder) in layout::WRITABLE.iter().enumerate() {
        let part = scratch.join(index.to_string());
        fs::create_dir(&part)?;
        stage::mount_bind(&part, &staged(folder))?;
    }
    umount2(&scratch, MntFlags::MNT_DETACH).context("placing the writable folders")
}
