//! Lists the switches of Chromium's that a session may be launched with.
//!
//! Each changes only what pages see or may do. None changes the sandbox, the proxy or the processes.

/// A switch that lets CDP load and list extensions.
pub const EXTENSION_DEBUGGING: &str = "--enable-unsafe-extension-debugging";

const MAX_BYTES: usize = 1024;

/// An entry that has a value permits only that value.
const PERMITTED: &[&str] = &[
    "--allow-running-insecure-content",
    "--autoplay-policy",
    "--blink-settings",
    "--disable-3d-apis",
    "--disable-blink-features",
    "--disable-font-subpixel-positioning",
    "--disable-http2",
    "--disable-lcd-text",
    "--disable-remote-fonts",
    "--disable-smooth-scrolling",
    "--disable-web-security",
    "--disable-webgl",
    "--enable-experimental-web-platform-features",
    "--enable-precise-memory-info",
    EXTENSION_DEBUGGING,
    "--font-render-hinting",
    "--force-dark-mode",
    "--force-high-contrast",
    "--force-prefers-reduced-motion",
    "--force-renderer-accessibility",
    "--js-flags=--expose-gc",
    "--js-flags=--expose_gc",
    "--touch-events",
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
];

/// Returns whether a session may be launched with `switch`, which may have a value.
pub fn is_permitted(switch: &str) -> bool {
    let name = switch.split_once('=').map_or(switch, |(name, _)| name);
    (PERMITTED.contains(&name) || PERMITTED.contains(&switch))
        && switch.len() <= MAX_BYTES
        && switch.bytes().all(|byte| byte.is_ascii_graphic())
}
