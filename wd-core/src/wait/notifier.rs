//! Waking a thread that sleeps on a descriptor.

use std::{
    fmt,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
    sync::{Arc, OnceLock, atomic::Ordering},
    task::Wake,
};

use nix::sys::{
    eventfd::EfdFlags,
    resource::{Resource, getrlimit},
};

use super::sync::{AtomicBool, EventFd, fence};
use crate::{Error, ErrorKind, Result};

/// This many descriptors below the process's limit are left to the program, since a waiter can fall
/// back to polling.
const RESERVED_FDS: libc::rlim_t = 8;

/// An eventfd that is written only while a waiter has armed it.
///
/// The default one makes its descriptor when it is first armed.
#[derive(Default)]
pub struct Notifier {
    is_armed: AtomicBool,
    event: OnceLock<EventFd>,
}

fn new_event() -> Result<EventFd> {
    EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)
        .map_err(|errno| Error::from_io(ErrorKind::Io, "cannot make an eventfd", errno.into()))
}

impl Notifier {
    /// One that has its descriptor already, so that [`arm`](Self::arm) always gives it.
    pub fn open() -> Result<Self> {
        Ok(Self { is_armed: AtomicBool::new(false), event: new_event()?.into() })
    }

    /// Gives a descriptor that the next [`notify`](Self::notify) makes readable. Check the
    /// condition once more before sleeping. `None` means that the process is short of descriptors.
    pub fn arm(&self) -> Option<BorrowedFd<'_>> {
        if self.event.get().is_none() {
            let event = new_event().ok()?;
            let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE).ok()?;
            if event.as_fd().as_raw_fd() as libc::rlim_t + RESERVED_FDS >= limit {
                return None;
            }
            self.event.get_or_init(|| event);
        }
        let event = self.event.get()?;
        // Fails only if there was nothing to clear.
        let _ = event.read();
        self.is_armed.store(true, Ordering::Release);
        // Pairs with the fence in `notify`: the waiter sees the condition, or the notifier sees this.
        fence(Ordering::SeqCst);
        Some(event.as_fd())
    }

    /// Saves the next [`notify`](Self::notify) its system call.
    pub fn disarm(&self) {
        self.is_armed.store(false, Ordering::Relaxed);
    }

    /// Wakes the waiter, if there is one. Call it after making the condition true.
    #[inline]
    pub fn notify(&self) {
        fence(Ordering::SeqCst);
        if self.is_armed.load(Ordering::Relaxed)
            && self.is_armed.swap(false, Ordering::Acquire)
            && let Some(event) = self.event.get()
        {
            // Fails only if the counter is full, and then the descriptor is readable anyway.
            let _ = event.write(1);
        }
    }
}

/// A flag with a descriptor to sleep on until it is set. As a [`Waker`](std::task::Waker), it sets itself.
pub struct Signal {
    is_set: AtomicBool,
    notifier: Notifier,
}

impl Signal {
    /// One that is not set.
    pub fn open() -> Result<Self> {
        Ok(Self { is_set: AtomicBool::new(false), notifier: Notifier::open()? })
    }

    /// Sets the flag, and wakes the waiter.
    pub fn set(&self) {
        self.is_set.swap(true, Ordering::AcqRel);
        self.notifier.notify();
    }

    /// Clears the flag, and returns whether it was set.
    pub fn take(&self) -> bool {
        self.is_set.swap(false, Ordering::AcqRel)
    }

    /// Gives a descriptor that is readable once the flag is set, or at once if it is set now.
    pub fn arm(&self) -> Option<BorrowedFd<'_>> {
        let descriptor = self.notifier.arm();
        if self.is_set.load(Ordering::Acquire) {
            self.notifier.notify();
        }
        descriptor
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.set();
    }
}

impl fmt::Debug for Notifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notifier").finish_non_exhaustive()
    }
}

impl fmt::Debug for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Signal").finish_non_exhaustive()
    }
}
