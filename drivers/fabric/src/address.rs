//! Reads the provider, host and port of a URI.

use std::{
    io,
    net::{SocketAddr, ToSocketAddrs},
    sync::mpsc,
    thread,
    time::Duration,
};

use wd_core::{Error, ErrorKind, Result, link::Uri};

/// Ends a scheme that asks for RDM endpoints of a provider that has connected ones too.
const RDM_SUFFIX: &str = "+rdm";

/// The provider with its layers, such as `udp;ofi_rxd`.
pub(crate) fn layers(scheme: &str) -> &str {
    let scheme = scheme.strip_prefix("ofi+").unwrap_or(scheme);
    scheme.strip_suffix(RDM_SUFFIX).unwrap_or(scheme)
}

/// The name of the core provider. CaRT writes `ofi+tcp;ofi_rxm`, but a link over connected
/// endpoints needs no layer.
pub(crate) fn provider(scheme: &str) -> &str {
    let layers = layers(scheme);
    layers.split_once(';').map_or(layers, |(core, _)| core)
}

pub(crate) fn asks_for_rdm(scheme: &str) -> bool {
    scheme.ends_with(RDM_SUFFIX)
}

/// At least one address, with IPv4 first.
pub(crate) fn resolve(uri: &Uri, timeout: Duration) -> Result<Vec<SocketAddr>> {
    if let Ok(mut address) = uri.address().parse::<SocketAddr>() {
        address.set_ip(address.ip().to_canonical());
        return Ok(vec![address]);
    }
    let parts = uri.address().split_once(':').filter(|(host, _)| !host.is_empty());
    let Some((host, Ok(port))) = parts.map(|(host, port)| (host.to_owned(), port.parse::<u16>()))
    else {
        let message =
            format!("{uri} does not end in HOST:PORT or [IPV6]:PORT, with a port up to 65535");
        return Err(Error::with_message(ErrorKind::InvalidSetting, message));
    };
    let action = format!("cannot look up the host of {uri}");
    let fail = |error| Error::from_io(ErrorKind::Unavailable, &action, error);
    // The resolver has no timeout, so it runs on a thread that we can stop waiting for.
    let (answer, answered) = mpsc::channel();
    let look_up = move || drop(answer.send((host, port).to_socket_addrs()));
    thread::Builder::new().name("wd-resolve".into()).spawn(look_up).map_err(fail)?;
    let found = answered.recv_timeout(timeout);
    let found = found.map_err(|_| Error::with_message(ErrorKind::TimedOut, &action))?;
    let mut addresses: Vec<_> = found.map_err(fail)?.collect();
    addresses.sort_by_key(SocketAddr::is_ipv6);
    addresses.dedup();
    if addresses.is_empty() { Err(fail(io::ErrorKind::NotFound.into())) } else { Ok(addresses) }
}
