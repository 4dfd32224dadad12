//! Lending workers to a caller whose work is on borrowed memory.
#![allow(unsafe_code)]

use std::{
    fmt, mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use crossbeam_queue::SegQueue;
use wd_core::wait::lock::RwLock;

use super::{JobSource, WorkerPool, workers::PoolState};

type Step<'a> = &'a (dyn Fn() -> bool + Sync);

/// A caller's step, until the caller takes it back. Workers hold the read lock while they run it.
type SharedStep = Arc<RwLock<Option<Step<'static>>>>;

/// Where callers ask one pool for help.
pub(super) struct TeamQueue {
    calls: Arc<StepQueue>,
    pool: Arc<PoolState>,
}

/// One entry for each worker that is wanted.
#[derive(Default)]
struct StepQueue(SegQueue<SharedStep>);

/// Workers that a caller may set to its step. See [`Engine::with_team`](crate::Engine::with_team).
pub struct Team<'a> {
    queue: &'a TeamQueue,
    shared_step: SharedStep,
    size: usize,
}

impl TeamQueue {
    pub(super) fn new(workers: &WorkerPool) -> Self {
        let calls = Arc::<StepQueue>::default();
        Self { pool: workers.serve(calls.clone()), calls }
    }

    pub(super) fn lend<T>(
        &self,
        size: usize,
        step: Step<'_>,
        lead: impl FnOnce(&Team<'_>) -> T,
    ) -> T {
        // SAFETY: the step is used only under the read lock, and the team's `drop` removes
        // it under the write lock. `lead` only borrows the team, so that happens before we return
        // or unwind.
        let step = unsafe { mem::transmute::<Step<'_>, Step<'static>>(step) };
        self.pool.outstanding.fetch_add(size, Relaxed);
        lead(&Team { queue: self, shared_step: Arc::new(RwLock::new(Some(step))), size })
    }
}

impl Team<'_> {
    /// How many workers it has: at least one.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Sets `workers` more of them to repeat the step, each until it gets `false`.
    pub fn call(&self, workers: usize) {
        let TeamQueue { calls, pool } = self.queue;
        if workers > 0 {
            (0..workers.min(self.size)).for_each(|_| calls.0.push(self.shared_step.clone()));
            pool.wake_workers(pool.outstanding.load(Relaxed));
        }
    }
}

impl Drop for Team<'_> {
    fn drop(&mut self) {
        *self.shared_step.write() = None;
        self.queue.pool.outstanding.fetch_sub(self.size, Relaxed);
    }
}

impl fmt::Debug for Team<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Team").field(&self.size).finish()
    }
}

impl JobSource for StepQueue {
    fn has_work(&self) -> bool {
        !self.0.is_empty()
    }

    fn run_one(&self) -> bool {
        let Some(shared_step) = self.0.pop() else { return false };
        let run = |step: Step<'_>| catch_unwind(AssertUnwindSafe(step)).unwrap_or(false);
        // One step at a time, so that callers take turns with each other and with other queues.
        if shared_step.try_read().is_some_and(|step| step.is_some_and(run)) {
            self.0.push(shared_step);
        }
        true
    }

    /// Each caller does its own work, and may hold a lock now that its step takes.
    fn run_without_workers(&self) {
        while self.0.pop().is_some() {}
    }
}
