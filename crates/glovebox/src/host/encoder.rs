//! Chooses the H.264 encoder.

use anyhow::Context;

use crate::config::Viewer;

/// Loads Cisco's library, if the settings name it. The caller must have given up root already, because
/// each stream reads the file again.
pub fn load(config: &Viewer) -> anyhow::Result<()> {
    let Some(path) = &config.openh264_path else { return Ok(()) };
    glovebox_stream::use_library(path).with_context(|| {
        format!("viewer.openh264_path: {} must be Cisco's OpenH264 2.6.0", path.display())
    })?;
    tracing::info!("OpenH264 Video Codec provided by Cisco Systems, Inc.");
    Ok(())
}
