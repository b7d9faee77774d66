//! Turns a server that was started as root into an ordinary user.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;

use anyhow::{Context, ensure};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{self, User};

/// An id that no account has, just below those of the sandboxes.
const OWN_ID: u32 = 0x7000_0000;
/// For a container in which [`OWN_ID`] does not exist.
const NOBODY: u32 = 65_534;

/// Gives `state` to `user`, or to an id of our own, and becomes that user for good. The process
/// must have one thread.
pub fn drop_root(user: Option<&str>, state: &Path) -> anyhow::Result<()> {
    if unistd::geteuid().is_root() {
        let (uid, gid) = match user {
            Some(name) => {
                let user =
                    User::from_name(name)?.with_context(|| format!("there is no user {name}"))?;
                ensure!(!user.uid.is_root(), "the setting `user` must not name root");
                (user.uid.as_raw(), user.gid.as_raw())
            }
            None if lchown(state, Some(OWN_ID), Some(OWN_ID)).is_ok() => (OWN_ID, OWN_ID),
            None => (NOBODY, NOBODY),
        };
        chown_tree(state, uid, gid).with_context(|| state.display().to_string())?;
        make_reachable(&state.canonicalize()?, uid).context("reaching the data folder")?;
        glovebox_sys::confine::become_user(uid, gid)?;
    }
    umask(Mode::from_bits_truncate(0o077));
    glovebox_sys::confine::drop_held_capabilities()?;
    Ok(nix::sys::prctl::set_no_new_privs()?)
}

/// The last server could write here, so no link that it left is followed.
fn chown_tree(folder: &Path, uid: u32, gid: u32) -> std::io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match entry.metadata()? {
            found if found.uid() == uid => {}
            found if found.is_dir() => chown_tree(&entry.path(), uid, gid)?,
            found if found.is_file() && found.nlink() == 1 => {
                lchown(entry.path(), Some(uid), Some(gid))?
            }
            _ => {}
        }
    }
    lchown(folder, Some(uid), Some(gid))
}

/// The folder may lie below one that only root can enter, such as `/root`. That one is then
/// replaced, for this process alone, by an empty one that holds nothing but the way down.
fn make_reachable(folder: &Path, uid: u32) -> anyhow::Result<()> {
    let is_closed = |path: &&Path| {
        path.metadata().is_ok_and(|found| found.uid() != uid && found.mode() & 0o001 == 0)
    };
    let Some(closed) = folder.ancestors().filter(is_closed).last() else { return Ok(()) };
    let none = None::<&str>;
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_SLAVE, none)?;
    let handle = File::open(folder)?;
    mount(Some("tmpfs"), closed, Some("tmpfs"), MsFlags::MS_NOSUID, Some("size=64k,mode=755"))?;
    umask(Mode::from_bits_truncate(0o022));
    fs::create_dir_all(folder)?;
    let source = format!("/proc/self/fd/{}", handle.as_raw_fd());
    Ok(mount(Some(source.as_str()), folder, none, MsFlags::MS_BIND | MsFlags::MS_REC, none)?)
}
