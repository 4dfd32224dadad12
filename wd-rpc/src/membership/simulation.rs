//! The protocol on a model network, where a call and its answer take no time, or are lost.

use std::{collections::BTreeMap, fs, mem, ops::Range};

use fastrand::Rng;

use super::{
    swim::{Action, Origin, PERIOD, Swim},
    table::Table,
    wire::{MAX_PAGE_LEN, Record, Status},
};

const SECONDS_PER_TICK: f64 = 0.5 / PERIOD as f64;
const FIRST: Record = Record { incarnation: 1, status: Status::Alive };

/// Keeps only how it differs from a table in which all of `..size` are alive.
struct SparseTable {
    size: usize,
    changed: BTreeMap<usize, Option<Record>>,
    /// In rising order.
    not_live: Vec<usize>,
}

impl Table<usize> for SparseTable {
    fn get(&self, member: &usize) -> Option<Record> {
        self.changed.get(member).copied().unwrap_or(Some(FIRST))
    }

    fn set(&mut self, member: &usize, record: Option<Record>) {
        self.changed.insert(*member, record);
        match (self.not_live.binary_search(member), record.is_some_and(Record::is_live)) {
            (Ok(index), true) => _ = self.not_live.remove(index),
            (Err(index), false) => self.not_live.insert(index, *member),
            _ => {}
        }
    }

    fn live_count(&self) -> usize {
        self.size - self.not_live.len()
    }

    fn live_at(&self, index: usize) -> usize {
        self.not_live.iter().fold(index, |member, &gap| member + usize::from(gap <= member))
    }
}

struct World {
    members: Vec<Swim<usize, SparseTable>>,
    is_running: Vec<bool>,
    /// Only members on the same side reach each other.
    side: Vec<u8>,
    /// Two members that cannot reach each other.
    cut: Option<[usize; 2]>,
    loss: f64,
    random: Rng,
    messages: usize,
    /// How often a member has declared one dead that runs on its own side.
    false_deaths: usize,
}

impl World {
    /// `size` members that know each other, and one more, which is alone.
    fn new(size: usize, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let member = |own| {
            let (changed, not_live) = Default::default();
            let mut table = SparseTable { size: size + 1, changed, not_live };
            let unknown = if own == size { 0..size } else { own..own + 1 };
            unknown.chain([size]).for_each(|member| table.set(&member, None));
            Swim::new(own, FIRST.incarnation, table, random.fork())
        };
        Self {
            members: (0..=size).map(member).collect(),
            is_running: vec![true; size + 1],
            side: vec![0; size + 1],
            cut: None,
            loss: 0.0,
            random,
            messages: 0,
            false_deaths: 0,
        }
    }

    fn delivers(&mut self, from: usize, to: usize) -> bool {
        self.messages += 1;
        let is_cut = self.cut.is_some_and(|cut| cut == [from, to] || cut == [to, from]);
        let is_reachable = self.is_running[to] && self.side[from] == self.side[to] && !is_cut;
        is_reachable && self.random.f64() >= self.loss
    }

    /// Exchanges gossip, and in between has `to` ping `target`. Returns whether all have answered.
    fn ping(&mut self, from: usize, to: usize, target: Option<usize>) -> bool {
        let gossip = self.members[from].gossip_for(&to);
        if !self.delivers(from, to) {
            return false;
        }
        self.members[to].receive(gossip);
        let has_target_answered = target.is_none_or(|target| self.ping(to, target, None));
        let answer = self.members[to].gossip_for(&from);
        self.delivers(to, from)
            && self.members[from].receive_answer(&to, answer)
            && has_target_answered
    }

    fn fetch_list(&mut self, from: usize, to: usize, origin: Origin) {
        if self.delivers(from, to) && self.delivers(to, from) {
            let list = Vec::from_iter(self.members[to].list(0));
            self.messages += 2 * (list.len() / MAX_PAGE_LEN);
            list.into_iter().for_each(|update| self.members[from].merge(update, origin));
        }
    }

    fn tick(&mut self) {
        // All decide before any hears, so that news makes at most one hop by each member's calls.
        let running = self.members.iter_mut().enumerate().filter(|(own, _)| self.is_running[*own]);
        for (own, actions) in Vec::from_iter(running.map(|(own, member)| (own, member.tick()))) {
            for action in actions {
                match action {
                    Action::Ping(to) => _ = self.ping(own, to, None),
                    Action::PingThrough { relay, target } => {
                        if self.ping(own, relay, Some(target)) {
                            self.members[own].acknowledge(&target);
                        }
                    }
                    Action::FetchList(to) => self.fetch_list(own, to, Origin::List),
                }
            }
            for (member, status) in mem::take(&mut self.members[own].changes) {
                let is_reachable = self.is_running[member] && self.side[member] == self.side[own];
                self.false_deaths += usize::from(status == Status::Dead && is_reachable);
            }
        }
    }

    /// Returns the messages that a member sends in a second.
    fn run(&mut self, seconds: f64) -> f64 {
        let before = self.messages;
        (0..(seconds / SECONDS_PER_TICK) as usize).for_each(|_| self.tick());
        (self.messages - before) as f64 / seconds / (self.members.len() - 1) as f64
    }

    /// Returns the seconds until all running `observers` hold all other `subjects` to be `status`.
    #[track_caller]
    fn until(&mut self, observers: Range<usize>, subjects: Range<usize>, status: Status) -> f64 {
        for tick in 0..600 {
            let agrees = |own: usize| {
                let status_of = |it| self.members[own].table.get(&it).map(|record| record.status);
                subjects.clone().all(|it| it == own || status_of(it) == Some(status))
            };
            if observers.clone().filter(|&own| self.is_running[own]).all(agrees) {
                return f64::from(tick) * SECONDS_PER_TICK;
            }
            self.tick();
        }
        panic!("after a minute, not all of {observers:?} hold {subjects:?} to be {status:?}");
    }
}

/// Prints and checks a row of the manual's table.
fn measure(size: usize, runs: u64) {
    let (mut idle, mut joins, mut deaths, mut cost) = (0.0, Vec::new(), Vec::new(), 0.0);
    for seed in 0..runs {
        let mut world = World::new(size, seed);
        let rate = world.run(2.0);
        idle += rate / runs as f64;

        world.ping(0, size, None);
        world.fetch_list(size, 0, Origin::FirstList);
        joins.push(world.until(0..size, size..size + 1, Status::Alive));
        world.run(3.0);

        let before = world.messages;
        world.is_running[1] = false;
        let seconds = world.until(0..size + 1, 1..2, Status::Dead);
        cost += (world.messages - before) as f64 / size as f64 / seconds / runs as f64;
        deaths.push(seconds);
        assert_eq!(world.false_deaths, 0);
    }
    let [joins, deaths] = [joins, deaths].map(|mut times| {
        times.sort_by(f64::total_cmp);
        (times[times.len() / 2], times[times.len() - 1])
    });
    let row = format!(
        "| {size} | {runs} | {idle:.1} | {cost:.1} | {:.1} s | {:.1} s | {:.1} s |",
        joins.0, deaths.0, deaths.1
    );
    println!("{row}");
    let manual = fs::read_to_string("../docs/using/groups.md").unwrap();
    assert!(manual.replace(',', "").contains(&row), "the manual lacks {row}");
    assert!(idle < 4.5 && cost < 15.0, "the load on a member must not grow with the group");
    assert!(joins.1 < 3.0 && deaths.1 < if size <= 16 { 10.0 } else { 13.0 });
}

#[test]
fn sixteen_members_know_of_a_death_within_ten_seconds() {
    measure(16, 100);
}

#[test]
fn lost_messages_kill_nobody() {
    let mut world = World::new(32, 1);
    world.loss = 0.2;
    world.run(120.0);
    assert_eq!(world.false_deaths, 0);
    assert!(world.members.iter().any(|it| it.own.record != FIRST), "nobody was even suspected");
}

#[test]
fn one_broken_path_raises_no_suspicion() {
    let mut world = World::new(8, 2);
    world.cut = Some([2, 5]);
    world.run(60.0);
    assert!(world.members.iter().all(|member| member.own.record == FIRST));
}

#[test]
fn a_pause_is_forgiven_and_a_long_one_is_undone() {
    for seed in 0..10 {
        let mut world = World::new(16, seed);
        world.is_running[3] = false;
        world.run(4.0);
        world.is_running[3] = true;
        world.run(10.0);
        world.is_running[3] = false;
        world.until(0..16, 3..4, Status::Dead);
        world.is_running[3] = true;
        assert!(world.until(0..16, 0..16, Status::Alive) < 3.0);
        assert_eq!(world.false_deaths, 0);
    }
}

#[test]
fn a_partition_heals_and_kills_nobody_on_the_way() {
    for (seed, cut_off) in (0..).zip([1, 2, 5, 8, 1, 2, 5, 8]) {
        let mut world = World::new(16, seed);
        world.side[..cut_off].fill(1);
        world.until(0..cut_off, cut_off..16, Status::Dead);
        world.until(cut_off..16, 0..cut_off, Status::Dead);
        world.side.fill(0);
        assert!(world.until(0..16, 0..16, Status::Alive) < 10.0);
        world.run(10.0);
        assert_eq!(world.false_deaths, 0);
    }
}

#[test]
fn a_member_that_leaves_is_never_dead_and_can_come_back_with_a_clock_that_is_behind() {
    let mut world = World::new(16, 3);
    for told in world.members[4].leave() {
        world.ping(4, told, None);
    }
    world.is_running[4] = false;
    assert!(world.until(0..16, 4..5, Status::Left) < 2.0);
    world.run(10.0);
    assert_eq!(world.until(0..16, 4..5, Status::Left), 0.0);

    let table = World::new(16, 0).members.remove(16).table;
    (world.members[4], world.is_running[4]) = (Swim::new(4, 0, table, Rng::with_seed(0)), true);
    world.members[4].seek(9);
    assert!(world.until(0..16, 0..16, Status::Alive) < 10.0);
}

mod heavy {
    #[test]
    #[ignore = "takes a minute"]
    fn ten_thousand_members() {
        for (size, runs) in [(16, 100), (100, 25), (1000, 9), (10_000, 5)] {
            super::measure(size, runs);
        }
    }
}
