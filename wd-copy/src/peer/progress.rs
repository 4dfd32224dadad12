//! What a transfer's state shares with its handle: the received chunks, the callback and the
//! outcome.

use std::{
    cell::RefCell,
    collections::VecDeque,
    mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Weak},
    task::Waker,
    thread::{self, ThreadId},
    time::Instant,
};

use wd_core::wait::lock::{Condvar, Mutex};
use wd_core::{Error, ErrorKind, Result};

use super::{receive_memory::Part, shared::Shared};
use crate::{
    Chunk, Finished, Network,
    chunk::{ChunkInfo, callback_error},
    destination::Callback,
    faults,
};

/// A task's callbacks may need its executor's thread, so it gets this many checks for a stall to come back.
const CHECKS_FOR_A_TASK: u32 = 10;

thread_local! {
    /// The network whose spare worker this thread is.
    static WORKS_FOR: RefCell<Option<Network>> = const { RefCell::new(None) };
}

/// Runs `wait`. In a callback, it may wait for other callbacks, which then need this worker's place.
pub(super) fn blocking<T>(wait: impl FnOnce() -> T) -> T {
    match WORKS_FOR.try_with(RefCell::take).ok().flatten() {
        Some(network) => {
            let result = network.workers().block_in_place(wait);
            WORKS_FOR.set(Some(network));
            result
        }
        None => wait(),
    }
}

pub(crate) struct Progress {
    pub(crate) id: u64,
    pub(super) has_callback: bool,
    /// Whether only workers run the callback.
    is_on_workers: bool,
    /// Whether they run it as soon as nobody waits.
    is_in_background: bool,
    peer: Weak<Shared>,
    inner: Mutex<Inner>,
    changed: Condvar,
}

#[derive(Default)]
struct Inner {
    bytes: u64,
    received: VecDeque<ReceivedChunk>,
    /// `None` while it runs, and once the handle is done with it.
    callback: Option<Callback>,
    /// The thread that is in the callback.
    running_on: Option<ThreadId>,
    is_queued: bool,
    is_abandoned: bool,
    outcome: Option<Finished>,
    has_ended: bool,
    is_cancelled: bool,
    waker: Option<Waker>,
    /// Whether workers run the callback while no thread of the program does.
    is_adopted: bool,
    waiter: Option<Waiter>,
    /// Whether the program has polled since the last check for a stall.
    was_polled: bool,
    /// How many checks in a row have found that it had not.
    unanswered_checks: u32,
    successor: Option<Arc<Progress>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Waiter {
    Thread,
    /// It may have turned to something else, as after a `select!`.
    Task,
}

/// A received chunk that waits for the callback, with the memory that holds it.
pub(super) struct ReceivedChunk {
    pub(super) info: ChunkInfo,
    pub(super) parts: Vec<Part>,
}

impl Progress {
    pub(super) fn new(
        id: u64,
        peer: &Arc<Shared>,
        callback: Option<Callback>,
        is_in_background: bool,
    ) -> Arc<Self> {
        Arc::new(Self {
            id,
            has_callback: callback.is_some(),
            is_on_workers: peer.network.has_callback_workers(),
            is_in_background,
            peer: Arc::downgrade(peer),
            inner: Mutex::new(Inner { callback, is_adopted: is_in_background, ..Inner::default() }),
            changed: Condvar::new(),
        })
    }

    /// A second handle's state, for a failed transfer whose first handle ends before its memory is back.
    pub(super) fn successor(&self) -> Arc<Self> {
        let mut inner = self.inner.lock();
        let (peer, changed) = (self.peer.clone(), Condvar::new());
        let next = Mutex::new(Inner { bytes: inner.bytes, is_cancelled: true, ..Inner::default() });
        inner
            .successor
            .insert(Arc::new(Self { has_callback: false, peer, inner: next, changed, ..*self }))
            .clone()
    }

    pub(crate) fn take_successor(&self) -> Option<Arc<Self>> {
        self.inner.lock().successor.take()
    }

    /// Call at intervals while chunks wait. Returns whether the program has left them to the workers.
    pub(super) fn give_to_workers_if_stalled(&self) -> bool {
        let mut inner = self.inner.lock();
        let was_polled = mem::take(&mut inner.was_polled);
        inner.unanswered_checks =
            if was_polled { 0 } else { inner.unanswered_checks.saturating_add(1) };
        if inner.waiter == Some(Waiter::Task) && inner.unanswered_checks >= CHECKS_FOR_A_TASK {
            inner.waiter = None;
        }
        let is_stalled = !was_polled && inner.waiter.is_none();
        inner.is_adopted |= is_stalled;
        is_stalled
    }

    /// Notes that the program runs the callback itself.
    fn attend(&self, waiter: Option<Waiter>) {
        let mut inner = self.inner.lock();
        (inner.waiter, inner.was_polled, inner.is_adopted) = (waiter, true, self.is_in_background);
    }

    pub(super) fn add_bytes(&self, bytes: u64) {
        self.inner.lock().bytes += bytes;
    }

    pub(super) fn deliver(&self, chunk: ReceivedChunk) {
        self.inner.lock().received.push_back(chunk);
    }

    /// Takes back the chunks that the callback has not begun.
    pub(super) fn take_undelivered(&self) -> VecDeque<ReceivedChunk> {
        mem::take(&mut self.inner.lock().received)
    }

    pub(super) fn end(&self, outcome: Finished) {
        let mut inner = self.inner.lock();
        (inner.outcome, inner.has_ended) = (Some(outcome), true);
    }

    /// Wakes the waiting thread or task, or schedules a worker. It may run a waker, so call it with
    /// no lock held.
    pub(super) fn notify(self: Arc<Self>) {
        let mut inner = self.inner.lock();
        let is_for_workers = self.is_on_workers || (inner.is_adopted && inner.waiter.is_none());
        let needs_worker = is_for_workers && !inner.is_queued && inner.has_work();
        inner.is_queued |= needs_worker;
        let should_wake = inner.has_ended || (!self.is_on_workers && inner.has_work());
        let waker = inner.waker.take_if(|_| should_wake);
        drop(inner);
        self.changed.notify_all();
        waker.into_iter().for_each(Waker::wake);
        if needs_worker && let Some(peer) = self.peer.upgrade() {
            // A number of workers that the program has set is a limit.
            let (this, spare_of) =
                (self.clone(), (!self.is_on_workers).then(|| peer.network.clone()));
            let job = move || {
                WORKS_FOR.set(spare_of);
                this.work();
                WORKS_FOR.take();
            };
            if peer.network.workers().run(job).is_err() {
                // No worker thread could start, so run the callback here: the transfer must still
                // finish.
                self.work();
            }
        }
    }

    /// Runs the callback for one chunk only, so that the workers serve all transfers in turn.
    pub(super) fn work(self: Arc<Self>) {
        self.run_callback();
        self.inner.lock().is_queued = false;
        self.notify();
    }

    /// Runs the callback for the next chunk. Returns whether there was one.
    fn run_callback(&self) -> bool {
        let mut inner = self.inner.lock();
        let Some(peer) = self.peer.upgrade().filter(|_| inner.has_work()) else { return false };
        let (Some(mut callback), Some(chunk)) = (inner.callback.take(), inner.received.pop_front())
        else {
            unreachable!("there is work")
        };
        inner.running_on = Some(thread::current().id());
        drop(inner);
        let result = call_callback(&mut callback, &chunk);
        peer.return_chunk(self.id, chunk, result);
        let mut inner = self.inner.lock();
        inner.running_on = None;
        if !inner.is_abandoned {
            inner.callback = Some(callback);
            return true;
        }
        drop(inner);
        // A panic in the destructor of a captured value must not kill the worker.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(callback)));
        true
    }

    pub(crate) fn poll(&self, waker: Option<&Waker>) -> Option<Finished> {
        self.attend(waker.map(|_| Waiter::Task));
        // Handle only the chunks that are here now, or a fast link could keep the caller here for
        // ever.
        let due = if self.is_on_workers { 0 } else { self.inner.lock().received.len() };
        (0..due).take_while(|_| self.run_callback()).for_each(drop);
        let (mut inner, new) = (self.inner.lock(), waker.cloned());
        let (outcome, old) = (inner.collect(), mem::replace(&mut inner.waker, new));
        let has_more = !self.is_on_workers && inner.has_work();
        drop((inner, old));
        waker.filter(|_| has_more).inspect(|waker| waker.wake_by_ref());
        outcome
    }

    pub(crate) fn wait(&self, deadline: Option<Instant>) -> Option<Finished> {
        blocking(|| self.run_until(deadline))
    }

    fn run_until(&self, deadline: Option<Instant>) -> Option<Finished> {
        self.attend(Some(Waiter::Thread));
        loop {
            let has_run = !self.is_on_workers && self.run_callback();
            let mut inner = self.inner.lock();
            let outcome = inner.collect();
            if outcome.is_some() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                inner.waiter = None;
                return outcome;
            }
            if !has_run && (self.is_on_workers || !inner.has_work()) {
                self.changed.wait_until(&mut inner, deadline);
            }
        }
    }

    /// Waits until the receiver has `bytes`, or fails as the transfer has.
    pub(crate) fn wait_for_bytes(&self, bytes: u64) -> Result<()> {
        blocking(|| {
            let mut inner = self.inner.lock();
            self.changed.wait_while(&mut inner, |inner| inner.bytes < bytes && !inner.has_ended);
            inner.outcome.as_ref().map_or(Ok(()), |outcome| outcome.result.clone().map(drop))
        })
    }

    pub(crate) fn check_may_wait(&self) -> Result<()> {
        if self.has_callback && self.inner.lock().running_on == Some(thread::current().id()) {
            let cause = "a callback cannot wait for its own transfer";
            return Err(Error::new(ErrorKind::InvalidSetting, cause));
        }
        Ok(())
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.inner.lock().bytes
    }

    /// Returns false if it has ended or been marked before.
    pub(super) fn mark_cancelled(&self) -> bool {
        let mut inner = self.inner.lock();
        !inner.has_ended && !mem::replace(&mut inner.is_cancelled, true)
    }

    /// Drops the user's callback and waker on the user's thread, with no lock held.
    pub(crate) fn abandon(&self) {
        let mut inner = self.inner.lock();
        inner.is_abandoned = true;
        let user_values = (inner.callback.take(), inner.waker.take());
        drop((inner, user_values));
    }
}

impl Inner {
    fn has_work(&self) -> bool {
        self.callback.is_some() && !self.received.is_empty()
    }

    fn collect(&mut self) -> Option<Finished> {
        let again =
            || Error::new(ErrorKind::InvalidSetting, "the transfer has been collected already");
        (self.has_ended && self.running_on.is_none())
            .then(|| self.outcome.take().unwrap_or_else(|| Finished::new(Err(again()), Vec::new())))
    }
}

fn call_callback(callback: &mut Callback, chunk: &ReceivedChunk) -> Result<()> {
    faults::check(&faults::CALLBACK)?;
    let parts: Vec<&[u8]> = chunk.parts.iter().map(|part| &*part.region).collect();
    let run = || callback(Chunk { info: chunk.info, parts: &parts }).map_err(callback_error);
    catch_unwind(AssertUnwindSafe(run))
        .unwrap_or(Err(Error::new(ErrorKind::Callback, "it panicked")))
}
