//! The lock around a peer's state, and the event loop of the peer's thread.

use std::{
    mem,
    os::fd::AsRawFd,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    task::{Wake, Waker},
    time::{Duration, Instant},
};

use wd_core::wait::lock::{Condvar, Mutex, MutexGuard};
use wd_core::{
    Error, ErrorKind, Result,
    wait::{SPIN, Signal, Spinner},
};

use super::{State, progress::ReceivedChunk};
use crate::{Connection, Network, net::sleep};

pub(super) struct Shared {
    pub(super) network: Network,
    pub(super) name: String,
    state: Mutex<State>,
    /// Held while waiting for `state`. Without it the busy event loop would take `state` again at
    /// once, and starve the user's calls.
    turnstile: Mutex<()>,
    /// Chunks that callbacks have finished with during the thread's step. `None` between steps.
    returned: Mutex<Option<Vec<(u64, ReceivedChunk)>>>,
    ended: Condvar,
    wake_ups: Arc<WakeUps>,
}

/// Wakes the peer's thread for work that does not come from the link.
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
            turnstile: Mutex::default(),
            returned: Mutex::default(),
            ended: Condvar::new(),
            wake_ups,
        }))
    }

    /// Changes the state from another thread, and sends the messages that result.
    pub(super) fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        let value = change(&mut state);
        state.flush();
        self.unlock(state);
        self.wake_ups.signal.set();
        value
    }

    /// Takes a chunk back from its callback. A step can hold the state's lock while it copies a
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

    /// Unlocks, and only then notifies the transfers that have changed.
    fn unlock(&self, mut state: MutexGuard<'_, State>) {
        let to_notify = state.take_to_notify();
        if state.failure().is_some() {
            self.ended.notify_all();
        }
        drop(state);
        to_notify.into_iter().for_each(|progress| progress.notify());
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

    pub(super) fn run_event_loop(&self) {
        if catch_unwind(AssertUnwindSafe(|| self.run_until_closed())).is_err() {
            self.with(|state| {
                state.disconnect(&Error::new(ErrorKind::Unavailable, "its thread panicked"));
                self.end_step(state);
            });
        }
    }

    fn run_until_closed(&self) {
        // It yields at once, because the thread that waits for a transfer may need this core.
        let mut spinner = Spinner::yielding_after(Duration::ZERO);
        loop {
            let mut state = self.lock();
            let now = Instant::now();
            self.wake_ups.signal.take();
            *self.returned.lock() = Some(Vec::new());
            let worked = state.step(now) | self.end_step(&mut state);
            let has_transfers = state.has_transfers();
            if state.failure().is_some() {
                return self.unlock(state);
            }
            if worked || spinner.note_idle(now) < SPIN {
                self.unlock(state);
                if !worked {
                    spinner.pause();
                } else if has_transfers {
                    spinner.reset();
                }
                continue;
            }
            let (link, until) = (state.arm(), state.next_timer());
            self.unlock(state);
            sleep([link, self.wake_ups.signal.arm().map(|fd| fd.as_raw_fd())], Some(until));
        }
    }
}
