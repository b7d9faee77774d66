//! The one setting of OpenH264 that its bindings cannot change while it runs.

use std::io;

use openh264::encoder::Encoder;
use openh264_sys2::{ENCODER_OPTION_SVC_ENCODE_PARAM_EXT as PARAMETERS, SEncParamExt};

/// Sets the quantizer of the frames that follow, without causing a keyframe.
///
/// It has effect only with rate control off, and fails before the encoder's first frame.
pub fn set_quantizer(encoder: &mut Encoder, quantizer: u8) -> io::Result<()> {
    let mut parameters = SEncParamExt::default();
    // SAFETY: both calls take a pointer to an `SEncParamExt`, and keep none. The picture's size,
    // which is all that the bindings remember of the parameters, is written back unchanged.
    let is_set = unsafe {
        let api = encoder.raw_api();
        api.get_option(PARAMETERS, (&raw mut parameters).cast()) == 0 && {
            parameters.sSpatialLayers[0].iDLayerQp = quantizer.into();
            api.set_option(PARAMETERS, (&raw mut parameters).cast()) == 0
        }
    };
    if is_set { Ok(()) } else { Err(io::Error::other("OpenH264 refused a quantizer")) }
}
