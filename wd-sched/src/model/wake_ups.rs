//! The protocols that rest on fences.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use wd_core::{
    Outcome,
    wait::{
        Notifier, PollSet,
        sync::{AtomicUsize, thread},
    },
};

use super::{check, device::Echo, spawn};
use crate::{
    compute::{JobSource, WorkerPool},
    mailbox::{JobStatus, Mailbox, Report},
};

fn sleep_until(notifier: &Notifier, mut is_over: impl FnMut() -> bool) {
    while !is_over() {
        let mut poll_set = PollSet::with_capacity(1);
        poll_set.add(notifier.arm());
        if is_over() {
            return notifier.disarm();
        }
        poll_set.sleep();
        notifier.disarm();
    }
}

#[test]
fn a_sleeper_gets_each_report_once() {
    check(2, || {
        let mailbox = Arc::new(Mailbox::<Echo>::new(2));
        let posters = [0, 1].map(|token| {
            let mailbox = mailbox.clone();
            spawn(move || {
                mailbox.post(Report::new(token, JobStatus::Finished(Ok(Outcome::new(0, 0)))))
            })
        });
        let mut tokens = Vec::new();
        sleep_until(&mailbox.notifier, || {
            let mut reports = Vec::new();
            if mailbox.has_reports() {
                mailbox.take_all(&mut reports);
            }
            tokens.extend(reports.iter().map(|report| report.token));
            tokens.len() >= 2
        });
        posters.into_iter().for_each(|poster| poster.join().unwrap());
        tokens.sort_unstable();
        assert!(tokens == [0, 1] && mailbox.take_one().is_none());
    });
}

/// Jobs with no ordering of their own, so that only the workers' fences make them visible.
struct Jobs {
    offered: AtomicUsize,
    taken: AtomicUsize,
    finished: AtomicUsize,
    owner: thread::Thread,
}

impl JobSource for Jobs {
    fn has_work(&self) -> bool {
        self.taken.load(Relaxed) < self.offered.load(Relaxed)
    }

    fn run_one(&self) -> bool {
        let offered = self.offered.load(Relaxed);
        let take = |taken| (taken < offered).then_some(taken + 1);
        let has_job = self.taken.fetch_update(Relaxed, Relaxed, take).is_ok();
        if has_job {
            self.finished.fetch_add(1, Relaxed);
            self.owner.unpark();
        }
        has_job
    }
}

/// Announces each of `batches` once the one before is done, and then ends the workers.
fn run_on_workers(threads: usize, batches: &[usize]) {
    let (offered, taken, finished) = Default::default();
    let jobs = Arc::new(Jobs { offered, taken, finished, owner: thread::current() });
    let workers = WorkerPool::new(threads);
    let (pool, mut total) = (workers.serve(jobs.clone()), 0);
    for &batch in batches {
        total += batch;
        jobs.offered.store(total, Relaxed);
        pool.wake_workers(batch);
        while jobs.finished.load(Relaxed) < total {
            thread::park();
        }
    }
}

#[test]
fn a_worker_that_is_falling_asleep_misses_no_job() {
    check(3, || run_on_workers(1, &[1, 1]));
}

#[test]
fn two_workers_start_sleep_and_end() {
    check(1, || run_on_workers(2, &[2, 1]));
}
