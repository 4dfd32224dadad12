//! Asynchronous requests: submit, then poll.

mod agenda;
mod background;
mod check;
mod completion;
mod delivery;
mod list;
mod slot;
mod table;
mod terms;
mod waiting;

use std::{
    fmt,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use background::Beacon;
pub(crate) use check::SlotCheck;
pub use completion::{Completion, Custody, Full};
use table::Table;
pub use terms::{Handle, Terms};
use waiting::Waiter;
use wd_core::{Error, ErrorKind, Operation, Request, Result};

use crate::{
    engine::check_count,
    mailbox::Mailbox,
    primitives::{AtomicU64, AtomicUsize, Mutex},
    session,
};

const MAX_DEPTH: usize = 1 << 16;

const CLOSED: Error = Error::new(ErrorKind::Cancelled, "the channel is closed");
pub(crate) const INHERITED: Error =
    Error::new(ErrorKind::Unavailable, "the channel belongs to the parent process; open another");

/// A bounded set of requests in flight. Completions come in any order.
///
/// Dropping it discards its completions, and waits until no device has its buffers. If it has a
/// [descriptor](Self::descriptor), the poller thread does that waiting.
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
    session: Arc<session::Shared<O>>,
}

impl<O: Operation> Channel<O> {
    pub(crate) fn new(session: Arc<session::Shared<O>>, depth: usize) -> Result<Self> {
        check_count("a channel's depth", depth, MAX_DEPTH)?;
        Ok(Self::with_slots(session, depth, depth))
    }

    /// The deepest channel, with memory only for as many requests as it has had at once.
    pub(crate) fn growing(session: Arc<session::Shared<O>>) -> Self {
        Self::with_slots(session, MAX_DEPTH, 0)
    }

    fn with_slots(session: Arc<session::Shared<O>>, depth: usize, prepared: usize) -> Self {
        let mailbox = Arc::new(Mailbox::new(prepared));
        let waiter = Waiter::new(session.pool.ports.len());
        let table = Mutex::new(Table::new(session.clone(), mailbox.clone(), depth, prepared));
        let (delivered, submitters) = (AtomicU64::new(0), AtomicUsize::new(1));
        let shared = Arc::new(Shared { table, mailbox, delivered, submitters, session });
        Self { submitter: Submitter(shared.clone()), poller: Poller { shared, waiter } }
    }

    /// See [`Submitter::submit`].
    #[inline]
    pub fn submit(&mut self, request: Request<O>) -> Result<(), Full<O>> {
        self.submitter.submit(request)
    }

    /// See [`Submitter::submit_with`].
    pub fn submit_with(&mut self, request: Request<O>, terms: Terms) -> Result<Handle, Full<O>> {
        self.submitter.submit_with(request, terms)
    }

    /// See [`Submitter::submit_batch`].
    #[inline]
    pub fn submit_batch(&mut self, requests: &mut Vec<Request<O>>) -> usize {
        self.submitter.submit_batch(requests)
    }

    /// See [`Submitter::cancel`].
    pub fn cancel(&mut self, request: Handle) -> bool {
        self.submitter.cancel(request)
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
        self.poller.waiter.wait(&self.poller.shared, None, |_| false);
        self.poller.deliver(budget, callback)
    }

    /// Like [`wait`](Self::wait), but gives up after `timeout`, and does not help.
    pub fn wait_timeout(
        &mut self,
        budget: usize,
        timeout: Duration,
        callback: impl FnMut(Completion<O>),
    ) -> usize {
        self.poller.waiter.wait(&self.poller.shared, Some(after(timeout)), |_| false);
        self.poller.deliver(budget, callback)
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
        self.change(
            #[inline(always)]
            |table, delivered| table.accept(request, delivered),
        )
        .map_err(Full)
    }

    /// Like [`submit`](Self::submit), with a priority, a deadline or a request to follow. The
    /// handle can [`cancel`](Self::cancel) it, or make another follow it.
    pub fn submit_with(&self, request: Request<O>, terms: Terms) -> Result<Handle, Full<O>> {
        self.change(|table, delivered| table.accept_with(request, terms, delivered)).map_err(Full)
    }

    /// Starts as many of `requests` as there is room for, from the front, with one doorbell per
    /// context. Returns their number; the rest stay in the vector.
    #[inline]
    pub fn submit_batch(&self, requests: &mut Vec<Request<O>>) -> usize {
        self.change(|table, delivered| table.accept_batch(requests, delivered))
    }

    /// Makes a request complete now, with [`ErrorKind::Cancelled`]. Returns false if it is too late.
    ///
    /// If the request has not begun, its buffers come back. If it has, they are
    /// [withheld](Custody::Withheld), and freed once the device is done with them.
    pub fn cancel(&self, request: Handle) -> bool {
        !self.0.session.birthplace.is_an_ancestor()
            && self.change(|table, _| {
                table.advance();
                table.abort(request, Error::new(ErrorKind::Cancelled, "the request was cancelled"))
            })
    }

    /// Changes the table, starts what can start, and tells a sleeping poller.
    #[inline(always)]
    fn change<T>(&self, change: impl FnOnce(&mut Table<O>, u64) -> T) -> T {
        let mut table = self.0.table.lock();
        let result = change(&mut table, self.0.delivered());
        table.dispatch();
        drop(table);
        self.0.mailbox.bell.ring();
        result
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
        self.deliver(budget, callback)
    }

    /// Like [`poll`](Self::poll), but waits for at least one completion, and meanwhile helps with
    /// CPU work. Returns 0 once nothing is in flight and every [`Submitter`] is dropped.
    pub fn wait(&mut self, budget: usize, callback: impl FnMut(Completion<O>)) -> usize {
        self.waiter.wait(&self.shared, None, |_| self.shared.has_submitters());
        self.deliver(budget, callback)
    }

    /// Like [`wait`](Self::wait), but gives up after `timeout`, and does not help.
    pub fn wait_timeout(
        &mut self,
        budget: usize,
        timeout: Duration,
        callback: impl FnMut(Completion<O>),
    ) -> usize {
        self.waiter.wait(&self.shared, Some(after(timeout)), |_| self.shared.has_submitters());
        self.deliver(budget, callback)
    }

    /// Requests accepted and not yet handed to a callback.
    pub fn in_flight(&self) -> usize {
        self.shared.table.lock().in_flight(self.shared.delivered())
    }

    #[inline(always)]
    fn deliver(&mut self, budget: usize, callback: impl FnMut(Completion<O>)) -> usize {
        /// Brings the descriptor up to date, even if the callback panics.
        struct Refresh<'a, O: Operation>(&'a Poller<O>);
        impl<O: Operation> Drop for Refresh<'_, O> {
            #[inline(always)]
            fn drop(&mut self) {
                if let Some(beacon) = &self.0.waiter.beacon {
                    self.0.shared.refresh(beacon);
                }
            }
        }
        Refresh(self).0.shared.deliver(budget, callback)
    }
}

/// A year stands for any longer time.
fn after(timeout: Duration) -> Instant {
    Instant::now() + timeout.min(Duration::from_secs(365 * 86_400))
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

    #[cold]
    fn refresh(&self, beacon: &Beacon) {
        if !self.session.birthplace.is_an_ancestor() {
            beacon.update(&self.table.lock());
            // Polling may have started requests on rings that the poller thread is not watching.
            self.mailbox.bell.ring();
        }
    }
}

impl<O: Operation> Drop for Shared<O> {
    fn drop(&mut self) {
        let mut waiter = Waiter::new(0);
        while !self.session.birthplace.is_an_ancestor() {
            self.table.get_mut().fail_waiting(&CLOSED);
            self.deliver(usize::MAX, drop);
            let (delivered, table) = (self.delivered(), self.table.get_mut());
            if table.in_flight(delivered) == 0 && table.busy_ports.is_empty() {
                return;
            }
            waiter.wait(self, None, |table| !table.busy_ports.is_empty());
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
        if self.0.submitters.fetch_sub(1, Ordering::Release) == 1 {
            self.0.mailbox.bell.ring();
        }
    }
}

impl<O: Operation> Drop for Poller<O> {
    fn drop(&mut self) {
        if let Some(beacon) = &self.waiter.beacon {
            beacon.retire();
            self.shared.mailbox.bell.ring();
        }
    }
}

impl<O: Operation> fmt::Debug for Submitter<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Submitter").field(&self.0.session.setup).finish()
    }
}

impl<O: Operation> fmt::Debug for Poller<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Poller").field(&self.shared.session.setup).finish()
    }
}
