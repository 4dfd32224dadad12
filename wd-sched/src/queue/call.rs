//! One job whose caller waits for it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use wd_core::{
    Operation,
    driver::Job,
    wait::{LONGEST_SLEEP, PollSet, Spinner},
};

use super::WorkQueue;
use crate::mailbox::{JobStatus, Mailbox};

/// What a caller needs in order to wait without holding the queue's lock.
pub(super) struct SyncWaiter<O: Operation> {
    mailbox: Arc<Mailbox<O>>,
    poll_set: PollSet,
}

impl<O: Operation> WorkQueue<O> {
    /// Runs `job`, for which a place is reserved, and waits.
    ///
    /// # Safety
    /// All that the job points to must stay valid and untouched until this returns. It must stay so
    /// for ever if the status says that it is held, or if this panics.
    #[inline]
    pub(crate) unsafe fn call(&self, job: Job<O>, spin: Duration) -> JobStatus<O> {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let mut waiter = state.spare_waiters.pop().unwrap_or_else(SyncWaiter::new);
        state.jobs.push(state.outstanding.issue(&waiter.mailbox, job));
        // SAFETY: our caller's promise.
        unsafe { self.start_batch(state) };
        self.reap_locked(state);
        let status = match waiter.mailbox.take_one() {
            Some(status) => status,
            None => {
                drop(guard);
                let status = waiter.wait(self, spin);
                guard = self.state.lock();
                status
            }
        };
        guard.spare_waiters.push(waiter);
        status
    }
}

impl<O: Operation> SyncWaiter<O> {
    #[cold]
    fn new() -> Box<Self> {
        Box::new(Self { mailbox: Arc::new(Mailbox::new(1)), poll_set: PollSet::with_capacity(2) })
    }

    #[inline(never)]
    fn wait(&mut self, queue: &WorkQueue<O>, spin: Duration) -> JobStatus<O> {
        let mut spinner = Spinner::new();
        loop {
            let found = if spinner.spin(spin) { self.poll(queue) } else { self.sleep(queue) };
            if let Some(status) = found {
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
        self.poll_set.add(queue.watch());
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
