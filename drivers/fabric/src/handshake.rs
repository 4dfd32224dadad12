//! Sets up a link over a connected endpoint.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    poll::PollTimeout,
    sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags},
};
use wd_core::{
    Error, ErrorKind, Result,
    link::{Link, Uri},
};

use crate::{
    connection::Connection,
    link::{FabricLink, cannot_wait},
    ofi::{Change, Endpoint, Info, Network},
    sockets,
};

impl FabricLink<Connection> {
    /// Starts the handshake, from either side.
    pub(crate) fn open(network: &Arc<Network>, info: &Info, peer: String) -> Result<Self> {
        let waiter = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).map_err(cannot_wait)?;
        let endpoint = Endpoint::connect(network, info, &format!("connect to {peer}"))?;
        for queue in endpoint.descriptors()? {
            waiter.add(queue, EpollEvent::new(EpollFlags::EPOLLIN, 0)).map_err(cannot_wait)?;
        }
        // Find the socket now, because the provider's first poll may already see the peer gone and
        // drop the socket.
        let mut has_socket = false;
        if let Some(socket) = endpoint.descriptors()?.into_iter().flat_map(sockets::behind).next() {
            socket.close_on_exec();
            socket.wake_for_any_byte();
            // tcp 1.17 can stage a short response inside `fi_trywait`, and not ask to be woken when
            // the socket has room for it.
            let writable = EpollEvent::new(EpollFlags::EPOLLOUT | EpollFlags::EPOLLET, 0);
            waiter.add(socket.descriptor, writable).map_err(cannot_wait)?;
            sockets::take_over_signal(endpoint.descriptors()?[0], &waiter);
            has_socket = true;
        }
        Ok(Self::new(Connection::new(endpoint, has_socket), peer, waiter))
    }

    pub(crate) fn connect(info: &Info, uri: &Uri, timeout: Duration) -> Result<Self> {
        let start = Instant::now();
        let mut link = Self::open(&Network::open(info)?, info, uri.to_string())?;
        while !link.is_connected()? {
            let Some(left) = timeout.checked_sub(start.elapsed()) else {
                return Err(Error::with_message(
                    ErrorKind::TimedOut,
                    format!("{uri} did not answer"),
                ));
            };
            if link.arm().is_some() {
                let left = PollTimeout::try_from(left.max(Duration::from_millis(1)))
                    .unwrap_or(PollTimeout::MAX);
                // An interrupted wait only makes the loop check again early.
                let _ = link.waiter.wait(&mut [EpollEvent::empty()], left);
            }
        }
        Ok(link)
    }

    /// Advances the handshake, and returns whether it has just succeeded.
    pub(crate) fn is_connected(&mut self) -> Result<bool> {
        let endpoint = &mut self.carrier.as_mut().map_err(|error| error.clone())?.endpoint;
        let why = match endpoint.next_change() {
            None | Some(Change::Request { .. }) => return Ok(false),
            Some(Change::Failed(why)) => why,
            Some(Change::Refused) => {
                let action = format!("cannot connect to {}", self.peer);
                let cause = Errno::ECONNREFUSED.into();
                return Err(Error::from_io(ErrorKind::Unavailable, action, cause));
            }
            Some(Change::Closed) => "it hung up".into(),
            Some(Change::Connected) => return Ok(true),
        };
        let message = format!("cannot connect to {}: {why}", self.peer);
        Err(Error::with_message(ErrorKind::Unavailable, message))
    }

    pub(crate) fn has_socket(&self) -> bool {
        self.carrier.as_ref().is_ok_and(|connection| connection.has_socket)
    }
}
