//! The scheduler's view of a work queue. What a job's descriptors are is left to DSA's or IAA's [`Jobs`].
#![allow(unsafe_code)]

use std::time::Duration;

use bytemuck::Zeroable;
use wd_core::{
    Error, Operation, Outcome, Result,
    driver::{Done, Job, Queue},
    wait::NAP,
};

use crate::{
    layout::{Record, status},
    pages::OUT_OF_REACH,
    work_queue::{REFUSED, WorkQueue},
};

/// The most jobs of a queue. A job's index is also its first slot, and the other slots are spare.
pub(crate) const DEPTH: usize = 64;

/// A job's result, once it has ended.
pub(crate) type Ending<O> = Option<Result<Outcome<O>>>;

/// The state of a queue's jobs.
///
/// # Safety
/// A job must end only when the device has none of its descriptors, and those must keep to its memory.
pub(crate) unsafe trait Jobs<O: Operation>: Send + 'static {
    type Scratch: Zeroable + Send;

    /// Pushes the first descriptors of a job, unless it ends without any.
    ///
    /// # Safety
    /// The job is outstanding, and no other has `index`.
    unsafe fn begin(
        &mut self,
        queue: &mut WorkQueue<Self::Scratch>,
        index: usize,
        job: &Job<O>,
    ) -> Ending<O>;

    /// The index of the job that `slot` works for.
    fn owner(&self, slot: usize) -> usize;

    /// Acts on a completed descriptor. An error means that the queue is broken.
    ///
    /// # Safety
    /// `record` is the one that `slot` has just got.
    unsafe fn advance(
        &mut self,
        queue: &mut WorkQueue<Self::Scratch>,
        slot: usize,
        record: &Record,
    ) -> Result<Ending<O>>;

    /// How long it is likely to be, at least, until there is something to do.
    fn nap(&self, _queue: &WorkQueue<Self::Scratch>) -> Duration {
        NAP
    }
}

/// For a status that every operation may get: the job's error. Any other status breaks the queue.
#[cold]
pub(crate) fn job_error(record: &Record) -> Result<Error> {
    match record.status() {
        status::PAGE_FAULT | status::UNRESOLVED_PAGE_FAULT => Ok(OUT_OF_REACH),
        REFUSED => Ok(Error::no_free_queue("other programs have kept the shared work queue full")),
        _ => Err(record.unexpected()),
    }
}

pub(crate) struct IdxdQueue<O: Operation, J: Jobs<O>> {
    work_queue: WorkQueue<J::Scratch>,
    jobs: J,
    tags: [u64; DEPTH],
    free: Vec<usize>,
    /// Jobs that ended without the device.
    finished: Vec<Done<O>>,
}

impl<O: Operation, J: Jobs<O>> IdxdQueue<O, J> {
    pub(crate) fn boxed(work_queue: WorkQueue<J::Scratch>, jobs: J) -> Box<dyn Queue<O>> {
        let (free, finished) = ((0..DEPTH).rev().collect(), Vec::with_capacity(DEPTH));
        Box::new(Self { work_queue, jobs, tags: [0; DEPTH], free, finished })
    }

    #[cold]
    fn reap_finished(&mut self, done: &mut [Done<O>]) -> usize {
        let count = done.len().min(self.finished.len());
        done.iter_mut().zip(self.finished.drain(..count)).for_each(|(entry, ended)| *entry = ended);
        count
    }
}

// SAFETY: `Jobs` ends a job only when the device is done with it, and `drain` has seen every record.
unsafe impl<O: Operation, J: Jobs<O>> Queue<O> for IdxdQueue<O, J> {
    fn depth(&self) -> usize {
        DEPTH
    }

    unsafe fn submit(&mut self, jobs: &[Job<O>]) -> Result<()> {
        for job in jobs {
            let index = self.free.pop().expect("the caller keeps to the depth");
            self.tags[index] = job.tag;
            // SAFETY: the job is ours from now on, and the index was free.
            if let Some(result) = unsafe { self.jobs.begin(&mut self.work_queue, index, job) } {
                self.finished.push(Done::new(job.tag, result));
                self.free.push(index);
            }
        }
        self.work_queue.flush()
    }

    fn reap(&mut self, done: &mut [Done<O>]) -> Result<usize> {
        let mut count = if self.finished.is_empty() { 0 } else { self.reap_finished(done) };
        let mut cursor = 0;
        while let Some(entry) = done.get_mut(count)
            && let Some((slot, record)) = self.work_queue.take_completed(&mut cursor)?
        {
            let index = self.jobs.owner(slot);
            // SAFETY: that is where the record has come from.
            if let Some(result) = unsafe { self.jobs.advance(&mut self.work_queue, slot, &record) }?
            {
                *entry = Done::new(self.tags[index], result);
                self.free.push(index);
                count += 1;
            }
        }
        self.work_queue.flush().map(|()| count)
    }

    fn nap(&self) -> Duration {
        self.jobs.nap(&self.work_queue)
    }

    fn quiesce(&mut self) -> bool {
        self.work_queue.drain()
    }

    fn memory_at_stake(&self) -> usize {
        WorkQueue::<J::Scratch>::MEMORY
    }
}
