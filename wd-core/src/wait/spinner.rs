//! Spinning for a while before a sleep.

use std::{
    hint, thread,
    time::{Duration, Instant},
};

/// Measures how long a loop has found nothing to do.
#[derive(Clone, Copy, Debug)]
pub struct Spinner {
    idle_since: Option<Instant>,
    idle_for: Duration,
    yields_after: Duration,
}

impl Spinner {
    /// One that keeps its core while it spins.
    pub const fn new() -> Self {
        Self::yielding_after(Duration::MAX)
    }

    /// One that lets other threads have its core between polls, once it has been idle for `time`.
    pub const fn yielding_after(time: Duration) -> Self {
        Self { idle_since: None, idle_for: Duration::ZERO, yields_after: time }
    }

    /// Call when the loop has found work.
    #[inline]
    pub fn reset(&mut self) {
        self.idle_since = None;
    }

    /// Pauses briefly and returns true, or returns false if the loop has been idle for `limit` and
    /// should sleep.
    pub fn spin(&mut self, limit: Duration) -> bool {
        let goes_on = self.note_idle(Instant::now()) < limit;
        if goes_on {
            self.pause();
        }
        goes_on
    }

    /// The first half of [`spin`](Self::spin), for a loop that holds a lock. Returns how long it
    /// has been idle.
    pub fn note_idle(&mut self, now: Instant) -> Duration {
        self.idle_for = now - *self.idle_since.get_or_insert(now);
        self.idle_for
    }

    /// The second half of [`spin`](Self::spin).
    pub fn pause(&self) {
        if self.idle_for < self.yields_after { hint::spin_loop() } else { thread::yield_now() }
    }
}

impl Default for Spinner {
    fn default() -> Self {
        Self::new()
    }
}
