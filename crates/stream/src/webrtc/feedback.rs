//! Receives what a viewer reports: which packets arrived and when, and that it needs a keyframe.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Instant;

use rtc::interceptor::{
    BandwidthEstimator, Interceptor, Packet, PacketReport, StreamInfo, TaggedPacket,
};
use rtc::rtcp::payload_feedbacks::full_intra_request::FullIntraRequest;
use rtc::rtcp::payload_feedbacks::picture_loss_indication::PictureLossIndication;
use rtc::sansio::Protocol;
use rtc::shared::error::Error;

use crate::estimate::BitrateEstimate;

/// The viewer's latest feedback, for the connection's owner to act on.
#[derive(Default)]
pub struct Feedback {
    pub bitrate: AtomicU32,
    pub wants_key: AtomicBool,
}

/// Feeds reports of arrival to an [`BitrateEstimate`].
pub struct Estimator {
    estimate: BitrateEstimate,
    started: Instant,
    feedback: Arc<Feedback>,
}

impl Estimator {
    pub fn new(max_bitrate: u32, feedback: Arc<Feedback>, now: Instant) -> Self {
        let estimate = BitrateEstimate::new(max_bitrate, now);
        feedback.bitrate.store(estimate.bitrate(), Relaxed);
        Self { estimate, started: now, feedback }
    }
}

impl BandwidthEstimator for Estimator {
    fn on_reports(&mut self, now: Instant, reports: &[PacketReport]) {
        for report in reports {
            let sent = (report.departure - self.started).as_secs_f64();
            match report.arrival {
                Some(came) => self.estimate.arrived(report.size, came.as_secs_f64() - sent),
                None if !report.arrived => self.estimate.lost(),
                None => {}
            }
        }
        self.estimate.update(now);
        self.feedback.bitrate.store(self.estimate.bitrate(), Relaxed);
    }

    fn target_bitrate(&self) -> f64 {
        self.estimate.bitrate().into()
    }
}

/// Passes everything on, and notes requests for a keyframe.
pub struct KeyRequests {
    feedback: Arc<Feedback>,
    reads: VecDeque<TaggedPacket>,
    writes: VecDeque<TaggedPacket>,
}

impl KeyRequests {
    pub fn new(feedback: Arc<Feedback>) -> Self {
        Self { feedback, reads: VecDeque::new(), writes: VecDeque::new() }
    }
}

impl Protocol<TaggedPacket, TaggedPacket, ()> for KeyRequests {
    type Rout = TaggedPacket;
    type Wout = TaggedPacket;
    type Eout = ();
    type Error = Error;
    type Time = Instant;

    fn handle_read(&mut self, packet: TaggedPacket) -> Result<(), Error> {
        if let Packet::Rtcp(reports) = &packet.message.packet
            && reports.iter().map(|report| report.as_any()).any(|report| {
                report.is::<PictureLossIndication>() || report.is::<FullIntraRequest>()
            })
        {
            self.feedback.wants_key.store(true, Relaxed);
        }
        self.reads.push_back(packet);
        Ok(())
    }

    fn poll_read(&mut self) -> Option<TaggedPacket> {
        self.reads.pop_front()
    }

    fn handle_write(&mut self, packet: TaggedPacket) -> Result<(), Error> {
        self.writes.push_back(packet);
        Ok(())
    }

    fn poll_write(&mut self) -> Option<TaggedPacket> {
        self.writes.pop_front()
    }
}

impl Interceptor for KeyRequests {
    fn bind_local_stream(&mut self, _: &StreamInfo) {}
    fn unbind_local_stream(&mut self, _: &StreamInfo) {}
    fn bind_remote_stream(&mut self, _: &StreamInfo) {}
    fn unbind_remote_stream(&mut self, _: &StreamInfo) {}
}
