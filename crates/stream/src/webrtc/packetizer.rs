//! Cuts frames into RTP packets, and lets them out in short bursts. It does no I/O.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytes::Bytes;
use rtc::rtp::codec::h264::H264Payloader;
use rtc::rtp::packetizer::Payloader;
use rtc::rtp::{Header, Packet};
use rtc::shared::error::Error;

use crate::Frame;

pub const CLOCK_RATE: u32 = 90_000;

/// This payload size leaves room for every header, and for a TURN relay's or a tunnel's.
const PAYLOAD: usize = 1150;

/// A burst holds this many seconds of the stream's rate, which is most frames whole. A keyframe in
/// one burst would overflow a small router's queue.
const BURST_S: f64 = 0.03;

/// Bursts leave at this many times the stream's rate.
const PACING_FACTOR: f64 = 2.5;

pub struct Packetizer {
    /// What every packet has in common, and the last sequence number.
    header: Header,
    payloader: H264Payloader,
    queue: VecDeque<Packet>,
    next_burst: Instant,
}

impl Packetizer {
    /// Creates a packetizer. `playout_delay` is the id of that extension, if the viewer has it.
    pub fn new(ssrc: u32, payload_type: u8, playout_delay: Option<u8>) -> Result<Self, Error> {
        let mut header = Header { version: 2, ssrc, payload_type, ..Header::default() };
        if let Some(id) = playout_delay {
            // No delay at all: a frame is shown as soon as it is whole, and not smoothly later.
            header.set_extension(id, Bytes::from_static(&[0; 3]))?;
        }
        let payloader = H264Payloader::default();
        let queue = VecDeque::new();
        Ok(Self { header, payloader, queue, next_burst: Instant::now() })
    }

    pub fn push(&mut self, frame: &Frame) -> Result<(), Error> {
        let payloads = self.payloader.payload(PAYLOAD, &frame.data)?;
        let count = payloads.len();
        self.header.timestamp =
            (frame.time.as_micros() * u128::from(CLOCK_RATE) / 1_000_000) as u32;
        for (index, payload) in payloads.into_iter().enumerate() {
            self.header.sequence_number = self.header.sequence_number.wrapping_add(1);
            let header = Header { marker: index + 1 == count, ..self.header.clone() };
            self.queue.push_back(Packet { header, payload });
        }
        Ok(())
    }

    /// Returns when there is more to send.
    pub fn due(&self) -> Option<Instant> {
        (!self.queue.is_empty()).then_some(self.next_burst)
    }

    pub fn burst(&mut self, bitrate: u32, now: Instant) -> impl Iterator<Item = Packet> {
        let per_second = f64::from(bitrate) / (PAYLOAD * 8) as f64;
        let most = if now < self.next_burst { 0 } else { (per_second * BURST_S) as usize + 2 };
        let count = self.queue.len().min(most);
        if count > 0 {
            self.next_burst =
                now + Duration::from_secs_f64(count as f64 / (PACING_FACTOR * per_second));
        }
        self.queue.drain(..count)
    }
}
