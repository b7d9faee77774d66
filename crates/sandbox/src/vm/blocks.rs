//! Reads the parts of a snapshot's file that are not zeroes.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use nix::unistd::{Whence, lseek};

/// Files are read in aligned blocks of this size.
pub const BLOCK: usize = 64 << 10;
static ZEROES: [u8; BLOCK] = [0; BLOCK];

/// Calls `each` with every block that is not all zeroes, and its offset. Returns the file's length.
pub fn scan(file: &File, mut each: impl FnMut(&[u8], u64) -> io::Result<()>) -> io::Result<u64> {
    let length = file.metadata()?.len();
    let mut buffer = vec![0; BLOCK];
    let mut at = 0_u64;
    while at < length {
        at = match lseek(file, at.cast_signed(), Whence::SeekData) {
            Ok(data) => data.cast_unsigned() / BLOCK as u64 * BLOCK as u64,
            Err(Errno::ENXIO) => break,
            Err(error) => return Err(error.into()),
        };
        let block = &mut buffer[..(length - at).min(BLOCK as u64) as usize];
        file.read_exact_at(block, at)?;
        if *block != ZEROES[..block.len()] {
            each(block, at)?;
        }
        at += BLOCK as u64;
    }
    Ok(length)
}
