//! One job whose caller waits for it.

use std::{
    ops::DerefMut,
    sync::Arc,
    time::{Duration, Instant},
};

use wd_core::{
    Operation, Outcome,
    driver::Job,
    wait::{LONGEST_SLEEP, PollSet, Spinner},
};

use super::{State, WorkQueue};
use crate::mailbox::{JobStatus, Mailbox};

/// What a caller needs in order to wait without holding the queue's lock.
pub(super) struct SyncWaiter<O: Operation> {
    mailbox: Arc<Mailbox<O>>,
    poll_set: PollSet,
    next_spare: Option<Box<Self>>,
}

impl<O: Operation> WorkQueue<O> {
    /// Runs `job`, for which a place is reserved, and waits.
    ///
    /// # Safety
    /// All that the job points to must stay valid and untouched until this returns. It must stay so
    /// for ever if the status says that it is held, or if this panics.
    #[inline(always)]
    pub(crate) unsafe fn call(&self, job: Job<O>, spin: &Duration) -> JobStatus<O> {
        let mut state = self.state.lock();
        let waiter = state.spare_waiter.take().unwrap_or_else(SyncWaiter::new);
        // SAFETY: our caller's promise.
        unsafe { self.submit_locked(&mut state, &waiter.mailbox, &mut [job]) };
        let (mut outcome, mut is_done) = (Outcome::new(0, 0), false);
        self.reap_locked(&mut state, Some(&waiter.mailbox), |_, reaped| {
            (outcome, is_done) = (reaped, true);
            true
        });
        if !is_done {
            return waiter.wait(self, state, *spin);
        }
        state.spare_waiter = Some(waiter);
        drop(state);
        JobStatus::Finished(Ok(outcome))
    }
}

impl<O: Operation> SyncWaiter<O> {
    #[cold]
    fn new() -> Box<Self> {
        Box::new(Self {
            mailbox: Arc::new(Mailbox::new(1)),
            poll_set: PollSet::with_capacity(2),
            next_spare: None,
        })
    }

    #[inline(never)]
    fn wait(
        mut self: Box<Self>,
        queue: &WorkQueue<O>,
        mut state: impl DerefMut<Target = State<O>>,
        spin: Duration,
    ) -> JobStatus<O> {
        state.spare_waiter = self.next_spare.take();
        drop(state);
        let mut spinner = Spinner::new();
        loop {
            let found = if spinner.spin(spin) { self.poll(queue) } else { self.sleep(queue) };
            if let Some(status) = found {
                let spare = &mut queue.state.lock().spare_waiter;
                self.next_spare = spare.take();
                *spare = Some(self);
                return status;
            }
        }
    }

    fn poll(&self, queue: &WorkQueue<O>) -> Option<JobStatus<O>> {
        queue.reap();
        self.mailbox.take_one()
    }

    fn sleep(&mut self, queue: &WorkQueue<O>) -> Option<JobStatus<O>> {
        self.poll_set.clear();
        self.poll_set.add(self.mailbox.notifier.arm());
        queue.watch(&mut self.poll_set);
        // The job may have finished before the wake-ups were armed.
        let status = self.poll(queue);
        if status.is_none() {
            self.poll_set.wake_by(Instant::now() + LONGEST_SLEEP);
            self.poll_set.sleep();
        }
        queue.unwatch();
        self.mailbox.notifier.disarm();
        status.or_else(|| self.poll(queue))
    }
}
