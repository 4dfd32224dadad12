//! Checking the results of an operation that has no check of its own.

use std::{
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use wd_core::ErrorKind;
use wd_sched::{
    Custody, Engine, EngineBuilder, Fallback, Policy, Session, Terms,
    policy::{Candidates, Fixed, Placement},
};

use crate::toy::*;

/// With the default options.
fn session(builder: EngineBuilder) -> Session<Invert> {
    builder.build().unwrap().session((), Default::default(), |_| Ok(Vec::new())).unwrap()
}

#[test]
fn a_wrong_result_is_found_by_a_run_on_the_cpu() {
    let wrong_session = || {
        let hard = Hard::new(8);
        hard.script().misdeed = Some(Misdeed::FlipsABit);
        session(Engine::builder().policy(Fixed(0)).driver(hard.device()).driver(soft(invert)))
    };
    let (session, mut output) = (wrong_session(), [0; 2]);
    session.call((), &[1, 2], &mut output).unwrap();
    assert_eq!(output, [!1, !2]);
    let (_, totals) = session.engine().stats().by_driver()[0];
    assert_eq!(totals.fallbacks[Fallback::WrongOutput], 1);
    run(&wrong_session(), 20).iter().for_each(assert_right);
}

#[test]
fn poll_runs_no_check_and_waits_for_none() {
    let ((started, starts), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let released = Mutex::new(released);
    let slow_reference = soft(move |call| {
        started.send(thread::current().id()).unwrap();
        released.lock().unwrap().recv_timeout(Duration::from_secs(60)).unwrap();
        invert(call)
    });
    let engine = Engine::builder().policy(Fixed(0)).driver(Hard::new(8).device());
    let mut channel = session(engine.driver(slow_reference)).channel(2).unwrap();
    let handle = channel.submit_with(request(0), Terms::new()).unwrap();
    assert_eq!(channel.poll(2, drop), 0);
    assert_ne!(starts.recv_timeout(Duration::from_secs(60)).unwrap(), thread::current().id());

    // The channel is not locked meanwhile, and the request can still be cancelled.
    channel.submit(request(1)).unwrap();
    assert!(channel.cancel(handle));
    (0..2).for_each(|_| release.send(()).unwrap());
    let [cancelled, checked] = &drain(&mut channel)[..] else { panic!("two completions") };
    assert_eq!(cancelled.result.as_ref().unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!((cancelled.custody, checked.driver), (Custody::Withheld, "hard"));
    assert_right(checked);
}

/// Takes the device, and notes what it was told to expect of it.
struct Onlooker(Arc<Mutex<u64>>);

impl Policy for Onlooker {
    fn choose(&self, request: &Placement, candidates: &Candidates) -> usize {
        *self.0.lock().unwrap() = candidates.expected_finish(0, request);
        0
    }
}

#[test]
fn policies_count_the_time_that_a_check_takes() {
    const CHECK: Duration = Duration::from_millis(50);
    let expected = Arc::new(Mutex::new(0));
    let slow_reference = soft(|call| {
        thread::sleep(CHECK);
        invert(call)
    });
    let engine = Engine::builder().policy(Onlooker(expected.clone()));
    let session = session(engine.driver(Hard::new(8).device()).driver(slow_reference));
    let is_counted = || u128::from(*expected.lock().unwrap()) >= CHECK.as_nanos() - 1;
    for _ in 0..2 {
        session.call((), &[0; 8], &mut [0; 8]).unwrap();
    }
    assert!(is_counted(), "for sync calls");
    for _ in 0..2 {
        run(&session, 1);
    }
    assert!(is_counted(), "for channels");
}

#[test]
fn a_device_with_no_cpu_beside_it_must_give_the_same_result_twice() {
    let hard = Hard::new(8);
    let session = session(Engine::builder().driver(hard.device()));
    run(&session, 3).iter().for_each(assert_right);
    assert_eq!(session.engine().stats().by_driver()[0].1.requests, 6);
}
