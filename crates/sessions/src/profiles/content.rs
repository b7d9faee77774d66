//! The stored form of one version of a profile.
//!
//! A profile that is not sealed is stored as Playwright's `storageState`. A sealed one has that inside
//! another object, which a server that knows nothing of sealing cannot load.

use glovebox_api::Error;
use glovebox_browser::storage_state::{self, Storage};
use glovebox_platform::stored::{self, Format};
use glovebox_policy::network::Pattern;
use serde::{Deserialize, Serialize};

/// One version of a profile.
pub struct ProfileContent {
    /// The hosts that a session must seal to open the profile. No later version has fewer.
    pub sealed: Vec<Pattern>,
    pub storage: Storage,
}

#[derive(Serialize, Deserialize)]
struct SealedProfile<S> {
    format: Format,
    sealed: Vec<Pattern>,
    storage: S,
}

impl ProfileContent {
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let sealed = sealed_hosts(bytes)?;
        let storage = match sealed.is_empty() {
            true => stored::parse(bytes)?,
            false => stored::parse::<SealedProfile<Storage>>(bytes)?.storage,
        };
        Ok(Self { sealed, storage })
    }
}

/// Reads only the hosts that a version is sealed for.
pub fn sealed_hosts(bytes: &[u8]) -> Result<Vec<Pattern>, Error> {
    #[derive(Deserialize)]
    struct Header {
        #[serde(default)]
        sealed: Vec<Pattern>,
    }
    Ok(stored::parse::<Header>(bytes)?.sealed)
}

/// Returns a version as it is stored.
pub fn encode(storage: &Storage, sealed: Vec<Pattern>) -> Result<Vec<u8>, Error> {
    let bytes = match sealed.is_empty() {
        true => serde_json::to_vec(storage),
        false => serde_json::to_vec(&SealedProfile { format: Format::V2, sealed, storage }),
    };
    let bytes = bytes.map_err(Error::internal)?;
    if bytes.len() > storage_state::MAX_BYTES {
        return Err(storage_state::Error::TooLarge.into());
    }
    Ok(bytes)
}
