//! The link contract, over either type of endpoint.
#![allow(unsafe_code)]

use std::{
    mem,
    os::fd::{AsFd, BorrowedFd},
    ptr,
    sync::Arc,
};

use nix::{
    errno::Errno,
    poll::PollTimeout,
    sys::epoll::{Epoll, EpollEvent},
};
use wd_core::{
    Error, ErrorKind, Result,
    link::{Access, Event, Fetch, Link, MAX_MESSAGE, Memory, Owner, Place},
};

/// Carries a link's messages and fetches while it is open. The methods are those of [`Link`], with
/// checked arguments.
pub(crate) trait Carrier: Send + Sized {
    fn send(&mut self, message: &[u8]) -> bool;

    fn flush(&mut self);

    fn poll(&mut self, receive: &mut dyn FnMut(Event<'_>)) -> Result<bool>;

    /// Whether the link's descriptor will tell of all further work.
    fn may_sleep(&mut self) -> bool;

    /// # Safety
    /// As for [`Link::offer`].
    unsafe fn offer(&mut self, bytes: *const [u8], owner: Owner) -> Option<Place>;

    fn deregister(&mut self, place: Place) -> Result<()>;

    /// # Safety
    /// As for [`Link::fetch`].
    unsafe fn fetch(&mut self, fetch: Fetch) -> bool;

    /// Returns whether the provider has released all of the caller's memory.
    fn close(self) -> bool;

    /// Like `close`, for a link that has not failed, and whose last messages should arrive.
    fn leave(self) -> bool {
        self.close()
    }
}

pub(crate) struct FabricLink<C: Carrier> {
    /// The open carrier, or the error that broke the link.
    pub carrier: Result<C>,
    pub peer: String,
    pub waiter: Epoll,
    has_released_memory: bool,
}

pub(crate) fn cannot_wait(errno: Errno) -> Error {
    Error::from_io(ErrorKind::Io, "cannot wait for the fabric", errno.into())
}

impl<C: Carrier> FabricLink<C> {
    /// `waiter` holds every descriptor that tells of the carrier's work.
    pub(crate) fn new(carrier: C, peer: String, waiter: Epoll) -> Self {
        Self { carrier: Ok(carrier), peer, waiter, has_released_memory: false }
    }

    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.waiter.0.as_fd()
    }

    /// Runs `work`, whose failure breaks the link.
    #[inline]
    fn with<T>(&mut self, work: impl FnOnce(&mut C) -> Result<T>) -> Result<T> {
        let carrier = self.carrier.as_mut().map_err(|error| error.clone())?;
        work(carrier).map_err(|error| self.close(&error, C::close))
    }

    #[cold]
    fn close(&mut self, cause: &Error, close: fn(C) -> bool) -> Error {
        let error = Error::with_message(
            cause.kind(),
            format!("the link to {} broke: {}", self.peer, cause.cause()),
        );
        if let Ok(carrier) = mem::replace(&mut self.carrier, Err(error.clone())) {
            self.has_released_memory = close(carrier);
        }
        error
    }
}

// SAFETY: only `Fetches` hands the provider a caller's memory, and it reports a fetch after the last
// of its reads. `quiesce` says `true` only once the endpoint and its domain are closed, or have
// neither a read nor a region left.
unsafe impl<C: Carrier> Link for FabricLink<C> {
    fn peer(&self) -> String {
        self.peer.clone()
    }

    fn send(&mut self, message: &[u8]) -> Result<bool> {
        self.with(|carrier| match message.len() {
            1..=MAX_MESSAGE => Ok(carrier.send(message)),
            _ => Err(Error::new(ErrorKind::Limit, "a message must have from 1 byte to 16 KiB")),
        })
    }

    fn flush(&mut self) -> Result<()> {
        self.with(|carrier| {
            carrier.flush();
            Ok(())
        })
    }

    fn poll(&mut self, receive: &mut dyn FnMut(Event<'_>)) -> Result<bool> {
        self.with(|carrier| carrier.poll(receive))
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        let carrier = self.carrier.as_mut().ok()?;
        // Consume the socket's pending edge-triggered event, which would keep the descriptor
        // readable.
        let _ = self.waiter.wait(&mut [EpollEvent::empty(); 4], PollTimeout::ZERO);
        carrier.may_sleep().then(|| self.descriptor())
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
        self.with(|carrier| Ok(unsafe { carrier.offer(bytes, owner) }))
    }

    fn deregister(&mut self, place: Place) -> Result<()> {
        self.with(|carrier| carrier.deregister(place))
    }

    unsafe fn fetch(&mut self, fetch: Fetch) -> Result<bool> {
        self.with(|carrier| {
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
            Ok(unsafe { carrier.fetch(fetch) })
        })
    }

    fn quiesce(&mut self) -> bool {
        if self.carrier.is_ok() {
            self.close(&Error::new(ErrorKind::Unavailable, "this side closed it"), C::leave);
        }
        self.has_released_memory
    }
}

impl<C: Carrier> Drop for FabricLink<C> {
    fn drop(&mut self) {
        self.quiesce();
    }
}
