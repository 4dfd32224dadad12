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

use wd_core::wait::lock::MutexGuard;
use wd_core::{Error, ErrorKind};

use super::{Shared, driving::Locked, serving::QueuedCall, state::State};
use crate::reply::PendingReply;

/// Replies are batched across handlers that take less than this. Before a slower handler runs, they
/// are flushed.
const QUICK_HANDLER_TIME: Duration = Duration::from_micros(20);
/// A blocking call inside a handler or a callback runs other handlers and callbacks, nested to at
/// most this depth.
pub(super) const MAX_DEPTH: u32 = 16;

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
        // Reading the clock costs as much as a quick handler, so each handler is timed from the
        // previous reading. That can only overestimate its time.
        let mut clock = if due > 1 { Instant::now() } else { state.last_poll };
        while ran < due && state.due(is_poller) > 0 {
            ran += 1;
            let is_poller_callback = state.for_drivers.is_empty();
            let callback = state
                .for_drivers
                .pop_front()
                .or_else(|| state.for_pollers.pop_front_if(|_| is_poller));
            if let Some((callback, answer)) = callback {
                let result = self.run_user_code(state, ran < due, || callback(answer));
                // Only a poller's own callbacks may unwind through it.
                if let (Err(panic), true) = (result, is_poller_callback) {
                    state.conns.flush();
                    resume_unwind(panic);
                }
            } else if let Some(request) = state.requests.pop_front() {
                self.run_handler(state, request, ran < due, &mut clock);
            }
        }
        state.conns.flush();
        if ran > 0 && state.wants_wake_up {
            // The thread that sleeps in epoll may be waiting for something that these have done.
            self.notifier.notify();
        }
        ran
    }

    fn run_handler(
        self: &Arc<Self>,
        state: &mut Locked<'_>,
        request: QueuedCall,
        has_more: bool,
        clock: &mut Instant,
    ) {
        let QueuedCall { reply_to, opcode, body } = request;
        let Some(handler) = self.common.handlers.get(opcode) else {
            let message = format!("the opcode {opcode} has no handler");
            return state
                .answer(&reply_to, &Err(Error::with_message(ErrorKind::UnknownOpcode, message)));
        };
        let was_quick = handler.is_quick.load(Relaxed);
        if !was_quick {
            state.conns.flush();
            *clock = Instant::now();
            if !reply_to.is_one_way && *clock > reply_to.deadline {
                return state.answer(
                    &reply_to,
                    &Err(Error::new(ErrorKind::TimedOut, "its turn came too late")),
                );
            }
        }
        let pending = PendingReply::new(self.clone(), reply_to);
        // If the handler panics, dropping the `PendingReply` reports that to the caller.
        let _ = self.run_user_code(state, has_more && was_quick, move || {
            (handler.run)(&body, pending);
            let started = mem::replace(clock, Instant::now());
            if (*clock - started < QUICK_HANDLER_TIME) != was_quick {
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
        if DEPTH.get() < MAX_DEPTH {
            self.requests.len() + self.for_drivers.len() + for_pollers
        } else {
            0
        }
    }
}
