//! A queue's record of its outstanding jobs, against which it checks all that the device reports.

use std::{ptr, sync::Arc};

use wd_core::{
    Error, Operation, Outcome, Result,
    driver::{Done, Job},
};

use crate::{
    Context,
    mailbox::{JobStatus, Mailbox, Report},
    tag_table::TagTable,
};

/// Jobs longer than this may take turns on a device, so their times add up.
const LONG_JOB: usize = 4 << 20;

pub(super) struct JobTable<O: Operation> {
    records: TagTable<JobRecord<O>>,
    /// The tag that was reported last.
    newest_done: u64,
}

struct JobRecord<O: Operation> {
    owner: Arc<Mailbox<O>>,
    token: u64,
    src_len: usize,
    dst_len: usize,
    task: O::Task,
}

impl<O: Operation> JobRecord<O> {
    #[inline]
    fn size(&self) -> usize {
        O::size(self.task, self.src_len, self.dst_len)
    }
}

/// What successful jobs add to a context's counters.
#[derive(Default)]
struct Sums {
    jobs: usize,
    size: u64,
    bytes_in: u64,
    bytes_out: u64,
}

impl<O: Operation> JobTable<O> {
    pub(super) fn with_capacity(depth: usize) -> Self {
        Self { records: TagTable::with_capacity(depth), newest_done: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.records.len()
    }

    /// Makes room for more jobs than the queue's depth, so that they can be reported as lost.
    pub(super) fn reserve(&mut self, more: usize) {
        self.records.reserve(more);
    }

    /// Records `jobs`, whose tags are their owner's tokens, and gives them tags for the device.
    /// There must be room. Returns the sum of their sizes.
    #[inline(always)]
    pub(super) fn issue(&mut self, owner: &Arc<Mailbox<O>>, jobs: &mut [Job<O>]) -> u64 {
        let mut bytes = 0;
        for job in jobs {
            let (tag, record) = self.records.insert_with(|| JobRecord {
                owner: owner.clone(),
                token: job.tag,
                src_len: job.src.len(),
                dst_len: job.dst.len(),
                task: job.task,
            });
            bytes += record.size() as u64;
            job.tag = tag;
        }
        bytes
    }

    /// Hands `finished` to their owners, as [`reap_for`](super::WorkQueue::reap_for) says. It stops at
    /// the first that cannot be true, and says what is wrong with it.
    #[inline(always)]
    pub(super) fn complete(
        &mut self,
        context: &Context,
        finished: &[Done<O>],
        reaper: Option<&Arc<Mailbox<O>>>,
        take: &mut impl FnMut(u64, Outcome<O>) -> bool,
    ) -> Result<(), &'static str> {
        let reaper = reaper.map_or(ptr::null(), Arc::as_ptr);
        let (mut taken, mut result) = (Sums::default(), Ok(()));
        for done in finished {
            self.newest_done = done.tag;
            if let Ok(outcome) = &done.result
                && let Some(mut entry) = self.records.occupied(done.tag)
                && let record = entry.get_mut()
                && reaper == Arc::as_ptr(&record.owner)
                && outcome.is_possible(record.task, record.src_len, record.dst_len)
                && take(record.token, *outcome)
            {
                (taken.jobs, taken.size) = (taken.jobs + 1, taken.size + record.size() as u64);
                taken.bytes_in += outcome.consumed as u64;
                taken.bytes_out += outcome.produced as u64;
                entry.remove();
            } else if let Err(flaw) = self.post(context, done) {
                result = Err(flaw);
                break;
            }
        }
        context.release(taken.jobs, taken.size);
        let counters = context.counters.first_shard();
        counters.add_successes(taken.jobs as u64, taken.bytes_in, taken.bytes_out);
        result
    }

    /// The job is counted first, since its owner may look at the statistics at once.
    #[inline(never)]
    fn post(&mut self, context: &Context, done: &Done<O>) -> Result<(), &'static str> {
        let record = self.records.get(done.tag).ok_or("it reported a job that it does not have")?;
        let counters = context.counters.first_shard();
        match &done.result {
            Ok(outcome) if outcome.is_possible(record.task, record.src_len, record.dst_len) => {
                counters.add_successes(1, outcome.consumed as u64, outcome.produced as u64);
            }
            Ok(_) => return Err("it reported impossible lengths"),
            Err(_) => counters.add_error(),
        }
        if let Some(record) = self.records.remove(done.tag) {
            context.release(1, record.size() as u64);
            record.owner.post(Report::new(record.token, JobStatus::Finished(done.result.clone())));
        }
        Ok(())
    }

    pub(super) fn is_outstanding(&self, tag: u64) -> bool {
        self.records.get(tag).is_some()
    }

    fn iter(&self) -> impl Iterator<Item = &JobRecord<O>> {
        self.records.iter().map(|(_, record)| record)
    }

    /// The most work that may come before the next completion, or `None` if there is no job.
    pub(super) fn longest_wait_in_bytes(&self) -> Option<usize> {
        let sizes = || self.iter().map(|it| O::largest_size(it.task, it.src_len, it.dst_len));
        Some(sizes().max()?.max(sizes().filter(|&size| size > LONG_JOB).sum()))
    }

    /// The tag of the oldest job, if a later one has finished before it.
    pub(super) fn oldest_overtaken(&self) -> Option<u64> {
        self.records.iter().map(|(tag, _)| tag).min().filter(|&tag| tag < self.newest_done)
    }

    /// Forgets `owner`'s job, with no report, if `withdraw` gets it back from the device.
    pub(super) fn cancel(
        &mut self,
        context: &Context,
        owner: &Arc<Mailbox<O>>,
        token: u64,
        withdraw: impl FnOnce(u64) -> bool,
    ) -> bool {
        let is_meant = |it: &JobRecord<O>| it.token == token && Arc::ptr_eq(&it.owner, owner);
        let tag = self.records.iter().find(|(_, record)| is_meant(record)).map(|(tag, _)| tag);
        let withdrawn = tag.filter(|&tag| withdraw(tag)).and_then(|tag| self.records.remove(tag));
        let Some(record) = withdrawn else { return false };
        context.release(1, record.size() as u64);
        true
    }

    /// Empties the table of a queue that has broken.
    pub(super) fn take_all(&mut self, context: &Context) -> LostJobs<O> {
        let records = self.records.take_all();
        context.release(records.len(), records.iter().map(|record| record.size() as u64).sum());
        LostJobs(records)
    }
}

/// The jobs of a broken queue, oldest first, whose owners have not been told yet.
pub(super) struct LostJobs<O: Operation>(Vec<JobRecord<O>>);

impl<O: Operation> LostJobs<O> {
    /// All the memory that they name.
    pub(super) fn memory(&self) -> u64 {
        self.0.iter().map(|record| (record.src_len + record.dst_len) as u64).sum()
    }

    /// If `held`, the device may still use their memory.
    pub(super) fn report(self, cause: &Error, held: bool) {
        for JobRecord { owner, token, .. } in self.0 {
            let status = JobStatus::Lost { cause: cause.clone(), held };
            owner.post(Report::new(token, status));
        }
    }
}
