//! Taking a broken queue out of service, and bringing it back.

use std::{mem, sync::atomic::Ordering, time::Instant};

use wd_core::{Error, ErrorKind, Operation};

use super::{State, Transition, Watchdog, WorkQueue};

impl<O: Operation> WorkQueue<O> {
    /// Why it is out of service, if it is.
    pub(crate) fn failure(&self) -> Option<Error> {
        if !self.context.is_present() {
            return self.context.absence();
        }
        let resting = self.device.health.resting().map(|(_, cause)| cause);
        resting.or_else(|| self.state.lock().driver.as_ref().err().cloned())
    }

    /// Closes the queue as if it had broken, and returns the cause with the device's name.
    pub(crate) fn take_out_of_service(&self, cause: Error) -> Error {
        self.fail_queue(&mut self.state.lock(), cause, false)
    }

    /// Closes a broken queue. Each of its jobs is reported as lost, once the driver has said whether
    /// the device may still use its memory.
    #[cold]
    pub(super) fn fail_queue(&self, state: &mut State<O>, cause: Error, has_hung: bool) -> Error {
        (state.watchdog, state.sampler) = (Watchdog::default(), Default::default());
        if let Err(earlier) = &state.driver {
            // These were admitted just before it closed, and never reached the device.
            state.outstanding.take_all(&self.context).report(earlier, false);
            return earlier.clone();
        }
        let context = &*self.context;
        let message = format!("{}: {}", context.device_name(), cause.cause());
        log::warn!("context {} is out of service: {message}", context.id());
        let cause = Error::with_message(ErrorKind::Unavailable, message);
        context.counters.resets.fetch_add(1, Ordering::Relaxed);
        self.back_off(state, &cause, has_hung);
        if let Ok(driver) = mem::replace(&mut state.driver, Err(cause.clone())) {
            let jobs = state.outstanding.take_all(context);
            self.start_transition(state, Transition::Close { driver, jobs, cause: cause.clone() });
        }
        cause
    }

    /// Counts memory that is left to the device. The queue sees only the bytes that a job points to,
    /// so the owner of a held job adds the rest of its buffers.
    #[cold]
    pub(crate) fn add_quarantined(&self, bytes: u64) {
        self.context.counters.quarantined_bytes.fetch_add(bytes, Ordering::Relaxed);
        if self.device.health.add_quarantined(bytes) {
            log::error!(
                "{} will not be used again: the memory that its failed queues may still write has \
                 reached the quarantine limit",
                self.context.device().name
            );
            self.device.health.maintain_at(Instant::now());
        }
    }

    /// Takes the context out of service, for twice as long as after its last failure.
    pub(super) fn back_off(&self, state: &mut State<O>, cause: &Error, has_hung: bool) {
        if !self.is_on_device() {
            return self.context.set_down(None);
        }
        let (health, now) = (&self.device.health, Instant::now());
        let back_at = now + health.pause(state.failures, has_hung);
        state.failures += 1;
        if has_hung {
            health.rest_until(back_at, cause.clone());
        }
        self.context.set_down((!health.is_retired()).then_some(back_at));
        // At once, because the device's other contexts may have to go out of service too.
        health.maintain_at(now);
    }

    /// Brings the context's service in line with its device's health, and reopens it when due.
    pub(crate) fn maintain(&self) {
        if self.is_on_device() {
            self.maintain_locked(&mut self.state.lock());
        }
    }

    pub(super) fn maintain_locked(&self, state: &mut State<O>) {
        let (context, health) = (&self.context, &self.device.health);
        let own_pause = if state.driver.is_ok() { state.drains_until } else { context.back_at() };
        let own_pause = own_pause.filter(|&at| at > Instant::now());
        if health.is_retired() || !context.is_present() {
            context.set_down(None);
        } else if let Some(until) = own_pause.max(health.resting().map(|(until, _)| until)) {
            context.set_down(Some(until));
            health.maintain_at(until);
        } else if state.is_in_transition {
            // Its end asks for maintenance again.
        } else if state.driver.is_ok() {
            context.set_up();
        } else if self.is_on_demand() || state.depth == 0 {
            context.set_standby();
        } else {
            self.start_transition(state, Transition::Open { replaced: None });
        }
    }
}
