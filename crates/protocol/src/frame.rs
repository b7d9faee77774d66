//! Framing: a little-endian `u32` length, then that many bytes of JSON.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The largest frame, in bytes. The largest real one, the DevTools protocol description, is under
/// 2 MiB.
pub const MAX_FRAME: usize = 8 << 20;

/// Encodes one frame, length included.
pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; 4];
    serde_json::to_writer(&mut frame, message)?;
    let header = u32::try_from(frame.len() - 4).unwrap_or(u32::MAX).to_le_bytes();
    length(header)?;
    frame[..4].copy_from_slice(&header);
    Ok(frame)
}

/// Reads a frame's length, refusing one over [`MAX_FRAME`] before anything is allocated for it.
pub fn length(header: [u8; 4]) -> io::Result<usize> {
    match u32::from_le_bytes(header) as usize {
        length if length <= MAX_FRAME => Ok(length),
        length => Err(io::Error::new(
            io::ErrorKind::InvalidData,
            format!("a frame of {length} bytes is over the limit of {MAX_FRAME}"),
        )),
    }
}

/// Decodes the bytes that follow a frame's length.
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    serde_json::from_slice(body).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

/// Reads exactly one frame, so that whatever follows it stays in the stream.
pub fn read<T: DeserializeOwned>(mut stream: impl Read) -> io::Result<T> {
    let mut header = [0; 4];
    stream.read_exact(&mut header)?;
    let mut body = vec![0; length(header)?];
    stream.read_exact(&mut body)?;
    decode(&body)
}

/// Writes one frame.
pub fn write(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&encode(message)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Hello, Request};

    #[test]
    fn bytes_after_a_frame_stay_in_the_stream() {
        let mut bytes = encode(&Hello::new(Request::Wait)).unwrap();
        bytes.extend(b"raw");
        let mut stream = bytes.as_slice();
        assert_eq!(read::<Hello>(&mut stream).unwrap(), Hello::new(Request::Wait));
        assert_eq!(stream, b"raw");
    }

    #[test]
    fn oversized_frames_are_refused_both_ways() {
        let error = read::<Hello>(&[0xff; 4][..]).unwrap_err();
        assert!(error.to_string().contains("over the limit"), "{error}");
        assert!(encode(&"x".repeat(MAX_FRAME)).is_err());
    }
}
