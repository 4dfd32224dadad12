//! Taking a ring out of service, and bringing it back.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use wd_core::{Error, ErrorKind, Operation, Result, driver::QueueDevice, fault};

use super::{OpenQueue, Ring, State, broken, contain};
use crate::{health::DeviceHealth, mailbox::Verdict};

/// A long job adds to the hang timeout as if the device did only this many bytes a second.
const SLOWEST_RATE: f64 = 20e6;

static OPEN: fault::Point = fault::Point::new("sched.open", 1001);

/// Where a ring's queue comes from.
pub(crate) struct Source<O: Operation> {
    pub(crate) device: Arc<dyn QueueDevice<O>>,
    pub(crate) lane: usize,
    pub(crate) health: Arc<DeviceHealth>,
}

impl<O: Operation> Source<O> {
    pub(crate) fn open(&self) -> Result<OpenQueue<O>> {
        let refuse = |cause| {
            Err(Error::with_message(
                ErrorKind::Unavailable,
                format!("{}: {cause}", self.device.info().name),
            ))
        };
        if OPEN.fires().is_some() {
            return refuse("an injected fault");
        }
        let queue = OpenQueue::new(contain(|| self.device.open(self.lane))?);
        if queue.depth() == 0 {
            return refuse("its queue has a depth of 0");
        }
        self.health.has_opened.store(true, Ordering::Relaxed);
        Ok(queue)
    }
}

impl<O: Operation> Ring<O> {
    /// Why the ring is out of service, if it is.
    pub(crate) fn failure(&self) -> Option<Error> {
        let resting = self.source.as_ref().and_then(|source| source.health.resting());
        resting.map(|(_, cause)| cause).or_else(|| self.state.lock().queue.as_ref().err().cloned())
    }

    /// Closes the queue as if it had broken, and returns the cause with the device's name.
    pub(crate) fn take_out(&self, cause: Error) -> Error {
        self.abandon(&mut self.state.lock(), cause, false)
    }

    /// Call after a look that found nothing.
    #[inline(never)]
    pub(super) fn check_for_hang(&self, state: &mut State<O>) {
        let Some(source) = self.source.as_ref().filter(|_| self.context.in_flight() > 0) else {
            return;
        };
        let stalled = state.stalled_since.get_or_insert_with(Instant::now).elapsed();
        let Some(beyond) = stalled.checked_sub(source.health.hang_timeout) else { return };
        match state.tickets.longest_wait_in_bytes() {
            None => state.stalled_since = None,
            Some(bytes) if beyond < Duration::from_secs_f64(bytes as f64 / SLOWEST_RATE) => {}
            Some(_) => _ = self.abandon(state, broken("the device stopped answering"), true),
        }
    }

    /// Closes a broken queue and tells the owner of every job in it.
    #[cold]
    pub(super) fn abandon(&self, state: &mut State<O>, cause: Error, has_hung: bool) -> Error {
        let (context, mut held) = (&*self.context, false);
        let cause = match &mut state.queue {
            Err(earlier) => earlier.clone(),
            Ok(queue) => {
                context.gate.close(Some(Instant::now()));
                let own = contain(|| Ok(queue.memory_at_stake())).unwrap_or(0) as u64;
                held = !contain(|| Ok(queue.quiesce())).unwrap_or(false);
                context.counters.resets.fetch_add(1, Ordering::Relaxed);
                let message = format!("{}: {}", context.device().name, cause.cause());
                log::warn!("context {} is out of service: {message}", context.id());
                let cause = Error::with_message(ErrorKind::Unavailable, message);
                if held {
                    self.add_quarantined(state.tickets.held_memory().saturating_add(own));
                }
                self.close(state, cause.clone(), has_hung);
                cause
            }
        };
        state.stalled_since = None;
        state.prober.reset();
        state.tickets.void(context, || Verdict::Lost { cause: cause.clone(), held });
        cause
    }

    /// Counts memory that is left to the device. The ring sees only the bytes that a job points to,
    /// so the owner of a held job adds the rest of its buffers.
    #[cold]
    pub(crate) fn add_quarantined(&self, bytes: u64) {
        if let Some(source) = &self.source {
            if source.health.add_quarantined(bytes) {
                log::error!(
                    "{} will not be used again: the memory that its failed queues may still write \
                     has reached the quarantine limit",
                    self.context.device().name
                );
            }
            self.context.counters.quarantined_bytes.fetch_add(bytes, Ordering::Relaxed);
        }
    }

    pub(super) fn close(&self, state: &mut State<O>, cause: Error, has_hung: bool) {
        state.queue = Err(cause.clone());
        let Some(Source { health, .. }) = &self.source else {
            return self.context.gate.close(None);
        };
        let now = Instant::now();
        let back_at = now + health.pause(state.failures, has_hung);
        state.failures += 1;
        if has_hung {
            health.rest_until(back_at, cause);
        }
        self.context.gate.close((!health.is_retired()).then_some(back_at));
        // At once, because the device's other contexts may have to close too.
        health.alarm.set_for(now);
    }

    /// Brings the context's service in line with its device's health, and reopens it when due.
    pub(crate) fn tend(&self) {
        if let Some(source) = &self.source {
            self.tend_locked(&mut self.state.lock(), source);
        }
    }

    pub(super) fn tend_locked(&self, state: &mut State<O>, source: &Source<O>) {
        let (gate, health) = (&self.context.gate, &source.health);
        let own_pause = if state.queue.is_ok() { state.drains_until } else { gate.back_at() };
        let own_pause = own_pause.filter(|&at| at > Instant::now());
        if health.is_retired() {
            gate.close(None);
        } else if let Some(until) = own_pause.max(health.resting().map(|(until, _)| until)) {
            gate.close(Some(until));
            health.alarm.set_for(until);
        } else if state.queue.is_ok() {
            gate.open();
        } else if self.context.mode().is_none() {
            gate.stand_by();
        } else if self.open_queue(state, source) {
            log::info!("context {} is back in service", self.context.id());
        }
    }
}
