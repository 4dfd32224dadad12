//! Holding a device's queue only while there is work for it, since other programs need them too.

use std::{
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use wd_core::{Error, Operation};

use super::{NOT_OPEN, OpenQueue, State, WorkQueue};

/// A context in use keeps its queue for this long before another of the same engine may take it.
const TIME_SLICE: Duration = Duration::from_millis(20);
/// A context that drains for another takes requests again if the other stops asking for this long.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

impl<O: Operation> WorkQueue<O> {
    /// Only such a context serves both modes.
    pub(crate) fn is_on_demand(&self) -> bool {
        self.context.mode().is_none()
    }

    /// Whether it holds a queue that it opened on demand, or is opening or closing one.
    pub(crate) fn has_on_demand_queue(&self) -> bool {
        let state = self.state.lock();
        self.is_on_demand() && (state.driver.is_ok() || state.is_in_transition)
    }

    /// Lets a context that found its device full try again with its next request.
    pub(crate) fn end_pause(&self) {
        // Held throughout, since another thread may be about to open the queue.
        let state = self.state.lock();
        if state.busy_opens > 0 {
            self.context.set_standby();
        }
    }

    /// Takes the driver's queue if it was opened on demand and nothing uses it. Dropping that closes
    /// it, which may be slow.
    ///
    /// A caller that is admitted at this very moment loses its job, which then runs again.
    pub(crate) fn take_if_unused(&self) -> Option<OpenQueue<O>> {
        let state = &mut *self.state.lock();
        if !self.may_release(state) || self.context.in_flight() > 0 || state.sleepers > 0 {
            return None;
        }
        self.context.set_standby();
        let driver = mem::replace(&mut state.driver, Err(NOT_OPEN));
        self.maintain_locked(state);
        driver.ok()
    }

    /// Takes the driver's queue, to make way for another context's. If it is in use and has had its
    /// time slice, it takes no new requests, so that a later call succeeds.
    pub(crate) fn hand_over(&self) -> Option<OpenQueue<O>> {
        let mut state = self.state.lock();
        let has_had_time_slice = state.opened_at.elapsed() >= TIME_SLICE;
        // A queue that was just opened has a request on its way.
        if !self.may_release(&state) || (state.is_unused_since_opening && !has_had_time_slice) {
            return None;
        }
        self.reap_locked(&mut state, None, |_, _| false);
        drop(state);
        if let Some(driver) = self.take_if_unused() {
            return Some(driver);
        }
        let state = &mut *self.state.lock();
        if self.may_release(state) && has_had_time_slice {
            let cause = format!("{}: no queue is free", self.context.device().name);
            self.context.note_open_failure(Error::no_free_queue(cause));
            state.drains_until = Some(Instant::now() + DRAIN_TIMEOUT);
            self.maintain_locked(state);
        }
        None
    }

    fn may_release(&self, state: &State<O>) -> bool {
        self.is_on_demand() && state.driver.is_ok() && Arc::strong_count(&self.streams) == 1
    }
}
