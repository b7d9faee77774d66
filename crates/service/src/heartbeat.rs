//! Notes that the server is alive, so that after a crash the next one knows when its sessions ended.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use glovebox_platform::clock;
use jiff::Timestamp;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

const INTERVAL: Duration = Duration::from_secs(1);

/// The latest time at which the last server can have been running. Without its file, that is now.
pub fn last_alive(file: &Path) -> Timestamp {
    let touched = file.metadata().and_then(|metadata| metadata.modified()).ok();
    touched.and_then(|time| Timestamp::try_from(time + INTERVAL).ok()).unwrap_or_else(clock::now)
}

/// Sets the file's time of change for ever. The file stays empty, so this works on a full disk too.
pub async fn keep_beating(file: PathBuf) {
    loop {
        let file = file.clone();
        let touch = move || {
            File::options().create(true).append(true).open(file)?.set_modified(SystemTime::now())
        };
        if let Ok(Err(error)) = spawn_blocking(touch).await {
            tracing::debug!(%error, "the heartbeat file could not be written");
        }
        sleep(INTERVAL).await;
    }
}
