//! Compares a host with Firecracker's advice for production, which keeps tenants from spying on each
//! other through the hardware that they share.

use std::fs;
use std::path::Path;

use super::Check;
use crate::host::advice::Unavailable;

const VULNERABILITIES: &str = "sys/devices/system/cpu/vulnerabilities";

type Outcome = Result<String, Unavailable>;

/// The kernel's files, below the root of the file system.
struct Kernel<'a>(&'a Path);

pub fn check(root: &Path) -> [Check; 5] {
    let kernel = Kernel(root);
    [
        Check::new("smt", kernel.smt()),
        Check::new("ksm", kernel.ksm()),
        Check::new("microcode", kernel.microcode()),
        Check::new("swap", kernel.swap()),
        Check::new("favordynmods", kernel.favordynmods()),
    ]
}

impl Kernel<'_> {
    /// A kernel that lacks a feature has no file for it.
    fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.0.join(path)).unwrap_or_default().trim().into()
    }

    fn smt(&self) -> Outcome {
        match &*self.read("sys/devices/system/cpu/smt/active") {
            "1" => Err(Unavailable::new(
                "SMT is on, so two tenants can share a core",
                Some("add `nosmt` to the kernel's command line"),
            )),
            _ => Ok("SMT is off".into()),
        }
    }

    fn ksm(&self) -> Outcome {
        match &*self.read("sys/kernel/mm/ksm/run") {
            "1" => Err(Unavailable::new(
                "the kernel merges equal pages, which shows one tenant what another has in memory",
                Some("run `echo 2 | sudo tee /sys/kernel/mm/ksm/run`, and disable ksmtuned"),
            )),
            _ => Ok("the kernel merges no pages".into()),
        }
    }

    fn microcode(&self) -> Outcome {
        let files = fs::read_dir(self.0.join(VULNERABILITIES))?.flatten();
        let is_open = |state: String| {
            let state = state.to_lowercase();
            state.starts_with("vulnerable")
                || state.contains(": vulnerable")
                || state.contains("no microcode")
        };
        let open = files.filter(|file| is_open(self.read(file.path())));
        let mut names: Vec<_> = open.map(|file| file.file_name().display().to_string()).collect();
        names.sort();
        if names.is_empty() {
            return Ok("the kernel reports no unmitigated flaw of the processor".into());
        }
        Err(Unavailable::new(
            format!("the kernel reports the processor as vulnerable to {}", names.join(", ")),
            Some("update the microcode and the kernel, and do not boot with `mitigations=off`"),
        ))
    }

    fn swap(&self) -> Outcome {
        let swaps = self.read("proc/swaps");
        let areas = swaps.lines().skip(1).filter_map(|line| line.split(' ').next());
        let on_disk: Vec<_> = areas.filter(|area| !area.starts_with("/dev/zram")).collect();
        if on_disk.is_empty() {
            return Ok("no memory is swapped to a disk".into());
        }
        Err(Unavailable::new(
            format!("a guest's memory can be written to {}", on_disk.join(", ")),
            Some("run `sudo swapoff -a` and remove swap from /etc/fstab, unless it is encrypted"),
        ))
    }

    /// KVM starts a thread in each new machine's cgroup, unless it leaves huge pages alone.
    fn favordynmods(&self) -> Outcome {
        if self.read("sys/module/kvm/parameters/nx_huge_pages") == "never" {
            return Ok("not needed, as kvm.nx_huge_pages is never".into());
        }
        if self.read("proc/self/mounts").contains("favordynmods") {
            return Ok("cgroups are mounted with it".into());
        }
        let remedy = match self.0.join("sys/fs/cgroup/cgroup.controllers").exists() {
            true => "run `sudo mount -o remount,favordynmods /sys/fs/cgroup` at each boot",
            false => "add `cgroup_favordynmods=true` to the kernel's command line",
        };
        Err(Unavailable::new("each start may wait for the kernel's lock on cgroups", Some(remedy)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::Status;

    #[test]
    fn each_departure_from_the_advice_is_reported_alone() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        let mds = format!("{VULNERABILITIES}/mds");
        let files = [
            ["smt", "sys/devices/system/cpu/smt/active", "0\n", "1\n"],
            ["ksm", "sys/kernel/mm/ksm/run", "2\n", "1\n"],
            ["microcode", &mds, "Mitigation: Clear CPU buffers\n", "Vulnerable: no microcode\n"],
            ["swap", "proc/swaps", "Filename\n/dev/zram0 partition\n", "Filename\n/swap file\n"],
            ["favordynmods", "proc/self/mounts", "cgroup2 rw,favordynmods\n", "cgroup2 rw\n"],
        ];
        for [_, path, good, _] in files {
            write(path, good);
        }
        for [name, path, good, bad] in files {
            write(path, bad);
            let missing = check(root.path()).into_iter().filter(|check| check.status != Status::Ok);
            assert_eq!(missing.map(|check| check.name).collect::<Vec<_>>(), [name]);
            write(path, good);
        }
    }
}
