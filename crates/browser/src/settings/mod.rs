//! Puts a session's settings for its pages in force.

mod apply;

use glovebox_api::page_settings::PageSettings;
use glovebox_protocol::layout;

pub use self::apply::{Applied, apply, apply_again};

/// Returns the switches that a browser must be launched with to have `settings`.
pub fn switches(settings: &PageSettings) -> Vec<String> {
    let mut switches: Vec<_> = settings.switches.iter().cloned().collect();
    if let Some(scale) = settings.device_scale.filter(|scale| *scale != 1.0) {
        let [width, height] = [1920.0, 1080.0].map(|side| (side * scale).ceil());
        switches.push(format!("--screen-info={{{width}x{height} devicePixelRatio={scale}}}"));
    }
    if !settings.extensions.is_empty() {
        let folder = |name| format!("{}/{name}", layout::EXTENSIONS);
        let folders: Vec<_> = settings.extensions.iter().map(folder).collect();
        switches.push(format!("--load-extension={}", folders.join(",")));
    }
    switches
}
