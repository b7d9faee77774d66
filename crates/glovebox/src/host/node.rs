//! Checks whether the host's Node can run Playwright's driver in a jail.

use std::process::Command;
use std::sync::LazyLock;

use glovebox_policy::review::Language;

/// The oldest Node that Playwright runs on. Debian 12 and Ubuntu 24.04 have 18.
const MIN_MAJOR_VERSION: u32 = 20;

/// Whether the host has a Node, and that is too old.
pub static IS_OUTDATED: LazyLock<bool> = LazyLock::new(|| {
    let node = glovebox_exec::program(Language::Javascript);
    let output = Command::new(node).arg("--version").output();
    output.is_ok_and(|output| is_outdated(&String::from_utf8_lossy(&output.stdout)))
});

fn is_outdated(version: &str) -> bool {
    let major = version.trim_start_matches('v').split('.').next().unwrap_or_default();
    major.parse().is_ok_and(|major: u32| major < MIN_MAJOR_VERSION)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers() {
        let versions = ["v8.17.0\n", "v18.20.4\n", "v20.0.0\n", "v100.1.0\n"];
        assert_eq!(versions.map(is_outdated), [true, true, false, false]);
    }
}
