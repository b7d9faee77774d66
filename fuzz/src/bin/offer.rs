//! A viewer's SDP offer. Its connection is agreed on and never run, so nothing is sent.

#![no_main]

use std::net::{Ipv4Addr, UdpSocket};

use glovebox_fuzz::run;
use glovebox_stream::webrtc::Port;

libfuzzer_sys::fuzz_target!(|offer: &str| run(check(offer)));

async fn check(offer: &str) {
    let port = Port::new(UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap(), Vec::new()).unwrap();
    let Ok((answer, _)) = port.answer(offer, port.candidates(&[]), 1 << 20) else { return };
    let mut candidates = answer.lines().filter(|line| line.starts_with("a=candidate"));
    assert!(candidates.all(|line| line.contains(" 127.0.0.1 ")), "{answer}");
}
