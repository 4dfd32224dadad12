//! The results that wait for a worker to check them.

use std::{
    collections::VecDeque,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};
use wd_core::wait::sync::Mutex;

use super::{JobSource, WorkerPool, workers::PoolState};

/// The check of one result, which sends its status to the request's owner.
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
    pool: OnceLock<Weak<PoolState>>,
}

impl<C: Check> Checks<C> {
    pub(crate) fn new(threads: usize) -> Self {
        let (waiting, len, backlog, pool) = Default::default();
        Self { waiting, len, backlog, threads, pool }
    }

    /// The input bytes that wait or are being checked, for each worker.
    pub(crate) fn backlog(&self) -> Arc<AtomicU64> {
        self.backlog.clone()
    }

    pub(crate) fn push(self: &Arc<Self>, check: C, workers: &WorkerPool) {
        let pool = self.pool.get_or_init(|| Arc::downgrade(&workers.serve(self.clone())));
        let pool = pool.upgrade().expect("the workers are alive, since we were given them");
        let jobs = pool.outstanding.fetch_add(1, Relaxed) + 1;
        self.backlog.fetch_add(self.share(&check), Relaxed);
        let mut waiting = self.waiting.lock();
        waiting.push_back(check);
        self.len.store(waiting.len(), Relaxed);
        drop(waiting);
        pool.wake_workers(jobs);
    }

    fn share(&self, check: &C) -> u64 {
        (check.bytes() / self.threads) as u64
    }
}

impl<C: Check> JobSource for Checks<C> {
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
        if let Some(pool) = self.pool.get().and_then(Weak::upgrade) {
            pool.outstanding.fetch_sub(1, Relaxed);
        }
        true
    }
}
