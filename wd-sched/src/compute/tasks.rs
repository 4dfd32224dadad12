//! Closures that the workers run, for work that keeps its state between steps.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
};

use crossbeam_queue::SegQueue;

use super::{JobSource, WorkerPool, workers::PoolState};

type Task = Box<dyn FnOnce() + Send>;

pub(crate) struct Tasks {
    queue: Arc<TaskQueue>,
    pool: Arc<PoolState>,
}

/// Each task comes with the pool that counts it. The pool holds this queue, so the reference is weak.
#[derive(Default)]
struct TaskQueue(SegQueue<(Task, Weak<PoolState>)>);

impl Tasks {
    pub(crate) fn new(workers: &WorkerPool) -> Self {
        let queue = Arc::<TaskQueue>::default();
        Self { pool: workers.serve(queue.clone()), queue }
    }

    pub(crate) fn spawn(&self, task: Task) {
        let outstanding = self.pool.outstanding.fetch_add(1, Relaxed) + 1;
        self.queue.0.push((task, Arc::downgrade(&self.pool)));
        self.pool.wake_workers(outstanding);
    }
}

impl JobSource for TaskQueue {
    fn has_work(&self) -> bool {
        !self.0.is_empty()
    }

    fn run_one(&self) -> bool {
        let Some((task, pool)) = self.0.pop() else { return false };
        // The panic hook has reported it.
        let _ = catch_unwind(AssertUnwindSafe(task));
        if let Some(pool) = pool.upgrade() {
            pool.outstanding.fetch_sub(1, Relaxed);
        }
        true
    }
}
