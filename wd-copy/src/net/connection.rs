//! A link whose peer has been checked.

use std::{
    fmt, mem,
    ops::{Deref, DerefMut},
    os::fd::{BorrowedFd, RawFd},
    time::Instant,
};

use nix::sys::eventfd::{EfdFlags, EventFd};
use wd_core::{
    Error, ErrorKind, Result,
    link::{Event, Link},
};

/// A [`Link`] whose peer has proved the key. Make a [`Peer`](crate::Peer) of it with
/// [`Network::peer`](crate::Network::peer), or speak a protocol of your own on it.
pub struct Connection {
    pub(super) link: Box<dyn Link>,
    pub(super) purpose: Vec<u8>,
    /// Messages that came right behind the handshake's last.
    pub(super) early: Vec<Vec<u8>>,
}

impl Connection {
    /// What the caller said that it is for. It is empty for [`Network::connect`](crate::Network::connect).
    pub fn purpose(&self) -> &[u8] {
        &self.purpose
    }

    /// As [`Link::poll`], which would miss the messages that arrived during the handshake.
    #[inline]
    pub fn poll(&mut self, receive: &mut dyn FnMut(Event<'_>)) -> Result<bool> {
        if self.early.is_empty() {
            return self.link.poll(receive);
        }
        mem::take(&mut self.early).iter().for_each(|message| receive(Event::Message(message)));
        Ok(true)
    }

    /// As [`Link::arm`].
    pub fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        if self.early.is_empty() { self.link.arm() } else { None }
    }
}

impl Deref for Connection {
    type Target = dyn Link;

    fn deref(&self) -> &Self::Target {
        &*self.link
    }
}

impl DerefMut for Connection {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut *self.link
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connection").field(&self.peer()).finish()
    }
}

/// A descriptor with which one thread ends another's [`sleep`].
pub(crate) fn new_event() -> Result<EventFd> {
    EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)
        .map_err(|error| Error::from_io(ErrorKind::Io, "cannot make an eventfd", error.into()))
}

/// Sleeps until one of the armed descriptors is readable, or at the latest `until`. They are raw
/// because another thread may close one meanwhile, which does no harm beyond a needless wake-up.
#[allow(unsafe_code)]
pub(crate) fn sleep(armed: impl IntoIterator<Item = Option<RawFd>>, until: Option<Instant>) {
    let watch =
        |fd: Option<RawFd>| Some(libc::pollfd { fd: fd?, events: libc::POLLIN, revents: 0 });
    let Some(mut fds) = armed.into_iter().map(watch).collect::<Option<Vec<_>>>() else {
        return std::thread::yield_now();
    };
    let left = until.map(|until| until.saturating_duration_since(Instant::now()));
    let timeout =
        left.map_or(-1, |left| left.as_micros().div_ceil(1000).try_into().unwrap_or(i32::MAX));
    // SAFETY: the array has that many entries. An interrupted sleep is only a short one.
    unsafe { libc::poll(fds.as_mut_ptr(), fds.len() as libc::nfds_t, timeout) };
}
