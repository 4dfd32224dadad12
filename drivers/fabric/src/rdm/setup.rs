//! Makes a link of a side socket, at either end.

use std::{
    io::{self, Write},
    net::{SocketAddr, TcpStream},
    sync::Arc,
    time::{Duration, Instant},
};

use nix::sys::epoll::{Epoll, EpollCreateFlags};
use wd_core::{Error, ErrorKind, Result, link::Uri};

use super::{
    hello::{Hello, HelloReader},
    mailbox::MAX_BATCH_LEN,
    session::Session,
    side::Side,
};
use crate::{
    Fabric,
    link::{FabricLink, cannot_wait},
    ofi::{Endpoint, EndpointType, Info, Network, Refusal, Role, socket_address_in},
};

/// The provider as it serves one local address.
pub(super) struct Provider {
    pub address: SocketAddr,
    network: Arc<Network>,
    info: Info,
}

/// An address without its port, and with IPv4 as such even on an IPv6 socket.
pub(super) fn host_of(mut address: SocketAddr) -> SocketAddr {
    address.set_ip(address.ip().to_canonical());
    address.set_port(0);
    address
}

impl Provider {
    /// `address` is the local host of a side socket.
    pub(super) fn open(fabric: &Fabric, uri: &Uri, address: SocketAddr) -> Result<Self> {
        let info = fabric.find(uri, EndpointType::Rdm, address, Role::Listen)?;
        if info.uses_ip() && info.source().map(|source| source.ip()) != Some(address.ip()) {
            let message = format!("the fabric domain of {uri} is not at {}", address.ip());
            return Err(Error::with_message(ErrorKind::Unavailable, message));
        }
        Ok(Self { address, network: Network::open(&info)?, info })
    }

    /// A new endpoint, and what its peer must be told.
    pub(super) fn endpoint(&self) -> Result<(Endpoint, Hello)> {
        let endpoint = Endpoint::open_rdm(&self.network, &self.info)?;
        if endpoint.attrs.max_read_len < MAX_BATCH_LEN {
            let cause = "the provider cannot carry messages of 16 KiB";
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        let token = getrandom::u64().map_err(|error| {
            Error::with_message(ErrorKind::Io, format!("cannot draw a key: {error}"))
        })?;
        let hello = Hello { token, provider: self.info.layers(), name: endpoint.name()? };
        Ok((endpoint, hello))
    }

    /// Checks the hello that came from `from`. The peer has proved nothing yet, and must not be able
    /// to make us send to a third host.
    pub(super) fn check(&self, hello: &Hello, from: SocketAddr) -> Result<(), Refusal> {
        let named = || socket_address_in(&hello.name).map(|address| address.ip());
        if hello.provider != self.info.layers() {
            Err(Refusal::OtherProvider)
        } else if self.info.uses_ip() && named() != Some(host_of(from).ip()) {
            Err(Refusal::OtherAddress)
        } else {
            Ok(())
        }
    }
}

/// The link, once the hellos have been exchanged or are about to be.
pub(super) fn link(
    mut endpoint: Endpoint,
    socket: TcpStream,
    (ours, theirs): (&Hello, &Hello),
    peer: String,
) -> Result<FabricLink<Session>> {
    if theirs.name.len() != ours.name.len() {
        return Err(Error::new(ErrorKind::Unavailable, Refusal::OtherProvider.cause()));
    }
    endpoint.set_peer(&theirs.name)?;
    let waiter = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).map_err(cannot_wait)?;
    let session = Session::new(endpoint, Side::new(socket)?, (ours.token, theirs.token), &waiter)?;
    Ok(FabricLink::new(session, peer, waiter))
}

pub(crate) fn connect(
    fabric: &Fabric,
    uri: &Uri,
    address: SocketAddr,
    timeout: Duration,
) -> Result<FabricLink<Session>> {
    let start = Instant::now();
    let left = || {
        let left = timeout.checked_sub(start.elapsed()).filter(|left| !left.is_zero());
        left.ok_or(io::Error::from(io::ErrorKind::TimedOut))
    };
    let fail = |error: io::Error| match error.kind() {
        io::ErrorKind::TimedOut => {
            Error::with_message(ErrorKind::TimedOut, format!("{uri} did not answer"))
        }
        _ => Error::from_io(ErrorKind::Unavailable, format!("cannot connect to {uri}"), error),
    };
    let refuse = |refusal: Refusal| {
        let message = format!("cannot connect to {uri}: {}", refusal.cause());
        Error::with_message(ErrorKind::Unavailable, message)
    };
    let socket =
        left().and_then(|left| TcpStream::connect_timeout(&address, left)).map_err(fail)?;
    let (here, there) = (socket.local_addr().map_err(fail)?, socket.peer_addr().map_err(fail)?);
    let provider = Provider::open(fabric, uri, host_of(here))?;
    let (endpoint, ours) = provider.endpoint()?;
    // If this fails, the listener has hung up, and the read tells why.
    let _ = (&socket).write_all(&ours.to_bytes());
    let mut reader = HelloReader::default();
    let theirs = loop {
        // Short waits, so that a listener that drips its answer cannot outlast the timeout by much.
        let wait = left().map_err(fail)?.min(Duration::from_millis(10));
        socket.set_read_timeout(Some(wait)).map_err(fail)?;
        match reader.read(&socket) {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                ) => {}
            read => break read.map_err(fail)?.map_err(refuse)?,
        }
    };
    provider.check(&theirs, there).map_err(refuse)?;
    link(endpoint, socket, (&ours, &theirs), uri.to_string())
}
