//! A link over one connected endpoint.
#![allow(unsafe_code)]

use std::{
    mem,
    os::fd::{AsFd, BorrowedFd},
    ptr,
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
    link::{Access, Event, Fetch, Link, MAX_MESSAGE, Memory, Owner, Place, Uri},
};

use crate::{
    connection::Connection,
    ofi::{Change, Endpoint, Info, Network},
    sockets,
};

pub(crate) struct FabricLink {
    /// The open connection, or the error that broke the link.
    connection: Result<Connection>,
    peer: String,
    waiter: Epoll,
    has_released_memory: bool,
}

pub(crate) fn cannot_wait(errno: Errno) -> Error {
    Error::from_io(ErrorKind::Io, "cannot wait for the fabric", errno.into())
}

impl FabricLink {
    /// Starts the handshake, from either side.
    pub(crate) fn open(network: &Arc<Network>, info: &Info, peer: String) -> Result<Self> {
        let waiter = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).map_err(cannot_wait)?;
        let endpoint = Endpoint::open(network, info, &format!("connect to {peer}"))?;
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
            let [completions, _] = endpoint.descriptors()?;
            sockets::take_over_signal(completions, &waiter);
            has_socket = true;
        }
        Ok(Self {
            connection: Ok(Connection::new(endpoint, has_socket)),
            peer,
            waiter,
            has_released_memory: false,
        })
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
        let endpoint = &mut self.connection.as_mut().map_err(|error| error.clone())?.endpoint;
        let why = match endpoint.events.next() {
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
        self.connection.as_ref().is_ok_and(|connection| connection.has_socket)
    }

    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.waiter.0.as_fd()
    }

    /// Runs `work`, whose failure breaks the link.
    #[inline]
    fn with<T>(&mut self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let connection = self.connection.as_mut().map_err(|error| error.clone())?;
        work(connection).map_err(|error| self.close(&error))
    }

    #[cold]
    fn close(&mut self, cause: &Error) -> Error {
        let error = Error::with_message(
            cause.kind(),
            format!("the link to {} broke: {}", self.peer, cause.cause()),
        );
        if let Ok(connection) = mem::replace(&mut self.connection, Err(error.clone())) {
            self.has_released_memory = connection.close();
        }
        error
    }
}

// SAFETY: only `Fetches` hands the provider a caller's memory, and it reports a fetch after the last
// of its reads. `quiesce` says `true` only once the endpoint and its domain are closed.
unsafe impl Link for FabricLink {
    fn peer(&self) -> String {
        self.peer.clone()
    }

    fn send(&mut self, message: &[u8]) -> Result<bool> {
        self.with(|connection| match message.len() {
            1..=MAX_MESSAGE => Ok(connection.send(message)),
            _ => Err(Error::new(ErrorKind::Limit, "a message must have from 1 byte to 16 KiB")),
        })
    }

    fn flush(&mut self) -> Result<()> {
        self.with(|connection| {
            connection.flush();
            Ok(())
        })
    }

    fn poll(&mut self, receive: &mut dyn FnMut(Event<'_>)) -> Result<bool> {
        self.with(|connection| connection.poll(receive))
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        let connection = self.connection.as_mut().ok()?;
        // Consume the socket's pending edge-triggered event, which would keep the descriptor
        // readable.
        let _ = self.waiter.wait(&mut [EpollEvent::empty(); 4], PollTimeout::ZERO);
        connection.may_sleep().then(|| self.descriptor())
    }

    fn register(&mut self, memory: &Arc<Memory>, access: Access) -> Result<Option<Place>> {
        if access != Access::Offered {
            // Destinations are registered read by read.
            return self.with(|_| Ok(None));
        }
        // Cards refuse an empty region, and a mapping always has one byte.
        let (start, len) = (memory.bytes().as_ptr().cast::<u8>(), memory.bytes().len().max(1));
        // SAFETY: these are the bytes of that mapping.
        unsafe { self.offer(ptr::slice_from_raw_parts(start, len), memory.clone()) }
    }

    unsafe fn offer(&mut self, bytes: *const [u8], owner: Owner) -> Result<Option<Place>> {
        // SAFETY: the caller's promise.
        self.with(|connection| Ok(unsafe { connection.offer(bytes, owner) }))
    }

    fn deregister(&mut self, place: Place) -> Result<()> {
        self.with(|connection| connection.deregister(place))
    }

    unsafe fn fetch(&mut self, fetch: Fetch) -> Result<bool> {
        self.with(|connection| {
            if !(1..=64 << 20).contains(&fetch.to.len()) {
                return Err(Error::new(
                    ErrorKind::Limit,
                    "a fetch must have from 1 byte to 64 MiB",
                ));
            }
            // Providers add the address and the length without checking for overflow.
            if fetch.from.address > i64::MAX as u64 {
                return Err(Error::new(ErrorKind::Corrupt, "the peer named an impossible address"));
            }
            // SAFETY: the caller's promise.
            Ok(unsafe { connection.fetch(fetch) })
        })
    }

    fn quiesce(&mut self) -> bool {
        if let Ok(connection) = &mut self.connection {
            connection.drain_sends();
            self.close(&Error::new(ErrorKind::Unavailable, "this side closed it"));
        }
        self.has_released_memory
    }
}

impl Drop for FabricLink {
    fn drop(&mut self) {
        self.quiesce();
    }
}
