//! Takes a virtual machine from its initramfs into its read-only root.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};

use glovebox_protocol::layout;
use glovebox_sys::Context;
use nix::kmod::{ModuleInitFlags, finit_module};
use nix::mount::{MsFlags, mount};
use nix::sys::stat::{Mode, SFlag, mknod, umask};
use nix::unistd::{chdir, chroot};

const ROOT: &str = "/root";
const NOSUID_NODEV_NOEXEC: MsFlags =
    MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV).union(MsFlags::MS_NOEXEC);

/// Debian's defaults come from a service manager, which is not here.
const KERNEL_SETTINGS: [(&str, &str); 6] = [
    ("/proc/sys/kernel/core_pattern", "/dev/null"),
    ("/proc/sys/kernel/kptr_restrict", "2"),
    ("/proc/sys/kernel/modules_disabled", "1"),
    ("/proc/sys/kernel/kexec_load_disabled", "1"),
    // When memory runs out, the kernel should kill a process and not thrash the browser's pages.
    ("/sys/kernel/mm/lru_gen/min_ttl_ms", "1000"),
    // Free memory goes back to the host in pieces of 128 KiB, not 2 MiB.
    ("/sys/module/page_reporting/parameters/page_reporting_order", "5"),
];

pub fn enter_root() -> io::Result<()> {
    load_modules()?;
    mount_new("devtmpfs", "/dev", MsFlags::MS_NOSUID, "")?;
    fs::create_dir_all(ROOT)?;
    let flags = MsFlags::MS_RDONLY | MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    mount(Some("/dev/vda"), ROOT, Some("erofs"), flags, None::<&str>)
        .context("mounting the image")?;
    make_devices()?;

    // A plain chroot would forbid the user namespaces that Chromium's own sandbox needs.
    chdir(ROOT)?;
    mount(Some("."), "/", None::<&str>, MsFlags::MS_MOVE, None::<&str>)?;
    chroot(".")?;
    chdir("/")?;

    mount_new("proc", "/proc", NOSUID_NODEV_NOEXEC, "hidepid=invisible")?;
    mount_new("sysfs", "/sys", NOSUID_NODEV_NOEXEC, "")?;
    mount_new("cgroup2", "/sys/fs/cgroup", NOSUID_NODEV_NOEXEC, "")?;
    for (path, value) in KERNEL_SETTINGS {
        let _ = fs::write(path, value);
    }
    glovebox_sys::net::bring_up_loopback()
}

/// Mounts a file system that has no device.
fn mount_new(kind: &str, path: &str, flags: MsFlags, options: &str) -> io::Result<()> {
    fs::create_dir_all(path)?;
    mount(Some(kind), path, Some(kind), flags, Some(options)).context(path)
}

pub fn mount_scratch(path: &str, options: &str) -> io::Result<()> {
    mount_new("tmpfs", path, NOSUID_NODEV_NOEXEC, options)
}

fn load_modules() -> io::Result<()> {
    let mut modules: Vec<_> = fs::read_dir(layout::MODULES)?.flatten().map(|e| e.path()).collect();
    modules.sort();
    for path in modules {
        match finit_module(File::open(&path)?, c"", ModuleInitFlags::empty()) {
            // The module is for a processor feature that this machine lacks.
            Err(nix::errno::Errno::ENODEV) => {}
            outcome => outcome.context(path.display())?,
        }
        fs::remove_file(path)?;
    }
    Ok(())
}

/// The new root gets the harmless devices, and neither the disk nor the console.
fn make_devices() -> io::Result<()> {
    mount_new("tmpfs", &format!("{ROOT}/dev"), MsFlags::MS_NOSUID, "size=64k,mode=755")?;
    let earlier = umask(Mode::empty());
    for device in layout::DEVICES {
        let mode = Mode::from_bits_truncate(0o666);
        let number = fs::metadata(device)?.rdev();
        mknod(format!("{ROOT}{device}").as_str(), SFlag::S_IFCHR, mode, number)?;
    }
    umask(earlier);
    fs::create_dir(format!("{ROOT}/dev/shm"))?;
    layout::DEVICE_LINKS
        .iter()
        .try_for_each(|(link, target)| symlink(target, format!("{ROOT}{link}")))
}
