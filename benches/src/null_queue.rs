//! A queue driver that reports every job as done and touches no data.
#![allow(unsafe_code)]

use std::{ops::RangeInclusive, os::fd::BorrowedFd};

use wd_core::{
    Outcome, Result,
    comp::{Compression, Setup, Task},
    driver::{Capabilities, DeviceClass, DeviceInfo, Done, Job, Queue, QueueDevice},
};

const DEPTH: usize = 256;

pub struct NullDevice;

impl Capabilities<Compression> for NullDevice {
    fn info(&self) -> DeviceInfo {
        let mut info = DeviceInfo::new("null", "null", DeviceClass::Hardware);
        info.is_simulated = true;
        info
    }

    fn accepts(&self, _: &Setup, task: Task) -> Option<RangeInclusive<usize>> {
        (task == Task::Compress).then_some(0..=usize::MAX)
    }
}

impl QueueDevice<Compression> for NullDevice {
    fn open(&self, _lane: usize) -> Result<Box<dyn Queue<Compression>>> {
        Ok(Box::new(NullQueue { tags_and_lengths: Vec::with_capacity(DEPTH) }))
    }
}

struct NullQueue {
    tags_and_lengths: Vec<(u64, usize)>,
}

// SAFETY: it never touches a job's memory.
unsafe impl Queue<Compression> for NullQueue {
    fn depth(&self) -> usize {
        DEPTH
    }

    unsafe fn submit(&mut self, jobs: &[Job<Compression>]) -> Result<()> {
        self.tags_and_lengths.extend(jobs.iter().map(|job| (job.tag, job.src.len())));
        Ok(())
    }

    fn reap(&mut self, done: &mut [Done<Compression>]) -> Result<usize> {
        let count = done.len().min(self.tags_and_lengths.len());
        for (report, &(tag, len)) in done.iter_mut().zip(&self.tags_and_lengths) {
            *report = Done::new(tag, Ok(Outcome::new(len, 0)));
        }
        self.tags_and_lengths.drain(..count);
        Ok(count)
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn quiesce(&mut self) -> bool {
        true
    }
}
