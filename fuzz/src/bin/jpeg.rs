//! A frame of a guest's screen.

#![no_main]

use glovebox_stream::Picture;

libfuzzer_sys::fuzz_target!(|jpeg: &[u8]| {
    // Making a thumbnail reads the rows that the size promises, as the video encoder does unchecked.
    if let Ok(picture) = Picture::decode(jpeg) {
        picture.to_jpeg(64, 50).unwrap();
    }
});
