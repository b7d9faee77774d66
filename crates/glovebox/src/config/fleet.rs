//! The settings of shared state, and of this server as a node.

use std::net::{Ipv4Addr, SocketAddr};

use glovebox_sandbox::DiskReserve;
use glovebox_store::DatabaseUrl;
use glovebox_store::blobs::BlobsUrl;
use serde::Deserialize;

use super::values::{Advertised, Within, address, parsed};

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Store {
    #[serde(deserialize_with = "parsed")]
    pub database_url: Option<DatabaseUrl>,
    #[serde(deserialize_with = "parsed")]
    pub blobs_url: Option<BlobsUrl>,
    pub connections: Within<1, 1000>,
    pub reserve_mb: Option<Within<0, { 1 << 30 }>>,
}

impl Store {
    pub fn disk_reserve(&self) -> DiskReserve {
        DiskReserve { bytes: self.reserve_mb.map(Within::mebibytes) }
    }
}

impl Default for Store {
    fn default() -> Self {
        Self { database_url: None, blobs_url: None, connections: Within(4), reserve_mb: None }
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Fleet {
    #[serde(deserialize_with = "parsed")]
    pub node: Option<NodeName>,
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    pub advertise: Option<Advertised>,
    pub lease_s: Within<6, 3600>,
}

impl Default for Fleet {
    fn default() -> Self {
        let listen = (Ipv4Addr::UNSPECIFIED, 7879).into();
        Self { node: None, listen, advertise: None, lease_s: Within(30) }
    }
}

#[derive(Clone, Debug)]
pub struct NodeName(pub String);

impl std::str::FromStr for NodeName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        (is_plain && (1..=253).contains(&text.len()))
            .then(|| Self(text.into()))
            .ok_or("expected up to 253 letters, digits, dots, hyphens and underscores")
    }
}
