//! Threads for jobs that may block, such as users' callbacks.

use std::{
    collections::VecDeque,
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use super::sync::{StdCondvar, StdMutex, thread};
use crate::{Error, ErrorKind, ForkCheck, Result};

const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
const NEVER_POISONED: &str = "jobs run with the lock released";

/// Runs jobs in order on a bounded number of threads. These start on demand, and end when they have
/// been idle for 2 s or the pool is dropped. A job that was accepted always runs.
pub struct ThreadPool {
    name: &'static str,
    max_threads: usize,
    shared: Arc<Shared>,
    fork: ForkCheck,
}

#[derive(Default)]
struct Shared {
    state: StdMutex<State>,
    has_jobs: StdCondvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
    busy: usize,
    /// Busy threads that do not count towards the bound.
    blocked: usize,
    is_closed: bool,
}

impl ThreadPool {
    /// A pool whose threads are called `name`. It may always have one.
    pub fn new(name: &'static str, max_threads: usize) -> Self {
        Self {
            name,
            max_threads: max_threads.max(1),
            shared: Arc::default(),
            fork: ForkCheck::new(),
        }
    }

    /// Whether a job would start at once.
    pub fn has_room(&self) -> bool {
        if self.fork.is_forked_child() {
            return false;
        }
        let state = self.shared.state.lock().expect(NEVER_POISONED);
        state.busy + state.jobs.len() < self.max_threads
    }

    /// Queues `job`. If it panics, the thread goes on to the next.
    ///
    /// # Errors
    /// It needs a new thread and none can start, or this is a forked child.
    pub fn run(&self, job: impl FnOnce() + Send + 'static) -> Result<()> {
        if self.fork.is_forked_child() {
            return Err(Error::new(ErrorKind::Unavailable, "the threads belong to the parent"));
        }
        let mut state = self.shared.state.lock().expect(NEVER_POISONED);
        if state.busy + state.jobs.len() >= state.threads {
            self.grow(&mut state)?;
        }
        state.jobs.push_back(Box::new(job));
        self.shared.has_jobs.notify_one();
        Ok(())
    }

    /// For a job of this pool: runs `wait`, and lets another thread take this one's place meanwhile.
    /// Jobs that wait for later ones would otherwise deadlock once they have all the threads.
    pub fn block_in_place<T>(&self, wait: impl FnOnce() -> T) -> T {
        struct Unblock<'a>(&'a Shared);
        impl Drop for Unblock<'_> {
            fn drop(&mut self) {
                self.0.state.lock().expect(NEVER_POISONED).blocked -= 1;
            }
        }
        if self.fork.is_forked_child() {
            return wait();
        }
        let mut state = self.shared.state.lock().expect(NEVER_POISONED);
        state.blocked += 1;
        if state.busy + state.jobs.len() > state.threads {
            // If no thread can start, the queued jobs wait for one that is free.
            let _ = self.grow(&mut state);
        }
        drop(state);
        let _unblock = Unblock(&self.shared);
        wait()
    }

    /// Starts a thread, unless there are enough.
    fn grow(&self, state: &mut State) -> Result<()> {
        if state.threads.saturating_sub(state.blocked) < self.max_threads {
            let shared = self.shared.clone();
            thread::Builder::new()
                .name(self.name.into())
                .spawn(move || shared.work())
                .map_err(|error| Error::from_io(ErrorKind::Limit, "starting a thread", error))?;
            state.threads += 1;
        }
        Ok(())
    }
}

impl Shared {
    fn work(&self) {
        let (mut state, mut has_timed_out) = (self.state.lock().expect(NEVER_POISONED), false);
        loop {
            if let Some(job) = state.jobs.pop_front() {
                state.busy += 1;
                drop(state);
                // The panic hook has reported it.
                let _ = catch_unwind(AssertUnwindSafe(job));
                (state, has_timed_out) = (self.state.lock().expect(NEVER_POISONED), false);
                state.busy -= 1;
            } else if state.is_closed || has_timed_out {
                state.threads -= 1;
                return;
            } else {
                let woken = self.has_jobs.wait_timeout(state, IDLE_TIMEOUT).expect(NEVER_POISONED);
                (state, has_timed_out) = (woken.0, woken.1.timed_out());
            }
        }
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        if !self.fork.is_forked_child() {
            self.shared.state.lock().expect(NEVER_POISONED).is_closed = true;
            self.shared.has_jobs.notify_all();
        }
    }
}

impl fmt::Debug for ThreadPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ThreadPool").field(&self.name).field(&self.max_threads).finish()
    }
}
