//! One-way restrictions that the calling thread puts on itself and on all that it starts.

use std::io;

use caps::CapSet;
use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
    path_beneath_rules,
};

pub use crate::seccomp::restrict_system_calls;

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
/// `writable`. Answers whether the kernel enforces it.
pub fn restrict_files(system: &[&str], writable: &[&str]) -> io::Result<bool> {
    let abi = ABI::V6;
    let change = AccessFs::from_all(abi)
        & !(AccessFs::Execute | AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev);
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
            .add_rules(path_beneath_rules(writable, change))?
            .restrict_self()
    };
    Ok(restrict().map_err(io::Error::other)?.ruleset != RulesetStatus::NotEnforced)
}

#[cfg(test)]
mod tests {
    use std::{fs, thread};

    use super::*;

    #[test]
    fn only_named_folders_can_be_read_or_changed() {
        let (inside, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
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
