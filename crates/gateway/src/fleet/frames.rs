//! Follows where a server's WebSocket frames end, without looking into them.

const CLOSE: u8 = 0x88;

/// The status of a close frame after an unexpected fault.
const FAULT: u16 = 1011;

#[derive(Default)]
pub struct Frames {
    /// As much of a frame's head as has passed.
    head: Vec<u8>,
    /// How much of its payload is still to come.
    left: u64,
    has_closed: bool,
}

impl Frames {
    pub fn pass(&mut self, mut bytes: &[u8]) {
        while let Some((&byte, rest)) = bytes.split_first() {
            if self.left > 0 {
                let skipped = self.left.min(bytes.len() as u64);
                self.left -= skipped;
                bytes = &bytes[skipped as usize..];
                continue;
            }
            self.head.push(byte);
            bytes = rest;
            self.left = match self.head[..] {
                [_, length @ ..126] => length.into(),
                [_, 126, high, low] => u16::from_be_bytes([high, low]).into(),
                [_, _, a, b, c, d, e, f, g, h] => u64::from_be_bytes([a, b, c, d, e, f, g, h]),
                _ => continue,
            };
            self.has_closed |= self.head[0] == CLOSE;
            self.head.clear();
        }
    }

    /// Whether no close frame has passed, and one could follow now.
    pub fn lacks_close(&self) -> bool {
        !self.has_closed && self.left == 0 && self.head.is_empty()
    }
}

/// A close frame with a short reason.
pub fn close(reason: &str) -> Vec<u8> {
    [&[CLOSE, reason.len() as u8 + 2][..], &FAULT.to_be_bytes(), reason.as_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use tokio_tungstenite::tungstenite::protocol::frame::Frame;
    use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

    use super::*;

    #[test]
    fn a_close_frame_fits_only_between_frames_and_only_once() {
        for length in [0, 125, 126, 65_535, 65_536] {
            let mut bytes = Vec::new();
            let mut frames = Frames::default();
            Frame::message(vec![CLOSE; length], OpCode::Data(Data::Text), true)
                .format(&mut bytes)
                .unwrap();
            for (index, byte) in bytes.iter().enumerate() {
                frames.pass(&[*byte]);
                assert_eq!(frames.lacks_close(), index + 1 == bytes.len());
            }
            frames.pass(&bytes.repeat(2));
            assert!(frames.lacks_close());
            frames.pass(&close("why"));
            assert!(!frames.lacks_close());
        }
    }
}
