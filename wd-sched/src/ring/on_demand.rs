//! Holding a device's queue only while there is work for it, since other programs need them too.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use wd_core::{Error, Operation};

use super::{MAX_DEPTH, NOT_OPEN, Ring, Source, State, Tickets, broken};

const FIRST_BUSY_PAUSE: Duration = Duration::from_millis(10);
/// The pause doubles this often, to 320 ms. A full device refuses quickly.
const MOST_DOUBLINGS: u32 = 5;
/// A context in use keeps its queue for this long before another of the same engine may take it.
const TIME_SLICE: Duration = Duration::from_millis(20);
/// A context that drains for another takes requests again if the other stops asking for this long.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

impl<O: Operation> Ring<O> {
    /// Opens the queue of a context on standby. Returns whether this call has opened it.
    #[cold]
    pub(crate) fn open_on_demand(&self) -> bool {
        let state = &mut *self.state.lock();
        let Some(source) = self.source.as_ref().filter(|_| self.context.gate.is_on_standby())
        else {
            return false;
        };
        if state.queue.is_ok() || source.health.is_retired() || source.health.resting().is_some() {
            self.tend_locked(state, source);
            return false;
        }
        self.open_queue(state, source)
    }

    /// Why its device refuses us, if it does. A device that has never been tried gives a queue for a
    /// moment. Being full is no refusal.
    pub(crate) fn refusal(&self) -> Option<Error> {
        let source = self.source.as_ref()?;
        if source.health.has_opened.load(Ordering::Relaxed) {
            return None;
        }
        source.open().err().filter(|cause| !cause.is_busy())
    }

    /// Opens the gate with a new queue, or closes it for a while. Returns which.
    pub(super) fn open_queue(&self, state: &mut State<O>, source: &Source<O>) -> bool {
        let gate = &self.context.gate;
        let queue = match source.open() {
            Ok(queue) if queue.depth() >= state.tickets.len() => queue,
            opened => {
                let cause =
                    opened.err().unwrap_or(broken("the device came back with a shorter queue"));
                self.note_open_failure(state, source, cause);
                return false;
            }
        };
        if state.tickets.len() == 0 {
            state.tickets = Tickets::new(queue.depth().min(MAX_DEPTH));
            gate.set_depth(state.tickets.len());
        }
        (state.queue, state.busy_opens, state.opened_at) = (Ok(queue), 0, Instant::now());
        gate.open();
        true
    }

    fn note_open_failure(&self, state: &mut State<O>, source: &Source<O>, cause: Error) {
        if self.context.gate.note_open_failure(cause.clone()) {
            log::info!("{cause}");
        }
        if !cause.is_busy() {
            state.busy_opens = 0;
            return self.close(state, cause, false);
        }
        let back_at =
            Instant::now() + FIRST_BUSY_PAUSE * (1 << state.busy_opens.min(MOST_DOUBLINGS));
        (state.queue, state.busy_opens) = (Err(cause), state.busy_opens.saturating_add(1));
        self.context.gate.close(Some(back_at));
        source.health.alarm.set_for(back_at);
    }

    /// Lets a context that found its device full try again with its next request.
    pub(crate) fn end_pause(&self) {
        // Held throughout, since another thread may be about to open the queue.
        let state = self.state.lock();
        if state.busy_opens > 0 {
            self.context.gate.stand_by();
        }
    }

    /// Whether it holds a queue that it opened on demand.
    pub(crate) fn has_on_demand_queue(&self) -> bool {
        self.context.mode().is_none() && self.state.lock().queue.is_ok()
    }

    /// Gives the queue back if it was opened on demand and nothing uses it. Returns whether it did.
    ///
    /// A caller that reserves a place at this very moment loses its job, which then runs again.
    pub(crate) fn release_if_unused(&self) -> bool {
        let state = &mut *self.state.lock();
        let source = self.source.as_ref().filter(|_| {
            self.may_release(state) && self.context.in_flight() == 0 && state.sleepers == 0
        });
        let Some(source) = source else { return false };
        (state.queue, state.drains_until) = (Err(NOT_OPEN), None);
        self.context.gate.stand_by();
        self.tend_locked(state, source);
        true
    }

    /// Gives the queue back for another context to open, and returns whether it did. If it is in use
    /// and has had its time slice, it takes no new requests, so that a later call succeeds.
    pub(crate) fn hand_over(&self) -> bool {
        if !self.has_on_demand_queue() {
            return false;
        }
        self.reap_for_others();
        if self.release_if_unused() {
            return true;
        }
        let state = &mut *self.state.lock();
        if let Some(source) = &self.source
            && self.may_release(state)
            && state.opened_at.elapsed() >= TIME_SLICE
        {
            self.context.gate.note_open_failure(Error::no_free_queue(format!(
                "{}: no queue is free",
                self.context.device().name
            )));
            state.drains_until = Some(Instant::now() + DRAIN_TIMEOUT);
            self.tend_locked(state, source);
        }
        false
    }

    fn may_release(&self, state: &State<O>) -> bool {
        self.context.mode().is_none()
            && state.queue.is_ok()
            && Arc::strong_count(&self.streams) == 1
    }
}
