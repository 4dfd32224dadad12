use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    thread,
    time::Duration,
};

use wd_core::{Buffer, ErrorKind, Request};
use wd_sched::{Custody, Engine, Full};

use crate::toy::*;

#[test]
fn a_full_channel_hands_the_request_back() {
    let mut channel = session_on(soft(invert)).channel(2).unwrap();
    channel.submit(request(0)).unwrap();
    channel.submit(request(1)).unwrap();
    let Err(Full(refused)) = channel.submit(request(2)) else { panic!("accepted past its depth") };
    assert_eq!((refused.tag, &*refused.src), (2, &2_u64.to_le_bytes()[..]));
    assert_eq!(drain(&mut channel).len(), 2);
    channel.submit(refused).unwrap();
    assert_right(&drain(&mut channel)[0]);
}

#[test]
fn a_batch_rings_once_and_leaves_what_does_not_fit() {
    let hard = Hard::new(64);
    let mut channel = session_on(hard.device()).channel(32).unwrap();
    let mut batch: Vec<_> = (0..40).map(request).collect();
    assert_eq!(channel.submit_batch(&mut batch), 32);
    assert!(batch.iter().map(|request| request.tag).eq(32..40));
    assert_eq!(hard.script().doorbells, 1);
}

#[test]
fn poll_keeps_to_its_budget() {
    let mut channel = session_on(Hard::new(64).device()).channel(10).unwrap();
    channel.submit_batch(&mut (0..10).map(request).collect());
    let counts = [0, 4, 4, 4, 4].map(|budget| channel.poll(budget, |done| assert_right(&done)));
    assert_eq!(counts, [0, 4, 4, 2, 0]);
}

#[test]
fn a_channel_may_be_deeper_than_its_queues() {
    for done in run(&session_on(Hard::new(3).device()), 500) {
        assert_right(&done);
        assert_eq!((done.driver, done.custody), ("hard", Custody::Returned));
    }
    run(&session_on(soft(invert)), 5000).iter().for_each(assert_right);
}

#[test]
fn a_channel_that_is_not_polled_blocks_no_other() {
    let session = session_on(Hard::new(4).device());
    let mut neglected = session.channel(4).unwrap();
    neglected.submit_batch(&mut (100..104).map(request).collect());
    run(&session, 20).iter().for_each(assert_right);
    assert!(
        drain(&mut neglected).iter().inspect(|done| assert_right(done)).map(|d| d.tag).eq(100..104)
    );
}

#[test]
fn a_callback_finds_its_slot_free_and_may_submit() {
    let (submitter, mut poller) = session_on(soft(invert)).channel(1).unwrap().split();
    submitter.submit(request(0)).unwrap();
    let mut seen = Vec::new();
    while poller.in_flight() > 0 {
        poller.wait(8, |done| {
            seen.push(done.tag);
            if done.tag < 99 {
                submitter.submit(request(done.tag + 1)).unwrap();
            }
        });
    }
    assert!(seen.into_iter().eq(0..100));
}

#[test]
fn a_panicking_callback_loses_no_other_completion() {
    let mut channel = session_on(Hard::new(8).device()).channel(8).unwrap();
    channel.submit_batch(&mut (0..8).map(request).collect());
    let poll = AssertUnwindSafe(|| channel.poll(8, |done| assert_ne!(done.tag, 2)));
    assert!(catch_unwind(poll).is_err());
    assert!(drain(&mut channel).iter().map(|done| done.tag).eq(3..8));
}

#[test]
fn a_poller_waits_for_other_threads_until_they_are_gone() {
    let (submitter, mut poller) = session_on(soft(invert)).channel(16).unwrap().split();
    let mut tags = Vec::new();
    thread::scope(|scope| {
        for first in [0, 500, 1000] {
            let submitter = submitter.clone();
            scope.spawn(move || {
                for tag in first..first + 500 {
                    let mut next = request(tag);
                    while let Err(Full(refused)) = submitter.submit(next) {
                        next = refused;
                        thread::sleep(Duration::from_micros(200));
                    }
                }
            });
        }
        drop(submitter);
        while poller.wait(4, |done| tags.push(done.tag)) > 0 {}
    });
    tags.sort_unstable();
    assert!(tags.into_iter().eq(0..1500));
}

#[test]
fn a_timed_wait_gives_up_and_the_request_lives_on() {
    let hard = Hard::new(4);
    hard.script().paused = true;
    let mut channel = session_on(hard.device()).channel(4).unwrap();
    channel.submit(request(5)).unwrap();
    assert_eq!(channel.wait_timeout(4, Duration::from_millis(5), |_| {}), 0);
    hard.script().paused = false;
    assert_eq!(channel.wait_timeout(4, Duration::MAX, |done| assert_right(&done)), 1);
}

#[test]
fn dropping_a_busy_channel_empties_the_queues() {
    let session = session_on(soft(invert));
    let mut channel = session.channel(1000).unwrap();
    channel.submit_batch(&mut (0..1000).map(request).collect());
    drop(channel);
    assert!(session.engine().stats().contexts.iter().all(|context| context.in_flight == 0));
}

#[test]
fn threads_with_their_own_channels_and_sync_calls_share_the_contexts() {
    let session = session(Engine::builder().driver(Hard::new(5).device()).driver(soft(invert)));
    thread::scope(|scope| {
        for seed in 0..6 {
            let (session, mut rng) = (&session, fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                for _ in 0..50 {
                    run(session, rng.u64(1..40)).iter().for_each(assert_right);
                    let (byte, mut out) = (rng.u8(..), [0]);
                    session.call((), &[byte], &mut out).unwrap();
                    assert_eq!(out, [!byte]);
                }
            });
        }
    });
    assert!(session.engine().stats().by_driver().iter().all(|(_, totals)| totals.requests > 0));
}

#[test]
fn a_request_that_nothing_takes_completes_with_the_limit() {
    let hard = Hard::new(4);
    hard.script().lengths = 1..=8;
    let session = session_on(hard.device());
    let mut channel = session.channel(1).unwrap();
    channel.submit(Request::new((), vec![0; 9], Buffer::with_capacity(9))).unwrap();
    let done = drain(&mut channel).remove(0);
    assert_eq!((done.driver, done.src.len()), ("none", 9));
    let error = done.result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
    assert!(error.cause().contains("more than 8"), "{error}");
    assert_eq!(session.call((), &[], &mut []).unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn counts_out_of_range_are_refused_by_name() {
    let session = session_on(soft(invert));
    let errors = [
        ("depth", session.channel(0).unwrap_err()),
        ("depth", session.channel(usize::MAX).unwrap_err()),
        ("threads", Engine::builder().threads(0).build().unwrap_err()),
        ("contexts", Engine::builder().contexts(1 << 20).build().unwrap_err()),
    ];
    for (name, error) in errors {
        assert!(
            error.kind() == ErrorKind::InvalidSetting && error.cause().contains(name),
            "{error}"
        );
    }
}
