//! Runs cases on a device of either shape, and counts them.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use wd_core::{Operation, driver::Device};

use crate::{
    case::{RuleResult, TestCases, not_applicable, violation},
    guarded::GuardedJob,
    tracked_queue::TrackedQueue,
};

/// The state for checking one rule on one device.
pub(crate) struct DeviceTester<O: Operation> {
    pub(crate) device: Device<O>,
    /// How long a queue may go without progress.
    pub(crate) stall_timeout: Duration,
    done: AtomicUsize,
    declined: AtomicUsize,
}

impl<O: Operation> DeviceTester<O> {
    pub(crate) fn new(device: &Device<O>, stall_timeout: Duration) -> Self {
        Self { device: device.clone(), stall_timeout, done: 0.into(), declined: 0.into() }
    }

    pub(crate) fn count(&self, was_done: bool) {
        if was_done { &self.done } else { &self.declined }.fetch_add(1, Relaxed);
    }

    /// What was done, in words. A rule that no job has tested does not apply.
    pub(crate) fn summary(&self) -> RuleResult<String> {
        match (self.done.load(Relaxed), self.declined.load(Relaxed)) {
            (0, 0) => not_applicable("it accepts no such job"),
            (0, declined) => not_applicable(format!("it declined all {declined} jobs")),
            (done, 0) => Ok(format!("{done} jobs")),
            (done, declined) => Ok(format!("{done} jobs, and {declined} declined")),
        }
    }

    pub(crate) fn open(&self, lane: usize) -> RuleResult<TrackedQueue<'_, O>> {
        let Device::Queue(device) = &self.device else {
            return not_applicable("it has no queues");
        };
        match device.open(lane) {
            Ok(queue) => TrackedQueue::new(self, queue),
            Err(error) => violation(format!("a {} queue did not open: {error}", O::LANES[lane])),
        }
    }

    /// Calls `test` with a new queue and its cases, for each lane that has any.
    pub(crate) fn each_lane(
        &self,
        cases: &TestCases<O>,
        mut test: impl FnMut(TrackedQueue<'_, O>, &TestCases<O>) -> RuleResult,
    ) -> RuleResult {
        lanes(cases).try_for_each(|(lane, cases)| test(self.open(lane)?, &cases))
    }

    /// Runs the cases one at a time.
    pub(crate) fn run(&self, cases: &TestCases<O>) -> RuleResult {
        match &self.device {
            Device::Compute(device) => cases.iter().try_for_each(|case| {
                let mut guarded = GuardedJob::new(case);
                let result = device.run(guarded.call());
                guarded.validate(&result).map(|was_done| self.count(was_done))
            }),
            Device::Queue(_) => self.each_lane(cases, |mut queue, cases| {
                for case in cases {
                    queue.submit([case])?;
                    queue.drain()?;
                }
                queue.finish()
            }),
        }
    }
}

/// Each lane that has cases, with them.
pub(crate) fn lanes<O: Operation>(
    cases: &TestCases<O>,
) -> impl Iterator<Item = (usize, TestCases<O>)> {
    (0..O::LANES.len()).filter_map(|lane| {
        let own: Vec<_> = cases.iter().filter(|case| O::lane(case.task) == lane).cloned().collect();
        (!own.is_empty()).then_some((lane, own))
    })
}
