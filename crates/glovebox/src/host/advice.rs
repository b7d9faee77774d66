//! What to tell an operator whose browser does not start.

use std::fs;
use std::path::Path;

use glovebox_service::Error;
use glovebox_service::model::Browser;

/// The command or setting that most likely mends `error`.
pub fn remedy(error: &Error) -> Option<String> {
    match error {
        Error::BrowserUnavailable(browser) => Some(install(*browser)),
        Error::StartFailed(_) => allow_namespaces().map(Into::into),
        _ => None,
    }
}

fn install(browser: Browser) -> String {
    let (debian, fedora) = match browser {
        Browser::Headless => ("chromium-headless-shell", "chromium-headless"),
        Browser::Full => ("chromium", "chromium"),
    };
    let command = match Path::new("/etc/fedora-release").exists() {
        true => format!("dnf install {fedora}"),
        false => format!("apt-get install {debian}"),
    };
    format!("run `sudo {command}`, or set browser.{browser}_path")
}

fn allow_namespaces() -> Option<&'static str> {
    let is = |setting: &str, value: &str| {
        fs::read_to_string(Path::new("/proc/sys").join(setting))
            .is_ok_and(|text| text.trim() == value)
    };
    if is("user/max_user_namespaces", "0") {
        Some("run `sudo sysctl user.max_user_namespaces=65536`")
    } else if is("kernel/unprivileged_userns_clone", "0") {
        Some("run `sudo sysctl kernel.unprivileged_userns_clone=1`")
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        Some(
            "run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`, \
             or give Glovebox an AppArmor profile with `userns,`",
        )
    } else if ["/.dockerenv", "/run/.containerenv"].iter().any(|mark| Path::new(mark).exists()) {
        Some(
            "start the container with `--security-opt seccomp=unconfined \
             --security-opt apparmor=unconfined --security-opt systempaths=unconfined`",
        )
    } else {
        None
    }
}
