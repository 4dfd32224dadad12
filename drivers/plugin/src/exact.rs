//! Operations whose lengths are known beforehand, such as copies and checksums. A plugin's results
//! are held to those lengths, and completed with what only the host knows of the task.
#![allow(unsafe_code)]

use std::{collections::VecDeque, os::fd::BorrowedFd};

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    driver::{Done, Job, Queue},
};

use crate::operation::AbiOperation;

/// What is remembered of a job until its result comes.
pub(crate) struct Expectation<O: AbiOperation> {
    task: O::Task,
    /// The bytes that it must consume and produce, or `None` if it does not fit.
    lengths: Option<(usize, usize)>,
}

impl<O: AbiOperation> Expectation<O> {
    #[inline]
    pub(crate) fn new(task: O::Task, src_len: usize, dst_len: usize) -> Self {
        let produced = O::output_len(task, src_len, dst_len).filter(|&len| len <= dst_len);
        Self { task, lengths: produced.map(|produced| (src_len, produced)) }
    }

    /// Completes `result`, or fails if it is one that the operation rules out.
    #[inline]
    pub(crate) fn apply(&self, result: &mut Result<Outcome<O>>) -> Result<()> {
        let cause = match result {
            Ok(done) if self.lengths != Some((done.consumed, done.produced)) => {
                "the plugin reported lengths that are not those of the job"
            }
            Ok(done) => {
                O::complete(self.task, done);
                return Ok(());
            }
            Err(error) if error.kind() == ErrorKind::OutputFull && self.lengths.is_some() => {
                "the plugin reported too little room for a job that fits"
            }
            Err(_) => return Ok(()),
        };
        Err(Error::new(ErrorKind::Unavailable, cause))
    }
}

/// A queue that applies each job's expectation, and fails at the first impossible result.
pub(crate) struct ExactQueue<O: AbiOperation> {
    queue: Box<dyn Queue<O>>,
    /// Oldest first, so that the search for a tag mostly ends at once.
    outstanding: VecDeque<(u64, Expectation<O>)>,
}

impl<O: AbiOperation> ExactQueue<O> {
    pub(crate) fn new(queue: Box<dyn Queue<O>>) -> Self {
        Self { outstanding: VecDeque::with_capacity(queue.depth()), queue }
    }
}

// SAFETY: it reports no job that the inner queue has not, and touches no job's memory.
unsafe impl<O: AbiOperation> Queue<O> for ExactQueue<O> {
    fn depth(&self) -> usize {
        self.queue.depth()
    }

    unsafe fn submit(&mut self, jobs: &[Job<O>]) -> Result<()> {
        let expected = |job: &Job<O>| Expectation::new(job.task, job.src.len(), job.dst.len());
        self.outstanding.extend(jobs.iter().map(|job| (job.tag, expected(job))));
        // SAFETY: our caller's promise.
        unsafe { self.queue.submit(jobs) }
    }

    fn reap(&mut self, done: &mut [Done<O>]) -> Result<usize> {
        let count = self.queue.reap(done)?;
        for Done { tag, result, .. } in &mut done[..count] {
            // An unknown tag is passed on, since the caller checks the tags of every queue.
            let index = self.outstanding.iter().position(|(known, _)| known == tag);
            if let Some((_, expected)) = index.and_then(|index| self.outstanding.remove(index)) {
                expected.apply(result)?;
            }
        }
        Ok(count)
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        self.queue.arm()
    }

    fn quiesce(&mut self) -> bool {
        self.queue.quiesce()
    }
}
