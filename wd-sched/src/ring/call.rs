//! One job whose caller waits for it.

use std::{
    mem::{self, ManuallyDrop},
    os::fd::AsRawFd,
    sync::Arc,
    time::{Duration, Instant},
};

use wd_core::{Operation, Outcome, Result, driver::Job, fault};

use super::{Errand, Owner, Ring, State, contain};
use crate::{
    mailbox::{Mailbox, Verdict},
    primitives::MutexGuard,
    wake::{LONGEST_SLEEP, Watchlist},
};

/// What a caller needs in order to wait without holding the ring's lock.
pub(super) struct Seat<O: Operation> {
    mailbox: Arc<Mailbox<O>>,
    watchlist: Watchlist,
}

impl<O: Operation> Seat<O> {
    pub(super) fn new() -> Self {
        Self { mailbox: Arc::new(Mailbox::new(1)), watchlist: Watchlist::with_capacity(2) }
    }
}

impl<O: Operation> Ring<O> {
    /// Runs `job`, for which a place is reserved, and waits. Anything but a success comes as a
    /// verdict.
    ///
    /// # Safety
    /// All that the job points to must stay valid and untouched until this returns. It must stay so
    /// for ever if the verdict says that it is held, or if this panics; in that case also call
    /// [`forget_caller`](Self::forget_caller).
    #[inline(always)]
    pub(crate) unsafe fn call(
        &self,
        job: Job<O>,
        spin: &Duration,
    ) -> Result<Outcome<O>, Verdict<O>> {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let owner = Owner::new(&state.next_seat.mailbox, false);
        // SAFETY: our caller keeps the memory. The seat stays in the ring while we hold the lock,
        // and then with us until the verdict.
        unsafe {
            self.submit_locked(state, owner, 1, &mut Some(Errand { job, token: 0 }), Option::take)
        };
        let report = match &mut state.queue {
            Ok(queue) => contain(|| queue.reap(&mut state.done)),
            Err(_) => Ok(0),
        };
        if matches!(report, Ok(1))
            && state.sleepers == 0
            && !state.prober.is_running()
            && !fault::is_enabled()
            && let Some(&outcome) =
                state.tickets.redeem_one(&self.context, &state.done[0], &state.next_seat.mailbox)
        {
            state.stalled_since = None;
            return Ok(outcome);
        }
        match self.sit_and_wait(guard, report, *spin) {
            Verdict::Finished(Ok(outcome)) => Ok(outcome),
            verdict => Err(verdict),
        }
    }

    /// Mails the verdicts of all that has finished, which frees its places.
    pub(crate) fn reap_for_others(&self) {
        let state = &mut *self.state.lock();
        // The next seat has no job while the lock is free.
        let mailbox = state.next_seat.mailbox.clone();
        self.reap_locked(state, None, &mailbox, |(), _, _| {});
    }

    /// Keeps the verdict of a call that panicked from reaching a later one.
    #[cold]
    pub(crate) fn forget_caller(&self) {
        mem::forget(mem::replace(&mut self.state.lock().next_seat, Seat::new()));
    }

    #[inline(never)]
    fn sit_and_wait(
        &self,
        mut state: MutexGuard<'_, State<O>>,
        report: Result<usize>,
        spin: Duration,
    ) -> Verdict<O> {
        let next = state.spare_seats.pop().unwrap_or_else(Seat::new);
        let mut seat = ManuallyDrop::new(mem::replace(&mut state.next_seat, next));
        let own = self.reap_locked(&mut state, Some(report), &seat.mailbox, keep);
        drop(state);
        let (mut found, started) = (seat.verdict(own), Instant::now());
        let verdict = loop {
            match found {
                Some(verdict) => break verdict,
                None if started.elapsed() < spin => {
                    std::hint::spin_loop();
                    found = seat.look(self);
                }
                None => found = seat.sleep(self),
            }
        };
        self.state.lock().spare_seats.push(ManuallyDrop::into_inner(seat));
        verdict
    }
}

fn keep<O: Operation>(own: &mut Option<Outcome<O>>, _token: usize, outcome: Outcome<O>) {
    *own = Some(outcome);
}

impl<O: Operation> Seat<O> {
    fn verdict(&self, reaped: Option<Outcome<O>>) -> Option<Verdict<O>> {
        reaped
            .map(|outcome| Verdict::Finished(Ok(outcome)))
            .or_else(|| Some(self.mailbox.take()?.1))
    }

    #[inline(never)]
    fn look(&self, ring: &Ring<O>) -> Option<Verdict<O>> {
        self.verdict(ring.reap(&self.mailbox, keep))
    }

    fn sleep(&mut self, ring: &Ring<O>) -> Option<Verdict<O>> {
        self.watchlist.clear();
        self.watchlist.add(self.mailbox.bell.arm().map(|fd| fd.as_raw_fd()));
        self.watchlist.add(ring.watch());
        let verdict = self.look(ring);
        if verdict.is_none() {
            self.watchlist.wake_by(Instant::now() + LONGEST_SLEEP);
            self.watchlist.sleep();
        }
        ring.unwatch();
        self.mailbox.bell.disarm();
        verdict.or_else(|| self.look(ring))
    }
}
