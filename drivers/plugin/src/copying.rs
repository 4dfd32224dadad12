//! Copy and fill in the ABI. Their lengths are known beforehand, so a plugin is held to them.
#![allow(unsafe_code)]

use std::{collections::VecDeque, os::fd::BorrowedFd};

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    copy::{Copying, Task},
    driver::{Done, Job, Queue},
};

use crate::{
    abi,
    portable::{NO_JOB, Portable},
};

impl Portable for Copying {
    const CODE: u32 = abi::OP_COPY;

    fn is_portable((): &(), _: Task) -> bool {
        true
    }

    #[inline(always)]
    fn kind_of_job((): &(), task: Task) -> abi::Job {
        abi::Job {
            task: if task.fill.is_some() { abi::TASK_FILL } else { abi::TASK_COPY },
            format: if task.is_cold { abi::HINT_COLD } else { 0 },
            level: task.fill.unwrap_or(0).into(),
            ..NO_JOB
        }
    }

    #[inline(always)]
    fn detail(_: &abi::Report) {}

    #[inline(always)]
    fn checked(job: &abi::Job, result: Result<Outcome<Self>>) -> Result<Outcome<Self>> {
        Due::new(job.task == abi::TASK_FILL, job.src_len, job.dst_len).check(&result).and(result)
    }

    fn checked_queue(queue: Box<dyn Queue<Self>>) -> Box<dyn Queue<Self>> {
        Box::new(Checked { outstanding: VecDeque::with_capacity(queue.depth()), queue })
    }
}

/// The bytes that a job must consume and produce, or `None` if it does not fit.
#[derive(Clone, Copy)]
struct Due(Option<(usize, usize)>);

impl Due {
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

/// A queue that breaks at the first impossible result.
struct Checked {
    queue: Box<dyn Queue<Copying>>,
    /// Oldest first, so that the search for a tag mostly ends at once.
    outstanding: VecDeque<(u64, Due)>,
}

// SAFETY: it reports no job that the inner queue has not, and touches no job's memory.
unsafe impl Queue<Copying> for Checked {
    fn depth(&self) -> usize {
        self.queue.depth()
    }

    unsafe fn submit(&mut self, jobs: &[Job<Copying>]) -> Result<()> {
        let due =
            |job: &Job<Copying>| Due::new(job.task.fill.is_some(), job.src.len(), job.dst.len());
        self.outstanding.extend(jobs.iter().map(|job| (job.tag, due(job))));
        // SAFETY: our caller's promise.
        unsafe { self.queue.submit(jobs) }
    }

    fn reap(&mut self, done: &mut [Done<Copying>]) -> Result<usize> {
        let count = self.queue.reap(done)?;
        for Done { tag, result, .. } in &done[..count] {
            // A tag that no job has is for the caller to catch, as from any queue.
            let place = self.outstanding.iter().position(|(known, _)| known == tag);
            if let Some((_, due)) = place.and_then(|place| self.outstanding.remove(place)) {
                due.check(result)?;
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
