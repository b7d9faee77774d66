//! Writes h.264 frames as a fragmented MP4. It does no I/O.
//!
//! The header comes first and each fragment is whole, so a file that stops anywhere still plays.

use std::time::Duration;

use mp4_atom::{
    Avc1, Avcc, Codec, Dinf, Dref, DrefEntry, Encode, Ftyp, Hdlr, Mdat, Mdhd, Mdia, Mehd, Mfhd,
    Minf, Moof, Moov, Mvex, Mvhd, Stbl, Stsd, Tfdt, Tfhd, Tkhd, Traf, Trak, Trex, Trun, TrunEntry,
    TrunSamples, Url, Visual, Vmhd,
};

use crate::{Error, Frame};

/// Times are in milliseconds.
const TIMESCALE: u32 = 1000;
const TRACK: u32 = 1;

const KEY_FLAGS: u32 = 0x0200_0000;
const DEPENDENT_FLAGS: u32 = 0x0101_0000;

const SEQUENCE_PARAMETERS: u8 = 7;
const PICTURE_PARAMETERS: u8 = 8;

/// Gathers frames into fragments.
pub struct Muxer {
    first: Frame,
    waiting: Vec<Frame>,
    fragments: u32,
}

impl Muxer {
    /// Starts a file with the keyframe `first`.
    pub fn new(first: Frame) -> Self {
        Self { waiting: vec![first.clone()], first, fragments: 0 }
    }

    /// Returns the start of the file. Its length does not depend on `duration`, so it can be
    /// rewritten.
    pub fn header(&self, duration: Duration) -> Result<Vec<u8>, Error> {
        let unit = |kind| units(&self.first.data).find(|unit| unit[0] & 0x1f == kind);
        let [sequence, picture] =
            [SEQUENCE_PARAMETERS, PICTURE_PARAMETERS].map(|kind| unit(kind).unwrap_or_default());
        let (width, height) = self.first.size;
        let codec = Codec::Avc1(Avc1 {
            visual: Visual { data_reference_index: 1, width, height, ..Visual::default() },
            avcc: Avcc::new(sequence, picture).map_err(Error::encoder)?,
            ..Avc1::default()
        });
        let minf = Minf {
            vmhd: Some(Vmhd::default()),
            dinf: Dinf { dref: Dref { entries: vec![DrefEntry::Url(Url::default())] } },
            stbl: Stbl {
                stsd: Stsd { codecs: vec![codec] },
                stco: Some(Default::default()),
                ..Stbl::default()
            },
            ..Minf::default()
        };
        let trak = Trak {
            tkhd: Tkhd {
                track_id: TRACK,
                enabled: true,
                in_movie: true,
                width: width.into(),
                height: height.into(),
                ..Tkhd::default()
            },
            mdia: Mdia {
                mdhd: Mdhd { timescale: TIMESCALE, language: "und".into(), ..Mdhd::default() },
                hdlr: Hdlr { handler: b"vide".into(), name: "Glovebox".into() },
                minf,
            },
            ..Trak::default()
        };
        let trex = Trex { track_id: TRACK, default_sample_description_index: 1, ..Trex::default() };
        let mehd = Mehd { fragment_duration: milliseconds(duration).into() };
        let moov = Moov {
            mvhd: Mvhd {
                timescale: TIMESCALE,
                rate: 1.into(),
                next_track_id: TRACK + 1,
                ..Mvhd::default()
            },
            mvex: Some(Mvex { mehd: Some(mehd), trex: vec![trex] }),
            trak: vec![trak],
            ..Moov::default()
        };
        let compatible_brands = [b"iso5", b"iso6", b"avc1", b"mp41"].map(Into::into).into();
        let ftyp = Ftyp { major_brand: b"iso5".into(), minor_version: 0, compatible_brands };
        let mut header = Vec::new();
        ftyp.encode(&mut header).and_then(|()| moov.encode(&mut header)).map_err(Error::encoder)?;
        Ok(header)
    }

    /// Adds a frame. Once about a second has gathered, it returns the fragment before that frame.
    pub fn push(&mut self, frame: Frame) -> Result<Vec<u8>, Error> {
        let is_old = |oldest: &Frame| frame.time - oldest.time > Duration::from_millis(900);
        let is_due = frame.is_key || self.waiting.first().is_some_and(is_old);
        let fragment = if is_due { self.flush(frame.time)? } else { Vec::new() };
        self.waiting.push(frame);
        Ok(fragment)
    }

    /// Returns the fragment of the frames that wait, whose last is shown until the stream's time
    /// `end`.
    pub fn flush(&mut self, end: Duration) -> Result<Vec<u8>, Error> {
        let frames = std::mem::take(&mut self.waiting);
        let at = |time: Duration| milliseconds(time.saturating_sub(self.first.time));
        let Some(start) = frames.first().map(|frame| at(frame.time)) else { return Ok(Vec::new()) };
        let ends = frames.iter().skip(1).map(|frame| frame.time).chain([end]);
        let mut data = Vec::new();
        let mut entries = Vec::new();
        for (frame, end) in frames.iter().zip(ends) {
            let before = data.len();
            // Parameters stay among the frames, which is how a player follows a change of size.
            for unit in units(&frame.data) {
                data.extend((unit.len() as u32).to_be_bytes());
                data.extend(unit);
            }
            entries.push(TrunEntry {
                duration: Some(at(end).saturating_sub(at(frame.time)).max(1)),
                size: Some((data.len() - before) as u32),
                flags: Some(if frame.is_key { KEY_FLAGS } else { DEPENDENT_FLAGS }),
                cts: None,
            });
        }
        self.fragments += 1;
        let index = |data_offset| {
            let samples = TrunSamples::Explicit(entries.clone());
            let traf = Traf {
                tfhd: Tfhd { track_id: TRACK, default_base_is_moof: true, ..Tfhd::default() },
                tfdt: Some(Tfdt { base_media_decode_time: start.into() }),
                trun: vec![Trun { data_offset: Some(data_offset), samples }],
                ..Traf::default()
            };
            let mfhd = Mfhd { sequence_number: self.fragments };
            let mut bytes = Vec::new();
            Moof { mfhd, traf: vec![traf] }
                .encode(&mut bytes)
                .map(|()| bytes)
                .map_err(Error::encoder)
        };
        // The data begins after the index and its own header.
        let mut fragment = index(index(0)?.len() as i32 + 8)?;
        Mdat { data }.encode(&mut fragment).map_err(Error::encoder)?;
        Ok(fragment)
    }
}

fn milliseconds(time: Duration) -> u32 {
    time.as_millis().try_into().unwrap_or(u32::MAX)
}

fn units(stream: &[u8]) -> impl Iterator<Item = &[u8]> {
    let bare =
        openh264::nal_units(stream).map(|unit| unit.strip_prefix(&[0, 0, 1]).unwrap_or(unit));
    // The first byte of a four-byte start code is left on the unit before, which never ends in 0.
    bare.map(|unit| unit.strip_suffix(&[0]).unwrap_or(unit)).filter(|unit| !unit.is_empty())
}
