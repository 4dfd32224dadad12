use std::{thread, time::Duration};

use wd_core::Topology;
use wd_sched::{
    Engine, Fallback, Mode, Policy, Preference, Session, SessionOptions,
    policy::{Candidates, Fixed, NumaAffine, OnDevice, OnNode, Placement, RoundRobin, Throughput},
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

fn on_node(node: u32) -> Hard {
    let hard = Hard::new(4);
    hard.script().node = Some(node);
    hard
}

/// Which device runs each of `count` requests that are submitted together.
fn devices_used(session: &Session<Invert>, count: u64) -> Vec<String> {
    let stats = session.engine().stats();
    run(session, count)
        .iter()
        .map(|done| stats.contexts[done.context.unwrap()].device.name.clone())
        .collect()
}

fn on_four_nodes(nodes: [u32; 2]) -> Session<Invert> {
    let sysfs = concat!(env!("CARGO_MANIFEST_DIR"), "/../sysfs-fixtures/kunpeng-2s-4n");
    let builder =
        Engine::builder().topology(Topology::from_sysfs(sysfs).unwrap()).driver(soft(invert));
    session(nodes.into_iter().fold(builder, |builder, node| builder.driver(on_node(node).device())))
}

#[test]
fn a_node_gets_its_own_device_or_the_nearest_and_not_the_lowest() {
    let session = on_four_nodes([0, 3]);
    for (node, device) in [(0, "hard-0"), (1, "hard-0"), (2, "hard-3"), (3, "hard-3")] {
        session.engine().set_policy(OnNode(node));
        assert_eq!(devices_used(&session, 2), [device; 2], "from node {node}");
    }
}

#[test]
fn overflow_goes_by_distance_and_to_the_cpu_last() {
    let session = on_four_nodes([1, 3]);
    session.engine().set_policy(NumaAffine);
    let used = devices_used(&session, 10);
    assert!(
        used[..4].iter().all(|name| *name == used[0])
            && used[4..8].iter().all(|name| *name == used[4])
    );
    assert!(used[0] != used[4] && used[8..] == ["soft"; 2], "{used:?}");
    let stats = session.engine().stats();
    assert_eq!(
        stats.contexts.iter().map(|context| context.totals.fallbacks[Fallback::Full]).sum::<u64>(),
        6
    );
}

#[test]
fn a_fixed_context_or_device_is_waited_for() {
    let session = on_four_nodes([0, 3]);
    session.engine().set_policy(Fixed(0));
    assert_eq!(devices_used(&session, 9), ["hard-0"; 9]);
    session.engine().set_policy(OnDevice::new("hard-3"));
    assert_eq!(devices_used(&session, 9), ["hard-3"; 9]);
}

#[test]
fn the_policy_can_change_with_requests_in_flight() {
    let session = on_four_nodes([0, 3]);
    session.engine().set_policy(Fixed(0));
    let mut channel = session.channel(12).unwrap();
    channel.submit_batch(&mut (0..12).map(request).collect());
    session.engine().set_policy(OnDevice::new("soft"));
    let engines: Vec<_> = drain(&mut channel)
        .iter()
        .inspect(|done| assert_right(done))
        .map(|done| done.driver)
        .collect();
    assert_eq!(engines, [["hard"; 4], ["soft"; 4], ["soft"; 4]].concat());
}

#[test]
fn a_preference_decides_between_hardware_and_the_cpu() {
    let hard = Hard::new(2);
    hard.script().lengths = 8..=8;
    let engine = Engine::builder()
        .policy(RoundRobin)
        .driver(hard.device())
        .driver(soft(invert))
        .build()
        .unwrap();
    let with = |preference| {
        let mut options = SessionOptions::default();
        options.preference = preference;
        engine.session::<Invert>((), options, |_| Ok(Vec::new())).unwrap()
    };
    assert_eq!(devices_used(&with(Preference::CpuOnly), 6), ["soft"; 6]);
    assert_eq!(devices_used(&with(Preference::PreferHardware), 6), ["hard-0"; 6]);
    with(Preference::PreferHardware).call((), &[1], &mut [0]).unwrap();
    with(Preference::RequireHardware).call((), &[1], &mut [0]).unwrap_err();
    hard.script().misdeed = Some(Misdeed::Vanishes);
    assert_eq!(devices_used(&with(Preference::PreferHardware), 3), ["soft"; 3]);
}

/// The hardware takes 2 ms at any size; the CPU takes no time for 8 bytes and 20 ms for more.
#[test]
fn measured_policies_keep_small_requests_on_the_cpu_and_still_try_the_device() {
    for builder in [Engine::builder(), Engine::builder().policy(Throughput)] {
        let hard = Hard::new(4);
        hard.script().delay = Duration::from_millis(2);
        let cpu = soft(|call| {
            thread::sleep(Duration::from_millis(if call.src.len() > 8 { 20 } else { 0 }));
            invert(call)
        });
        let session = session(builder.driver(hard.device()).driver(cpu));
        let on_hardware = |len, calls| {
            hard.script().doorbells = 0;
            (0..calls)
                .for_each(|_| _ = session.call((), &vec![0; len], &mut vec![0; len]).unwrap());
            hard.script().doorbells
        };
        assert!((2..500).contains(&on_hardware(8, 1100)));
        assert!(on_hardware(10_000, 40) > 20);
    }
}

#[test]
fn a_nodes_quota_is_dealt_out_among_its_devices() {
    let builder = Engine::builder().contexts_on(1, Mode::Async, "invert", 3).contexts_on(
        2,
        Mode::Sync,
        "invert",
        1,
    );
    let session = session(
        [0, 1, 1].into_iter().fold(builder, |builder, node| builder.driver(on_node(node).device())),
    );
    let stats = session.engine().stats();
    assert!(
        stats
            .contexts
            .iter()
            .map(|context| (context.device.node, context.mode))
            .eq([(Some(1), Mode::Async); 3])
    );
    assert!(stats.unusable[0].cause().contains("node 2"));
}
