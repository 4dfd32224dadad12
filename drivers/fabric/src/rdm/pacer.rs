//! Decides when a sleeping link polls again, and when it nudges its peer.
//!
//! Many RDM providers work only while they are polled, at both ends, and some have no descriptor to
//! sleep on. One that has may still not signal a retransmission that is due, or a read that waits to
//! be served. So a timer wakes the link, often while there is traffic and seldom without. An end
//! that waits for its peer says so on the side socket, since a read shows nothing to its target.

use std::{
    os::fd::{AsFd, BorrowedFd},
    time::{Duration, Instant},
};

use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use wd_core::Result;

use crate::link::cannot_wait;

const NUDGE_INTERVAL: Duration = Duration::from_millis(2);
const SHORTEST_WITHOUT_DESCRIPTOR: Duration = Duration::from_micros(50);
const SHORTEST_WITH_DESCRIPTOR: Duration = Duration::from_millis(1);
const LONGEST_WHILE_WAITING: Duration = Duration::from_millis(1);
const LONGEST: Duration = Duration::from_secs(1);

pub(super) struct Pacer {
    timer: TimerFd,
    shortest: Duration,
    last_traffic: Instant,
    next_nudge: Instant,
}

impl Pacer {
    pub(super) fn new(has_descriptor: bool) -> Result<Self> {
        let timer =
            TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC).map_err(cannot_wait)?;
        let shortest =
            if has_descriptor { SHORTEST_WITH_DESCRIPTOR } else { SHORTEST_WITHOUT_DESCRIPTOR };
        let now = Instant::now();
        Ok(Self { timer, shortest, last_traffic: now, next_nudge: now })
    }

    pub(super) fn note_traffic(&mut self, now: Instant) {
        self.last_traffic = now;
    }

    pub(super) fn take_nudge(&mut self, now: Instant) -> bool {
        let is_due = now >= self.next_nudge;
        if is_due {
            self.next_nudge = now + NUDGE_INTERVAL;
        }
        is_due
    }

    /// Sets the timer, and returns whether that worked.
    pub(super) fn arm(&mut self, is_waiting: bool) -> bool {
        let quiet = self.last_traffic.elapsed();
        let pause = if is_waiting {
            (quiet / 256).min(LONGEST_WHILE_WAITING)
        } else {
            (quiet.saturating_sub(2 * NUDGE_INTERVAL) / 2).min(LONGEST)
        };
        let expiration = Expiration::OneShot(pause.max(self.shortest).into());
        self.timer.set(expiration, TimerSetTimeFlags::empty()).is_ok()
    }
}

impl AsFd for Pacer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.timer.as_fd()
    }
}
