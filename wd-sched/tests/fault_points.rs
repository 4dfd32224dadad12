//! The scheduler's fault points. The switch is process-wide, so they have a process of their own.

#[path = "sched/toy.rs"]
#[expect(dead_code)]
mod toy;

use toy::*;
use wd_core::fault::{self, Rule};
use wd_sched::{Engine, Fallback, SessionOptions, Verify, policy::Fixed};

#[test]
fn each_point_has_its_effect() {
    fault::enable();
    let engine = || {
        Engine::builder()
            .policy(Fixed(0))
            .driver(Hard::new(8).device())
            .driver(soft(invert))
            .build()
            .unwrap()
    };
    let mut options = SessionOptions::default();
    options.verify = Verify::Always;
    for (point, cause) in [
        ("sched.submit", Fallback::Lost),
        ("sched.reap", Fallback::Lost),
        ("sched.verify", Fallback::WrongOutput),
    ] {
        let session = engine().session::<Invert>((), options, |_| Ok(Vec::new())).unwrap();
        fault::set(point, Rule::new().max_faults(1));
        let done = run(&session, 1).remove(0);
        assert_right(&done);
        let (_, totals) = session.engine().stats().by_driver()[0];
        assert_eq!(
            (done.driver, totals.resets, totals.fallbacks[cause]),
            ("soft", 1, 1),
            "{point}"
        );
    }
    fault::set("sched.open", Rule::new());
    let session = engine().session::<Invert>((), options, |_| Ok(Vec::new())).unwrap();
    assert_eq!(run(&session, 1)[0].driver, "soft");
    assert!(session.engine().stats().unusable[0].cause().contains("injected"));
}
