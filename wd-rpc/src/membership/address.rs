//! The name of a member that listens on all interfaces.

use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};

use wd_core::link::Uri;

fn wildcard(uri: &str) -> Option<(&str, SocketAddr)> {
    let (scheme, address) = uri.split_once("://").filter(|&(scheme, _)| scheme != "shm")?;
    Some((scheme, address.parse().ok().filter(|it: &SocketAddr| it.ip().is_unspecified())?))
}

pub(super) fn is_wildcard(uri: &str) -> bool {
    wildcard(uri).is_some()
}

/// If `own` is a wildcard: the same with the address of the interface that leads to `peer`.
pub(super) fn facing(own: &str, peer: &Uri) -> Option<String> {
    let (scheme, own) = wildcard(own)?;
    let peer = peer.address().to_socket_addrs().ok()?.find(|it| it.is_ipv4() == own.is_ipv4())?;
    // Connecting a datagram socket sends nothing, and only looks up the route.
    let socket = UdpSocket::bind((own.ip(), 0)).ok()?;
    let local = socket.connect(peer).and_then(|()| socket.local_addr()).ok()?;
    Some(format!("{scheme}://{}", SocketAddr::new(local.ip(), own.port())))
}
