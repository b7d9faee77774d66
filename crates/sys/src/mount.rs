//! Mount calls that `nix` lacks.

use std::io;
use std::path::Path;

use nix::NixPath;
use nix::errno::Errno;

/// Makes the mount at `path` and every mount below it read-only, `nosuid` and `nodev`. This needs
/// Linux 5.12.
pub fn make_tree_read_only(path: &Path) -> io::Result<()> {
    let attributes = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    // SAFETY: the path is a C string, and the size given is that of the structure given.
    let result = path.with_nix_path(|path| unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            libc::AT_RECURSIVE,
            &raw const attributes,
            size_of::<libc::mount_attr>(),
        )
    })?;
    Errno::result(result)?;
    Ok(())
}
