//! One-way restrictions that the calling thread puts on itself and on all that it starts.

use std::io;
use std::path::{Path, PathBuf};

use caps::CapSet;
use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetStatus, Scope, path_beneath_rules,
};
use nix::unistd::{self, Gid, Uid};

pub use crate::seccomp::{restrict_system_calls, restrict_system_calls_and_memfds};

/// Makes the whole process this user, in this group and no other.
pub fn become_user(uid: u32, gid: u32) -> io::Result<()> {
    unistd::setgroups(&[])?;
    set_ids(uid, gid)
}

/// Like [`become_user`], but keeps the other groups, which an ordinary user's namespace cannot
/// leave.
pub fn set_ids(uid: u32, gid: u32) -> io::Result<()> {
    let uid = Uid::from_raw(uid);
    let gid = Gid::from_raw(gid);
    // The group goes first, since changing it takes a right that goes with the user.
    unistd::setresgid(gid, gid, gid)?;
    Ok(unistd::setresuid(uid, uid, uid)?)
}

/// Gives up every capability, for good.
pub fn drop_capabilities() -> io::Result<()> {
    // The bounding set goes first, since changing it takes a capability.
    caps::clear(None, CapSet::Bounding).map_err(io::Error::other)?;
    drop_held_capabilities()
}

/// Gives up the capabilities that the thread holds. Any user may do this.
pub fn drop_held_capabilities() -> io::Result<()> {
    [CapSet::Ambient, CapSet::Inheritable, CapSet::Effective, CapSet::Permitted]
        .into_iter()
        .try_for_each(|set| caps::clear(None, set))
        .map_err(io::Error::other)
}

/// Uses Landlock to allow running programs only from `system`, and changing files only under
/// `writable`. Returns whether the kernel enforces it.
pub fn restrict_files(system: &[&str], writable: &[&str]) -> io::Result<bool> {
    let abi = ABI::V6;
    // Chromium's own sandbox writes its id maps under /proc.
    let read_write = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate;
    let restrict = || {
        Ruleset::default()
            .handle_access(AccessFs::from_all(abi))?
            .scope(Scope::from_all(abi))?
            .create()?
            .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
            .add_rules(path_beneath_rules(system, AccessFs::from_read(abi)))?
            .add_rules(path_beneath_rules(["/proc", "/dev"], read_write))?
            .add_rules(path_beneath_rules(writable, change(abi)))?
            .restrict_self()
    };
    Ok(restrict().map_err(io::Error::other)?.ruleset != RulesetStatus::NotEnforced)
}

/// Like [`restrict_files`], for a sandbox without namespaces, so it fails unless the kernel
/// enforces every rule. The calling thread can then signal or trace only processes that it starts.
pub fn restrict_to(system: &[PathBuf], devices: &[&str], home: &Path) -> io::Result<()> {
    let abi = ABI::V6;
    let read_write = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate;
    let handle = || {
        Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(abi))?
            .handle_access(AccessNet::from_all(abi))?
            .scope(Scope::from_all(abi))?
            .create()
    };
    let ruleset = handle().map_err(|_| {
        io::Error::other("it needs Linux 6.12 or later, with landlock in its lsm= list")
    })?;
    let restrict = || {
        ruleset
            .add_rules(path_beneath_rules(system, AccessFs::from_read(abi)))?
            .add_rules(path_beneath_rules(devices, read_write))?
            .add_rules(path_beneath_rules([home], change(abi)))?
            .restrict_self()
    };
    match restrict().map_err(io::Error::other)?.ruleset {
        RulesetStatus::FullyEnforced => Ok(()),
        _ => Err(io::Error::other("the kernel does not enforce all of Landlock's rules")),
    }
}

/// What a workload may do in a folder of its own.
fn change(abi: ABI) -> BitFlags<AccessFs> {
    AccessFs::from_all(abi)
        & !(AccessFs::Execute | AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev)
}

#[cfg(test)]
mod tests {
    use std::{fs, thread};

    use super::*;

    #[test]
    fn only_named_folders_can_be_read_or_changed() {
        let inside = tempfile::tempdir().unwrap();
        let outside = tempfile::tempdir().unwrap();
        fs::write(outside.path().join("canary"), "canary").unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                let enforced = restrict_files(&[], &[inside.path().to_str().unwrap()]).unwrap();
                fs::write(inside.path().join("mine"), "mine").unwrap();
                assert_eq!(fs::read(outside.path().join("canary")).is_err(), enforced);
                assert_eq!(fs::write(outside.path().join("new"), "new").is_err(), enforced);
            });
        });
    }
}
