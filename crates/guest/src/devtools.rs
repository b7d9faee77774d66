//! Finds the description of the DevTools protocol among Chromium's resources.
//!
//! Chromium serves it only on a debugging port, which a sandbox never opens. It is a
//! Brotli-compressed entry of a `.pak` file next to the program.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

const PAKS: [&str; 2] = ["resources.pak", "headless_lib_data.pak"];
const BROTLI_MAGIC: [u8; 2] = [0x1e, 0x9b];
/// The magic number and six bytes of decompressed length.
const BROTLI_HEADER: usize = 8;

/// The protocol description of the Chromium at `program`, as JSON.
pub fn protocol(program: &Path) -> io::Result<String> {
    PAKS.iter()
        .filter_map(|name| fs::read(program.with_file_name(name)).ok())
        .find_map(|pak| entries(&pak)?.find_map(description))
        .ok_or_else(|| io::Error::other("this Chromium's resources hold no protocol description"))
}

/// The entries of a version 5 pak: a 12-byte header, then a table of `u16` ids and `u32` offsets
/// with one extra row to mark the end.
fn entries(pak: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    let count = u16::from_le_bytes(*pak.get(8..)?.first_chunk()?);
    let offset = |row: usize| Some(u32::from_le_bytes(*pak.get(14 + row * 6..)?.first_chunk()?));
    (pak.starts_with(&5_u32.to_le_bytes())).then(move || {
        (0..usize::from(count))
            .filter_map(move |row| pak.get(offset(row)? as usize..offset(row + 1)? as usize))
    })
}

fn description(entry: &[u8]) -> Option<String> {
    let compressed = entry.starts_with(&BROTLI_MAGIC).then(|| entry.get(BROTLI_HEADER..))??;
    let mut reader = brotli_decompressor::Decompressor::new(compressed, 4096);
    let mut text = vec![0; 200];
    reader.read_exact(&mut text).ok()?;
    if !text.starts_with(b"{") || !text.windows(9).any(|word| word == b"\"domains\"") {
        return None;
    }
    reader.read_to_end(&mut text).ok()?;
    String::from_utf8(text).ok()
}
