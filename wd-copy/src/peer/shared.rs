//! The lock around a peer's state, and the turn that its thread gives it.

use std::{
    mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::AcqRel},
    },
    task::{Wake, Waker},
    time::Instant,
};

use wd_core::wait::lock::{Condvar, Mutex, MutexGuard};
use wd_core::{
    Error, ErrorKind, Result,
    wait::{NAP, SPIN, Spinner},
};

use super::{State, link_threads::Seat, progress::ReceivedChunk, sessions::Movers};
use crate::{Connection, Network, region::defer_releases};

pub(super) struct Shared {
    pub(super) network: Network,
    pub(super) name: String,
    state: Mutex<State>,
    /// Held while waiting for `state`. Without it the busy thread would take `state` again at
    /// once, and starve the user's calls.
    turnstile: Mutex<()>,
    /// Chunks that callbacks have finished with during the thread's step. `None` between steps.
    returned: Mutex<Option<Vec<(u64, ReceivedChunk)>>>,
    ended: Condvar,
    wake_ups: Arc<WakeUps>,
}

/// How a turn went.
#[derive(Clone, Copy)]
pub(super) enum Turn {
    Worked,
    /// Work is likely to come soon.
    Idle,
    /// Or until it is woken.
    SleepUntil(Instant),
    Gone,
}

/// Asks for a turn, for work that does not come from the link.
pub(super) struct WakeUps {
    seat: Seat,
    is_asked: AtomicBool,
    /// The transfers whose requests on the engine have finished.
    transfers: Mutex<Vec<u64>>,
}

struct TransferWaker(Arc<WakeUps>, u64);

impl WakeUps {
    pub(super) fn waker(self: &Arc<Self>, id: u64) -> Waker {
        Arc::new(TransferWaker(self.clone(), id)).into()
    }

    pub(super) fn take_ids(&self) -> Vec<u64> {
        mem::take(&mut self.transfers.lock())
    }

    fn ask(&self) {
        if !self.is_asked.swap(true, AcqRel) {
            self.seat.wake();
        }
    }
}

impl Wake for TransferWaker {
    fn wake(self: Arc<Self>) {
        self.0.transfers.lock().push(self.1);
        self.0.ask();
    }
}

impl Shared {
    pub(super) fn new(
        network: Network,
        connection: Connection,
        movers: Movers,
        seat: Seat,
    ) -> Arc<Self> {
        let wake_ups =
            Arc::new(WakeUps { seat, is_asked: false.into(), transfers: Mutex::default() });
        let name = connection.peer();
        let state = Mutex::new(State::new(network.clone(), connection, movers, wake_ups.clone()));
        Arc::new(Self {
            network,
            name,
            state,
            turnstile: Mutex::default(),
            returned: Mutex::default(),
            ended: Condvar::new(),
            wake_ups,
        })
    }

    pub(super) fn seat(&self) -> &Seat {
        &self.wake_ups.seat
    }

    /// Changes the state from another thread, and sends the messages that result.
    pub(super) fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        self.locked(|state| {
            let value = change(state);
            state.flush();
            self.wake_ups.ask();
            value
        })
    }

    /// Runs `work` under the lock, and then the program's code that it has made due. Memory is released
    /// first, so that whoever learns of a transfer's end finds that done.
    fn locked<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let (value, notices) = defer_releases(|| {
            let mut state = self.lock();
            let value = work(&mut state);
            if state.failure().is_some() {
                self.ended.notify_all();
            }
            (value, state.take_notices())
        });
        for (progress, outcome) in notices {
            outcome.into_iter().for_each(|outcome| progress.end(outcome));
            progress.notify();
        }
        value
    }

    /// Takes a chunk back from its callback. A step can hold the state's lock while it decrypts a
    /// whole chunk, so during a step the chunk is only queued, and the next callback need not wait.
    /// A chunk that ends the transfer always takes the lock.
    pub(super) fn return_chunk(&self, id: u64, chunk: ReceivedChunk, result: Result<()>) {
        if result.is_ok()
            && !chunk.info.is_last
            && let Some(chunks) = &mut *self.returned.lock()
        {
            return chunks.push((id, chunk));
        }
        self.with(|state| state.consume(id, chunk, result));
    }

    /// Consumes the chunks that were returned during the step. Returns whether there were any.
    fn end_step(&self, state: &mut State) -> bool {
        let chunks = self.returned.lock().take().unwrap_or_default();
        if chunks.is_empty() {
            return false;
        }
        chunks.into_iter().for_each(|(id, chunk)| state.consume(id, chunk, Ok(())));
        state.flush();
        true
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        let _turn = self.turnstile.lock();
        self.state.lock()
    }

    pub(super) fn failure(&self) -> Option<Error> {
        self.lock().failure().cloned()
    }

    pub(super) fn wait_for_end(&self) -> Error {
        let mut state = self.lock();
        loop {
            match state.failure() {
                Some(failure) => return failure.clone(),
                None => self.ended.wait(&mut state),
            }
        }
    }

    /// Does a bounded amount of work. A panic ends this connection, and no other on the thread.
    pub(super) fn take_turn(&self, spinner: &mut Spinner) -> Turn {
        let end = |state: &mut State| {
            state.disconnect(&Error::new(ErrorKind::Unavailable, "serving it panicked"));
            self.end_step(state);
            Turn::Worked
        };
        catch_unwind(AssertUnwindSafe(|| self.locked(|state| self.step(state, spinner))))
            .or_else(|_| catch_unwind(AssertUnwindSafe(|| self.locked(end))))
            .unwrap_or(Turn::Gone)
    }

    fn step(&self, state: &mut State, spinner: &mut Spinner) -> Turn {
        let now = Instant::now();
        self.wake_ups.is_asked.swap(false, AcqRel);
        *self.returned.lock() = Some(Vec::new());
        let worked = state.step(now) | self.end_step(state);
        if state.is_over() {
            return Turn::Gone;
        } else if worked {
            if state.has_transfers() {
                spinner.reset();
            }
            return Turn::Worked;
        } else if spinner.note_idle(now) < SPIN && !state.waits_for_engine() {
            return Turn::Idle;
        }
        let until = state.next_timer();
        if state.failure().is_some() {
            return Turn::SleepUntil(until);
        }
        // The lock is held, so nothing can close the descriptor meanwhile.
        match state.arm().map(|descriptor| self.seat().watch(descriptor)) {
            Some(true) => Turn::SleepUntil(until),
            Some(false) => Turn::SleepUntil(now + NAP),
            None => Turn::Idle,
        }
    }
}
