//! The viewer's UDP port, and its settings as the service takes them.

use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;

use anyhow::Context;
use glovebox_sessions::ViewerSettings;
use glovebox_stream::webrtc::{IceServers, Port};

use crate::config::Viewer;

/// Binds the viewer's UDP port. By default it has the number of the HTTP port, or any other if that
/// is taken.
pub fn bind(config: &Viewer, http: SocketAddr) -> anyhow::Result<Option<UdpSocket>> {
    let socket = match config.udp_listen {
        _ if !config.webrtc => return Ok(None),
        Some(chosen) => UdpSocket::bind(chosen.0),
        None => UdpSocket::bind(http).or_else(|error| {
            tracing::warn!(%error, "UDP cannot have the port of HTTP, and takes another");
            UdpSocket::bind((http.ip(), 0))
        }),
    };
    Ok(Some(socket.context("cannot listen for WebRTC; set another viewer.udp_listen")?))
}

pub fn settings(config: &Viewer, udp: Option<UdpSocket>) -> anyhow::Result<ViewerSettings> {
    let open = |socket: UdpSocket| {
        let address = socket.local_addr()?;
        tracing::info!(%address, "listening for WebRTC");
        let advertised = config.advertise.iter().map(|to| to.with_port_or(address.port()));
        Port::new(socket, advertised.collect()).map(Arc::new)
    };
    Ok(ViewerSettings {
        port: udp.map(open).transpose()?,
        ice_servers: IceServers {
            urls: config.ice_servers.iter().map(|url| url.0.clone()).collect(),
            login: config.turn_username.clone().zip(config.turn_password.clone()),
            secret: config.turn_secret.clone(),
        },
        max_bitrate: config.max_kbps.0 * 1000,
        max_viewers: config.max_viewers.count(),
    })
}
