//! Sleeping on several descriptors.

use std::{os::fd::AsRawFd, time::Instant};

use super::sync::{NAP, sleep_on};

/// The descriptors and the deadline of one sleep.
///
/// It does not borrow the descriptors. If another thread closes one, the sleep at worst ends early.
#[derive(Debug, Default)]
pub struct PollSet {
    fds: Vec<libc::pollfd>,
    until: Option<Instant>,
}

impl PollSet {
    /// An empty set that takes `capacity` descriptors without allocating.
    pub fn with_capacity(capacity: usize) -> Self {
        Self { fds: Vec::with_capacity(capacity), until: None }
    }

    /// Forgets the descriptors and the deadline.
    pub fn clear(&mut self) {
        self.fds.clear();
        self.until = None;
    }

    /// `None` stands for a source that has no descriptor, and limits the sleep to [`NAP`].
    pub fn add(&mut self, fd: Option<impl AsRawFd>) {
        match fd.map(|fd| fd.as_raw_fd()) {
            Some(fd) => self.fds.push(libc::pollfd { fd, events: libc::POLLIN, revents: 0 }),
            None => self.wake_by(Instant::now() + NAP),
        }
    }

    /// Ends the sleep at `when`, unless it is to end sooner.
    pub fn wake_by(&mut self, when: Instant) {
        self.until = Some(self.until.map_or(when, |until| until.min(when)));
    }

    /// Sleeps until a descriptor is readable, a signal arrives or the deadline passes.
    pub fn sleep(&mut self) {
        let timeout = self.until.map(|until| until.saturating_duration_since(Instant::now()));
        if timeout.is_none_or(|timeout| !timeout.is_zero()) {
            sleep_on(&mut self.fds, timeout);
        }
    }
}

/// Sleeps for [`NAP`], as a thread does between polls when nothing can wake it.
pub fn nap() {
    sleep_on(&mut [], Some(NAP));
}
