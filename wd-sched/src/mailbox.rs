//! Where finished jobs wait for their owner. Any thread may reap a queue, and find others' jobs.

use std::{mem, sync::atomic::Ordering};

use wd_core::{
    Buffer, Error, Operation, Outcome, Result,
    wait::{
        Notifier,
        sync::{AtomicBool, Mutex},
    },
};

/// How a job has left a queue, or the check that follows.
pub(crate) enum JobStatus<O: Operation> {
    /// The device is done with it.
    Finished(Result<Outcome<O>>),
    /// Its result has passed the check.
    Verified(Outcome<O>),
    /// Its result has failed the check.
    Rejected,
    /// The queue broke. If `held`, the device may still use the job's memory.
    Lost { cause: Error, held: bool },
}

pub(crate) struct Report<O: Operation> {
    /// The number by which the owner knows the job.
    pub(crate) token: u64,
    pub(crate) status: JobStatus<O>,
    /// The source and destination, if a worker has had them for a check.
    pub(crate) buffers: Option<(Buffer, Buffer)>,
}

/// The return address of a channel or a sync call.
pub(crate) struct Mailbox<O: Operation> {
    reports: Mutex<Vec<Report<O>>>,
    has_reports: AtomicBool,
    pub(crate) notifier: Notifier,
}

impl<O: Operation> Report<O> {
    #[inline]
    pub(crate) fn new(token: u64, status: JobStatus<O>) -> Self {
        Self { token, status, buffers: None }
    }
}

impl<O: Operation> Mailbox<O> {
    pub(crate) fn new(capacity: usize) -> Self {
        Self {
            reports: Mutex::new(Vec::with_capacity(capacity)),
            has_reports: AtomicBool::new(false),
            notifier: Notifier::default(),
        }
    }

    /// Adds a report, and wakes the owner.
    pub(crate) fn post(&self, report: Report<O>) {
        let mut reports = self.reports.lock();
        reports.push(report);
        self.has_reports.store(true, Ordering::Relaxed);
        drop(reports);
        self.notifier.notify();
    }

    #[inline]
    pub(crate) fn has_reports(&self) -> bool {
        self.has_reports.load(Ordering::Relaxed)
    }

    /// Exchanges its reports for the empty vector `into`, so that neither side allocates.
    pub(crate) fn take_all(&self, into: &mut Vec<Report<O>>) {
        let mut reports = self.reports.lock();
        self.has_reports.store(false, Ordering::Relaxed);
        mem::swap(&mut *reports, into);
    }

    /// For an owner that has one job at a time.
    #[inline]
    pub(crate) fn take_one(&self) -> Option<JobStatus<O>> {
        if !self.has_reports() {
            return None;
        }
        let mut reports = self.reports.lock();
        self.has_reports.store(false, Ordering::Relaxed);
        reports.pop().map(|report| report.status)
    }
}
