use wd_sched::{
    Engine, Mode, Policy,
    policy::{Candidates, Placement, RoundRobin},
};

use crate::toy::*;

pub struct Always(pub usize);

impl Policy for Always {
    fn choose(&self, _: &Placement, _: &Candidates) -> usize {
        self.0
    }
}

fn requests_by_context(engine: &Engine, mode: Mode) -> Vec<u64> {
    let contexts = engine.stats().contexts.into_iter().filter(|context| context.mode == mode);
    contexts.map(|context| context.totals.requests).collect()
}

#[test]
fn round_robin_turns_per_request_in_both_modes() {
    let hard = Hard::new(64);
    let session = session(Engine::builder().policy(RoundRobin).contexts(4).driver(hard.device()));
    run(&session, 40);
    assert_eq!(hard.script().doorbells, 4, "one doorbell per context");
    for _ in 0..12 {
        session.call((), &[1], &mut [0]).unwrap();
    }
    assert_eq!(requests_by_context(session.engine(), Mode::Async), [10; 4]);
    assert_eq!(requests_by_context(session.engine(), Mode::Sync), [3; 4]);
}

#[test]
fn an_index_out_of_range_wraps_around() {
    let session = session(Engine::builder().policy(Always(7)).contexts(3).driver(soft(invert)));
    run(&session, 5);
    assert_eq!(requests_by_context(session.engine(), Mode::Async), [0, 5, 0]);
}

#[test]
fn a_full_choice_overflows_to_the_next_context() {
    let builder = Engine::builder().policy(Always(0)).contexts(2).driver(Hard::new(4).device());
    let session = session(builder);
    run(&session, 7);
    assert_eq!(requests_by_context(session.engine(), Mode::Async), [4, 3]);
}

#[test]
fn a_policy_sees_only_contexts_that_take_the_length() {
    let hard = Hard::new(4);
    hard.script().lengths = 2..=3;
    let session =
        session(Engine::builder().policy(Always(0)).driver(hard.device()).driver(soft(invert)));
    for len in 0..=4 {
        session.call((), &vec![0; len], &mut [0; 4]).unwrap();
    }
    let bytes: Vec<_> =
        session.engine().stats().by_driver().iter().map(|(name, t)| (*name, t.bytes_in)).collect();
    assert_eq!(bytes, [("hard", 2 + 3), ("soft", 1 + 4)]);
}
