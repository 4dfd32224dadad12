use std::{
    sync::{
        Arc, Barrier,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::Duration,
};

use wd_core::{ErrorKind, Outcome};
use wd_sched::Engine;

use crate::toy::*;

#[test]
fn a_sync_call_runs_on_the_calling_thread() {
    let caller = thread::current().id();
    let session = session_on(soft(move |call| {
        assert_eq!(thread::current().id(), caller);
        invert(call)
    }));
    assert_eq!(session.call((), &[1], &mut [0]).unwrap().produced, 1);
}

#[test]
fn requests_run_side_by_side_though_nobody_waits() {
    let all_running = Arc::new(Barrier::new(4));
    let barrier = all_running.clone();
    let device = soft(move |call| {
        barrier.wait();
        invert(call)
    });
    let mut channel = session(Engine::builder().threads(3).driver(device)).channel(3).unwrap();
    (0..3).for_each(|tag| channel.submit(request(tag)).unwrap());
    all_running.wait();
    assert_eq!(drain(&mut channel).len(), 3);
}

#[test]
fn a_thread_that_waits_helps() {
    let (caller, helped) = (thread::current().id(), Arc::new(AtomicUsize::new(0)));
    let count = helped.clone();
    let device = soft(move |call| {
        count.fetch_add(usize::from(thread::current().id() == caller), Ordering::Relaxed);
        // Workers get nowhere until the caller has joined in.
        while count.load(Ordering::Relaxed) == 0 {
            thread::sleep(Duration::from_millis(1));
        }
        invert(call)
    });
    run(&session_on(device), 8).iter().for_each(assert_right);
    assert!(helped.load(Ordering::Relaxed) > 0);
}

#[test]
fn a_driver_that_panics_or_lies_fails_only_that_request() {
    let session = session_on(soft(|call| match call.src[0] {
        1 => panic!("a driver bug"),
        2 => Ok(Outcome::new(8, 9)),
        _ => invert(call),
    }));
    let kinds: Vec<_> =
        run(&session, 4).into_iter().map(|d| d.result.err().map(|e| e.kind())).collect();
    assert_eq!(kinds, [None, Some(ErrorKind::Unavailable), Some(ErrorKind::Unavailable), None]);
    assert_eq!(session.call((), &[2; 8], &mut [0; 8]).unwrap_err().kind(), ErrorKind::Unavailable);
}

#[test]
fn workers_wake_again_after_every_pause() {
    let mut channel = session_on(soft(invert)).channel(1).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    for tag in 0..300 {
        thread::sleep(Duration::from_micros(rng.u64(..120)));
        channel.submit(request(tag)).unwrap();
        // A timed wait does not help, so only a worker can finish the request.
        assert_eq!(channel.wait_timeout(1, Duration::from_secs(60), |done| assert_right(&done)), 1);
    }
}
