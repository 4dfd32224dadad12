//! Threads for what may wait, so that the thread that drives a context never does.

use std::{collections::VecDeque, sync::Arc, thread, time::Duration};

use parking_lot::{Condvar, Mutex, MutexGuard};
use wd_core::{Error, ErrorKind, Result};

pub(super) const MOST_THREADS: usize = 256;
const LINGER: Duration = Duration::from_secs(2);

/// Threads start on demand, and end when they have been idle for a while.
#[derive(Default)]
pub(super) struct Workers(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    jobs: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
    busy: usize,
}

impl Workers {
    /// Whether a job would start at once.
    pub(super) fn has_room(&self) -> bool {
        let state = self.0.0.lock();
        state.busy + state.jobs.len() < MOST_THREADS
    }

    /// The job waits its turn if every thread is busy.
    pub(super) fn run(&self, job: impl FnOnce() + Send + 'static) -> Result<()> {
        let mut state = self.0.0.lock();
        if state.busy + state.jobs.len() >= state.threads && state.threads < MOST_THREADS {
            let shared = self.0.clone();
            let thread = thread::Builder::new().name("wd-corpc".into());
            thread
                .spawn(move || work(&shared.0, &shared.1))
                .map_err(|error| Error::from_io(ErrorKind::Limit, "starting a thread", error))?;
            state.threads += 1;
        }
        state.jobs.push_back(Box::new(job));
        self.0.1.notify_one();
        Ok(())
    }
}

fn work(state: &Mutex<State>, has_jobs: &Condvar) {
    let mut state = state.lock();
    loop {
        if let Some(job) = state.jobs.pop_front() {
            state.busy += 1;
            // The panic hook has reported it.
            let _ = MutexGuard::unlocked(&mut state, || super::catching("a callback", job));
            state.busy -= 1;
        } else if has_jobs.wait_for(&mut state, LINGER).timed_out() && state.jobs.is_empty() {
            state.threads -= 1;
            return;
        }
    }
}
