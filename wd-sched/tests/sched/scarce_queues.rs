//! An engine holds a device's queue only while it has work for it.

use std::{
    thread,
    time::{Duration, Instant},
};

use wd_core::ErrorKind;
use wd_sched::{Engine, EngineBuilder, Session, Stream, policy::Fixed};

use crate::toy::*;

const BRIEF: Duration = Duration::from_millis(4);

fn with_queues(free_queues: usize) -> (Hard, EngineBuilder) {
    let hard = Hard::new(8);
    hard.script().free_queues = free_queues;
    let builder = Engine::builder().policy(Fixed(0)).driver(hard.device());
    (hard, builder)
}

fn until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60));
        thread::sleep(Duration::from_millis(1));
    }
}

fn call(session: &Session<Invert>) -> wd_core::Result<()> {
    let mut output = [0];
    session.call((), &[1], &mut output).map(|_| assert_eq!(output, [!1]))
}

#[test]
fn one_queue_is_opened_by_the_first_request_that_the_device_takes_and_serves_both_modes() {
    let (hard, builder) = with_queues(9);
    hard.script().lengths = 0..=8;
    let session = session(builder.idle_timeout(Duration::MAX).driver(soft(invert)));
    session.call((), &[0; 9], &mut [0; 9]).unwrap();
    assert_eq!(hard.script().opens, 0);
    call(&session).unwrap();
    assert!(run(&session, 5).iter().all(|done| done.driver == "hard"));
    let context = session.engine().stats().contexts.remove(0);
    assert_eq!((context.is_shared, context.depth, context.totals.requests), (true, Some(8), 6));
    assert_eq!(hard.script().opens, 1);
    drop(session);
    assert_eq!(hard.script().free_queues, 9);
}

#[test]
fn a_sync_call_gets_through_a_queue_that_its_own_thread_has_filled() {
    let session = session(with_queues(1).1);
    let mut channel = session.channel(20).unwrap();
    (0..20).for_each(|tag| channel.submit(request(tag)).unwrap());
    call(&session).unwrap();
    assert_eq!(drain(&mut channel).iter().inspect(|done| assert_right(done)).count(), 20);
}

#[test]
fn an_idle_queue_is_given_back_and_opened_again() {
    let (hard, builder) = with_queues(1);
    let session = session(builder.idle_timeout(BRIEF));
    let mut channel = session.channel(1).unwrap();
    for round in 0..3 {
        // Nobody polls it meanwhile.
        channel.submit(request(round)).unwrap();
        until(|| hard.script().free_queues == 1);
        assert_right(&drain(&mut channel)[0]);
    }
    let context = session.engine().stats().contexts.remove(0);
    assert_eq!((context.is_up, context.totals.resets), (true, 0));
}

#[test]
fn a_queue_is_kept_for_a_stream_a_request_or_a_context_that_was_asked_for() {
    let (hard, builder) = with_queues(1);
    let (lazy, mut stream) = (session(builder.idle_timeout(BRIEF)), Stream::default());
    lazy.step(&mut stream, (), &[1], &mut [0]).unwrap();
    thread::sleep(10 * BRIEF);
    assert_eq!(hard.script().free_queues, 0);

    hard.script().paused = true;
    let mut channel = lazy.channel(1).unwrap();
    channel.submit(request(0)).unwrap();
    drop(stream);
    thread::sleep(10 * BRIEF);
    assert_eq!(hard.script().free_queues, 0);
    hard.script().paused = false;
    until(|| hard.script().free_queues == 1);

    let (hard, builder) = with_queues(9);
    let eager = session(builder.idle_timeout(BRIEF).contexts(2));
    assert_eq!(hard.script().free_queues, 5);
    call(&eager).unwrap();
    thread::sleep(10 * BRIEF);
    assert_eq!(hard.script().free_queues, 5);
}

#[test]
fn no_request_is_lost_while_queues_come_and_go() {
    let (hard, builder) = with_queues(1);
    let session = session(builder.idle_timeout(Duration::ZERO));
    thread::scope(|scope| {
        for seed in 0..3 {
            let (session, hard, mut random) = (&session, &hard, fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                until(|| {
                    call(session).unwrap();
                    run(session, random.u64(1..20)).iter().for_each(assert_right);
                    hard.script().opens > 100
                });
            });
        }
    });
}

#[test]
fn a_full_device_is_tried_again_later() {
    for is_asked_for in [false, true] {
        let (hard, builder) = with_queues(0);
        let builder = if is_asked_for { builder.contexts(1) } else { builder };
        let session = session(builder.driver(soft(invert)));
        assert_eq!(run(&session, 1)[0].driver, "soft");
        assert_eq!(session.engine().stats().unusable[0].cause(), "the toy is full");
        hard.script().free_queues = 2;
        until(|| run(&session, 1)[0].driver == "hard");
        assert!(session.engine().stats().unusable.is_empty());
    }
}

#[test]
fn with_nowhere_else_to_go_a_request_waits_for_a_queue() {
    let (hard, builder) = with_queues(0);
    let session = session(builder);
    thread::scope(|scope| {
        scope.spawn(|| call(&session).unwrap());
        scope.spawn(|| run(&session, 3).iter().for_each(assert_right));
        thread::sleep(Duration::from_millis(700));
        hard.script().free_queues = 1;
    });
}

#[test]
fn the_wait_for_a_queue_ends_with_the_real_cause() {
    let session = session(with_queues(0).1);
    let errors = thread::scope(|scope| {
        let sync = scope.spawn(|| call(&session));
        let results = run(&session, 3).into_iter().map(|done| done.result.map(drop));
        Vec::from_iter(results.chain([sync.join().unwrap()]).map(Result::unwrap_err))
    });
    for error in errors {
        assert_eq!((error.kind(), error.cause()), (ErrorKind::Unavailable, "the toy is full"));
    }
}
