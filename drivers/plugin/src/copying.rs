//! Copy and fill in the ABI. Their lengths are known beforehand, so the plugin's results are
//! checked against them.
#![allow(unsafe_code)]

use std::{collections::VecDeque, os::fd::BorrowedFd};

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    copy::{Copying, Task},
    driver::{Done, Job, Queue},
};

use crate::{
    abi,
    marshal::{AbiOperation, EMPTY_JOB},
};

impl AbiOperation for Copying {
    const CODE: u32 = abi::OP_COPY;

    fn is_representable((): &(), task: Task) -> bool {
        task.checksum.is_none()
    }

    #[inline(always)]
    fn job_template((): &(), task: Task) -> abi::Job {
        abi::Job {
            task: if task.fill.is_some() { abi::TASK_FILL } else { abi::TASK_COPY },
            format: if task.is_cold { abi::HINT_COLD } else { 0 },
            level: task.fill.unwrap_or(0).into(),
            ..EMPTY_JOB
        }
    }

    #[inline(always)]
    fn detail(_: &abi::Report) -> u64 {
        0
    }

    #[inline(always)]
    fn checked(job: &abi::Job, result: Result<Outcome<Self>>) -> Result<Outcome<Self>> {
        ExpectedLengths::new(job.task == abi::TASK_FILL, job.src_len, job.dst_len)
            .check(&result)
            .and(result)
    }

    fn checked_queue(queue: Box<dyn Queue<Self>>) -> Box<dyn Queue<Self>> {
        Box::new(LengthCheckedQueue { outstanding: VecDeque::with_capacity(queue.depth()), queue })
    }
}

/// The bytes that a job must consume and produce, or `None` if it does not fit.
#[derive(Clone, Copy)]
struct ExpectedLengths(Option<(usize, usize)>);

impl ExpectedLengths {
    #[inline]
    fn new(is_fill: bool, src_len: usize, dst_len: usize) -> Self {
        let produced = if is_fill { dst_len } else { src_len };
        Self((produced <= dst_len).then_some((src_len, produced)))
    }

    #[inline]
    fn check(self, result: &Result<Outcome<Copying>>) -> Result<()> {
        let cause = match result {
            Ok(done) if self.0 != Some((done.consumed, done.produced)) => {
                "the plugin reported lengths that are not those of the copy or fill"
            }
            Err(error) if error.kind() == ErrorKind::OutputFull && self.0.is_some() => {
                "the plugin reported too little room for a copy or fill that fits"
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::Unavailable, cause))
    }
}

/// A queue wrapper that fails at the first result with impossible lengths.
struct LengthCheckedQueue {
    queue: Box<dyn Queue<Copying>>,
    /// Oldest first, so that the search for a tag mostly ends at once.
    outstanding: VecDeque<(u64, ExpectedLengths)>,
}

// SAFETY: it reports no job that the inner queue has not, and touches no job's memory.
unsafe impl Queue<Copying> for LengthCheckedQueue {
    fn depth(&self) -> usize {
        self.queue.depth()
    }

    unsafe fn submit(&mut self, jobs: &[Job<Copying>]) -> Result<()> {
        let expected = |job: &Job<Copying>| {
            ExpectedLengths::new(job.task.fill.is_some(), job.src.len(), job.dst.len())
        };
        self.outstanding.extend(jobs.iter().map(|job| (job.tag, expected(job))));
        // SAFETY: our caller's promise.
        unsafe { self.queue.submit(jobs) }
    }

    fn reap(&mut self, done: &mut [Done<Copying>]) -> Result<usize> {
        let count = self.queue.reap(done)?;
        for Done { tag, result, .. } in &done[..count] {
            // An unknown tag is passed on, since the caller checks the tags of every queue.
            let index = self.outstanding.iter().position(|(known, _)| known == tag);
            if let Some((_, expected)) = index.and_then(|index| self.outstanding.remove(index)) {
                expected.check(result)?;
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
