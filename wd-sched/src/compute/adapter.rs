//! The queue shape, made from the compute shape.
#![allow(unsafe_code)]

use std::{
    os::fd::BorrowedFd,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use crossbeam_queue::ArrayQueue;
use wd_core::{
    Error, ErrorKind, Operation, Outcome, Result,
    driver::{Compute, Done, Job, Queue},
    wait::{Notifier, nap},
};

use super::{JobSource, WorkerPool, workers::PoolState};

pub(crate) struct Adapter<O: Operation> {
    queues: Arc<JobQueues<O>>,
    pool: Arc<PoolState>,
    outstanding: usize,
}

/// The part that workers and helpers see.
struct JobQueues<O: Operation> {
    compute: Arc<dyn Compute<O>>,
    waiting: ArrayQueue<Job<O>>,
    finished: ArrayQueue<Done<O>>,
    notifier: Notifier,
}

impl<O: Operation> Adapter<O> {
    pub(crate) const DEPTH: usize = 256;

    pub(crate) fn new(compute: Arc<dyn Compute<O>>, workers: &WorkerPool) -> Self {
        let (waiting, finished) = (ArrayQueue::new(Self::DEPTH), ArrayQueue::new(Self::DEPTH));
        let queues =
            Arc::new(JobQueues { compute, waiting, finished, notifier: Notifier::default() });
        Self { pool: workers.serve(queues.clone()), queues, outstanding: 0 }
    }

    fn retire(&mut self, jobs: usize) {
        if jobs > 0 {
            self.outstanding -= jobs;
            self.pool.outstanding.fetch_sub(jobs, Relaxed);
        }
    }

    pub(crate) fn jobs(&self) -> Arc<dyn JobSource> {
        self.queues.clone()
    }
}

impl<O: Operation> JobSource for JobQueues<O> {
    fn has_work(&self) -> bool {
        !self.waiting.is_empty()
    }

    fn run_one(&self) -> bool {
        let Some(job) = self.waiting.pop() else { return false };
        // SAFETY: the job is outstanding until it is pushed below, and only this thread popped it.
        let call = unsafe { job.call() };
        let possible =
            |outcome: &Outcome<O>| outcome.is_possible(job.task, job.src.len(), job.dst.len());
        // One bad job fails alone; it must not take the queue out of service.
        let result = match crate::queue::catch_panic(|| self.compute.run(call)) {
            Ok(outcome) if !possible(&outcome) => {
                Err(Error::new(ErrorKind::Unavailable, "the driver reported impossible lengths"))
            }
            result => result,
        };
        let pushed = self.finished.push(Done::new(job.tag, result));
        assert!(pushed.is_ok(), "no more jobs finish than were outstanding");
        self.notifier.notify();
        true
    }
}

// SAFETY: a job's memory is used only inside `run_one`, before the job can be reaped, and
// `quiesce` waits for every job that has begun.
unsafe impl<O: Operation> Queue<O> for Adapter<O> {
    fn depth(&self) -> usize {
        Self::DEPTH
    }

    unsafe fn submit(&mut self, jobs: &[Job<O>]) -> Result<()> {
        for job in jobs {
            let pushed = self.queues.waiting.push(*job);
            assert!(pushed.is_ok(), "no more jobs are submitted than the queue holds");
        }
        self.outstanding += jobs.len();
        // Workers that are busy with another queue's jobs must not count as free for these.
        self.pool.wake_workers(self.pool.outstanding.fetch_add(jobs.len(), Relaxed) + jobs.len());
        Ok(())
    }

    fn reap(&mut self, done: &mut [Done<O>]) -> Result<usize> {
        let finished = std::iter::from_fn(|| self.queues.finished.pop());
        let count = done.iter_mut().zip(finished).map(|(place, job)| *place = job).count();
        self.retire(count);
        Ok(count)
    }

    fn withdraw(&mut self, tag: u64) -> bool {
        // Only we push, so one lap leaves the others in order, less what workers took meanwhile.
        let (waiting, mut is_found) = (&self.queues.waiting, false);
        for job in std::iter::from_fn(|| waiting.pop()).take(waiting.len()) {
            if job.tag == tag {
                is_found = true;
            } else {
                assert!(waiting.push(job).is_ok(), "a job fits where it came from");
            }
        }
        self.retire(is_found.into());
        self.pool.wake_workers(self.pool.outstanding.load(Relaxed));
        is_found
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        self.queues.notifier.arm()
    }

    fn quiesce(&mut self) -> bool {
        while self.outstanding > 0 {
            if self.queues.waiting.pop().is_some() || self.queues.finished.pop().is_some() {
                self.retire(1);
            } else {
                nap();
            }
        }
        true
    }
}
