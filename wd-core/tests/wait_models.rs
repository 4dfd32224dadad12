//! The waiting toolkit in every interleaving. `.ci/full models` runs these under loom.
#![cfg(wd_loom)]

use std::{
    future,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Poll, Waker},
    time::Duration,
};

use wd_core::wait::{
    Notifier, PollSet, Signal, ThreadPool, block_on,
    sync::{AtomicUsize, Mutex, check, spawn},
};

#[test]
fn a_notifier_wakes_its_waiter_for_each_change() {
    check(4, || {
        let shared = Arc::new((Notifier::default(), AtomicUsize::new(0)));
        let (notifier, changes) = &*shared.clone();
        let changer = spawn(move || {
            for change in 1..=2 {
                shared.1.store(change, Relaxed);
                shared.0.notify();
            }
        });
        while changes.load(Relaxed) < 2 {
            let mut set = PollSet::default();
            set.add(notifier.arm());
            if changes.load(Relaxed) < 2 {
                set.sleep();
            }
            notifier.disarm();
        }
        changer.join().unwrap();
    });
}

#[test]
fn whoever_takes_a_signal_sees_what_came_before_it() {
    check(3, || {
        let shared = Arc::new((Signal::open().unwrap(), AtomicUsize::new(0)));
        let setters = [(); 2].map(|()| {
            let shared = shared.clone();
            spawn(move || {
                shared.1.fetch_add(1, Relaxed);
                shared.0.set();
            })
        });
        while !(shared.0.take() && shared.1.load(Relaxed) == 2) {
            let mut set = PollSet::default();
            set.add(shared.0.arm());
            set.sleep();
        }
        setters.into_iter().for_each(|setter| setter.join().unwrap());
    });
}

#[test]
fn a_pool_runs_each_job_once_and_wakes_the_thread_that_waits_for_it() {
    for threads in [1, 2] {
        check(2, move || {
            let pool = ThreadPool::new("model", threads);
            let shared = Arc::new(Mutex::new((Vec::new(), None::<Waker>)));
            for job in 0..2 {
                let shared = shared.clone();
                let report = move || {
                    let (finished, waker) = &mut *shared.lock();
                    finished.push(job);
                    waker.take().into_iter().for_each(Waker::wake);
                };
                pool.run(report).unwrap();
            }
            let mut both = future::poll_fn(|context| {
                let (finished, waker) = &mut *shared.lock();
                *waker = Some(context.waker().clone());
                if finished.len() < 2 { Poll::Pending } else { Poll::Ready(finished.clone()) }
            });
            let finished = block_on(&mut both, Duration::MAX).unwrap();
            assert!(finished == [0, 1] || (threads == 2 && finished == [1, 0]));
        });
    }
}
