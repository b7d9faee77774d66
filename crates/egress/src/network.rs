//! Defines the interface between the proxy and the host's network, which tests replace.

use std::{
    io,
    net::{IpAddr, ToSocketAddrs},
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use glovebox_policy::network::{PermittedAddr, PermittedName};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};

/// How long a listing of interfaces is reused. Listing them is slow on a host with many containers.
const INTERFACES_MAX_AGE: Duration = Duration::from_secs(1);

/// A connection to a destination.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// Finds addresses.
pub trait Resolver: Send + Sync {
    /// Returns the addresses of a name, most preferred first. May block: it runs on a thread of its
    /// own.
    fn resolve(&self, name: &PermittedName) -> io::Result<Vec<IpAddr>>;

    /// Returns the addresses of the host's own interfaces. Called for every connection, so it must
    /// be quick.
    fn host_addresses(&self) -> io::Result<Arc<[IpAddr]>>;
}

/// Opens connections.
#[async_trait]
pub trait Dialer: Send + Sync {
    /// Connects to an address that the policy has checked.
    async fn dial(&self, address: PermittedAddr) -> io::Result<Box<dyn Stream>>;
}

/// The operating system's resolver and TCP stack.
#[derive(Debug, Default)]
pub struct SystemNetwork {
    interfaces: Mutex<Option<(Instant, Arc<[IpAddr]>)>>,
}

impl Resolver for SystemNetwork {
    fn resolve(&self, name: &PermittedName) -> io::Result<Vec<IpAddr>> {
        Ok((name.name(), name.port()).to_socket_addrs()?.map(|address| address.ip()).collect())
    }

    fn host_addresses(&self) -> io::Result<Arc<[IpAddr]>> {
        let mut cached = self.interfaces.lock();
        if let Some((_, addresses)) =
            cached.as_ref().filter(|(listed, _)| listed.elapsed() < INTERFACES_MAX_AGE)
        {
            return Ok(Arc::clone(addresses));
        }
        let addresses: Arc<[IpAddr]> = nix::ifaddrs::getifaddrs()?
            .filter_map(|interface| {
                let address = interface.address?;
                let v4 = address.as_sockaddr_in().map(|v4| IpAddr::from(v4.ip()));
                v4.or_else(|| address.as_sockaddr_in6().map(|v6| v6.ip().into()))
            })
            .collect();
        *cached = Some((Instant::now(), Arc::clone(&addresses)));
        Ok(addresses)
    }
}

#[async_trait]
impl Dialer for SystemNetwork {
    async fn dial(&self, address: PermittedAddr) -> io::Result<Box<dyn Stream>> {
        let stream = TcpStream::connect(address.socket_addr()).await?;
        stream.set_nodelay(true)?;
        Ok(Box::new(stream))
    }
}
