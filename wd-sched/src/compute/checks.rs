//! The results that wait for a worker to check them.

use std::{
    collections::VecDeque,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use super::{Stock, Workers, workers::Crew};
use crate::primitives::Mutex;

/// The check of one result, which sends its verdict to the request's owner.
pub(crate) trait Check: Send + 'static {
    /// The length of the request's input.
    fn bytes(&self) -> usize;
    fn run(self);
}

/// It needs no bound of its own: each check holds a slot of its channel.
pub(crate) struct Checks<C> {
    waiting: Mutex<VecDeque<C>>,
    len: AtomicUsize,
    backlog: Arc<AtomicU64>,
    threads: usize,
    /// Set at the first check. It is weak because the workers hold this queue.
    crew: OnceLock<Weak<Crew>>,
}

impl<C: Check> Checks<C> {
    pub(crate) fn new(threads: usize) -> Self {
        let (waiting, len, backlog, crew) = Default::default();
        Self { waiting, len, backlog, threads, crew }
    }

    /// The input bytes that wait or are being checked, for each worker.
    pub(crate) fn backlog(&self) -> Arc<AtomicU64> {
        self.backlog.clone()
    }

    pub(crate) fn push(self: &Arc<Self>, check: C, workers: &Workers) {
        let crew = self.crew.get_or_init(|| Arc::downgrade(&workers.serve(self.clone())));
        let crew = crew.upgrade().expect("the workers are alive, since we were given them");
        let jobs = crew.outstanding.fetch_add(1, Relaxed) + 1;
        self.backlog.fetch_add(self.share(&check), Relaxed);
        let mut waiting = self.waiting.lock();
        waiting.push_back(check);
        self.len.store(waiting.len(), Relaxed);
        drop(waiting);
        crew.announce(jobs);
    }

    fn share(&self, check: &C) -> u64 {
        (check.bytes() / self.threads) as u64
    }
}

impl<C: Check> Stock for Checks<C> {
    fn has_work(&self) -> bool {
        self.len.load(Relaxed) > 0
    }

    fn run_one(&self) -> bool {
        if !self.has_work() {
            return false;
        }
        let mut waiting = self.waiting.lock();
        let Some(check) = waiting.pop_front() else { return false };
        self.len.store(waiting.len(), Relaxed);
        drop(waiting);
        let share = self.share(&check);
        check.run();
        self.backlog.fetch_sub(share, Relaxed);
        if let Some(crew) = self.crew.get().and_then(Weak::upgrade) {
            crew.outstanding.fetch_sub(1, Relaxed);
        }
        true
    }
}
