//! The settings of the viewer and of recordings.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::ensure;
use glovebox_gateway::Embedder;
use serde::Deserialize;

use super::values::{Advertised, Within, address};
use super::{DAY, SecondsOrNone};

const MAX_ENTRIES: usize = 32;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Viewer {
    pub webrtc: bool,
    pub udp_listen: Option<Listen>,
    pub advertise: Vec<Advertised>,
    pub ice_servers: Vec<IceUrl>,
    pub turn_username: Option<String>,
    pub turn_password: Option<String>,
    pub turn_secret: Option<String>,
    pub max_kbps: Within<200, 100_000>,
    pub max_viewers: Within<1, 1000>,
    pub embed_origins: Vec<Embedder>,
    pub openh264_path: Option<PathBuf>,
}

impl Default for Viewer {
    fn default() -> Self {
        Self {
            webrtc: true,
            udp_listen: None,
            advertise: Vec::new(),
            ice_servers: Vec::new(),
            turn_username: None,
            turn_password: None,
            turn_secret: None,
            max_kbps: Within(10_000),
            max_viewers: Within(16),
            embed_origins: Vec::new(),
            openh264_path: None,
        }
    }
}

impl Viewer {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        let longest =
            self.advertise.len().max(self.ice_servers.len()).max(self.embed_origins.len());
        ensure!(longest <= MAX_ENTRIES, "a list in [viewer] holds at most {MAX_ENTRIES} entries");
        ensure!(
            self.turn_username.is_some() == self.turn_password.is_some(),
            "viewer.turn_username and viewer.turn_password must be set together"
        );
        ensure!(
            self.turn_secret.is_some()
                || self.turn_password.is_some()
                || !self.ice_servers.iter().any(|url| url.0.starts_with("turn")),
            "a TURN server in viewer.ice_servers needs viewer.turn_secret, or a user name and password"
        );
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Listen(#[serde(deserialize_with = "address")] pub SocketAddr);

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct IceUrl(pub String);

impl TryFrom<String> for IceUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.split_once(':') {
            Some(("stun" | "stuns" | "turn" | "turns", rest))
                if !rest.is_empty() && !rest.contains(['/', '@', ' ']) =>
            {
                Ok(Self(text))
            }
            _ => Err("expected a URL such as stun:HOST:3478 or turns:HOST:443?transport=tcp"),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recordings {
    pub max_mb: Within<1, 1_048_576>,
    pub total_mb: Within<1, 1_073_741_824>,
    pub retention_s: SecondsOrNone,
}

impl Default for Recordings {
    fn default() -> Self {
        Self { max_mb: Within(1024), total_mb: Within(10_240), retention_s: Within(7 * DAY) }
    }
}
