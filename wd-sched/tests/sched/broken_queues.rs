use wd_core::ErrorKind;
use wd_sched::{Custody, Engine, Session};

use crate::{policies::Always, toy::*};

const MISDEEDS: [Misdeed; 8] = {
    use Misdeed::*;
    [UnknownTag, StaleTag, TooLong, InputLeftOver, TooMany, ReapFails, SubmitFails, Declines]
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
