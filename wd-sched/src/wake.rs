//! Sleeping on descriptors, and waking a sleeper only if there is one.

use std::{
    os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd},
    sync::{OnceLock, atomic::Ordering},
    time::Instant,
};

use nix::sys::{
    eventfd::EfdFlags,
    resource::{Resource, getrlimit},
};

use crate::primitives::{AtomicBool, EventFd, fence, sleep_on};
pub(crate) use crate::primitives::{LONGEST_SLEEP, NAP, SPIN};

/// A bell only saves naps, so it leaves the process's last descriptors to the program.
const SPARED_DESCRIPTORS: libc::rlim_t = 8;

/// A descriptor that costs a system call to ring only while someone listens.
#[derive(Default)]
pub(crate) struct Bell {
    armed: AtomicBool,
    event: OnceLock<EventFd>,
}

impl Bell {
    /// Starts listening. Check the condition once more after this, before sleeping. `None` means
    /// that the process is short of descriptors.
    pub(crate) fn arm(&self) -> Option<BorrowedFd<'_>> {
        if self.event.get().is_none() {
            let event = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK).ok()?;
            let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE).ok()?;
            if event.as_fd().as_raw_fd() as libc::rlim_t + SPARED_DESCRIPTORS >= limit {
                return None;
            }
            self.event.get_or_init(|| event);
        }
        let event = self.event.get()?;
        // Fails only if there was nothing to clear.
        let _ = event.read();
        self.armed.store(true, Ordering::Release);
        fence(Ordering::SeqCst);
        Some(event.as_fd())
    }

    pub(crate) fn disarm(&self) {
        self.armed.store(false, Ordering::Relaxed);
    }

    /// Call after making the condition true.
    #[inline]
    pub(crate) fn ring(&self) {
        fence(Ordering::SeqCst);
        if self.armed.load(Ordering::Relaxed)
            && self.armed.swap(false, Ordering::Acquire)
            && let Some(event) = self.event.get()
        {
            // Fails only if the counter is full, and then the descriptor is readable anyway.
            let _ = event.write(1);
        }
    }
}

/// The descriptors of one sleep. They are raw because another thread may close a broken queue
/// meanwhile, which at worst ends the sleep early.
pub(crate) struct Watchlist {
    fds: Vec<libc::pollfd>,
    until: Option<Instant>,
}

impl Watchlist {
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        Self { fds: Vec::with_capacity(capacity), until: None }
    }

    pub(crate) fn clear(&mut self) {
        self.fds.clear();
        self.until = None;
    }

    /// `None` stands for a source that cannot wake us.
    pub(crate) fn add(&mut self, fd: Option<RawFd>) {
        match fd {
            Some(fd) => self.fds.push(libc::pollfd { fd, events: libc::POLLIN, revents: 0 }),
            None => self.wake_by(Instant::now() + NAP),
        }
    }

    pub(crate) fn wake_by(&mut self, when: Instant) {
        self.until = Some(self.until.map_or(when, |until| until.min(when)));
    }

    /// Sleeps until a descriptor is readable, a signal arrives or it is time to wake.
    pub(crate) fn sleep(&mut self) {
        let timeout = self.until.map(|until| until.saturating_duration_since(Instant::now()));
        if timeout.is_some_and(|timeout| timeout.is_zero()) {
            return;
        }
        sleep_on(&mut self.fds, timeout);
    }
}
