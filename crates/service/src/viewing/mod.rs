//! People and sessions: watching, taking control, and recordings.

mod control;
mod links;
mod media;
mod messages;
mod recorder;
mod show;
mod viewer;

use std::io;
use std::sync::Arc;

use glovebox_stream::webrtc::{Port, Relays};

pub use self::control::Control;
pub use self::links::{Links, MAIN_LINK};
use self::media::Media;
pub use self::media::MediaSettings;
pub use self::messages::Outgoing;
pub use self::show::Show;
pub use self::viewer::{UPLOADS, Viewer};

/// What the operator decides about viewers.
#[derive(Clone)]
pub struct ViewerSettings {
    /// The UDP port for WebRTC. Without one, video goes over WebSockets.
    pub port: Option<Arc<Port>>,
    /// The STUN and TURN servers that viewers are told of.
    pub relays: Relays,
    /// The most bits a second of one session's video.
    pub max_bitrate: u32,
    /// The most viewers of one session.
    pub max_viewers: usize,
}

/// What all sessions' viewers and recordings share.
pub struct Studio {
    settings: ViewerSettings,
    pub media: Arc<Media>,
}

impl Studio {
    pub fn open(settings: ViewerSettings, media: MediaSettings) -> io::Result<Self> {
        Ok(Self { settings, media: Arc::new(Media::open(media)?) })
    }

    pub async fn prune(&self) {
        let media = Arc::clone(&self.media);
        let _ = tokio::task::spawn_blocking(move || media.prune()).await;
    }
}
