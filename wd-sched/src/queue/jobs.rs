//! A queue's record of its outstanding jobs, against which it checks all that the device reports.

use std::sync::Arc;

use slab::Slab;
use wd_core::{
    Error, Operation,
    driver::{Done, Job},
};

use crate::{
    Context,
    mailbox::{JobStatus, Mailbox, Report},
};

/// A tag holds its record's key in the low bits, and above them a number that counts up.
const KEY_BITS: u32 = u16::BITS;
/// Jobs longer than this may take turns on a device, so their times add up.
const LONG_JOB: usize = 4 << 20;

pub(super) struct JobTable<O: Operation> {
    records: Slab<JobRecord<O>>,
    issued: u64,
    /// The highest tag that has been reported.
    newest_done: u64,
    /// The sum of the outstanding jobs' sizes.
    queued_bytes: u64,
}

struct JobRecord<O: Operation> {
    tag: u64,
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

/// What a run of reports adds to a context's counters.
#[derive(Default)]
struct Sums {
    jobs: usize,
    size: u64,
    errors: u64,
    bytes_in: u64,
    bytes_out: u64,
}

impl<O: Operation> JobTable<O> {
    pub(super) fn with_capacity(depth: usize) -> Self {
        Self { records: Slab::with_capacity(depth), issued: 0, newest_done: 0, queued_bytes: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.records.len()
    }

    pub(super) fn queued_bytes(&self) -> u64 {
        self.queued_bytes
    }

    /// Records `job`, whose tag is its owner's token, and returns it with the tag for the device.
    #[inline]
    pub(super) fn issue(&mut self, owner: &Arc<Mailbox<O>>, mut job: Job<O>) -> Job<O> {
        self.issued += 1;
        let record = JobRecord {
            tag: self.issued << KEY_BITS | self.records.vacant_key() as u64,
            owner: owner.clone(),
            token: job.tag,
            src_len: job.src.len(),
            dst_len: job.dst.len(),
            task: job.task,
        };
        job.tag = record.tag;
        self.queued_bytes += record.size() as u64;
        self.records.insert(record);
        job
    }

    #[inline]
    fn find(&self, tag: u64) -> Option<&JobRecord<O>> {
        self.records.get(usize::from(tag as u16)).filter(|record| record.tag == tag)
    }

    /// Posts `finished` to their owners. It stops at the first that cannot be true, and says what is
    /// wrong with it.
    #[inline]
    pub(super) fn complete(
        &mut self,
        context: &Context,
        mut finished: &[Done<O>],
    ) -> Result<(), &'static str> {
        while let Some(first) = finished.first() {
            let record = self.find(first.tag).ok_or("it reported a job that it does not have")?;
            let owner = record.owner.clone();
            let count = owner.post(|reports| self.complete_run(context, finished, &owner, reports));
            if count == 0 {
                return Err("it reported impossible lengths");
            }
            finished = &finished[count..];
        }
        Ok(())
    }

    /// Takes the sound reports of `owner`'s jobs from the start of `finished`, and returns their number.
    #[inline]
    fn complete_run(
        &mut self,
        context: &Context,
        finished: &[Done<O>],
        owner: &Arc<Mailbox<O>>,
        reports: &mut Vec<Report<O>>,
    ) -> usize {
        let mut sums = Sums::default();
        for done in finished {
            let Some(record) = self.find(done.tag).filter(|it| Arc::ptr_eq(&it.owner, owner))
            else {
                break;
            };
            match &done.result {
                Ok(outcome) if outcome.is_possible(record.task, record.src_len, record.dst_len) => {
                    sums.bytes_in += outcome.consumed as u64;
                    sums.bytes_out += outcome.produced as u64;
                }
                Ok(_) => break,
                Err(_) => sums.errors += 1,
            }
            (sums.jobs, sums.size) = (sums.jobs + 1, sums.size + record.size() as u64);
            reports.push(Report::new(record.token, JobStatus::Finished(done.result.clone())));
            self.newest_done = self.newest_done.max(done.tag);
            self.records.remove(usize::from(done.tag as u16));
        }
        self.release(context, sums.jobs, sums.size);
        let counters = context.counters.first_shard();
        counters.add_successes(sums.jobs as u64 - sums.errors, sums.bytes_in, sums.bytes_out);
        (0..sums.errors).for_each(|_| counters.add_error());
        sums.jobs
    }

    #[inline]
    fn release(&mut self, context: &Context, jobs: usize, size: u64) {
        self.queued_bytes -= size;
        context.release(jobs, size);
    }

    pub(super) fn is_outstanding(&self, tag: u64) -> bool {
        self.find(tag).is_some()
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
        self.iter().map(|record| record.tag).min().filter(|&tag| tag < self.newest_done)
    }

    /// Forgets `owner`'s job, with no report, if `withdraw` gets it back from the device.
    pub(super) fn cancel(
        &mut self,
        context: &Context,
        owner: &Arc<Mailbox<O>>,
        token: u64,
        withdraw: impl FnOnce(u64) -> bool,
    ) -> bool {
        let found = self.iter().find(|it| it.token == token && Arc::ptr_eq(&it.owner, owner));
        let Some(tag) = found.map(|record| record.tag).filter(|&tag| withdraw(tag)) else {
            return false;
        };
        let record = self.records.remove(usize::from(tag as u16));
        self.release(context, 1, record.size() as u64);
        true
    }

    /// Empties the table of a queue that has broken.
    pub(super) fn take_all(&mut self, context: &Context) -> LostJobs<O> {
        let mut records: Vec<_> = self.records.drain().collect();
        records.sort_unstable_by_key(|record| record.tag);
        self.release(context, records.len(), self.queued_bytes);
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
            owner.post(|reports| reports.push(Report::new(token, status)));
        }
    }
}
