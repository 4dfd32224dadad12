//! Sleeping on the descriptors of links.

use std::{os::fd::RawFd, time::Instant};

use nix::sys::eventfd::{EfdFlags, EventFd};
use wd_core::{Error, ErrorKind, Result};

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
