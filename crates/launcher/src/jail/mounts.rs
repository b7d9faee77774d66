//! A jail's file system: a read-only root, capped scratch space, and its own processes.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use glovebox_protocol::layout;
use glovebox_sys::Context;
use glovebox_sys::mount::make_tree_read_only;
use nix::mount::{MntFlags, mount, umount2};

use crate::ResourceLimits;
use crate::staging::{self, MountSources, NOSUID_NODEV_NOEXEC, staged};

/// Builds the jail's root and moves into it. `with_memfds` adds the tmpfs at [`layout::MEMFDS`].
pub fn build_and_enter(
    files: MountSources,
    devices: MountSources,
    resources: ResourceLimits,
    with_memfds: bool,
) -> io::Result<()> {
    staging::begin(NOSUID_NODEV_NOEXEC, "size=1m,mode=755")?;
    files.mount()?;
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
    make_tree_read_only(Path::new(staging::STAGING_DIR)).context("making the root read-only")?;

    devices.mount()?;
    mount_writable(resources)?;
    if with_memfds {
        // The tmpfs is larger than the memory limit, so that code which fills it is killed for that
        // limit.
        let options = layout::scratch_options(resources.memory_mb.saturating_mul(16));
        staging::mount_tmpfs(&staged(layout::MEMFDS), NOSUID_NODEV_NOEXEC, &options)?;
    }
    mount(
        Some("proc"),
        "proc",
        Some("proc"),
        NOSUID_NODEV_NOEXEC,
        Some("subset=pid,hidepid=invisible"),
    )
    .context("mounting /proc")?;
    staging::enter()
}

/// All writable folders are parts of one file system, so that they share the disk limit.
fn mount_writable(resources: ResourceLimits) -> io::Result<()> {
    let scratch = staged("/proc");
    staging::mount_tmpfs(
        &scratch,
        NOSUID_NODEV_NOEXEC,
        &layout::scratch_options(resources.disk_mb),
    )?;
    for (index, folder) in layout::WRITABLE.iter().enumerate() {
        let part = scratch.join(index.to_string());
        fs::create_dir(&part)?;
        staging::mount_bind(&part, &staged(folder))?;
    }
    umount2(&scratch, MntFlags::MNT_DETACH).context("placing the writable folders")
}
