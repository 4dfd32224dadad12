//! An open queue, with a record of its outstanding and completed jobs.
#![allow(unsafe_code)]

use std::{
    collections::HashMap,
    mem,
    os::fd::AsRawFd,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use wd_core::{
    Operation,
    driver::{Done, Queue},
};

use crate::{
    case::{RuleFailure, RuleResult, TestCase, violation},
    guarded::GuardedJob,
    process::wait_readable,
    tester::DeviceTester,
};

const POLL_INTERVAL: Duration = Duration::from_micros(100);

/// Leaks its jobs' memory unless [`close`](Self::close) succeeds, since the device may still use
/// it.
pub(crate) struct TrackedQueue<'a, O: Operation> {
    tester: &'a DeviceTester<O>,
    queue: Box<dyn Queue<O>>,
    outstanding: HashMap<u64, GuardedJob<O>>,
    reported: HashMap<u64, GuardedJob<O>>,
    next_tag: u64,
    /// The increment between tags. It is odd, so that no tag repeats.
    pub(crate) tag_step: u64,
    is_stopped: bool,
}

impl<'a, O: Operation> TrackedQueue<'a, O> {
    pub(crate) fn new(tester: &'a DeviceTester<O>, queue: Box<dyn Queue<O>>) -> RuleResult<Self> {
        let (outstanding, reported) = Default::default();
        let tracked = Self {
            tester,
            queue,
            outstanding,
            reported,
            next_tag: 0,
            tag_step: 1,
            is_stopped: false,
        };
        if tracked.depth() == 0 { violation("a queue's depth is 0") } else { Ok(tracked) }
    }

    pub(crate) fn depth(&self) -> usize {
        self.queue.depth()
    }

    pub(crate) fn outstanding(&self) -> usize {
        self.outstanding.len()
    }

    pub(crate) fn submit<'c>(
        &mut self,
        cases: impl IntoIterator<Item = &'c Arc<TestCase<O>>>,
    ) -> RuleResult {
        let mut jobs = Vec::new();
        for case in cases {
            let mut guarded = GuardedJob::new(case);
            jobs.push(guarded.job(self.next_tag));
            self.outstanding.insert(self.next_tag, guarded);
            self.next_tag = self.next_tag.wrapping_add(self.tag_step);
        }
        let (pending, depth) = (self.outstanding(), self.depth());
        assert!(pending <= depth && !self.is_stopped);
        // SAFETY: the jobs fit the queue's depth, and each job's memory stays untouched in
        // `outstanding` until it is reported or `quiesce` returns `true`. Otherwise it is leaked.
        unsafe { self.queue.submit(&jobs) }.or_else(|error| {
            violation(format!("submit failed at job {pending} of {depth}: {error}"))
        })
    }

    /// Reaps once, validates the completed jobs, and returns their number.
    pub(crate) fn reap(&mut self, room: usize) -> RuleResult<usize> {
        let mut done: Vec<_> = (0..room).map(|_| Done::default()).collect();
        let reaped = self.queue.reap(&mut done);
        let count = reaped.or_else(|error| violation(format!("reap failed: {error}")))?;
        if count > room {
            return violation(format!("reap reported {count} jobs, with room for {room}"));
        }
        for Done { tag, result, .. } in &done[..count] {
            if self.reported.contains_key(tag) {
                return violation(format!("the job with tag {tag:#x} was reported twice"));
            }
            let Some(guarded) = self.outstanding.remove(tag) else {
                return violation(format!("it reported the tag {tag:#x}, which no job has"));
            };
            let guarded = self.reported.entry(*tag).or_insert(guarded);
            self.tester.count(guarded.validate(result)?);
            guarded.refill_destination();
        }
        Ok(count)
    }

    /// Reaps until at most `left` jobs are outstanding.
    pub(crate) fn drain_to(&mut self, left: usize, room: usize) -> RuleResult {
        let mut last_progress = Instant::now();
        while self.outstanding() > left {
            let is_overdue = last_progress.elapsed() > self.tester.stall_timeout;
            if self.reap(room)? > 0 {
                last_progress = Instant::now();
            } else if is_overdue {
                return Err(self.stalled("nothing was reported"));
            } else {
                thread::sleep(POLL_INTERVAL);
            }
        }
        Ok(())
    }

    pub(crate) fn drain(&mut self) -> RuleResult {
        self.drain_to(0, 16)
    }

    /// Waits as the scheduler does: arm, reap once more, sleep. Returns whether it slept, or `None`
    /// if there is no descriptor.
    pub(crate) fn sleep(&mut self) -> RuleResult<Option<bool>> {
        let Some(fd) = self.queue.arm().map(|fd| fd.as_raw_fd()) else { return Ok(None) };
        if self.reap(16)? > 0 {
            return Ok(Some(false));
        }
        match wait_readable([fd], self.tester.stall_timeout) {
            [0] => Err(self.stalled("the descriptor did not turn readable")),
            [libc::POLLNVAL] => violation(format!("arm returned {fd}, which is not open")),
            _ => Ok(Some(true)),
        }
    }

    pub(crate) fn stalled(&self, what: &str) -> RuleFailure {
        let (stall_timeout, pending) = (self.tester.stall_timeout, self.outstanding());
        RuleFailure::Stalled(format!(
            "{what} for {stall_timeout:?}, with {pending} jobs outstanding"
        ))
    }

    /// Keeps reaping for `time`, to catch a spurious completion or a late write.
    pub(crate) fn poll_for(&mut self, time: Duration) -> RuleResult {
        for _ in 0..10 {
            thread::sleep(time / 10);
            self.reap(16)?;
        }
        Ok(())
    }

    /// Stops the queue, and watches its jobs' memory for `watch`. Returns what `quiesce` answered.
    pub(crate) fn close(mut self, watch: Duration) -> RuleResult<bool> {
        self.is_stopped = true;
        let is_quiesced = self.queue.quiesce();
        if is_quiesced {
            self.outstanding.values_mut().for_each(GuardedJob::refill_destination);
            thread::sleep(watch);
            for guarded in self.outstanding.values_mut() {
                guarded.check_untouched("quiesce had answered true")?;
            }
        }
        for guarded in self.reported.values_mut() {
            guarded.check_untouched("the job was reported")?;
        }
        if is_quiesced {
            // Drop the queue before the memory, in case `quiesce` returned `true` wrongly.
            let memory = (mem::take(&mut self.outstanding), mem::take(&mut self.reported));
            drop(self);
            drop(memory);
        }
        Ok(is_quiesced)
    }

    /// Waits for all jobs, and closes.
    pub(crate) fn finish(mut self) -> RuleResult {
        self.drain()?;
        self.close(Duration::ZERO).map(drop)
    }
}

impl<O: Operation> Drop for TrackedQueue<'_, O> {
    fn drop(&mut self) {
        mem::forget((mem::take(&mut self.outstanding), mem::take(&mut self.reported)));
        if !self.is_stopped {
            self.queue.quiesce();
        }
    }
}
