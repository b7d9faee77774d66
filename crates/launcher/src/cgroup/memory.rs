//! Reads the memory limit and the memory use of any cgroup, ours or one around it.

use std::fs;
use std::path::PathBuf;

use crate::kernel_text::field;

/// Version 1 shows a limit that is not set as a number near 2⁶³.
const NO_LIMIT: u64 = 1 << 62;

pub struct MemoryCgroup {
    pub(super) path: PathBuf,
    pub(super) unified: bool,
}

impl MemoryCgroup {
    /// The cgroup's limit in bytes, if it has one.
    pub fn limit(&self) -> Option<u64> {
        let file = if self.unified { "memory.max" } else { "memory.limit_in_bytes" };
        field(&self.read(file)?, "").filter(|&bytes| bytes < NO_LIMIT)
    }

    /// The bytes that the cgroup holds, without the caches that the kernel can drop.
    pub fn held(&self) -> Option<u64> {
        let stat = self.read("memory.stat")?;
        let sum = |keys: [&str; 3]| keys.iter().filter_map(|key| field(&stat, key)).sum::<u64>();
        if !self.unified {
            return Some(sum(["total_active_anon ", "total_inactive_anon ", "total_unevictable "]));
        }
        let caches = sum(["active_file ", "inactive_file ", "slab_reclaimable "]);
        Some(field(&self.read("memory.current")?, "")?.saturating_sub(caches))
    }

    /// This cgroup and those above it, as far as they are visible.
    pub(super) fn with_ancestors(&self) -> Vec<Self> {
        let cgroups = self.path.ancestors().take_while(|path| path.join("cgroup.procs").exists());
        cgroups.map(|path| Self { path: path.into(), unified: self.unified }).collect()
    }

    fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.path.join(file)).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_2_has_no_limit_at_max_and_does_not_hold_its_caches() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name, text| fs::write(folder.path().join(name), text).unwrap();
        let cgroup = MemoryCgroup { path: folder.path().into(), unified: true };
        write("memory.max", "max\n");
        assert_eq!(cgroup.limit(), None);
        write("memory.max", "4096\n");
        assert_eq!(cgroup.limit(), Some(4096));
        write("memory.current", "1000\n");
        write("memory.stat", "anon 500\ninactive_file 100\nactive_file 20\nslab_reclaimable 3\n");
        assert_eq!(cgroup.held(), Some(877));
    }
}
