//! What a `process` sandbox has on the host, and no namespace takes away: a process group and a
//! folder. The launcher reclaims both.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use glovebox_sys::{Context, folder};
use nix::errno::Errno;
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::{Pid, geteuid};

/// How many files are removed before the launcher turns to its other work.
const REMOVALS_PER_TURN: usize = 1000;

/// The process group and folder of a `process` sandbox. A jail or a virtual machine has neither.
#[derive(Default)]
pub struct HostResources {
    /// The code's process group, which has its agent's id, until it is empty.
    group: Option<Pid>,
    folder: Option<PathBuf>,
}

impl HostResources {
    /// Records the process group of `agent`, and makes a home whose path starts with `prefix`.
    pub fn create_home(
        &mut self,
        agent: Pid,
        prefix: &Path,
        uid: Option<u32>,
    ) -> io::Result<PathBuf> {
        self.group = Some(agent);
        let mut outer = prefix.as_os_str().to_owned();
        outer.push(format!("-{:016x}", getrandom::u64().map_err(io::Error::other)?));
        // The outer folder is never the code's, so nothing that it does lets another user in.
        DirBuilder::new().mode(0o700).create(&outer).context(outer.display())?;
        let outer = self.folder.insert(outer.into());
        let home = outer.canonicalize()?.join("home");
        DirBuilder::new().mode(0o700).create(&home)?;
        if uid.is_some() {
            chown(&home, uid, uid)?;
            chown(&outer, None, uid)?;
            fs::set_permissions(outer, Permissions::from_mode(0o710))?;
        }
        Ok(home)
    }

    /// Kills the code once its agent is reaped, whose orphans are then the launcher's children.
    ///
    /// A child in the group keeps the group's id from being reused, so no unrelated process is
    /// signalled.
    pub fn kill_orphans(&mut self) {
        let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        self.group =
            self.group.filter(|&group| waitid(Id::PGid(group), peek) != Err(Errno::ECHILD));
        self.group.inspect(|&group| _ = killpg(group, Signal::SIGKILL));
    }

    /// Removes some of what is left. Returns whether nothing is left now.
    pub fn reclaim(&mut self) -> bool {
        if self.group.is_none() {
            self.folder.take_if(|folder| remove(folder, REMOVALS_PER_TURN).is_ok());
        }
        self.group.is_none() && self.folder.is_none()
    }
}

/// Removes our folders whose paths start with `prefix`.
pub fn remove_folders(prefix: &Path) -> io::Result<()> {
    let Some(parent) = prefix.parent() else { return Ok(()) };
    let Some(name) = prefix.file_name() else { return Ok(()) };
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        // Anyone can make such a name in a temporary folder.
        let is_ours = |found: fs::Metadata| found.is_dir() && found.uid() == geteuid().as_raw();
        if entry.file_name().as_encoded_bytes().starts_with(name.as_encoded_bytes())
            && entry.metadata().is_ok_and(is_ours)
        {
            remove(&entry.path(), usize::MAX).context(entry.path().display())?;
        }
    }
    Ok(())
}

fn remove(path: &Path, steps: usize) -> io::Result<()> {
    match folder::empty(path, steps).and_then(|_| fs::remove_dir(path)) {
        Err(_) if !path.try_exists()? => Ok(()),
        outcome => outcome,
    }
}
