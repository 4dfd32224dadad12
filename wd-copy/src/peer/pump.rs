//! The lock around a peer's state, and the thread that keeps it going.

use std::{
    mem,
    os::fd::AsRawFd,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    task::{Wake, Waker},
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex, MutexGuard};
use wd_core::{
    Error, ErrorKind, Result,
    wait::{SPIN, Signal, Spinner},
};

use super::{State, progress::Landed};
use crate::{Connection, Network, net::sleep};

pub(super) struct Shared {
    pub(super) network: Network,
    pub(super) name: String,
    state: Mutex<State>,
    /// Chunks that callbacks have finished with during the thread's step. `None` between steps.
    handed_back: Mutex<Option<Vec<(u64, Landed)>>>,
    ended: Condvar,
    wake_ups: Arc<WakeUps>,
}

/// Wakes the thread, for work that the link knows nothing of.
pub(super) struct WakeUps {
    signal: Signal,
    /// The transfers whose compression has finished.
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
}

impl Wake for TransferWaker {
    fn wake(self: Arc<Self>) {
        self.0.transfers.lock().push(self.1);
        self.0.signal.set();
    }
}

impl Shared {
    pub(super) fn new(network: Network, connection: Connection) -> Result<Arc<Self>> {
        let wake_ups = Arc::new(WakeUps { signal: Signal::open()?, transfers: Mutex::default() });
        let name = connection.peer();
        let state = Mutex::new(State::new(network.clone(), connection, wake_ups.clone()));
        Ok(Arc::new(Self {
            network,
            name,
            state,
            handed_back: Mutex::default(),
            ended: Condvar::new(),
            wake_ups,
        }))
    }

    /// Changes the state from outside, and starts whatever messages that gives.
    pub(super) fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let value = change(&mut state);
        state.flush();
        self.release(state);
        self.wake_ups.signal.set();
        value
    }

    /// Takes a chunk back from its callback. A step may copy a whole chunk, and the next callback
    /// does not wait for that, unless this one has ended the transfer.
    pub(super) fn hand_back(&self, id: u64, chunk: Landed, result: Result<()>) {
        if result.is_ok()
            && !chunk.notice.is_last
            && let Some(chunks) = &mut *self.handed_back.lock()
        {
            return chunks.push((id, chunk));
        }
        self.with(|state| state.consume(id, chunk, result));
    }

    /// Returns whether anything was handed back.
    fn end_step(&self, state: &mut State) -> bool {
        let chunks = self.handed_back.lock().take().unwrap_or_default();
        if chunks.is_empty() {
            return false;
        }
        chunks.into_iter().for_each(|(id, chunk)| state.consume(id, chunk, Ok(())));
        state.flush();
        true
    }

    /// Unlocks, and only then wakes those for whom there is news.
    fn release(&self, mut state: MutexGuard<'_, State>) {
        let news = state.take_news();
        if state.failure().is_some() {
            self.ended.notify_all();
        }
        // Fairly, or the busy thread would keep the user's calls out.
        MutexGuard::unlock_fair(state);
        news.into_iter().for_each(|progress| progress.announce());
    }

    pub(super) fn failure(&self) -> Option<Error> {
        self.state.lock().failure().cloned()
    }

    pub(super) fn wait_for_end(&self) -> Error {
        let mut state = self.state.lock();
        loop {
            match state.failure() {
                Some(failure) => return failure.clone(),
                None => self.ended.wait(&mut state),
            }
        }
    }

    pub(super) fn pump(&self) {
        if catch_unwind(AssertUnwindSafe(|| self.pump_until_the_end())).is_err() {
            self.with(|state| {
                state.break_off(&Error::new(ErrorKind::Unavailable, "its thread panicked"));
                self.end_step(state);
            });
        }
    }

    fn pump_until_the_end(&self) {
        // It yields at once, because the thread that waits for a transfer may need this core.
        let mut spinner = Spinner::yielding_after(Duration::ZERO);
        loop {
            let mut state = self.state.lock();
            let now = Instant::now();
            self.wake_ups.signal.take();
            *self.handed_back.lock() = Some(Vec::new());
            let worked = state.step(now) | self.end_step(&mut state);
            let was_moving = state.has_transfers();
            if state.failure().is_some() {
                return self.release(state);
            }
            if worked || spinner.note_idle(now) < SPIN {
                self.release(state);
                if !worked {
                    spinner.pause();
                } else if was_moving {
                    spinner.reset();
                }
                continue;
            }
            let (link, until) = (state.arm(), state.next_alarm());
            self.release(state);
            sleep([link, self.wake_ups.signal.arm().map(|fd| fd.as_raw_fd())], Some(until));
        }
    }
}
