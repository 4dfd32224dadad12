use std::time::Duration;

use wd_core::ErrorKind;
use wd_sched::{Custody, Engine, Fallback, Session, Terms};

use crate::{policies::Always, toy::*};

const MISDEEDS: [Misdeed; 9] = {
    use Misdeed::*;
    [
        UnknownTag,
        StaleTag,
        TooLong,
        InputLeftOver,
        TooMany,
        ReapFails,
        SubmitFails,
        Declines,
        DropPanics,
    ]
};

fn hard_first(hard: &Hard) -> Session<Invert> {
    session(Engine::builder().policy(Always(0)).driver(hard.device()).driver(soft(invert)))
}

#[test]
fn whatever_a_device_does_wrong_the_request_runs_elsewhere() {
    for misdeed in MISDEEDS {
        let hard = Hard::new(8);
        hard.script().misdeed = Some(misdeed);
        let session = hard_first(&hard);
        for done in run(&session, 8) {
            assert_right(&done);
            assert_eq!((done.driver, done.custody), ("soft", Custody::Returned), "{misdeed:?}");
        }
        let mut out = [0; 2];
        session.call((), &[1, 2], &mut out).unwrap();
        assert_eq!(out, [!1, !2], "{misdeed:?}");
    }
}

#[test]
fn with_nowhere_else_to_go_the_error_names_the_device_and_not_the_data() {
    let hard = Hard::new(8);
    hard.script().misdeed = Some(Misdeed::ReapFails);
    let session = session_on(hard.device());
    let sync = session.call((), &[1], &mut [0]);
    for result in run(&session, 3).into_iter().map(|done| done.result).chain([sync]) {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!(error.cause().contains("hard-0: the toy broke"), "{error}");
    }
}

#[test]
fn a_late_device_writes_nothing_that_the_caller_has() {
    let hard = Hard::new(8);
    hard.script().misdeed = Some(Misdeed::ReapFails);
    hard.script().lets_go = false;
    let session = hard_first(&hard);
    let mut out = [0];
    session.call((), &[1], &mut out).unwrap();
    let finished = run(&session, 4);
    drop(session);
    assert!(hard.write_late() >= 1);
    assert_eq!(out, [!1]);
    finished.iter().for_each(assert_right);
}

#[test]
fn buffers_that_a_device_keeps_are_replaced() {
    let hard = Hard::new(8);
    hard.script().misdeed = Some(Misdeed::ReapFails);
    hard.script().lets_go = false;
    let finished = run(&hard_first(&hard), 4);
    assert_eq!(hard.write_late(), 4);
    for done in finished {
        assert_right(&done);
        assert_eq!((done.custody, done.dst.capacity()), (Custody::Replaced, 8));
    }
}

/// A device that finishes nothing, and would not count as hung before the test has ended.
fn stalled(misdeed: Misdeed) -> Session<Invert> {
    let hard = Hard::new(8);
    hard.script().paused = true;
    hard.script().misdeed = Some(misdeed);
    let builder = Engine::builder().policy(Always(0)).hang_timeout(Duration::from_secs(3600));
    session(builder.contexts(1).driver(hard.device()).driver(soft(invert)))
}

#[test]
fn a_panic_in_arm_sends_the_requests_elsewhere() {
    let session = stalled(Misdeed::ArmPanics);
    run(&session, 4).iter().for_each(assert_right);
    let mut out = [0];
    session.call((), &[1], &mut out).unwrap();
    assert_eq!(out, [!1]);
    assert!(session.engine().stats().by_driver()[0].1.fallbacks[Fallback::Lost] >= 5);
}

#[test]
fn a_panic_in_withdraw_loses_no_request() {
    let mut channel = stalled(Misdeed::WithdrawPanics).channel(2).unwrap();
    let handles = [0, 1].map(|tag| channel.submit_with(request(tag), Terms::new()).unwrap());
    assert!(channel.cancel(handles[0]));
    let [cancelled, other] = &drain(&mut channel)[..] else { panic!("each completes once") };
    assert_eq!(cancelled.result.as_ref().unwrap_err().kind(), ErrorKind::Cancelled);
    assert_right(other);
}
