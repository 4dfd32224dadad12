use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::Duration,
};

use wd_rpc::{
    Collective, CollectiveRequest, Context, Error, ErrorKind, Group, Invocation, Network, Node,
    Outcome, Rank, Region, Result, Tree,
};

use crate::rig::*;

const POISON: Rank = 1000;
const RANKS: Collective<(), Vec<Rank>> = Collective::new(2, 1, 0, |a, b| {
    assert!(!a.contains(&POISON) && !b.contains(&POISON));
    [a, b].concat()
});

/// In `Kary(2)`, rank 0 has the children 2 and 3, and rank 2 has 6 and 7.
struct TestGroup {
    group: Group,
    nodes: Vec<Node>,
    runs: Arc<Vec<AtomicUsize>>,
    caller: Context,
}

type Handler = dyn Fn(&Invocation) -> Result<Vec<Rank>> + Send + Sync;

fn own_rank(call: &Invocation) -> Result<Vec<Rank>> {
    Ok(vec![call.rank()])
}

impl TestGroup {
    /// Nobody drives the `hung`.
    fn new(size: Rank, hung: &[Rank], handler: Arc<Handler>) -> Self {
        let network = Network::builder().chunk_size(4096).build().unwrap();
        let builder = Node::builder().network(&network).max_message(1024);
        let runs = Arc::new(Vec::from_iter((0..size).map(|_| AtomicUsize::new(0))));
        let group = Group::new("team").unwrap();
        let start = |rank| {
            let (uri, runs, handler) = (new_uri(), runs.clone(), handler.clone());
            let node = builder.clone().listen(&uri).build().unwrap();
            let counting = move |(), call: &Invocation| {
                runs[rank as usize].fetch_add(1, Relaxed);
                handler(call)
            };
            node.register_collective(RANKS, counting).unwrap();
            node.join(&group);
            group.add(rank, &uri).unwrap();
            if !hung.contains(&rank) {
                node.context(0).run_in_background().unwrap();
            }
            node
        };
        let nodes = (0..size).map(start).collect();
        Self { group, nodes, runs, caller: client(Node::builder().network(&network)) }
    }

    fn request(&self) -> CollectiveRequest<Vec<Rank>> {
        self.caller.collective(&self.group, RANKS, &()).tree(Tree::Kary(2))
    }

    fn runs(&self) -> Vec<usize> {
        self.runs.iter().map(|runs| runs.load(Relaxed)).collect()
    }
}

#[track_caller]
fn check(outcome: Result<Outcome<Vec<Rank>>>, size: usize, failed: &[(Rank, ErrorKind)]) {
    let outcome = outcome.unwrap();
    let kinds = outcome.failed.iter().map(|(&rank, error)| (rank, error.kind()));
    assert_eq!(Vec::from_iter(kinds), failed, "{outcome:?}");
    let mut counted = outcome.aggregate.unwrap_or_default();
    counted.sort_unstable();
    counted.retain(|&rank| rank < POISON);
    assert_eq!((counted.len() + failed.len(), counted), (size, outcome.answered));
}

#[test]
fn every_tree_filter_and_form_reaches_each_rank_once() {
    let team = TestGroup::new(9, &[], Arc::new(own_rank));
    check(team.request().tree(Tree::Flat).call(), 9, &[]);
    check(team.request().tree(Tree::Knomial(2)).start().wait(), 9, &[]);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    check(runtime.block_on(team.request().tree(Tree::Kary(64)).start()), 9, &[]);
    let (sender, receiver) = mpsc::channel();
    team.request().except(&[0, 4]).then(move |outcome| drop(sender.send(outcome))).unwrap();
    check(receiver.recv_timeout(LONG).unwrap(), 7, &[]);
    check(
        team.nodes[1].context(0).collective(&team.group, RANKS, &()).only(&[8, 1]).call(),
        2,
        &[],
    );
    check(team.request().only(&[]).call(), 0, &[]);
    check(team.request().except(&[2]).only(&[2]).call(), 0, &[]);
    assert_eq!(team.runs(), [3, 5, 4, 4, 3, 4, 4, 4, 5]);
}

#[test]
fn bad_settings_are_refused_before_anything_runs() {
    let team = TestGroup::new(2, &[], Arc::new(own_rank));
    fails(team.request().tree(Tree::Kary(1)).call(), ErrorKind::InvalidSetting, "2 to 64");
    fails(team.request().tree(Tree::Knomial(65)).start().wait(), ErrorKind::InvalidSetting, "65");
    fails(team.request().only(&[0, 7]).call(), ErrorKind::InvalidSetting, "rank 7");
    let payload = Region::from(vec![0; (256 << 20) + 1]);
    fails(team.request().payload(payload).call(), ErrorKind::Limit, "256 MiB");
    let garbage = wd_rpc::Procedure::<u8, ()>::new(2, 1, 0);
    fails(team.caller.call(&team.group.endpoint(0).unwrap(), garbage, &1), ErrorKind::Corrupt, "");
    assert_eq!(team.runs(), [0, 0]);
}

#[test]
fn payloads_arrive_whole_past_dead_relays() {
    for len in [0, 4096, 100_001] {
        let bytes = Vec::from_iter((0..len).map(|_| fastrand::u8(..)));
        let payload = Region::from(bytes.clone());
        let handler = move |call: &Invocation| {
            assert!(call.payload() == Some(&bytes));
            own_rank(call)
        };
        let team = TestGroup::new(9, &[], Arc::new(handler));
        team.nodes[2].shut_down();
        check(team.request().payload(payload).call(), 9, &[(2, ErrorKind::Unreachable)]);
        assert_eq!(team.group.dead_ranks(), [2]);
    }
}

#[test]
fn a_relay_that_dies_midway_makes_nobody_run_twice() {
    let gate = Arc::new(wd_core::wait::lock::RwLock::new(()));
    let (closed, waited_at) = (gate.write(), gate.clone());
    let handler = move |call: &Invocation| {
        // Some will have finished when they are asked again, and some not.
        drop(call.rank().is_multiple_of(3).then(|| waited_at.read()));
        own_rank(call)
    };
    let team = TestGroup::new(9, &[], Arc::new(handler));
    let call = team.request().payload(Region::from(vec![7; 20_000])).start();
    until(|| team.runs() == [1; 9]);
    team.nodes[0].shut_down();
    thread::sleep(SOON);
    drop(closed);
    check(call.wait(), 9, &[(0, ErrorKind::Unreachable)]);
    assert_eq!(team.runs(), [1; 9]);
}

#[test]
fn a_call_can_be_cancelled_until_it_is_over() {
    let team = TestGroup::new(2, &[0], Arc::new(own_rank));
    let mut call = team.request().start();
    assert!(call.wait_timeout(SOON).is_none() && call.cancel());
    fails(call.wait_timeout(LONG).unwrap(), ErrorKind::Cancelled, "cancelled");
    assert!(!call.cancel());
    fails(call.wait(), ErrorKind::InvalidSetting, "collected");
}

#[test]
fn hung_relays_cut_off_nobody_and_are_no_relays_next_time() {
    let team = TestGroup::new(8, &[0, 2], Arc::new(own_rank));
    let outcome = team.request().timeout(Duration::from_millis(1500)).call();
    check(outcome, 8, &[(0, ErrorKind::TimedOut), (2, ErrorKind::TimedOut)]);
    assert_eq!(team.group.dead_ranks(), [0, 2]);

    // A probe would come after 2 s, and fail after 4 s.
    let call = team.request().start();
    until(|| team.runs() == [0, 2, 0, 2, 2, 2, 2, 2]);
    [0, 2].iter().for_each(|&rank| team.nodes[rank].context(0).run_in_background().unwrap());
    check(call.wait(), 8, &[]);
    assert!(team.group.dead_ranks().is_empty());
}

#[test]
fn a_relay_that_was_only_slow_is_counted_once() {
    let team = TestGroup::new(4, &[0], Arc::new(own_rank));
    let call = team.request().timeout(Duration::from_secs(4)).start();
    until(|| team.runs() == [0, 1, 1, 1]);
    team.nodes[0].context(0).run_in_background().unwrap();
    check(call.wait(), 4, &[]);
    assert_eq!(team.runs(), [1; 4]);
}

#[test]
fn a_relays_own_failure_is_only_its_own() {
    let handler = |call: &Invocation| match call.rank() {
        0 => panic!("on purpose"),
        1 => Err(Error::new(ErrorKind::Io, "no disk")),
        3 => {
            thread::sleep(call.time_left() * 2);
            own_rank(call)
        }
        _ => own_rank(call),
    };
    let team = TestGroup::new(10, &[], Arc::new(handler));
    team.nodes[2].join(&Group::new("team").unwrap());
    let outcome = team.request().timeout(Duration::from_secs(2)).call();
    assert_eq!(outcome.as_ref().unwrap().failed[&1].cause(), "at the member: no disk");
    use ErrorKind::*;
    check(outcome, 10, &[(0, Panicked), (1, Io), (2, GroupVersion), (3, TimedOut)]);
}

#[test]
fn a_panic_in_aggregation_names_the_ranks_that_it_lost() {
    let handler = |call: &Invocation| Ok(vec![if call.rank() == 2 { POISON } else { call.rank() }]);
    let team = TestGroup::new(3, &[], Arc::new(handler));
    check(team.request().call(), 3, &[(0, ErrorKind::Panicked), (2, ErrorKind::Panicked)]);
}

#[test]
fn an_aggregate_too_long_for_a_relay_goes_round_it() {
    let handler = |call: &Invocation| Ok([vec![call.rank()], vec![POISON + 1; 300]].concat());
    let team = TestGroup::new(8, &[], Arc::new(handler));
    check(team.request().call(), 8, &[]);
    assert_eq!(team.runs(), [1; 8]);
}

#[test]
fn a_list_of_endpoints_needs_no_group() {
    let (team, stranger) =
        (TestGroup::new(3, &[], Arc::new(own_rank)), Server::new(Node::builder()));
    let members = (0..3).map(|rank| team.group.endpoint(rank).unwrap());
    let endpoints = Vec::from_iter([stranger.endpoint.clone()].into_iter().chain(members));
    let outcome = team.caller.collective_to(&endpoints, RANKS, &()).tree(Tree::Kary(2)).call();
    check(outcome, 4, &[(0, ErrorKind::UnknownOpcode)]);
}

#[test]
fn a_handlers_error_does_not_pass_for_a_failure_of_the_call() {
    use ErrorKind::*;
    let kinds = [Unreachable, TimedOut, GroupVersion];
    let handler = move |call: &Invocation| Err(Error::new(kinds[call.rank() as usize], "nested"));
    let team = TestGroup::new(3, &[], Arc::new(handler));
    check(team.request().call(), 3, &[(0, Callback), (1, Callback), (2, Callback)]);
}

#[test]
fn a_relay_that_drains_finishes_its_call() {
    let gate = Arc::new(wd_core::wait::lock::RwLock::new(()));
    let (closed, waited_at) = (gate.write(), gate.clone());
    let handler = move |call: &Invocation| {
        drop(waited_at.read());
        own_rank(call)
    };
    let team = TestGroup::new(3, &[], Arc::new(handler));
    let mut call = team.request().timeout(Duration::from_secs(6)).start();
    until(|| team.runs() == [1; 3]);
    team.nodes[0].drain();
    // The first probe comes after an eighth of the timeout.
    assert!(call.wait_timeout(Duration::from_millis(900)).is_none());
    drop(closed);
    check(call.wait(), 3, &[]);
}

#[test]
fn a_caller_that_shuts_down_revives_nobody() {
    let (team, caller) =
        (TestGroup::new(1, &[0], Arc::new(own_rank)), Node::builder().build().unwrap());
    check(team.request().timeout(SOON).call(), 1, &[(0, ErrorKind::TimedOut)]);
    let call = caller.context(0).collective(&team.group, RANKS, &()).start();
    caller.shut_down();
    check(call.wait(), 1, &[(0, ErrorKind::Cancelled)]);
    assert_eq!(team.group.dead_ranks(), [0]);
}

#[test]
fn a_report_with_neither_output_nor_failure_is_no_answer() {
    // A request without a group or a payload, and a report, as they lie on the wire.
    type RelayRequest = (u8, u128, Option<()>, Vec<u8>, Option<()>, u32, Option<()>, Vec<TreeNode>);
    type TreeNode = (Rank, String, u8, usize);
    let hollow = wd_rpc::Procedure::<RelayRequest, (Option<()>, Vec<()>)>::new(2, 1, 0);
    let (member, caller) = (Server::new(Node::builder()), client(Node::builder()));
    let (sender, orders) = mpsc::channel();
    let answer = move |order, reply: wd_rpc::Reply<_>| {
        sender.send(order).unwrap();
        reply.send(&(None, Vec::new()));
    };
    member.node.register(hollow, answer).unwrap();
    let outcome = caller.collective_to(std::slice::from_ref(&member.endpoint), RANKS, &()).call();
    assert!(orders.try_recv().is_ok());
    check(outcome, 1, &[(0, ErrorKind::Corrupt)]);
}
