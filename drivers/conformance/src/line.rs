//! An open queue, and the account of what it holds.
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
    case::{Case, Checked, Stop, broken},
    guarded::Flight,
    process::wait_readable,
    rig::Rig,
};

const NAP: Duration = Duration::from_micros(100);

/// Unless it is [closed](Self::close) without fault, it leaks its jobs' memory.
pub(crate) struct Line<'a, O: Operation> {
    rig: &'a Rig<O>,
    queue: Box<dyn Queue<O>>,
    outstanding: HashMap<u64, Flight<O>>,
    reported: HashMap<u64, Flight<O>>,
    next_tag: u64,
    /// What each tag adds to the last. Odd, so that none repeats.
    pub(crate) tag_step: u64,
    is_stopped: bool,
}

impl<'a, O: Operation> Line<'a, O> {
    pub(crate) fn new(rig: &'a Rig<O>, queue: Box<dyn Queue<O>>) -> Checked<Self> {
        let (outstanding, reported) = Default::default();
        let line =
            Self { rig, queue, outstanding, reported, next_tag: 0, tag_step: 1, is_stopped: false };
        if line.depth() == 0 { broken("a queue's depth is 0") } else { Ok(line) }
    }

    pub(crate) fn depth(&self) -> usize {
        self.queue.depth()
    }

    pub(crate) fn outstanding(&self) -> usize {
        self.outstanding.len()
    }

    pub(crate) fn submit<'c>(
        &mut self,
        cases: impl IntoIterator<Item = &'c Arc<Case<O>>>,
    ) -> Checked {
        let mut jobs = Vec::new();
        for case in cases {
            let mut flight = Flight::new(case);
            jobs.push(flight.job(self.next_tag));
            self.outstanding.insert(self.next_tag, flight);
            self.next_tag = self.next_tag.wrapping_add(self.tag_step);
        }
        let (held, depth) = (self.outstanding(), self.depth());
        assert!(held <= depth && !self.is_stopped);
        // SAFETY: they fit the depth, and each flight stays untouched in `outstanding` until it is
        // reported or the queue has let go. Otherwise it is leaked.
        unsafe { self.queue.submit(&jobs) }
            .or_else(|error| broken(format!("submit failed at job {held} of {depth}: {error}")))
    }

    /// Reaps once, judges what came, and returns how many did.
    pub(crate) fn reap(&mut self, room: usize) -> Checked<usize> {
        let mut done: Vec<_> = (0..room).map(|_| Done::default()).collect();
        let reaped = self.queue.reap(&mut done);
        let count = reaped.or_else(|error| broken(format!("reap failed: {error}")))?;
        if count > room {
            return broken(format!("reap reported {count} jobs, with room for {room}"));
        }
        for Done { tag, result, .. } in &done[..count] {
            if self.reported.contains_key(tag) {
                return broken(format!("the job with tag {tag:#x} was reported twice"));
            }
            let Some(flight) = self.outstanding.remove(tag) else {
                return broken(format!("it reported the tag {tag:#x}, which no job has"));
            };
            let flight = self.reported.entry(*tag).or_insert(flight);
            self.rig.count(flight.judge(result)?);
            flight.reclaim();
        }
        Ok(count)
    }

    /// Reaps until at most `left` jobs are outstanding.
    pub(crate) fn drain_to(&mut self, left: usize, room: usize) -> Checked {
        let mut progress = Instant::now();
        while self.outstanding() > left {
            let is_overdue = progress.elapsed() > self.rig.patience;
            if self.reap(room)? > 0 {
                progress = Instant::now();
            } else if is_overdue {
                return Err(self.stalled("nothing was reported"));
            } else {
                thread::sleep(NAP);
            }
        }
        Ok(())
    }

    pub(crate) fn drain(&mut self) -> Checked {
        self.drain_to(0, 16)
    }

    /// Waits as the scheduler does: arm, reap once more, sleep. Returns whether it slept, or `None`
    /// if there is no descriptor.
    pub(crate) fn sleep(&mut self) -> Checked<Option<bool>> {
        let Some(fd) = self.queue.arm().map(|fd| fd.as_raw_fd()) else { return Ok(None) };
        if self.reap(16)? > 0 {
            return Ok(Some(false));
        }
        match wait_readable([fd], self.rig.patience) {
            [0] => Err(self.stalled("the descriptor did not turn readable")),
            [libc::POLLNVAL] => broken(format!("arm returned {fd}, which is not open")),
            _ => Ok(Some(true)),
        }
    }

    pub(crate) fn stalled(&self, what: &str) -> Stop {
        let (patience, held) = (self.rig.patience, self.outstanding());
        Stop::Stalled(format!("{what} for {patience:?}, with {held} jobs outstanding"))
    }

    /// Gives a stray report or write the time to happen.
    pub(crate) fn linger(&mut self, time: Duration) -> Checked {
        for _ in 0..10 {
            thread::sleep(time / 10);
            self.reap(16)?;
        }
        Ok(())
    }

    /// Stops the queue, and watches its jobs' memory for `watch`. Returns what `quiesce` answered.
    pub(crate) fn close(mut self, watch: Duration) -> Checked<bool> {
        self.is_stopped = true;
        let has_let_go = self.queue.quiesce();
        if has_let_go {
            self.outstanding.values_mut().for_each(Flight::reclaim);
            thread::sleep(watch);
            for flight in self.outstanding.values_mut() {
                flight.check_left_alone("quiesce had answered true")?;
            }
        }
        for flight in self.reported.values_mut() {
            flight.check_left_alone("the job was reported")?;
        }
        if has_let_go {
            // Freed only after the queue, which may be wrong about having let go.
            let memory = (mem::take(&mut self.outstanding), mem::take(&mut self.reported));
            drop(self);
            drop(memory);
        }
        Ok(has_let_go)
    }

    /// Waits for all jobs, and closes.
    pub(crate) fn finish(mut self) -> Checked {
        self.drain()?;
        self.close(Duration::ZERO).map(drop)
    }
}

impl<O: Operation> Drop for Line<'_, O> {
    fn drop(&mut self) {
        mem::forget((mem::take(&mut self.outstanding), mem::take(&mut self.reported)));
        if !self.is_stopped {
            self.queue.quiesce();
        }
    }
}
