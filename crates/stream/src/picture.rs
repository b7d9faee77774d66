//! Decodes a guest's JPEG into planes of pixels, and encodes those as a JPEG of our own.

use jpeg_encoder::{ImageBuffer, JpegColorType, SamplingFactor};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::Error;

/// The longest side of a frame, in pixels. The browser scales a larger page down to it.
pub const MAX_SIDE: u16 = 2048;

/// The largest frame. Noise at the longest sides takes under half of it.
pub const MAX_JPEG_BYTES: usize = 8 << 20;

/// H.264 has no picture smaller than one macroblock.
const MIN_SIDE: u16 = 16;

/// Full-range Y, Cb and Cr, with the last two at half the size. Both sides are even.
pub struct Picture {
    pub(crate) width: u16,
    pub(crate) height: u16,
    pub(crate) planes: [Vec<u8>; 3],
    pub(crate) strides: [usize; 3],
}

impl Picture {
    /// Decodes the one kind of JPEG that Chromium makes: baseline, with 4:2:0 colour.
    pub fn decode(jpeg: &[u8]) -> Result<Self, Error> {
        const MALFORMED: Error = Error::BadFrame("is not a whole JPEG");
        if jpeg.len() > MAX_JPEG_BYTES {
            return Err(Error::BadFrame("is over 8 MiB"));
        }
        let any_size = usize::from(u16::MAX);
        let options = DecoderOptions::new_safe().set_strict_mode(true);
        let options = options.set_max_width(any_size).set_max_height(any_size);
        let mut decoder = JpegDecoder::new_with_options(ZCursor::new(jpeg), options);
        decoder.decode_headers().map_err(|_| MALFORMED)?;
        let info = decoder.info().ok_or(MALFORMED)?;
        if info.width.max(info.height) > MAX_SIDE {
            return Err(Error::BadFrame("has a side over 2,048 pixels"));
        }
        if info.width.min(info.height) < MIN_SIDE {
            return Err(Error::TinyFrame);
        }

        let mut raw = decoder.raw_output();
        let layout = raw.layout().ok_or(MALFORMED)?;
        let layout = [layout[0], layout[1], layout[2]];
        let sampling = layout.map(|p| (p.horizontal_sampling_factor, p.vertical_sampling_factor));
        if !info.sof.is_sequential_dct()
            || info.components != 3
            || sampling != [(2, 2), (1, 1), (1, 1)]
        {
            return Err(Error::BadFrame("is not a baseline JPEG with 4:2:0 colour"));
        }
        let mut planes = layout.map(|plane| vec![0; plane.byte_size]);
        raw.decode_into_planes(&mut planes.each_mut().map(Vec::as_mut_slice))
            .map_err(|_| MALFORMED)?;
        let strides = layout.map(|plane| plane.stride);
        Ok(Self { width: info.width & !1, height: info.height & !1, planes, strides })
    }

    /// Returns a JPEG, shrunk by a whole factor until it is at most `width` pixels wide.
    pub fn to_jpeg(&self, width: u16, quality: u8) -> Result<Vec<u8>, Error> {
        let mut jpeg = Vec::new();
        let mut encoder = jpeg_encoder::Encoder::new(&mut jpeg, quality);
        encoder.set_sampling_factor(SamplingFactor::F_2_2);
        let factor = self.width.div_ceil(width).min(self.height);
        encoder.encode_image(Downscaled { picture: self, factor }).map_err(Error::encoder)?;
        Ok(jpeg)
    }

    fn row(&self, plane: usize, y: usize) -> &[u8] {
        let halvings = usize::from(plane > 0);
        let start = (y >> halvings) * self.strides[plane];
        &self.planes[plane][start..][..usize::from(self.width) >> halvings]
    }
}

/// A picture with each square of `factor` pixels a side taken as one.
struct Downscaled<'a> {
    picture: &'a Picture,
    factor: u16,
}

impl ImageBuffer for Downscaled<'_> {
    fn get_jpeg_color_type(&self) -> JpegColorType {
        JpegColorType::Ycbcr
    }

    fn width(&self) -> u16 {
        self.picture.width / self.factor
    }

    fn height(&self) -> u16 {
        self.picture.height / self.factor
    }

    fn fill_buffers(&self, y: u16, buffers: &mut [Vec<u8>; 4]) {
        let factor = usize::from(self.factor);
        let width = usize::from(self.width());
        let top = usize::from(y) * factor;
        let mean = |x: usize| {
            let rows = (top..top + factor).map(|y| &self.picture.row(0, y)[x * factor..][..factor]);
            (rows.flatten().map(|&value| usize::from(value)).sum::<usize>() / factor.pow(2)) as u8
        };
        match factor {
            1 => buffers[0].extend_from_slice(self.picture.row(0, top)),
            _ => buffers[0].extend((0..width).map(mean)),
        }
        for plane in [1, 2] {
            let row = self.picture.row(plane, top);
            buffers[plane].extend((0..width).map(|x| row[x * factor / 2]));
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use jpeg_encoder::{ColorType, Encoder};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Returns sharp stripes, as text has, moved down by `offset` rows.
    pub fn stripes(width: u16, height: u16, offset: usize) -> Vec<u8> {
        let pixel = |at: usize| {
            let x = at % usize::from(width);
            let y = at / usize::from(width) + offset;
            [if (x * x / 7 + y * y / 3) % 5 < 2 { 20 } else { 240 }; 3]
        };
        let rgb: Vec<u8> = (0..usize::from(width) * usize::from(height)).flat_map(pixel).collect();
        let mut jpeg = Vec::new();
        let mut encoder = Encoder::new(&mut jpeg, 85);
        encoder.set_sampling_factor(SamplingFactor::F_2_2);
        encoder.encode(&rgb, width, height, ColorType::Rgb).unwrap();
        jpeg
    }

    fn refusal(jpeg: &[u8]) -> String {
        Picture::decode(jpeg).err().unwrap().to_string()
    }

    #[test]
    fn odd_sides_lose_one_pixel_and_a_thumbnail_keeps_the_shape() {
        let picture = Picture::decode(&stripes(301, 151, 0)).unwrap();
        assert_eq!((picture.width, picture.height), (300, 150));
        let small = Picture::decode(&picture.to_jpeg(100, 80).unwrap()).unwrap();
        assert_eq!((small.width, small.height), (100, 50));
    }

    #[test]
    fn a_claimed_size_is_refused_before_memory_is_taken_for_it() {
        let mut jpeg = stripes(32, 32, 0);
        let header = jpeg.windows(2).position(|pair| pair == [0xff, 0xc0]).unwrap();
        jpeg[header + 5..header + 9].fill(0xff);
        assert!(refusal(&jpeg).contains("2,048"));
        assert!(refusal(&vec![0; MAX_JPEG_BYTES + 1]).contains("8 MiB"));
        assert!(refusal(b"<html>").contains("not a whole JPEG"));
    }

    #[test]
    fn a_progressive_jpeg_is_refused_as_its_scans_have_no_bound() {
        let mut jpeg = Vec::new();
        let mut encoder = Encoder::new(&mut jpeg, 85);
        encoder.set_sampling_factor(SamplingFactor::F_2_2);
        encoder.set_progressive(true);
        encoder.encode(&[0; 32 * 32 * 3], 32, 32, ColorType::Rgb).unwrap();
        assert!(refusal(&jpeg).contains("baseline"));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_damaged_jpeg_is_refused_or_has_every_pixel(
            edits in prop::collection::vec((0..900_usize, any::<u8>()), 1..6),
        ) {
            let mut jpeg = stripes(50, 34, 0);
            edits.into_iter().for_each(|(at, byte)| jpeg[at] = byte);
            if let Ok(picture) = Picture::decode(&jpeg) {
                prop_assert!(picture.to_jpeg(20, 50).is_ok());
            }
        }
    }
}
