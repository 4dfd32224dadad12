//! Asynchronous requests: submit, then poll.

mod completion;
mod delivery;
mod list;
mod slot;
mod table;
mod waiting;

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

pub use completion::{Completion, Custody, Full};
use parking_lot::Mutex;
use table::Table;
use waiting::Waiter;
use wd_core::{Operation, Request, Result};

use crate::{Session, engine::check_count, mailbox::Mailbox};

const MAX_DEPTH: usize = 1 << 16;

/// A bounded set of requests in flight. Completions come in any order.
///
/// Dropping it discards its completions, and waits until no device has its buffers.
#[derive(Debug)]
pub struct Channel<O: Operation> {
    submitter: Submitter<O>,
    poller: Poller<O>,
}

/// The half of a [`Channel`] that submits. Clones feed the same channel.
pub struct Submitter<O: Operation>(Arc<Shared<O>>);

/// The half of a [`Channel`] that polls.
pub struct Poller<O: Operation> {
    shared: Arc<Shared<O>>,
    waiter: Waiter,
}

struct Shared<O: Operation> {
    table: Mutex<Table<O>>,
    mailbox: Arc<Mailbox<O>>,
    /// Requests ever handed to a callback.
    delivered: AtomicU64,
    submitters: AtomicUsize,
    session: Session<O>,
}

impl<O: Operation> Channel<O> {
    pub(crate) fn new(session: Session<O>, depth: usize) -> Result<Self> {
        check_count("a channel's depth", depth, MAX_DEPTH)?;
        let mailbox = Arc::new(Mailbox::new(depth));
        let waiter = Waiter::new(session.0.pool.ports.len());
        let table = Mutex::new(Table::new(session.clone(), mailbox.clone(), depth));
        let (delivered, submitters) = (AtomicU64::new(0), AtomicUsize::new(1));
        let shared = Arc::new(Shared { table, mailbox, delivered, submitters, session });
        Ok(Self { submitter: Submitter(shared.clone()), poller: Poller { shared, waiter } })
    }

    /// See [`Submitter::submit`].
    #[inline]
    pub fn submit(&mut self, request: Request<O>) -> Result<(), Full<O>> {
        self.submitter.submit(request)
    }

    /// See [`Submitter::submit_batch`].
    #[inline]
    pub fn submit_batch(&mut self, requests: &mut Vec<Request<O>>) -> usize {
        self.submitter.submit_batch(requests)
    }

    /// See [`Poller::poll`].
    #[inline]
    pub fn poll(&mut self, budget: usize, callback: impl FnMut(Completion<O>)) -> usize {
        self.poller.poll(budget, callback)
    }

    /// Like [`poll`](Self::poll), but waits for at least one completion, and meanwhile helps with
    /// CPU work. Returns 0 at once if nothing is in flight.
    #[inline]
    pub fn wait(&mut self, budget: usize, callback: impl FnMut(Completion<O>)) -> usize {
        self.poller.waiter.wait(&self.poller.shared, None, || false);
        self.poller.shared.deliver(budget, callback)
    }

    /// Like [`wait`](Self::wait), but gives up after `timeout`, and does not help.
    pub fn wait_timeout(
        &mut self,
        budget: usize,
        timeout: Duration,
        callback: impl FnMut(Completion<O>),
    ) -> usize {
        self.poller.waiter.wait(&self.poller.shared, Instant::now().checked_add(timeout), || false);
        self.poller.shared.deliver(budget, callback)
    }

    /// Requests accepted and not yet handed to a callback.
    pub fn in_flight(&self) -> usize {
        self.poller.in_flight()
    }

    /// Splits the channel, so that a callback or another thread can submit.
    pub fn split(self) -> (Submitter<O>, Poller<O>) {
        (self.submitter, self.poller)
    }
}

impl<O: Operation> Submitter<O> {
    /// Starts `request`, or hands it back if the channel is full. Any other failure comes as its
    /// completion.
    #[inline]
    pub fn submit(&self, request: Request<O>) -> Result<(), Full<O>> {
        let mut table = self.0.table.lock();
        table.accept(request, self.0.delivered()).map_err(Full)?;
        table.dispatch();
        drop(table);
        self.0.mailbox.bell.ring();
        Ok(())
    }

    /// Starts as many of `requests` as there is room for, from the front, with one doorbell per
    /// context. Returns their number; the rest stay in the vector.
    pub fn submit_batch(&self, requests: &mut Vec<Request<O>>) -> usize {
        let mut table = self.0.table.lock();
        let accepted = table.accept_batch(requests, self.0.delivered());
        table.dispatch();
        drop(table);
        self.0.mailbox.bell.ring();
        accepted
    }
}

impl<O: Operation> Poller<O> {
    /// Calls `callback` for up to `budget` finished requests, and returns their number. It never
    /// waits.
    ///
    /// The callback runs on this thread, with no lock held and the request's slot already free. If
    /// it panics, the other completions wait for the next call.
    #[inline]
    pub fn poll(&mut self, budget: usize, callback: impl FnMut(Completion<O>)) -> usize {
        self.shared.table.lock().advance();
        self.shared.deliver(budget, callback)
    }

    /// Like [`poll`](Self::poll), but waits for at least one completion, and meanwhile helps with
    /// CPU work. Returns 0 once nothing is in flight and every [`Submitter`] is dropped.
    pub fn wait(&mut self, budget: usize, callback: impl FnMut(Completion<O>)) -> usize {
        self.waiter.wait(&self.shared, None, || self.shared.has_submitters());
        self.shared.deliver(budget, callback)
    }

    /// Like [`wait`](Self::wait), but gives up after `timeout`, and does not help.
    pub fn wait_timeout(
        &mut self,
        budget: usize,
        timeout: Duration,
        callback: impl FnMut(Completion<O>),
    ) -> usize {
        let deadline = Instant::now().checked_add(timeout);
        self.waiter.wait(&self.shared, deadline, || self.shared.has_submitters());
        self.shared.deliver(budget, callback)
    }

    /// Requests accepted and not yet handed to a callback.
    pub fn in_flight(&self) -> usize {
        self.shared.table.lock().in_flight(self.shared.delivered())
    }
}

impl<O: Operation> Shared<O> {
    /// Read it with the table locked.
    #[inline]
    fn delivered(&self) -> u64 {
        self.delivered.load(Ordering::Relaxed)
    }

    fn has_submitters(&self) -> bool {
        self.submitters.load(Ordering::Acquire) > 0
    }
}

impl<O: Operation> Drop for Shared<O> {
    fn drop(&mut self) {
        let mut waiter = Waiter::new(0);
        loop {
            self.table.get_mut().fail_backlog();
            self.deliver(usize::MAX, drop);
            if self.table.lock().in_flight(self.delivered()) == 0 {
                return;
            }
            waiter.wait(self, None, || false);
        }
    }
}

impl<O: Operation> Clone for Submitter<O> {
    fn clone(&self) -> Self {
        self.0.submitters.fetch_add(1, Ordering::Relaxed);
        Self(self.0.clone())
    }
}

impl<O: Operation> Drop for Submitter<O> {
    fn drop(&mut self) {
        self.0.submitters.fetch_sub(1, Ordering::Release);
        self.0.mailbox.bell.ring();
    }
}

impl<O: Operation> fmt::Debug for Submitter<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Submitter").field(&self.0.session).finish()
    }
}

impl<O: Operation> fmt::Debug for Poller<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Poller").field(&self.shared.session).finish()
    }
}
