//! Copies and fills on a queue pair. A job has one descriptor at a time, of nearly 1 GiB at most.
#![allow(unsafe_code)]

use std::{collections::VecDeque, iter, mem, os::fd::BorrowedFd};

use wd_core::{
    Error, Outcome, Result,
    copy::Copying,
    driver::{Done, Job, Queue},
};

use super::descriptor::{MAX_RANGE_LEN, RangeTable, RemainingWork, SentUdmaDescriptor};
use crate::qm::QueuePair;

pub(super) struct UdmaQueue {
    pair: QueuePair,
    /// The jobs that have a descriptor outstanding, in the ring's order.
    active: VecDeque<(ActiveCopy, SentUdmaDescriptor)>,
    /// Jobs that ended without the device.
    finished: VecDeque<Done<Copying>>,
    /// Boxed, since the device knows a table by its address.
    #[allow(clippy::vec_box)]
    spare_tables: Vec<Box<RangeTable>>,
    /// Always odd, so never 0.
    next_tag: u32,
    needs_doorbell: bool,
    /// Set after a queue error. From then on, completions do not prove that the device has stopped
    /// using any memory.
    is_broken: bool,
}

struct ActiveCopy {
    tag: u64,
    success: Outcome<Copying>,
    unsent: RemainingWork,
    table: Option<Box<RangeTable>>,
}

impl UdmaQueue {
    pub(super) fn new(pair: QueuePair) -> Self {
        Self {
            active: VecDeque::with_capacity(pair.capacity()),
            finished: VecDeque::with_capacity(pair.capacity()),
            pair,
            spare_tables: Vec::new(),
            next_tag: 1,
            needs_doorbell: false,
            is_broken: false,
        }
    }

    fn begin(&mut self, job: &Job<Copying>) {
        let Job { tag, task, src, dst, .. } = *job;
        let len = if task.fill.is_some() { dst.len() } else { src.len() };
        let success = Outcome::new(src.len(), len);
        if len > dst.len() {
            return self.finished.push_back(Done::new(tag, Err(Error::output_full())));
        }
        // The device takes no empty range.
        if len == 0 {
            return self.finished.push_back(Done::new(tag, Ok(success)));
        }
        let (src, dst) = (src.expose_provenance(), dst.expose_provenance());
        let table = (len > MAX_RANGE_LEN)
            .then(|| self.spare_tables.pop().unwrap_or_else(|| Box::new(RangeTable::EMPTY)));
        self.push(ActiveCopy {
            tag,
            success,
            unsent: RemainingWork { fill: task.fill, src, dst, len },
            table,
        });
    }

    fn push(&mut self, mut job: ActiveCopy) {
        self.next_tag = self.next_tag.wrapping_add(2);
        let (descriptor, sent) = job.unsent.take(self.next_tag, job.table.as_deref_mut());
        self.pair.push(&descriptor);
        self.active.push_back((job, sent));
        self.needs_doorbell = true;
    }

    fn start_pushed(&mut self) -> Result<()> {
        if !mem::take(&mut self.needs_doorbell) {
            return Ok(());
        }
        // SAFETY: descriptors name only an outstanding job's memory, and a table that lives as long.
        unsafe { self.pair.start_pushed() }
    }

    fn reap_ring(&mut self, done: &mut [Done<Copying>]) -> Result<usize> {
        self.pair.refresh()?;
        let (mut count, mut has_popped) = (0, false);
        while let Some((_, sent)) = self.active.front()
            && let Some(entry) = done.get_mut(count)
            && let Some(slot) = self.pair.pop()?
        {
            has_popped = true;
            let result = sent.check_completion(&slot)?;
            let Some((job, _)) = self.active.pop_front() else { break };
            if result.is_ok() && job.unsent.len > 0 {
                self.push(job);
                continue;
            }
            self.spare_tables.extend(job.table);
            *entry = Done::new(job.tag, result.map(|()| job.success));
            count += 1;
        }
        if !has_popped {
            return self.pair.check_running().map(|()| 0);
        }
        self.pair.acknowledge()?;
        self.start_pushed().map(|()| count)
    }
}

// SAFETY: a job is reported only once its last descriptor has completed, and `quiesce` returns
// `true` only for an idle queue that has had no error. Descriptors write only within destinations.
unsafe impl Queue<Copying> for UdmaQueue {
    fn depth(&self) -> usize {
        self.pair.capacity()
    }

    unsafe fn submit(&mut self, jobs: &[Job<Copying>]) -> Result<()> {
        jobs.iter().for_each(|job| self.begin(job));
        self.start_pushed().inspect_err(|_| self.is_broken = true)
    }

    fn reap(&mut self, done: &mut [Done<Copying>]) -> Result<usize> {
        let count = self.reap_ring(done).inspect_err(|_| self.is_broken = true)?;
        let ended = iter::from_fn(|| self.finished.pop_front());
        Ok(count + done[count..].iter_mut().zip(ended).map(|(entry, ended)| *entry = ended).count())
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        Some(self.pair.arm())
    }

    fn quiesce(&mut self) -> bool {
        self.pair.stop();
        let is_quiesced = self.active.is_empty() && !self.is_broken;
        let tables: Vec<_> = self.active.drain(..).filter_map(|(job, _)| job.table).collect();
        if !is_quiesced {
            // The device may still read them, and would write wherever they then point.
            mem::forget((tables, mem::take(&mut self.spare_tables)));
        }
        self.is_broken = !is_quiesced;
        is_quiesced
    }
}

impl Drop for UdmaQueue {
    fn drop(&mut self) {
        if !self.active.is_empty() || self.is_broken {
            self.quiesce();
        }
    }
}
