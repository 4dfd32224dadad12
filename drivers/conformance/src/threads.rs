//! The rules about threads, for any operation.

use std::{panic, sync::Barrier, thread};

use wd_core::{Operation, driver::Device};

use crate::{
    case::{RuleResult, TestCases, not_applicable},
    tester::{DeviceTester, lanes},
    tracked_queue::TrackedQueue,
};

const THREADS: usize = 8;
const JOBS_PER_THREAD: usize = 96;

/// Runs `work` on a thread for each item. All start together.
fn run_in_parallel<T: Send>(
    items: Vec<T>,
    work: impl Fn(usize, T) -> RuleResult + Sync,
) -> RuleResult {
    let (start, work) = (&Barrier::new(items.len()), &work);
    thread::scope(|scope| {
        let spawn = |(index, item)| {
            scope.spawn(move || {
                start.wait();
                work(index, item)
            })
        };
        let threads: Vec<_> = items.into_iter().enumerate().map(spawn).collect();
        threads
            .into_iter()
            .try_for_each(|one| one.join().unwrap_or_else(|p| panic::resume_unwind(p)))
    })
}

/// Gives concurrent threads different cases, so that state which the driver wrongly shares between
/// them produces a wrong result.
fn cases_for_thread<O: Operation>(cases: &TestCases<O>, thread: usize) -> TestCases<O> {
    cases.iter().cycle().skip(5 * thread).take(JOBS_PER_THREAD).cloned().collect()
}

pub(crate) fn concurrent_use<O: Operation>(
    tester: &DeviceTester<O>,
    cases: &TestCases<O>,
) -> RuleResult {
    if let Device::Compute(_) = tester.device {
        return run_in_parallel(vec![(); THREADS], |thread, ()| {
            tester.run(&cases_for_thread(cases, thread))
        });
    }
    let (lanes, mut queues): (Vec<_>, Vec<_>) = (lanes(cases).collect(), Vec::new());
    for (lane, cases) in lanes.iter().cycle().take(THREADS / 2) {
        match tester.open(*lane) {
            Ok(queue) => queues.push((queue, cases)),
            Err(failure) if queues.is_empty() => return Err(failure),
            // A device may have few queues.
            Err(_) => {}
        }
    }
    if queues.len() == 1 {
        return not_applicable("it opens only one queue at a time");
    }
    run_in_parallel(queues, |thread, (mut queue, cases)| {
        for case in &cases_for_thread(cases, thread) {
            queue.drain_to(queue.depth().min(8) - 1, 4)?;
            queue.submit([case])?;
        }
        queue.finish()
    })
}

pub(crate) fn moved_queue<O: Operation>(
    tester: &DeviceTester<O>,
    cases: &TestCases<O>,
) -> RuleResult {
    tester.each_lane(cases, |mut queue, cases| {
        for case in cases.iter().take(8) {
            run_in_parallel(vec![&mut queue], |_, queue| queue.submit([case]))?;
            run_in_parallel(vec![&mut queue], |_, queue| queue.drain())?;
        }
        run_in_parallel(vec![queue], |_, queue| TrackedQueue::finish(queue))
    })
}
