//! Finds the processes of each sandbox on a host that has no cgroup to list them.
//!
//! A sandbox's first process is a child of the launcher and adopts the sandbox's orphans, so every
//! other process of the sandbox descends from it.

use std::collections::HashMap;
use std::os::unix::fs::DirEntryExt;
use std::{fs, io};

use nix::unistd::{Pid, getpid};

use super::process::parent_of;

#[derive(Default)]
pub struct ProcessTree {
    /// Every process of the host that has been traced. A check reads only those that are new.
    known: HashMap<Pid, TracedProcess>,
}

struct TracedProcess {
    /// The inode of the process's folder in `/proc`, which tells it from a later one with the same
    /// id.
    inode: u64,
    /// The child of the launcher that the process descends from, if any.
    root: Option<Pid>,
}

impl ProcessTree {
    /// Lists the processes of each sandbox, by the id of the sandbox's first process.
    pub fn scan(&mut self) -> io::Result<HashMap<Pid, Vec<Pid>>> {
        let mut listed = HashMap::new();
        for entry in fs::read_dir("/proc")?.flatten() {
            if let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) {
                listed.insert(Pid::from_raw(pid), entry.ino());
            }
        }
        self.known.retain(|pid, known| listed.get(pid) == Some(&known.inode));

        let mut sandboxes: HashMap<Pid, Vec<Pid>> = HashMap::new();
        for &pid in listed.keys() {
            if !self.known.contains_key(&pid) {
                self.trace(pid, &listed);
            }
            if let Some(root) = self.known.get(&pid).and_then(|known| known.root) {
                sandboxes.entry(root).or_default().push(pid);
            }
        }
        Ok(sandboxes)
    }

    /// Follows the parents of `pid`. If one of them ends meanwhile, the next scan tries again.
    fn trace(&mut self, pid: Pid, listed: &HashMap<Pid, u64>) {
        let launcher = getpid();
        let mut ancestors = vec![pid];
        let mut current = pid;
        let root = loop {
            let Some(parent) = parent_of(current) else { return };
            if parent == launcher {
                break Some(current);
            } else if parent.as_raw() == 0 {
                break None;
            } else if let Some(known) = self.known.get(&parent) {
                break known.root;
            }
            ancestors.push(parent);
            current = parent;
        };
        for member in ancestors {
            if let Some(&inode) = listed.get(&member) {
                self.known.insert(member, TracedProcess { inode, root });
            }
        }
    }
}
