//! Where finished jobs wait for their owner. Any thread may reap a queue, so every job ends here.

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

    /// Lets `add` append reports, and then wakes the owner.
    #[inline]
    pub(crate) fn post<T>(&self, add: impl FnOnce(&mut Vec<Report<O>>) -> T) -> T {
        let mut reports = self.reports.lock();
        let result = add(&mut reports);
        self.has_reports.store(true, Ordering::Relaxed);
        drop(reports);
        self.notifier.notify();
        result
    }

    /// Exchanges its reports for the empty vector `into`, so that neither side allocates.
    #[inline]
    pub(crate) fn take_all(&self, into: &mut Vec<Report<O>>) {
        if self.has_reports.load(Ordering::Relaxed) {
            let mut reports = self.reports.lock();
            self.has_reports.store(false, Ordering::Relaxed);
            mem::swap(&mut *reports, into);
        }
    }

    /// For an owner that has one job at a time.
    #[inline]
    pub(crate) fn take_one(&self) -> Option<JobStatus<O>> {
        if !self.has_reports.load(Ordering::Relaxed) {
            return None;
        }
        let mut reports = self.reports.lock();
        self.has_reports.store(false, Ordering::Relaxed);
        reports.pop().map(|report| report.status)
    }
}
