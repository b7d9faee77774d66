//! Encodes pictures to H.264, at a quantizer that the caller chooses for each.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use openh264::OpenH264API;
use openh264::encoder::{
    BitRate, Complexity, EncoderConfig, FrameRate, FrameType, MatrixCoefficients, RateControlMode,
    UsageType, VuiConfig,
};
use openh264::formats::YUVSlices;

use crate::{Error, Picture};

/// Cisco's build of OpenH264, if this process uses that instead of the one that is compiled in.
static LIBRARY: OnceLock<PathBuf> = OnceLock::new();

/// Makes every later encoder of this process use Cisco's library. Only a file with the checksum of
/// Cisco's release is loaded, because the bindings fit no other version.
pub fn use_library(path: &Path) -> Result<(), Error> {
    OpenH264API::from_blob_path(path).map_err(Error::encoder)?;
    LIBRARY.set(path.into()).map_err(|_| Error::encoder("a library is already in use"))
}

fn api() -> Result<OpenH264API, Error> {
    match LIBRARY.get() {
        Some(path) => OpenH264API::from_blob_path(path).map_err(Error::encoder),
        None => Ok(OpenH264API::from_source()),
    }
}

/// Encodes pictures of one size.
pub struct Encoder {
    inner: openh264::encoder::Encoder,
    size: (u16, u16),
    /// The current picture, in video's narrower range of values, which every player assumes.
    planes: [Vec<u8>; 3],
    strides: [usize; 3],
    /// The quantizer of the last frame. It is `None` until the first frame, before which OpenH264
    /// has no settings to change.
    quantizer: Option<u8>,
}

impl Encoder {
    pub fn new(first: &Picture) -> Result<Self, Error> {
        let colour = VuiConfig::srgb().matrix_coefficients(MatrixCoefficients::Smpte170M);
        let config = EncoderConfig::new()
            .usage_type(UsageType::ScreenContentRealTime)
            .rate_control_mode(RateControlMode::Off)
            .complexity(Complexity::Low)
            .skip_frames(false)
            .adaptive_quantization(false)
            .background_detection(false)
            .num_threads(1)
            // These two decide only the level that the stream declares.
            .bitrate(BitRate::from_bps(10_000_000))
            .max_frame_rate(FrameRate::from_hz(30.0))
            .vui(colour.full_range(false));
        let inner = openh264::encoder::Encoder::with_api_config(api()?, config);
        let mut encoder = Self {
            inner: inner.map_err(Error::encoder)?,
            size: (first.width, first.height),
            planes: Default::default(),
            strides: first.strides,
            quantizer: None,
        };
        encoder.load(first);
        Ok(encoder)
    }

    pub fn size(&self) -> (u16, u16) {
        self.size
    }

    /// Makes `picture`, which must have this encoder's size, the current one.
    pub fn load(&mut self, picture: &Picture) {
        self.strides = picture.strides;
        for (index, plane) in self.planes.iter_mut().enumerate() {
            let (rows, range) =
                if index == 0 { (self.size.1, 220) } else { (self.size.1 / 2, 225) };
            let values = &picture.planes[index][..usize::from(rows) * self.strides[index]];
            plane.clear();
            plane.extend(values.iter().map(|&v| 16 + ((u16::from(v) * range + 64) >> 8) as u8));
        }
    }

    /// Encodes the current picture, and says whether the result is a keyframe.
    pub fn encode(&mut self, quantizer: u8, as_key: bool) -> Result<(Vec<u8>, bool), Error> {
        if self.quantizer.is_some_and(|last| last != quantizer) {
            glovebox_sys::h264::set_quantizer(&mut self.inner, quantizer)
                .map_err(Error::encoder)?;
        }
        if as_key {
            self.inner.force_intra_frame();
        }
        let [y, u, v] = &self.planes;
        let size = (self.size.0.into(), self.size.1.into());
        let source = YUVSlices::new((y, u, v), size, self.strides.into());
        let frame = self.inner.encode(&source).map_err(Error::encoder)?;
        let encoded = (frame.to_vec(), frame.frame_type() == FrameType::IDR);
        if self.quantizer.replace(quantizer).is_some() {
            return Ok(encoded);
        }
        // The first frame was at OpenH264's own quantizer, and serves only to start it.
        self.quantizer = Some(0);
        self.encode(quantizer, true)
    }
}

#[cfg(test)]
mod tests {
    use openh264::decoder::Decoder;
    use openh264::formats::YUVSource;

    use super::*;
    use crate::picture::tests::stripes;

    #[test]
    fn a_finer_quantizer_sharpens_the_same_picture_without_a_keyframe() {
        let mut encoder = Encoder::new(&Picture::decode(&stripes(320, 240, 0)).unwrap()).unwrap();
        let mut decoder = Decoder::new().unwrap();
        let source = encoder.planes[0].clone();
        let mut error_at = |quantizer| {
            let (data, is_key) = encoder.encode(quantizer, false).unwrap();
            let shown = decoder.decode(&data).unwrap().unwrap();
            let rows = shown.y().chunks(shown.strides().0).flat_map(|row| &row[..320]);
            let error: usize = rows.zip(&source).map(|(a, b)| usize::from(a.abs_diff(*b))).sum();
            (error, is_key)
        };
        let (coarse, first_is_key) = error_at(38);
        let (fine, second_is_key) = error_at(20);
        assert!(first_is_key && !second_is_key);
        assert!(fine * 3 < coarse, "{fine} beside {coarse}");
    }
}
