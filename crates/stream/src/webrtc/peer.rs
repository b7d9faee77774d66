//! Runs one viewer's WebRTC connection.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rtc::ice::mdns::MulticastDnsMode;
use rtc::interceptor::{
    CongestionControlBuilder, NackResponderBuilder, Registry, SenderReportBuilder, Slot,
    TwccSenderBuilder,
};
use rtc::media_stream::MediaStreamTrack;
use rtc::peer_connection::configuration::media_engine::{
    MIME_TYPE_H264, MIME_TYPE_RTX, MediaEngine,
};
use rtc::peer_connection::configuration::setting_engine::SettingEngineBuilder;
use rtc::peer_connection::event::RTCPeerConnectionEvent;
use rtc::peer_connection::sdp::RTCSessionDescription;
use rtc::peer_connection::state::RTCPeerConnectionState as State;
use rtc::peer_connection::transport::{CandidateConfig, CandidateHostConfig, RTCIceCandidate};
use rtc::peer_connection::{RTCPeerConnection, RTCPeerConnectionBuilder};
use rtc::rtp_transceiver::RTCRtpSenderId;
use rtc::rtp_transceiver::rtp_sender::{
    RTCPFeedback, RTCRtpCodec, RTCRtpCodecParameters, RTCRtpCodingParameters,
    RTCRtpEncodingParameters, RTCRtpHeaderExtensionCapability, RTCRtpRtxParameters, RtpCodecKind,
};
use rtc::sansio::Protocol;
use rtc::sdp::extmap::TRANSPORT_CC_URI;
use rtc::shared::error::Error;
use rtc::shared::{TaggedBytesMut, TransportContext, TransportProtocol};
use tokio::time::sleep_until;

use super::feedback::{Estimator, Feedback, KeyRequests};
use super::packetizer::{CLOCK_RATE, Packetizer};
use super::{Datagram, Port, Route};
use crate::{Broadcaster, Codec, Feed, Frame};

const PLAYOUT_DELAY_URI: &str = "http://www.webrtc.org/experiments/rtp-hdrext/playout-delay";
const PROFILE: &str = "level-asymmetry-allowed=1;packetization-mode=1;profile-level-id=42e01f";

/// Each connection has one stream and its retransmissions, so any two numbers do.
const SSRC: u32 = 1001;
const RTX_SSRC: u32 = 1002;

const MAX_OFFER_BYTES: usize = 32 << 10;

/// Why a viewer gets no video over WebRTC, or no more.
#[derive(Debug, thiserror::Error)]
pub enum PeerError {
    /// The offer is not for one video track.
    #[error("the offer must be for one video track, in at most 32 KiB")]
    InvalidOffer,
    /// The two sides have no codec in common.
    #[error("this browser has no H.264 for WebRTC")]
    NoH264,
    /// The connection broke.
    #[error("UDP stopped getting through")]
    Lost,
    /// The library refused something.
    #[error("WebRTC failed: {0}")]
    Failed(#[from] Error),
    /// The stream itself has stopped.
    #[error(transparent)]
    Stream(#[from] crate::Error),
}

/// A connection that has been agreed on.
pub struct Peer {
    connection: Box<RTCPeerConnection>,
    track: RTCRtpSenderId,
    packetizer: Packetizer,
    route: Route,
    candidates: Vec<SocketAddr>,
    feedback: Arc<Feedback>,
}

impl Port {
    /// Answers a viewer's SDP `offer`, naming `candidates` as the addresses to send to.
    pub fn answer(
        &self,
        offer: &str,
        candidates: Vec<SocketAddr>,
        max_bitrate: u32,
    ) -> Result<(String, Peer), PeerError> {
        let sections: Vec<_> = offer.lines().filter(|line| line.starts_with("m=")).collect();
        if offer.len() > MAX_OFFER_BYTES
            || !matches!(sections[..], [one] if one.starts_with("m=video"))
        {
            return Err(PeerError::InvalidOffer);
        }
        // The viewer's addresses are learned from its checks, and never from its offer.
        let is_kept = |line: &&str| !line.starts_with("a=candidate") && *line != "a=ice-lite";
        let offer = offer.lines().filter(is_kept).flat_map(|line| [line, "\r\n"]).collect();

        let route = self.route(random::<8>());
        let feedback = Arc::default();
        let now = Instant::now();
        let mut connection = Box::new(connection(&route.name, max_bitrate, &feedback, now)?);
        let track = connection.add_track(track())?;
        connection.set_remote_description(now, RTCSessionDescription::offer(offer)?)?;
        for address in &candidates {
            let base_config = CandidateConfig {
                network: "udp".into(),
                address: address.ip().to_string(),
                port: address.port(),
                component: 1,
                ..CandidateConfig::default()
            };
            let host = CandidateHostConfig { base_config, ..CandidateHostConfig::default() };
            let candidate = RTCIceCandidate::from(&host.new_candidate_host()?);
            connection.add_local_candidate(candidate.to_json()?)?;
        }
        let answer = connection.create_answer(None)?;
        connection.set_local_description(now, answer)?;
        let answer = connection.local_description().ok_or(PeerError::InvalidOffer)?.sdp.clone();

        let mut agreed = connection.rtp_sender(track).ok_or(PeerError::InvalidOffer)?;
        let agreed = agreed.get_parameters().rtp_parameters.clone();
        let is_h264 = |c: &&RTCRtpCodecParameters| {
            c.rtp_codec.mime_type.eq_ignore_ascii_case(MIME_TYPE_H264)
                && c.rtp_codec.sdp_fmtp_line.contains("packetization-mode=1")
        };
        let codec = agreed.codecs.iter().find(is_h264).ok_or(PeerError::NoH264)?;
        let delay = agreed.header_extensions.iter().find(|known| known.uri == PLAYOUT_DELAY_URI);
        let packetizer =
            Packetizer::new(SSRC, codec.payload_type, delay.map(|known| known.id as u8))?;
        Ok((answer, Peer { connection, track, packetizer, route, candidates, feedback }))
    }
}

impl Peer {
    /// Sends `broadcaster`'s video from when the viewer has connected, for as long as it can.
    pub async fn run(mut self, broadcaster: &Broadcaster) -> PeerError {
        let mut feed = None;
        loop {
            if let Err(why) = self.step(broadcaster, &mut feed).await {
                return why;
            }
        }
    }

    async fn step(
        &mut self,
        broadcaster: &Broadcaster,
        feed: &mut Option<Feed>,
    ) -> Result<(), PeerError> {
        while let Some(event) = self.connection.poll_event() {
            let RTCPeerConnectionEvent::OnConnectionStateChangeEvent(state) = event else {
                continue;
            };
            match state {
                State::Connected => *feed = Some(broadcaster.feed(Codec::H264)),
                State::Disconnected | State::Failed | State::Closed => return Err(PeerError::Lost),
                _ => {}
            }
        }
        let now = Instant::now();
        let bitrate = self.feedback.bitrate.load(Relaxed);
        if let Some(feed) = feed {
            feed.limit(bitrate);
            self.feedback.wants_key.swap(false, Relaxed).then(|| feed.request_keyframe());
        }
        for packet in self.packetizer.burst(bitrate, now) {
            self.connection
                .rtp_sender(self.track)
                .ok_or(PeerError::Lost)?
                .write_rtp(now, packet)?;
        }
        while let Some(datagram) = self.connection.poll_write() {
            self.route.send(&datagram.message, datagram.transport.peer_addr).await;
        }

        let timer = self.connection.poll_timeout();
        let burst = self.packetizer.due();
        let wake = timer.into_iter().chain(burst).fold(now + Duration::from_secs(1), Instant::min);
        tokio::select! {
            Some(datagram) = self.route.datagrams.recv() => self.receive(datagram),
            frame = next_of(feed), if burst.is_none() => self.packetizer.push(&frame?)?,
            () = sleep_until(wake.into()) => self.connection.handle_timeout(Instant::now())?,
        }
        Ok(())
    }

    fn receive(&mut self, Datagram { peer_addr, message }: Datagram) {
        // Which of its addresses the socket was reached at is unknown, and does not matter.
        let is_alike = |own: &&SocketAddr| own.is_ipv4() == peer_addr.is_ipv4();
        let Some(&local_addr) = self.candidates.iter().find(is_alike) else { return };
        let transport_protocol = TransportProtocol::UDP;
        let transport = TransportContext { local_addr, peer_addr, transport_protocol, ecn: None };
        // Anyone can send anything to a UDP port, so an error here is no fault of the viewer's.
        let _ =
            self.connection.handle_read(TaggedBytesMut { now: Instant::now(), transport, message });
        while self.connection.poll_read().is_some() {}
    }
}

async fn next_of(feed: &mut Option<Feed>) -> Result<Frame, crate::Error> {
    match feed {
        Some(feed) => feed.next().await,
        None => std::future::pending().await,
    }
}

fn connection(
    name: &str,
    max_bitrate: u32,
    feedback: &Arc<Feedback>,
    now: Instant,
) -> Result<RTCPeerConnection, Error> {
    let mut media = MediaEngine::default();
    for (payload_type, rtp_codec) in [(102, h264()), (103, codec(MIME_TYPE_RTX, "apt=102"))] {
        media.register_codec(
            RTCRtpCodecParameters { rtp_codec, payload_type },
            RtpCodecKind::Video,
        )?;
    }
    for uri in [TRANSPORT_CC_URI, PLAYOUT_DELAY_URI] {
        let extension = RTCRtpHeaderExtensionCapability { uri: uri.into() };
        media.register_header_extension(extension, RtpCodecKind::Video, None)?;
    }
    let estimator = Estimator::new(max_bitrate, Arc::clone(feedback), now);
    let interceptors = Registry::new()
        .with(Slot::CongestionControl, CongestionControlBuilder::new(estimator).build())
        .with(Slot::TwccSender, TwccSenderBuilder::new().build())
        .with(Slot::NackResponder, NackResponderBuilder::new().with_size(2048).build())
        .with(Slot::SenderReport, SenderReportBuilder::new().build())
        .with(Slot::Custom(14_000), KeyRequests::new(Arc::clone(feedback)));
    let settings = SettingEngineBuilder::new()
        .with_lite(true)
        .with_ice_credentials(name.into(), random::<16>())
        .with_include_loopback_candidate(true)
        .with_multicast_dns_mode(MulticastDnsMode::Disabled);
    RTCPeerConnectionBuilder::new()
        .with_setting_engine(settings.build())
        .with_media_engine(media)
        .with_interceptor_registry(interceptors)
        .build(now)
}

fn track() -> MediaStreamTrack {
    let encoding = RTCRtpEncodingParameters {
        rtp_coding_parameters: RTCRtpCodingParameters {
            ssrc: Some(SSRC),
            rtx: Some(RTCRtpRtxParameters { ssrc: RTX_SSRC }),
            ..RTCRtpCodingParameters::default()
        },
        codec: h264(),
        ..RTCRtpEncodingParameters::default()
    };
    let name = || "page".to_owned();
    MediaStreamTrack::new(name(), name(), name(), RtpCodecKind::Video, vec![encoding])
}

fn h264() -> RTCRtpCodec {
    let feedback = [("nack", ""), ("nack", "pli"), ("ccm", "fir"), ("transport-cc", "")]
        .map(|(typ, parameter)| RTCPFeedback { typ: typ.into(), parameter: parameter.into() });
    RTCRtpCodec { rtcp_feedback: feedback.into(), ..codec(MIME_TYPE_H264, PROFILE) }
}

fn codec(mime_type: &str, parameters: &str) -> RTCRtpCodec {
    RTCRtpCodec {
        mime_type: mime_type.into(),
        clock_rate: CLOCK_RATE,
        sdp_fmtp_line: parameters.into(),
        ..RTCRtpCodec::default()
    }
}

fn random<const N: usize>() -> String {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("Linux always has random bytes");
    hex::encode(bytes)
}
