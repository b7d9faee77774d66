//! Looks for the host's own Chromium, where distributions put the real program.

use std::path::PathBuf;

use crate::config::Browsers;

const HEADLESS: [&str; 2] =
    ["/usr/lib/chromium/chromium-headless-shell", "/usr/lib64/chromium-browser/headless_shell"];

const FULL: [&str; 4] = [
    "/usr/lib/chromium/chromium",
    "/usr/lib64/chromium-browser/chromium-browser",
    "/usr/lib64/chromium/chrome",
    "/opt/google/chrome/chrome",
];

/// The headless shell and the full browser.
pub fn find(settings: &Browsers) -> (Option<PathBuf>, Option<PathBuf>) {
    let first = |paths: &[&str]| paths.iter().map(PathBuf::from).find(|path| path.is_file());
    (
        settings.headless_path.clone().or_else(|| first(&HEADLESS)),
        settings.full_path.clone().or_else(|| first(&FULL)),
    )
}
