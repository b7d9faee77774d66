//! Records what the launcher has made, so that the next one can clean up if this one is killed.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use glovebox_sys::Context;

use super::host_resources;
use crate::cgroup::{self, Group};

/// How long killed processes get to leave their cgroups.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);
pub const RETRY_INTERVAL: Duration = Duration::from_millis(2);

/// The record in the launcher's folder, and the lock that keeps other launchers out of it.
pub struct CleanupRecord {
    _lock: File,
    record: PathBuf,
    folders: PathBuf,
}

/// What a launcher may have left on the host.
pub struct Leftovers {
    /// The paths of cgroups, one on each line.
    cgroups: String,
    /// The common start of the paths of folders.
    prefix: PathBuf,
}

impl CleanupRecord {
    /// Waits for an earlier launcher to finish, then clears whatever it left.
    pub fn take_over(run_dir: &Path) -> io::Result<Self> {
        fs::create_dir_all(run_dir).context(run_dir.display())?;
        let lock = File::create(run_dir.join("launcher.lock")).context(run_dir.display())?;
        lock.lock()?;
        let record = run_dir.join("cgroups");
        let folders = run_dir.join("folders");
        let cleanup = Self { _lock: lock, record, folders };
        let earlier = Leftovers {
            cgroups: fs::read_to_string(&cleanup.record).unwrap_or_default(),
            prefix: fs::read_to_string(&cleanup.folders).unwrap_or_default().into(),
        };
        cleanup.clear(&earlier).context("clearing the sandboxes of an earlier run")?;
        Ok(cleanup)
    }

    /// Records that the launcher may kill everything in `group`, and remove each folder whose path
    /// starts with `prefix`.
    pub fn record(&self, group: &Group, prefix: &Path) -> io::Result<Leftovers> {
        fs::write(&self.folders, prefix.as_os_str().as_encoded_bytes())
            .context(self.folders.display())?;
        let cgroups: String = group.paths().map(|path| format!("{}\n", path.display())).collect();
        fs::write(&self.record, &cgroups).context(self.record.display())?;
        Ok(Leftovers { cgroups, prefix: prefix.into() })
    }

    /// Removes cgroups and folders, with all that is in them, and then their record. A launcher passes
    /// what it remembers, because `doctor` gives the record's folder to an ordinary user.
    pub fn clear(&self, leftovers: &Leftovers) -> io::Result<()> {
        Self::clear_cgroups(&leftovers.cgroups)?;
        if is_ours(&leftovers.prefix) {
            host_resources::remove_folders(&leftovers.prefix)?;
        }
        let files = [&self.record, &self.folders].into_iter();
        files.filter(|path| path.exists()).try_for_each(fs::remove_file)
    }

    fn clear_cgroups(lines: &str) -> io::Result<()> {
        let deadline = Instant::now() + KILL_TIMEOUT;
        // The freezer's cgroup is recorded last and removed first, because frozen processes would
        // keep the other cgroups from emptying.
        for path in lines.lines().rev().map(Path::new).filter(|path| is_ours(path)) {
            while let Err(error) = cgroup::remove_tree(path) {
                match error.kind() {
                    io::ErrorKind::ResourceBusy if Instant::now() < deadline => {
                        sleep(RETRY_INTERVAL)
                    }
                    _ => return Err(error),
                }
            }
        }
        Ok(())
    }
}

/// A name for a server's cgroup that no other server has.
pub fn group_name() -> io::Result<String> {
    Ok(format!("glovebox-{:016x}", getrandom::u64().map_err(io::Error::other)?))
}

/// A record that was cut short names an ancestor of our cgroup, which must be left alone.
fn is_ours(path: &Path) -> bool {
    let suffix = path.file_name().and_then(|name| name.to_str()?.strip_prefix("glovebox-"));
    suffix.is_some_and(|hex| hex.len() == 16 && u64::from_str_radix(hex, 16).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_name_of_ours_is_cleared() {
        let whole = format!("/sys/fs/cgroup/system.slice/{}", group_name().unwrap());
        assert!(is_ours(Path::new(&whole)));
        assert!((0..whole.len()).all(|cut| !is_ours(Path::new(&whole[..cut]))));
    }
}
