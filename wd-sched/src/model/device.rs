//! An operation that copies its input, and a queue device that a model steers.
#![allow(unsafe_code)]

use std::{ops::RangeInclusive, os::fd::BorrowedFd, sync::Arc};

use wd_core::{
    Error, ErrorKind, Operation, Outcome, Result,
    driver::{Capabilities, Device, DeviceClass, DeviceInfo, Done, Job, Queue, QueueDevice},
    wait::{Notifier, sync::Mutex},
};

#[derive(Debug)]
pub(super) struct Echo;

impl Operation for Echo {
    type Setup = ();
    type Task = ();
    type Detail = ();
    const KINDS: &'static [()] = &[()];
    const LANES: &'static [&'static str] = &["echo"];

    fn kind((): ()) -> usize {
        0
    }
    fn lane((): ()) -> usize {
        0
    }
    fn may_leave_input((): ()) -> bool {
        false
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Condition {
    Paused,
    /// It does its jobs when it is reaped.
    Working,
    /// It fails, and keeps its jobs' memory.
    Broken,
}

/// Each model uses only one of its queues, so they share a notifier.
#[derive(Clone)]
pub(super) struct ModelDevice {
    class: DeviceClass,
    shared: Arc<Shared>,
}

struct Shared {
    condition: Mutex<Condition>,
    kept: Mutex<Vec<Job<Echo>>>,
    interrupt: Notifier,
}

impl ModelDevice {
    pub(super) fn new(class: DeviceClass, condition: Condition) -> Self {
        let (kept, interrupt) = Default::default();
        Self {
            class,
            shared: Arc::new(Shared { condition: Mutex::new(condition), kept, interrupt }),
        }
    }

    pub(super) fn device(&self) -> Device<Echo> {
        Device::Queue(Arc::new(self.clone()))
    }

    pub(super) fn turn(&self, condition: Condition) {
        *self.shared.condition.lock() = condition;
        self.shared.interrupt.notify();
    }

    pub(super) fn write_late(&self) {
        for job in self.shared.kept.lock().drain(..) {
            // SAFETY: `quiesce` returned false for the job, so its memory is still the device's.
            unsafe { job.call() }.dst.fill(0xee);
        }
    }
}

impl Capabilities<Echo> for ModelDevice {
    fn info(&self) -> DeviceInfo {
        DeviceInfo::new("steered", "steered", self.class)
    }
    fn accepts(&self, (): &(), (): ()) -> Option<RangeInclusive<usize>> {
        Some(0..=usize::MAX)
    }
}

impl QueueDevice<Echo> for ModelDevice {
    fn open(&self, _: usize) -> Result<Box<dyn Queue<Echo>>> {
        Ok(Box::new(ModelQueue { device: self.shared.clone(), jobs: Vec::new() }))
    }
}

struct ModelQueue {
    device: Arc<Shared>,
    jobs: Vec<Job<Echo>>,
}

// SAFETY: a job's memory is used only while it is in `jobs`, or after `quiesce` returned false.
unsafe impl Queue<Echo> for ModelQueue {
    fn depth(&self) -> usize {
        4
    }

    unsafe fn submit(&mut self, jobs: &[Job<Echo>]) -> Result<()> {
        self.jobs.extend(jobs);
        if *self.device.condition.lock() == Condition::Working {
            self.device.interrupt.notify();
        }
        Ok(())
    }

    fn reap(&mut self, done: &mut [Done<Echo>]) -> Result<usize> {
        let run = |(done, job): (&mut Done<Echo>, Job<Echo>)| {
            // SAFETY: the job is outstanding until `reap` returns.
            let call = unsafe { job.call() };
            call.dst.copy_from_slice(call.src);
            *done = Done::new(job.tag, Ok(Outcome::new(call.src.len(), call.dst.len())));
        };
        match *self.device.condition.lock() {
            Condition::Paused => Ok(0),
            Condition::Working => Ok(done.iter_mut().zip(self.jobs.drain(..)).map(run).count()),
            Condition::Broken => Err(Error::new(ErrorKind::Unavailable, "it broke")),
        }
    }

    /// The oldest job counts as begun.
    fn withdraw(&mut self, tag: u64) -> bool {
        let index = self.jobs.iter().position(|job| job.tag == tag).filter(|&index| index > 0);
        index.map(|index| self.jobs.remove(index)).is_some()
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        self.device.interrupt.arm()
    }

    fn quiesce(&mut self) -> bool {
        self.device.kept.lock().append(&mut self.jobs);
        false
    }
}
