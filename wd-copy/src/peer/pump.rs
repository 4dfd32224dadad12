//! The lock around a peer's state, and the thread that keeps it going.

use std::{
    mem,
    os::fd::{AsFd, AsRawFd},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    task::{Wake, Waker},
    thread,
    time::{Duration, Instant},
};

use nix::sys::eventfd::EventFd;
use parking_lot::{Condvar, Mutex, MutexGuard};
use wd_core::{Error, ErrorKind, Result};

use super::{State, progress::Landed};
use crate::{
    Connection, Network,
    net::{new_event, sleep},
};

/// About the cost of being woken.
const SPIN: Duration = Duration::from_micros(50);

pub(super) struct Shared {
    pub(super) network: Network,
    pub(super) name: String,
    state: Mutex<State>,
    /// Chunks that callbacks have finished with during the thread's step. `None` between steps.
    handed_back: Mutex<Option<Vec<(u64, Landed)>>>,
    ended: Condvar,
    bell: Arc<Bell>,
}

/// Wakes the thread, for work that the link knows nothing of.
pub(super) struct Bell {
    event: EventFd,
    /// The transfers whose compression has finished.
    rung_for: Mutex<Vec<u64>>,
}

struct Ringer(Arc<Bell>, u64);

impl Bell {
    pub(super) fn waker(self: &Arc<Self>, id: u64) -> Waker {
        Arc::new(Ringer(self.clone(), id)).into()
    }

    pub(super) fn take_ids(&self) -> Vec<u64> {
        mem::take(&mut self.rung_for.lock())
    }

    fn ring(&self) {
        // Fails only if the counter is full, and then the descriptor is readable anyway.
        let _ = self.event.write(1);
    }
}

impl Wake for Ringer {
    fn wake(self: Arc<Self>) {
        self.0.rung_for.lock().push(self.1);
        self.0.ring();
    }
}

impl Shared {
    pub(super) fn new(network: Network, connection: Connection) -> Result<Arc<Self>> {
        let event = new_event()?;
        let (bell, name) =
            (Arc::new(Bell { event, rung_for: Mutex::default() }), connection.peer());
        let state = Mutex::new(State::new(network.clone(), connection, bell.clone()));
        Ok(Arc::new(Self {
            network,
            name,
            state,
            handed_back: Mutex::default(),
            ended: Condvar::new(),
            bell,
        }))
    }

    /// Changes the state from outside, and starts whatever messages that gives.
    pub(super) fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let value = change(&mut state);
        state.flush();
        let was_asleep = mem::take(&mut state.is_asleep);
        self.release(state);
        if was_asleep {
            self.bell.ring();
        }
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
        let mut spin_until = Instant::now();
        loop {
            let mut state = self.state.lock();
            let now = Instant::now();
            state.is_asleep = false;
            *self.handed_back.lock() = Some(Vec::new());
            let worked = state.step(now) | self.end_step(&mut state);
            let was_moving = state.has_transfers();
            if state.failure().is_some() {
                return self.release(state);
            }
            if worked || now < spin_until {
                self.release(state);
                if !worked {
                    thread::yield_now();
                } else if was_moving {
                    spin_until = Instant::now() + SPIN;
                }
                continue;
            }
            let (link, until) = (state.arm(), state.next_alarm());
            state.is_asleep = true;
            self.release(state);
            sleep([link, Some(self.bell.event.as_fd().as_raw_fd())], Some(until));
            // Fails only if it was not rung.
            let _ = self.bell.event.read();
        }
    }
}
