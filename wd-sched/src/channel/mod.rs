//! Asynchronous requests: submit, then poll.

mod background;
mod check;
mod completion;
mod future;
mod table;
mod terms;
mod waiting;

use std::{
    collections::VecDeque,
    fmt, mem,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
    vec,
};

use background::ReadyFd;
pub(crate) use check::ResultCheck;
pub use completion::{Completion, Custody, Full};
pub use future::Pending;
use table::{Delivery, Receiver, Table};
pub use terms::{Handle, Terms};
use waiting::Waiter;
use wd_core::{
    Error, ErrorKind, Operation, Request, Result,
    wait::sync::{AtomicUsize, Mutex},
};

use crate::{engine::check_count, mailbox::Mailbox, session};

const MAX_DEPTH: usize = 1 << 16;

pub(crate) const INHERITED: Error =
    Error::new(ErrorKind::Unavailable, "the channel belongs to the parent process; open another");

/// A bounded set of requests in flight. Completions come in any order.
///
/// Dropping it cancels its requests, and waits until no device has its buffers. If it has a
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
    /// Taken from the table in one go, so that callbacks run without its lock.
    fetched: vec::IntoIter<Delivery<O>>,
}

struct Shared<O: Operation> {
    table: Mutex<Table<O>>,
    mailbox: Arc<Mailbox<O>>,
    /// How many requests have been handed to their receivers. Each makes room for another.
    delivered: Arc<AtomicUsize>,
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
        let waiter = Waiter::new(session.pool.queues.len());
        let (delivered, submitters) = (Arc::new(AtomicUsize::new(0)), AtomicUsize::new(1));
        let table =
            Table::new(session.clone(), mailbox.clone(), delivered.clone(), depth, prepared);
        let shared =
            Arc::new(Shared { table: Mutex::new(table), mailbox, delivered, submitters, session });
        let fetched = Vec::with_capacity(prepared).into_iter();
        Self { submitter: Submitter(shared.clone()), poller: Poller { shared, waiter, fetched } }
    }

    /// See [`Submitter::submit`].
    #[inline]
    pub fn submit(&mut self, request: Request<O>) -> Result<(), Full<O>> {
        self.submit_with(request, Terms::new()).map(drop)
    }

    /// See [`Submitter::submit_with`].
    pub fn submit_with(&mut self, request: Request<O>, terms: Terms) -> Result<Handle, Full<O>> {
        self.submitter.submit_for(Receiver::Callback, request, terms, self.may_wait())
    }

    /// See [`Submitter::submit_batch`].
    #[inline]
    pub fn submit_batch(&mut self, requests: &mut Vec<Request<O>>) -> usize {
        self.submitter.submit_all(requests, self.may_wait())
    }

    /// Whether a submission may wait for a device to open a queue, so that the request starts without
    /// a poll. It holds the table meanwhile, so no other thread may need that.
    #[inline]
    fn may_wait(&self) -> bool {
        self.poller.waiter.ready_fd.is_none()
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
        self.submit_with(request, Terms::new()).map(drop)
    }

    /// Like [`submit`](Self::submit), with a priority, a deadline or a request to follow. The
    /// handle can [`cancel`](Self::cancel) it, or make another follow it.
    pub fn submit_with(&self, request: Request<O>, terms: Terms) -> Result<Handle, Full<O>> {
        self.submit_for(Receiver::Callback, request, terms, false)
    }

    fn submit_for(
        &self,
        receiver: Receiver,
        request: Request<O>,
        terms: Terms,
        may_wait: bool,
    ) -> Result<Handle, Full<O>> {
        self.change(may_wait, |table| match table.room() {
            0 => Err(Full(request)),
            _ => Ok(table.accept(request, terms, receiver)),
        })
    }

    /// Starts as many of `requests` as there is room for, from the front, with one doorbell per
    /// context. Returns their number; the rest stay in the vector.
    #[inline]
    pub fn submit_batch(&self, requests: &mut Vec<Request<O>>) -> usize {
        self.submit_all(requests, false)
    }

    #[inline]
    fn submit_all(&self, requests: &mut Vec<Request<O>>, may_wait: bool) -> usize {
        self.change(may_wait, |table| {
            let count = requests.len().min(table.room());
            table.accept_batch(requests.drain(..count));
            count
        })
    }

    /// Makes a request complete now, with [`ErrorKind::Cancelled`]. Returns false if it is too late.
    ///
    /// If the request has not begun, its buffers come back. If it has, they are
    /// [withheld](Custody::Withheld).
    pub fn cancel(&self, request: Handle) -> bool {
        !self.0.session.fork.is_forked_child()
            && self.change(false, |table| {
                table.advance();
                table.cancel(request)
            })
    }

    /// Changes the table, starts what can start, and tells a sleeping poller.
    #[inline(always)]
    fn change<T>(&self, may_wait: bool, change: impl FnOnce(&mut Table<O>) -> T) -> T {
        let mut table = self.0.table.lock();
        let result = change(&mut table);
        table.dispatch(may_wait);
        drop(table);
        self.0.mailbox.notifier.notify();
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
        self.shared.table.lock().in_flight()
    }

    #[inline(always)]
    fn deliver(&mut self, budget: usize, callback: impl FnMut(Completion<O>)) -> usize {
        /// Brings the descriptor up to date, even if the callback panics.
        struct Refresh<'a, O: Operation>(&'a Shared<O>, &'a Waiter);
        impl<O: Operation> Drop for Refresh<'_, O> {
            #[inline(always)]
            fn drop(&mut self) {
                if let Some(ready_fd) = &self.1.ready_fd {
                    self.0.refresh(ready_fd);
                }
            }
        }
        let _refresh = Refresh(&self.shared, &self.waiter);
        self.shared.deliver(&mut self.fetched, budget, callback)
    }
}

/// A year stands for any longer time.
fn after(timeout: Duration) -> Instant {
    Instant::now() + timeout.min(Duration::from_secs(365 * 86_400))
}

impl<O: Operation> Shared<O> {
    /// Delivers up to `budget` of the requests that have finished by now, and returns their number.
    /// `fetched` holds those that have been taken from the table.
    #[inline(always)]
    fn deliver(
        &self,
        fetched: &mut vec::IntoIter<Delivery<O>>,
        budget: usize,
        mut callback: impl FnMut(Completion<O>),
    ) -> usize {
        if fetched.len() < budget {
            self.fetch(fetched);
        }
        let count = fetched.len().min(budget);
        for _ in 0..count {
            self.delivered.fetch_add(1, Ordering::Relaxed);
            match fetched.next() {
                Some(Delivery::Call(completion)) => callback(completion),
                Some(Delivery::Wake(Some(waker))) => waker.wake(),
                Some(Delivery::Wake(None)) | None => {}
            }
        }
        count
    }

    /// Adds the table's deliveries to `fetched`, without allocating.
    #[inline]
    fn fetch(&self, fetched: &mut vec::IntoIter<Delivery<O>>) {
        // A deque takes over an iterator's allocation, and a vector a deque's, so none is made.
        let mut all = Vec::from(VecDeque::from_iter(mem::take(fetched)));
        let mut table = self.table.lock();
        if all.is_empty() {
            mem::swap(&mut all, &mut table.deliveries);
        } else {
            all.append(&mut table.deliveries);
        }
        *fetched = all.into_iter();
    }

    fn has_submitters(&self) -> bool {
        self.submitters.load(Ordering::Acquire) > 0
    }

    #[cold]
    fn refresh(&self, ready_fd: &ReadyFd) {
        if !self.session.fork.is_forked_child() {
            ready_fd.update(&self.table.lock());
            // Polling may have started requests on queues that the poller thread is not watching.
            self.mailbox.notifier.notify();
        }
    }
}

impl<O: Operation> Drop for Shared<O> {
    fn drop(&mut self) {
        if self.session.fork.is_forked_child() {
            return;
        }
        self.table.get_mut().close();
        // Nobody is left to deliver to.
        self.delivered.fetch_add(self.table.get_mut().undelivered(), Ordering::Relaxed);
        if !self.table.get_mut().busy_queues.is_empty() {
            // With a deadline the wait runs no job, which could be a long one of another channel.
            let (mut waiter, never) =
                (Waiter::new(self.session.pool.queues.len()), after(Duration::MAX));
            waiter.wait(self, Some(never), |table| !table.busy_queues.is_empty());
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
            self.0.mailbox.notifier.notify();
        }
    }
}

impl<O: Operation> Drop for Poller<O> {
    fn drop(&mut self) {
        if let Some(ready_fd) = &self.waiter.ready_fd {
            ready_fd.retire();
            self.shared.mailbox.notifier.notify();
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
