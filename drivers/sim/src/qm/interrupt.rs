//! The descriptor that a driver sleeps on.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
    time::Duration,
};

use nix::sys::{
    eventfd::{EfdFlags, EventFd},
    timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags},
};

/// Readable from when it fires until it is cleared.
///
/// Results are ignored: these calls fail only on a bad descriptor or when there is nothing to clear.
pub(super) enum Interrupt {
    Event(EventFd),
    /// For a device with no thread to fire it when the time comes.
    Timer(TimerFd),
}

impl Interrupt {
    pub fn event() -> io::Result<Self> {
        Ok(Self::Event(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?))
    }

    pub fn timer() -> io::Result<Self> {
        let flags = TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK;
        Ok(Self::Timer(TimerFd::new(ClockId::CLOCK_MONOTONIC, flags)?))
    }

    /// Only a timer can wait; an event fires at once.
    pub fn fire_in(&self, nanos: u64) {
        match self {
            Self::Event(event) => drop(event.write(1)),
            Self::Timer(timer) => {
                // Zero would switch the timer off.
                let wait = Expiration::OneShot(Duration::from_nanos(nanos.max(1)).into());
                let _ = timer.set(wait, TimerSetTimeFlags::empty());
            }
        }
    }

    pub fn clear(&self) {
        let _ = match self {
            Self::Event(event) => event.read().map(drop),
            Self::Timer(timer) => timer.unset(),
        };
    }
}

impl AsFd for Interrupt {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Event(event) => event.as_fd(),
            Self::Timer(timer) => timer.as_fd(),
        }
    }
}
