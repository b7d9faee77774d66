//! Turns a guest's JPEG frames into video, once for everyone who watches, and carries it to them.
//!
//! No byte of a guest's goes further than [`picture`], which decodes in safe Rust. Whatever leaves
//! this crate was encoded here, from pixels.

mod broadcaster;
mod encoder;
mod estimate;
pub mod mp4;
mod picture;
mod rate;
pub mod webrtc;
mod window;

use std::time::Duration;

use bytes::Bytes;

pub use broadcaster::{Broadcaster, Codec, Feed};
pub use encoder::use_library;
pub use picture::{MAX_JPEG_BYTES, MAX_SIDE, Picture};
pub use window::SendWindow;

/// One encoded picture.
#[derive(Clone, Debug)]
pub struct Frame {
    /// The encoded data: a JPEG, or H.264 units with start codes.
    pub data: Bytes,
    /// Whether the frame can be decoded without the frames before it.
    pub is_key: bool,
    /// When the frame was made, counted from the start of its stream.
    pub time: Duration,
    /// The frame's width and height in pixels.
    pub size: (u16, u16),
}

/// Why a stream has stopped.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The guest's frame is not one that a browser sends.
    #[error("the browser sent a frame that {0}")]
    BadFrame(&'static str),
    /// The frame is smaller than H.264 allows, as it is while a client takes a screenshot of a
    /// small element. A stream skips such a frame.
    #[error("the browser sent a frame with a side under 16 pixels")]
    TinyFrame,
    /// Encoding failed on the host.
    #[error("the encoder failed: {0}")]
    Encoder(String),
}

impl Error {
    fn encoder(cause: impl ToString) -> Self {
        Self::Encoder(cause.to_string())
    }
}
