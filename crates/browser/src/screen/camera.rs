//! The screencast of one tab.
//!
//! Chromium sends three frames ahead, and drops the rest until they are acknowledged. They are
//! acknowledged as the encoder takes them, so the guest compresses few that nobody will see.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::{Line, Use};
use crate::CallError;

const JPEG_QUALITY: u8 = 85;

/// The frame that Chromium drops may be a page's last. It is asked for again after this pause.
const SETTLE: Duration = Duration::from_millis(120);

/// A screencast that is started while its tab changes documents fails, and is started again.
const RETRY: Duration = Duration::from_millis(300);
const MAX_RETRY: Duration = Duration::from_secs(30);

pub struct Camera {
    pub session: String,
    /// The page's size in CSS pixels, by its last frame.
    pub page_size: (f64, f64),
    max_side: u16,
    /// Chromium's number for this run of the screencast, and the frames of it not yet acknowledged.
    run: i64,
    owed: u8,
    /// How many frames have come without a pause, and when that pause will have been.
    burst: (u32, Instant),
    /// When to start again, unless a frame has come by then.
    retry: Option<Instant>,
    pause: Duration,
    /// When to start again in any case.
    doubt: Option<Instant>,
}

impl Camera {
    pub async fn start(line: &Line, tab: &str, max_side: u16) -> Result<Self, CallError> {
        let session = line.session(tab, Use::Seeing).await?;
        // The Page domain stays off, as it would change what becomes of dialogs.
        // A tab that is not in front would otherwise draw nothing, and show no caret.
        line.tell(&session, "Emulation.setFocusEmulationEnabled", json!({"enabled": true})).await;
        let burst = (0, Instant::now());
        let mut camera = Self {
            session,
            page_size: (0.0, 0.0),
            max_side,
            run: 0,
            owed: 0,
            burst,
            retry: None,
            pause: RETRY,
            doubt: None,
        };
        camera.refresh(line).await;
        camera.doubt();
        Ok(camera)
    }

    /// The tab may be changing documents. A screencast that starts just then can show the old one's
    /// last frame, and never the new one's first.
    pub fn doubt(&mut self) {
        self.doubt.get_or_insert(Instant::now() + RETRY);
    }

    pub async fn heard(&mut self, line: &Line, run: i64, page_size: (f64, f64), is_new: bool) {
        let (now, owed) = (Instant::now(), if run == self.run { self.owed } else { 0 });
        (self.run, self.page_size, self.owed) = (run, page_size, (owed + 1).min(8));
        let frames = if now < self.burst.1 { self.burst.0 } else { 0 };
        (self.burst, self.retry) = ((frames.saturating_add(1), now + SETTLE), None);
        if !is_new {
            self.acknowledge(line).await;
        }
    }

    pub async fn stop(self, line: &Line) {
        line.tell(&self.session, "Page.stopScreencast", json!({})).await;
    }

    pub fn is_owed(&self) -> bool {
        self.owed > 0
    }

    pub async fn acknowledge(&mut self, line: &Line) {
        for _ in 0..std::mem::take(&mut self.owed) {
            line.tell(&self.session, "Page.screencastFrameAck", json!({"sessionId": self.run}))
                .await;
        }
    }

    /// When to call [`refresh`](Self::refresh), if a frame may have been dropped.
    pub fn refresh_due(&self) -> Option<Instant> {
        let after_burst = (self.burst.0 >= 3 && self.owed == 0).then_some(self.burst.1);
        after_burst.or(self.retry.into_iter().chain(self.doubt).min())
    }

    /// Starts the screencast again, which has Chromium send the page as it is now.
    pub async fn refresh(&mut self, line: &Line) {
        self.pause = if self.retry.is_some() { (self.pause * 2).min(MAX_RETRY) } else { RETRY };
        (self.burst.0, self.retry) = (0, Some(Instant::now() + self.pause));
        self.doubt.take_if(|due| *due <= Instant::now());
        let (quality, side) = (JPEG_QUALITY, self.max_side);
        let params =
            json!({"format": "jpeg", "quality": quality, "maxWidth": side, "maxHeight": side});
        line.tell(&self.session, "Page.stopScreencast", json!({})).await;
        line.tell(&self.session, "Page.startScreencast", params).await;
    }
}
