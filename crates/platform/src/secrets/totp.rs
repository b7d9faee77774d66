//! Time-based one-time codes, as authenticator apps make them by default (RFC 6238).

use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

pub const NOT_A_SEED: &str = "the value of a TOTP secret must be its seed in base32";

const STEP_S: i64 = 30;

/// `None` if `seed` is not base32. Sites show one in groups, and in either case.
pub fn code(seed: &str, unix_time: i64) -> Option<String> {
    let digits = seed.replace([' ', '-', '='], "").to_ascii_uppercase();
    let mut base32 = data_encoding::BASE32_NOPAD.specification();
    base32.check_trailing_bits = false;
    let key =
        base32.encoding().ok()?.decode(digits.as_bytes()).ok().filter(|key| !key.is_empty())?;
    let signer = Hmac::<Sha1>::new_from_slice(&key).ok()?;
    let tag = signer.chain_update((unix_time / STEP_S).to_be_bytes()).finalize().into_bytes();
    let number = u32::from_be_bytes(*tag[usize::from(tag[19] & 0xf)..].first_chunk()?);
    Some(format!("{:06}", (number & 0x7fff_ffff) % 1_000_000))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_are_those_of_the_standards_examples() {
        let seed = "gezd gnbv gy3t qojq GEZDGNBVGY3TQOJQ";
        let codes = [59, 1_111_111_109, 2_000_000_000].map(|time| code(seed, time).unwrap());
        assert_eq!(codes, ["287082", "081804", "279037"]);
        assert_eq!([code("not base32!", 0), code("=", 0)], [None, None]);
    }
}
