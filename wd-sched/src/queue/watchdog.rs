//! Noticing that a device has hung, or has lost a job.

use std::time::{Duration, Instant};

use wd_core::Operation;

use super::{State, WorkQueue, broken, catch_panic};

/// A long job adds to the hang timeout as if the device did only this many bytes a second.
const SLOWEST_RATE: f64 = 20e6;

/// What a queue knows about how long its jobs have waited.
#[derive(Default)]
pub(super) struct Watchdog {
    /// Since when it has had jobs and finished none.
    stalled_since: Option<Instant>,
    /// The oldest job that later ones have overtaken, and when that was first seen.
    overtaken: Option<(u64, Instant)>,
    searched_at: Option<Instant>,
    reaps: u32,
}

impl Watchdog {
    /// Notes a reap that found something. Returns whether it is time to look for a lost job, which
    /// is too costly to do after each.
    #[inline]
    pub(super) fn note_progress(&mut self) -> bool {
        self.stalled_since = None;
        self.reaps = self.reaps.wrapping_add(1);
        self.reaps.is_multiple_of(64)
    }
}

impl<O: Operation> WorkQueue<O> {
    /// Call after a reap that found nothing.
    #[inline(never)]
    pub(super) fn check_for_hang(&self, state: &mut State<O>) {
        if !self.is_on_device() || state.outstanding.len() == 0 {
            return;
        }
        let since = *state.watchdog.stalled_since.get_or_insert_with(Instant::now);
        if self.is_overdue(state, since, None) {
            self.fail_queue(state, broken("the device stopped answering"), true);
        } else {
            self.check_for_lost_job(state);
        }
    }

    /// A queue that keeps finishing jobs may still have lost one, which later ones then overtake.
    #[inline(never)]
    pub(super) fn check_for_lost_job(&self, state: &mut State<O>) {
        let (watchdog, now) = (&mut state.watchdog, Instant::now());
        let period = self.device.health.hang_timeout / 8;
        if !self.is_on_device() || watchdog.searched_at.is_some_and(|at| now - at < period) {
            return;
        }
        watchdog.searched_at = Some(now);
        let oldest = state.outstanding.oldest_overtaken();
        match watchdog.overtaken.filter(|&(tag, _)| Some(tag) == oldest) {
            None => watchdog.overtaken = oldest.map(|tag| (tag, now)),
            Some((tag, since)) if self.is_overdue(state, since, Some(tag)) => {
                self.fail_queue(state, broken("the device lost a request"), false);
            }
            Some(_) => {}
        }
    }

    /// Whether the job with `tag`, or the whole queue, has waited too long.
    fn is_overdue(&self, state: &State<O>, since: Instant, tag: Option<u64>) -> bool {
        let timeout = self.device.health.hang_timeout;
        if since.elapsed() < timeout {
            return false;
        }
        let queue = state.driver.as_ref().ok();
        let resumed = queue.and_then(|queue| catch_panic(|| Ok(queue.resumed_at(tag))).ok()?);
        let since = resumed.map_or(since, |resumed| resumed.max(since));
        let Some(beyond) = since.elapsed().checked_sub(timeout) else { return false };
        let bytes = state.outstanding.longest_wait_in_bytes();
        bytes.is_some_and(|bytes| beyond >= Duration::from_secs_f64(bytes as f64 / SLOWEST_RATE))
    }
}
