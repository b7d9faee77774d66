//! Serves webRTC for every viewer of every session, on one UDP port.
//!
//! The server is an ICE-lite agent: it answers whoever proves that they hold a connection's
//! password, and never sends to an address that a viewer has only named.

mod feedback;
mod ice_servers;
mod packetizer;
mod peer;

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use bytes::BytesMut;
use parking_lot::Mutex;
use rtc::stun::attributes::ATTR_USERNAME;
use rtc::stun::message::{Message, is_stun_message};
use tokio::net::UdpSocket;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

pub use self::ice_servers::{IceServer, IceServers};
pub use self::peer::{Peer, PeerError};

const MAX_DATAGRAM: usize = 2048;

/// More datagrams than this for one viewer are dropped, as a network would drop them.
const QUEUE: usize = 256;

/// The most addresses that one viewer may use.
const MAX_ADDRESSES: usize = 32;

struct Datagram {
    peer_addr: SocketAddr,
    message: BytesMut,
}

/// The UDP port that all viewers share.
pub struct Port {
    shared: Arc<Shared>,
    address: SocketAddr,
    advertised: Vec<SocketAddr>,
    _receiver: AbortOnDropHandle<()>,
}

struct Shared {
    socket: UdpSocket,
    routes: Mutex<Routes>,
}

#[derive(Default)]
struct Routes {
    /// Each viewer's queue, by our half of the ICE user name.
    peers: HashMap<String, mpsc::Sender<Datagram>>,
    addresses: HashMap<SocketAddr, String>,
}

/// One viewer's share of the port.
struct Route {
    shared: Arc<Shared>,
    name: String,
    datagrams: mpsc::Receiver<Datagram>,
    addresses: Vec<SocketAddr>,
}

impl Port {
    /// Serves on `socket`. Viewers are told to send to `advertised`, if that is not empty.
    pub fn new(socket: std::net::UdpSocket, advertised: Vec<SocketAddr>) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let address = socket.local_addr()?;
        let shared =
            Arc::new(Shared { socket: UdpSocket::from_std(socket)?, routes: Mutex::default() });
        let _receiver = AbortOnDropHandle::new(tokio::spawn(Arc::clone(&shared).receive()));
        Ok(Self { shared, address, advertised, _receiver })
    }

    /// Returns the addresses to offer a viewer who has reached this server over HTTP at the
    /// addresses `reached`.
    pub fn candidates(&self, reached: &[IpAddr]) -> Vec<SocketAddr> {
        if !self.advertised.is_empty() {
            return self.advertised.clone();
        }
        let own = reached.iter().map(IpAddr::to_canonical).chain([self.address.ip()]);
        let is_served = |ip: &IpAddr| ip.is_ipv4() || self.address.is_ipv6();
        let mut all: Vec<_> = own.filter(|ip| !ip.is_unspecified()).filter(is_served).collect();
        all.sort();
        all.dedup();
        all.into_iter().map(|ip| (ip, self.address.port()).into()).collect()
    }

    fn route(&self, name: String) -> Route {
        let (sender, datagrams) = mpsc::channel(QUEUE);
        self.shared.routes.lock().peers.insert(name.clone(), sender);
        Route { shared: Arc::clone(&self.shared), name, datagrams, addresses: Vec::new() }
    }
}

impl Shared {
    async fn receive(self: Arc<Self>) {
        let mut buffer = [0; MAX_DATAGRAM];
        loop {
            let Ok((length, from)) = self.socket.recv_from(&mut buffer).await else { continue };
            let bytes = &buffer[..length];
            let from = (from.ip().to_canonical(), from.port()).into();
            let named = local_ice_username(bytes);
            let routes = self.routes.lock();
            let name = named.as_ref().or(routes.addresses.get(&from));
            if let Some(peer) = name.and_then(|name| routes.peers.get(name)) {
                let _ = peer.try_send(Datagram { peer_addr: from, message: bytes.into() });
            }
        }
    }
}

impl Route {
    /// A connection sends only to those who have passed its checks, so sending claims the address.
    async fn send(&mut self, bytes: &[u8], to: SocketAddr) {
        if !self.addresses.contains(&to) {
            if self.addresses.len() == MAX_ADDRESSES {
                return;
            }
            self.addresses.push(to);
            self.shared.routes.lock().addresses.insert(to, self.name.clone());
        }
        let _ = self.shared.socket.send_to(bytes, to).await;
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        let mut routes = self.shared.routes.lock();
        routes.peers.remove(&self.name);
        routes.addresses.retain(|_, name| *name != self.name);
    }
}

/// Returns the connection that a STUN request names.
fn local_ice_username(datagram: &[u8]) -> Option<String> {
    let mut message = is_stun_message(datagram).then(Message::new)?;
    message.unmarshal_binary(datagram).ok()?;
    let both = String::from_utf8(message.get(ATTR_USERNAME).ok()?).ok()?;
    Some(both.split_once(':')?.0.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[tokio::test]
    async fn viewers_are_sent_to_the_address_that_they_reached_unless_one_is_advertised() {
        let bind = || std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let reached =
            ["::ffff:192.0.2.7", "192.0.2.7", "2001:db8::1"].map(|ip| ip.parse().unwrap());
        let candidates = Port::new(bind(), Vec::new()).unwrap().candidates(&reached);
        let hosts: Vec<_> = candidates.iter().map(|address| address.ip().to_string()).collect();
        assert_eq!(hosts, ["127.0.0.1", "192.0.2.7"]);

        let advertised = vec!["203.0.113.5:3478".parse().unwrap()];
        assert_eq!(Port::new(bind(), advertised.clone()).unwrap().candidates(&reached), advertised);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn a_stranger_s_datagram_names_at_most_what_it_holds(length in 0..80_u8, claimed: u8, rest: Vec<u8>) {
            let header = [&[0, 1, 0, length, 0x21, 0x12, 0xa4, 0x42][..], &[7; 12], &[0, 6, 0, claimed]];
            let name = local_ice_username(&[&header.concat()[..], b"ours:", &rest].concat());
            prop_assert!(name.is_none_or(|name| name == "ours"));
        }
    }
}
