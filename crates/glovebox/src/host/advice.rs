//! What keeps a backend from working, and what the operator can do about it.

use std::path::Path;
use std::{fmt, fs, io};

use glovebox_api::BrowserKind;
use glovebox_api::Error;

pub const ENABLE_KVM: &str = "turn on virtualisation in the firmware, or nested virtualisation \
                              for this machine; in a container, pass --device /dev/kvm";

pub const INSTALL_FIRECRACKER: &str = "install its official release:
  curl -fL https://github.com/firecracker-microvm/firecracker/releases/download/v1.16.1/firecracker-v1.16.1-x86_64.tgz | tar -xz
  sudo install release-v1.16.1-x86_64/firecracker-v1.16.1-x86_64 /usr/local/bin/firecracker
  sudo install release-v1.16.1-x86_64/jailer-v1.16.1-x86_64 /usr/local/bin/jailer";

/// Why something cannot be used.
#[derive(Clone, Debug)]
pub struct Unavailable {
    pub reason: String,
    /// The command or setting that most likely fixes it.
    pub remedy: Option<String>,
}

impl Unavailable {
    pub fn new(reason: impl ToString, remedy: Option<&str>) -> Self {
        Self { reason: reason.to_string(), remedy: remedy.map(Into::into) }
    }

    pub fn of_browser(error: &Error) -> Self {
        match error {
            Error::BrowserUnavailable(browser) => Self::new(error, Some(&install(*browser))),
            Error::StartFailed(_) => Self::new(error, allow_namespaces(error)),
            _ => Self::new(error, None),
        }
    }

    pub fn no_image(error: io::Error) -> Self {
        let remedy = Some("run `glovebox image build`, with sudo if it is for the system service");
        match error.kind() {
            io::ErrorKind::NotFound => Self::new("there is no guest image", remedy),
            _ => Self::new(error, remedy),
        }
    }
}

impl From<io::Error> for Unavailable {
    fn from(error: io::Error) -> Self {
        Self::new(error, None)
    }
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        self.remedy.iter().try_for_each(|remedy| write!(f, "\nTo fix it, {remedy}"))
    }
}

fn install(browser: BrowserKind) -> String {
    let (debian, fedora) = match browser {
        BrowserKind::Headless => ("chromium-headless-shell", "chromium-headless"),
        BrowserKind::Full => ("chromium", "chromium"),
    };
    let without_package =
        format!("run `glovebox image build` and set jail.image, or set browser.{browser}_path");
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    match release.lines().find_map(|line| line.strip_prefix("ID=")) {
        // Ubuntu has Chromium only as a snap, which cannot run in a jail.
        Some("ubuntu") => without_package,
        Some("fedora") => format!("run `sudo dnf install {fedora}`, or {without_package}"),
        _ => format!("run `sudo apt-get install {debian}`, or {without_package}"),
    }
}

/// Says how to allow namespaces on this host, if `error` looks like a refusal of them.
pub fn allow_namespaces(error: &impl ToString) -> Option<&'static str> {
    let signs = ["namespace", "Operation not permitted", "Permission denied"];
    signs.iter().find(|sign| error.to_string().contains(**sign))?;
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
