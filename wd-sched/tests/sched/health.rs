//! Hangs, reopening and quarantine.

use std::{
    thread,
    time::{Duration, Instant},
};

use wd_core::{Buffer, ErrorKind, Request};
use wd_sched::{Custody, Engine, EngineBuilder, Fallback, Session, Totals, policy::Fixed};

use crate::toy::*;

fn beside_cpu(hard: &Hard) -> EngineBuilder {
    Engine::builder().policy(Fixed(0)).driver(hard.device()).driver(soft(invert))
}

fn hard_totals(session: &Session<Invert>) -> Totals {
    session.engine().stats().by_driver()[0].1
}

fn run_until_on_hardware(session: &Session<Invert>) {
    let start = Instant::now();
    while run(session, 1)[0].driver != "hard" {
        assert!(start.elapsed() < Duration::from_secs(60), "the context never came back");
        thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn a_context_that_broke_is_counted_and_comes_back() {
    let hard = Hard::new(8);
    let session = session(beside_cpu(&hard));
    hard.script().misdeed = Some(Misdeed::ReapFails);
    run(&session, 5).iter().for_each(assert_right);
    let totals = hard_totals(&session);
    assert_eq!(
        (totals.resets, totals.fallbacks[Fallback::Lost], totals.quarantined_bytes),
        (1, 5, 0)
    );
    hard.script().misdeed = None;
    run_until_on_hardware(&session);
}

#[test]
fn attempts_to_reopen_grow_further_apart() {
    let hard = Hard::new(8);
    let session = session(beside_cpu(&hard));
    run_until_on_hardware(&session);
    hard.script().misdeed = Some(Misdeed::Vanishes);
    hard.script().opens = 0;
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(300) {
        run(&session, 1).iter().for_each(assert_right);
    }
    // The first pause is 10 ms, and each is twice the last.
    let most = (start.elapsed().as_millis() / 10 + 1).ilog2() as usize;
    assert!((1..=most).contains(&hard.script().opens));
    assert!(hard_totals(&session).fallbacks[Fallback::Down] > 0);
}

#[test]
fn with_no_cpu_a_request_waits_out_one_reset() {
    let hard = Hard::new(8);
    let session = session_on(hard.device());
    hard.script().misdeed = Some(Misdeed::FailsOnce);
    run(&session, 3).iter().for_each(assert_right);
    hard.script().misdeed = Some(Misdeed::FailsOnce);
    assert_eq!(session.call((), &[1], &mut [0]).unwrap().produced, 1);
    assert_eq!(hard_totals(&session).resets, 2);
}

#[test]
fn a_hang_costs_one_timeout_and_rests_the_whole_device() {
    let hard = Hard::new(8);
    hard.script().paused = true;
    hard.script().lets_go = false;
    let session = session(beside_cpu(&hard).hang_timeout(Duration::from_millis(250)));
    let finished = run(&session, 2);
    session.call((), &[1], &mut [0]).unwrap();
    assert_eq!(hard.write_late(), 2, "the sync call was not given to the device");
    finished.iter().for_each(assert_right);
    assert!(finished.iter().all(|done| done.custody == Custody::Replaced));
    assert_eq!(hard_totals(&session).quarantined_bytes, 2 * 16);
    hard.script().paused = false;
    run_until_on_hardware(&session);
}

#[test]
fn a_hang_with_nowhere_else_to_go_is_an_error() {
    let hard = Hard::new(8);
    hard.script().paused = true;
    let session =
        session(Engine::builder().driver(hard.device()).hang_timeout(Duration::from_millis(5)));
    let sync = session.run(&mut request(1));
    for error in [sync.unwrap_err(), run(&session, 1).remove(0).result.unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!(error.cause().contains("stopped answering"), "{error}");
    }
}

#[test]
fn at_the_quarantine_limit_a_device_is_never_used_again() {
    let hard = Hard::new(8);
    let session = session(beside_cpu(&hard).quarantine_limit(64));
    hard.script().misdeed = Some(Misdeed::ReapFails);
    hard.script().lets_go = false;
    run(&session, 4);
    hard.script().misdeed = None;
    hard.script().opens = 0;
    thread::sleep(Duration::from_millis(50));
    assert_eq!(run(&session, 1)[0].driver, "soft");
    let stats = session.engine().stats();
    assert!(
        stats.contexts.iter().all(|context| context.is_up == (context.device.driver == "soft"))
    );
    assert_eq!(hard.script().opens, 0);
}

#[test]
fn quarantine_counts_whole_buffers_however_little_of_them_was_used() {
    const ROOM: usize = 64 << 10;
    let roomy = || {
        let mut src = Vec::with_capacity(ROOM);
        src.push(1);
        Request::new((), src, Buffer::with_capacity(ROOM))
    };
    type Way<'a> = &'a dyn Fn(&Session<Invert>);
    let ways: [Way; 3] = [
        &|session| _ = session.call((), &[1], &mut [0]).unwrap(),
        &|session| _ = session.run(&mut roomy()).unwrap(),
        &|session| {
            let mut channel = session.channel(1).unwrap();
            channel.submit(roomy()).unwrap();
            drain(&mut channel);
        },
    ];
    for way in ways {
        let hard = Hard::new(8);
        let session = session(beside_cpu(&hard));
        // The staging buffers grow, and are kept.
        session.call((), &[1; ROOM], &mut [0; ROOM]).unwrap();
        hard.script().misdeed = Some(Misdeed::ReapFails);
        hard.script().lets_go = false;
        way(&session);
        assert_eq!(hard_totals(&session).quarantined_bytes, 2 * ROOM as u64);
    }
}
