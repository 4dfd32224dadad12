//! Running the handlers and callbacks that are due, with the lock released.

use std::{
    cell::Cell,
    mem,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    ptr,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::Waker,
    thread,
    time::{Duration, Instant},
};

use parking_lot::MutexGuard;
use wd_core::{Error, ErrorKind};

use super::{Shared, driving::Locked, serving::Incoming, state::State};
use crate::reply::Debt;

/// A handler that takes less lets the replies before it wait for it.
const QUICK: Duration = Duration::from_micros(20);
/// A blocking call inside a handler or a callback runs others, to this depth.
pub(super) const DEEPEST: u32 = 16;

thread_local! {
    pub(super) static DEPTH: Cell<u32> = const { Cell::new(0) };
    /// The context that will flush as soon as this thread's batch is done.
    pub(super) static WILL_FLUSH: Cell<*const Shared> = const { Cell::new(ptr::null()) };
}

impl Shared {
    /// Runs the handlers and callbacks that are due now, and returns their number.
    #[inline]
    pub(super) fn run_due(self: &Arc<Self>, state: &mut Locked<'_>, is_poller: bool) -> usize {
        if !state.wakers.is_empty() {
            let wakers = mem::take(&mut state.wakers);
            MutexGuard::unlocked(state, || wakers.into_iter().for_each(Waker::wake));
        }
        let (due, mut ran) = (state.due(is_poller), 0);
        // Reading the clock costs as much as a quick handler, so each is timed from the last reading.
        // That can only make one seem slow.
        let mut clock = if due > 1 { Instant::now() } else { state.last_look };
        while ran < due && state.due(is_poller) > 0 {
            ran += 1;
            let is_pollers = state.for_drivers.is_empty();
            let callback = state
                .for_drivers
                .pop_front()
                .or_else(|| state.for_pollers.pop_front_if(|_| is_poller));
            if let Some((callback, answer)) = callback {
                let result = self.run_user_code(state, ran < due, || callback(answer));
                // Only a poller's own callbacks may unwind through it.
                if let (Err(panic), true) = (result, is_pollers) {
                    state.lines.flush();
                    resume_unwind(panic);
                }
            } else if let Some(request) = state.requests.pop_front() {
                self.run_handler(state, request, ran < due, &mut clock);
            }
        }
        state.lines.flush();
        if ran > 0 && state.wants_wake_up {
            // The sleeper may wait for what these have done.
            self.notifier.notify();
        }
        ran
    }

    fn run_handler(
        self: &Arc<Self>,
        state: &mut Locked<'_>,
        request: Incoming,
        has_more: bool,
        clock: &mut Instant,
    ) {
        let Incoming { ticket, opcode, body } = request;
        let Some(handler) = self.common.handlers.get(opcode) else {
            let message = format!("the opcode {opcode} has no handler");
            return state
                .answer(&ticket, &Err(Error::with_message(ErrorKind::UnknownOpcode, message)));
        };
        let was_quick = handler.is_quick.load(Relaxed);
        if !was_quick {
            state.lines.flush();
            *clock = Instant::now();
            if !ticket.is_one_way && *clock > ticket.deadline {
                return state.answer(
                    &ticket,
                    &Err(Error::new(ErrorKind::TimedOut, "its turn came too late")),
                );
            }
        }
        let debt = Debt::new(self.clone(), ticket);
        // Its debt tells the caller of a panic.
        let _ = self.run_user_code(state, has_more && was_quick, move || {
            (handler.run)(&body, debt);
            let started = mem::replace(clock, Instant::now());
            if (*clock - started < QUICK) != was_quick {
                handler.is_quick.store(!was_quick, Relaxed);
            }
        });
    }

    #[inline]
    fn run_user_code(
        &self,
        state: &mut Locked<'_>,
        will_flush: bool,
        code: impl FnOnce(),
    ) -> thread::Result<()> {
        let outer = (DEPTH.get(), WILL_FLUSH.replace(if will_flush { self } else { ptr::null() }));
        DEPTH.set(outer.0 + 1);
        let result = MutexGuard::unlocked(state, || catch_unwind(AssertUnwindSafe(code)));
        DEPTH.set(outer.0);
        WILL_FLUSH.set(outer.1);
        result
    }
}

impl State {
    /// How many handlers and callbacks this thread may run now.
    #[inline]
    pub(super) fn due(&self, is_poller: bool) -> usize {
        let for_pollers = if is_poller { self.for_pollers.len() } else { 0 };
        if DEPTH.get() < DEEPEST {
            self.requests.len() + self.for_drivers.len() + for_pollers
        } else {
            0
        }
    }
}
