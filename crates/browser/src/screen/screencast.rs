//! Runs the screencast of one tab.
//!
//! Chromium sends three frames ahead, and drops the rest until they are acknowledged. They are
//! acknowledged as the encoder takes them, so the guest compresses few that nobody will see.

use std::time::Duration;

use glovebox_api::page::CallError;
use serde_json::json;
use tokio::time::Instant;

use super::{PageSize, ScreenClient, SessionPurpose};

const JPEG_QUALITY: u8 = 85;

/// The frame that Chromium drops may be a page's last. It is asked for again after this pause.
const BURST_GAP: Duration = Duration::from_millis(120);

/// A screencast that is started while its tab changes documents fails, and is started again.
const RETRY_DELAY: Duration = Duration::from_millis(300);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);

pub struct Screencast {
    pub session: String,
    /// The page's size, according to its last frame.
    pub page_size: PageSize,
    max_side: u16,
    /// Chromium's number for this run of the screencast, and the frames of it not yet acknowledged.
    run: i64,
    unacknowledged: u8,
    /// How many frames have come without a gap, and when that burst counts as over.
    burst_frames: u32,
    burst_end: Instant,
    /// When to restart the screencast, unless a frame has come by then.
    retry_at: Option<Instant>,
    retry_delay: Duration,
    /// When to restart the screencast in any case.
    restart_at: Option<Instant>,
}

impl Screencast {
    pub async fn start(client: &ScreenClient, tab: &str, max_side: u16) -> Result<Self, CallError> {
        let session = client.session(tab, SessionPurpose::Screencast).await?;
        // The Page domain stays off, as it would change what becomes of dialogs.
        // A tab that is not in front would otherwise draw nothing, and show no caret.
        client
            .notify(&session, "Emulation.setFocusEmulationEnabled", json!({"enabled": true}))
            .await;

        let mut screencast = Self {
            session,
            page_size: PageSize::default(),
            max_side,
            run: 0,
            unacknowledged: 0,
            burst_frames: 0,
            burst_end: Instant::now(),
            retry_at: None,
            retry_delay: RETRY_DELAY,
            restart_at: None,
        };
        screencast.refresh(client).await;
        screencast.schedule_restart();
        Ok(screencast)
    }

    /// Schedules a restart, because the tab may be changing documents. A screencast that starts
    /// just then can show the old one's last frame, and never the new one's first.
    pub fn schedule_restart(&mut self) {
        self.restart_at.get_or_insert(Instant::now() + RETRY_DELAY);
    }

    pub async fn on_frame(
        &mut self,
        client: &ScreenClient,
        run: i64,
        page_size: PageSize,
        is_new: bool,
    ) {
        let now = Instant::now();
        let unacknowledged = if run == self.run { self.unacknowledged } else { 0 };
        self.run = run;
        self.page_size = page_size;
        self.unacknowledged = (unacknowledged + 1).min(8);
        let frames = if now < self.burst_end { self.burst_frames } else { 0 };
        self.burst_frames = frames.saturating_add(1);
        self.burst_end = now + BURST_GAP;
        self.retry_at = None;
        if !is_new {
            self.acknowledge(client).await;
        }
    }

    pub async fn stop(self, client: &ScreenClient) {
        client.notify(&self.session, "Page.stopScreencast", json!({})).await;
    }

    pub fn needs_acknowledgement(&self) -> bool {
        self.unacknowledged > 0
    }

    pub async fn acknowledge(&mut self, client: &ScreenClient) {
        for _ in 0..std::mem::take(&mut self.unacknowledged) {
            client
                .notify(&self.session, "Page.screencastFrameAck", json!({"sessionId": self.run}))
                .await;
        }
    }

    /// Returns when to call [`refresh`](Self::refresh), if a frame may have been dropped.
    pub fn refresh_due(&self) -> Option<Instant> {
        let after_burst =
            (self.burst_frames >= 3 && self.unacknowledged == 0).then_some(self.burst_end);
        after_burst.or(self.retry_at.into_iter().chain(self.restart_at).min())
    }

    /// Starts the screencast again, which has Chromium send the page as it is now.
    pub async fn refresh(&mut self, client: &ScreenClient) {
        self.retry_delay = if self.retry_at.is_some() {
            (self.retry_delay * 2).min(MAX_RETRY_DELAY)
        } else {
            RETRY_DELAY
        };
        self.burst_frames = 0;
        self.retry_at = Some(Instant::now() + self.retry_delay);
        self.restart_at.take_if(|due| *due <= Instant::now());

        let side = self.max_side;
        let params =
            json!({"format": "jpeg", "quality": JPEG_QUALITY, "maxWidth": side, "maxHeight": side});
        client.notify(&self.session, "Page.stopScreencast", json!({})).await;
        client.notify(&self.session, "Page.startScreencast", params).await;
    }
}
