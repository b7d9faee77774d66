//! The frames between host and guest: the handshake, replies, and the headers of a console.

#![no_main]

use glovebox_protocol::{Hello, Reply, console, frame};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // Few inputs begin with their own length, so each is also tried with one in front.
    let framed = [&(input.len() as u32).to_le_bytes(), input].concat();
    for bytes in [input, &framed] {
        if let Ok(hello) = frame::read::<Hello>(bytes) {
            assert_eq!(frame::read::<Hello>(&frame::encode(&hello).unwrap()[..]).unwrap(), hello);
        }
        if let Ok(reply) = frame::read::<Reply>(bytes) {
            assert_eq!(frame::read::<Reply>(&frame::encode(&reply).unwrap()[..]).unwrap(), reply);
        }
    }
    if let Some(Ok((tag, length))) = input.first_chunk().copied().map(console::header) {
        assert!(tag as u8 == input[0] && length <= console::MAX_CHUNK);
    }
});
