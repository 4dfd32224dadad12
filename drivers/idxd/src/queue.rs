//! The scheduler's view of a work queue. What a job's descriptors are is left to DSA's or IAA's [`Jobs`].
#![allow(unsafe_code)]

use std::{
    num::NonZeroU64,
    time::{Duration, Instant},
};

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
pub(crate) const DEPTH: usize = u64::BITS as usize;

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

    /// Ends the job in the usual case: it has needed one descriptor, in its own slot. With `None`, nothing
    /// has changed, and the record goes to [`advance`](Self::advance).
    ///
    /// # Safety
    /// `record` is the one that the slot `index` has just got, and its status is success.
    unsafe fn end_short(
        &mut self,
        queue: &WorkQueue<Self::Scratch>,
        index: usize,
        record: &Record,
    ) -> Option<Outcome<O>>;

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
    /// A bit for each index that has no job.
    free: u64,
    /// Jobs that ended without the device.
    finished: Vec<Done<O>>,
    /// When each index last had a record that did not end its job.
    advanced_at: [Option<Instant>; DEPTH],
    /// When `reap` last found the device ready for descriptors.
    sent_at: Option<Instant>,
}

impl<O: Operation, J: Jobs<O>> IdxdQueue<O, J> {
    pub(crate) fn boxed(work_queue: WorkQueue<J::Scratch>, jobs: J) -> Box<dyn Queue<O>> {
        Box::new(Self {
            work_queue,
            jobs,
            tags: [0; DEPTH],
            free: u64::MAX,
            finished: Vec::with_capacity(DEPTH),
            advanced_at: [None; DEPTH],
            sent_at: None,
        })
    }

    /// Returns whether a job has ended, in which case `entry` has its result.
    ///
    /// # Safety
    /// `slot` has just got its record.
    #[inline(never)]
    unsafe fn advance(&mut self, slot: usize, entry: &mut Done<O>) -> Result<bool> {
        let index = self.jobs.owner(slot);
        // SAFETY: our caller's promise. The record is copied, since the slot may get a new descriptor.
        let ending = unsafe {
            let record = *self.work_queue.completed_record(slot);
            self.jobs.advance(&mut self.work_queue, slot, &record)?
        };
        let Some(result) = ending else {
            self.advanced_at[index] = Some(Instant::now());
            return Ok(false);
        };
        *entry = Done::new(self.tags[index], result);
        self.free |= 1 << index;
        Ok(true)
    }

    #[inline(never)]
    fn send_next_steps(&mut self) -> Result<()> {
        let held = self.work_queue.in_flight();
        self.work_queue.flush()?;
        // A device that has nothing of ours cannot be late. The work queue has its own limit on refusals.
        if held == 0 || self.work_queue.in_flight() > held {
            self.sent_at = Some(Instant::now());
        }
        Ok(())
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
            let free = NonZeroU64::new(self.free).expect("the caller keeps to the depth");
            let index = free.trailing_zeros() as usize;
            self.tags[index] = job.tag;
            // SAFETY: the job is ours from now on, and the index is free.
            match unsafe { self.jobs.begin(&mut self.work_queue, index, job) } {
                None => self.free = free.get() & (free.get() - 1),
                Some(result) => self.finished.push(Done::new(job.tag, result)),
            }
        }
        self.work_queue.flush()
    }

    fn reap(&mut self, done: &mut [Done<O>]) -> Result<usize> {
        let mut count = if self.finished.is_empty() { 0 } else { self.reap_finished(done) };
        let mut cursor = 0;
        while let Some(entry) = done.get_mut(count)
            && let Some(slot) = self.work_queue.take_completed(&mut cursor)?
        {
            // SAFETY: the slot has just got its record.
            unsafe {
                let record = self.work_queue.completed_record(slot);
                if slot < DEPTH
                    && record.status == status::SUCCESS
                    && let Some(outcome) = self.jobs.end_short(&self.work_queue, slot, record)
                {
                    *entry = Done::new(self.tags[slot], Ok(outcome));
                    self.free |= 1 << slot;
                    count += 1;
                } else {
                    count += usize::from(self.advance(slot, entry)?);
                }
            }
        }
        if self.work_queue.has_unsent() {
            self.send_next_steps()?;
        }
        Ok(count)
    }

    fn nap(&self) -> Duration {
        self.jobs.nap(&self.work_queue)
    }

    fn resumed_at(&self, tag: Option<u64>) -> Option<Instant> {
        let is_meant = |&index: &usize| tag.is_none_or(|tag| self.tags[index] == tag);
        let advanced = (0..DEPTH).filter(is_meant).filter_map(|index| self.advanced_at[index]);
        advanced.chain(self.sent_at.filter(|_| tag.is_none())).max()
    }

    fn quiesce(&mut self) -> bool {
        self.work_queue.drain()
    }

    fn memory_at_stake(&self) -> usize {
        WorkQueue::<J::Scratch>::MEMORY
    }
}
