//! The SWIM protocol, with no clock and no network: it is given ticks and messages, and says what
//! to send.
//!
//! Time is counted in ticks that were run. So a member that is stopped or starved does not blame
//! the others for the time that it has lost.

use std::{collections::VecDeque, mem};

use fastrand::Rng;

use super::{
    table::Table,
    wire::{Gossip, MAX_MEMBERS, Record, Status, UPDATES_PER_MESSAGE, Update},
};

/// Ticks from one probe to the next. A probe waits as long for its direct ping, and as long again
/// for the indirect ones.
pub(super) const PERIOD: u64 = 5;
const INDIRECT_PINGS: usize = 3;
/// A suspect has this long to object, and two more ticks for each doubling of the group.
const SUSPICION: u64 = 8 * PERIOD;
/// About this many members ping a suspect in each period, so that it learns of the suspicion.
const SUSPECT_PINGS: usize = 4;
/// How often a dead member or a seed is tried. That is what heals a partition.
const RECONNECT: u64 = 2 * PERIOD;
/// Two members' counts are compared only after this long without a change.
const SETTLED: u64 = 4 * PERIOD;
/// How often a group of up to 32 fetches whole lists unprompted. Larger ones do it more seldom.
const SYNC: u64 = 120 * PERIOD;
/// How long the dead are remembered: a day, at the default period.
const REMEMBERED: u64 = 172_800 * PERIOD;
/// The most pings in one tick to members that are not held to be live.
const RECHECKS_PER_TICK: usize = 4;

/// A call to make.
pub(super) enum Action<A> {
    Ping(A),
    PingThrough { relay: A, target: A },
    FetchList(A),
}

/// How an update has come.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Gossip,
    List,
    /// In the list that a member fetches when it joins.
    FirstList,
}

pub(super) struct Swim<A, T> {
    pub(super) own: Update<A>,
    pub(super) table: T,
    /// The changes of status that have not been collected.
    pub(super) changes: Vec<(A, Status)>,
    now: u64,
    random: Rng,
    round: Round,
    /// Unanswered probes, each with its start.
    probes: Vec<(A, u64)>,
    /// Each with the time at which it counts as dead.
    suspects: Vec<(A, u64)>,
    /// Each with the time since when, the earliest first.
    dead: VecDeque<(A, u64)>,
    left: VecDeque<(A, u64)>,
    /// Whose records are to be spread, and how many more times.
    news: VecDeque<(A, u32)>,
    /// Addresses that may be members, and have not answered yet.
    seeds: Vec<A>,
    /// Dead members and seeds that are to be pinged soon.
    rechecks: VecDeque<A>,
    /// A member that knows of more members than this one.
    better_informed: Option<A>,
    changed_at: u64,
    synced_at: u64,
}

/// Visits each of `len` indices once, in an order that needs no memory.
#[derive(Default)]
struct Round {
    len: usize,
    index: usize,
    stride: usize,
    remaining: usize,
}

impl Round {
    fn next(&mut self, len: usize, random: &mut Rng) -> usize {
        if self.remaining == 0 || self.len != len {
            let stride = (random.usize(1..=len)..).find(|&it| gcd(it, len) == 1).unwrap_or(1);
            *self = Self { len, index: random.usize(..len), stride, remaining: len };
        }
        (self.index, self.remaining) = ((self.index + self.stride) % len, self.remaining - 1);
        self.index
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl<A: Clone + PartialEq, T: Table<A>> Swim<A, T> {
    pub(super) fn new(member: A, incarnation: u64, table: T, mut random: Rng) -> Self {
        Self {
            own: Update { member, record: Record { incarnation, status: Status::Alive } },
            table,
            changes: Vec::new(),
            // Members that start together must not act in step.
            now: SETTLED + random.u64(..SYNC),
            random,
            round: Round::default(),
            probes: Vec::new(),
            suspects: Vec::new(),
            dead: VecDeque::new(),
            left: VecDeque::new(),
            news: VecDeque::new(),
            seeds: Vec::new(),
            rechecks: VecDeque::new(),
            better_informed: None,
            changed_at: 0,
            synced_at: 0,
        }
    }

    pub(super) fn has_left(&self) -> bool {
        self.own.record.status == Status::Left
    }

    /// Every member that it knows of, itself first.
    pub(super) fn list(&self, offset: usize) -> impl Iterator<Item = Update<A>> {
        let (skipped, live) = (offset.saturating_sub(1), self.table.live_count());
        let gone = self.dead.iter().chain(&self.left).skip(skipped.saturating_sub(live));
        let live = (skipped..live).map(|index| self.table.live_at(index));
        let others = live.chain(gone.map(|(member, _)| member.clone()));
        let own = (offset == 0).then(|| self.own.clone());
        own.into_iter().chain(others.filter_map(|member| self.update_of(member)))
    }

    /// Keeps trying `seed` until it answers.
    pub(super) fn seek(&mut self, seed: A) {
        if seed != self.own.member && !self.seeds.contains(&seed) {
            if self.rechecks.len() < RECHECKS_PER_TICK {
                self.rechecks.push_back(seed.clone());
            }
            self.seeds.push(seed);
        }
    }

    /// Returns the members to tell.
    pub(super) fn leave(&mut self) -> Vec<A> {
        self.own.record.status = Status::Left;
        self.some_live(2 * INDIRECT_PINGS)
    }

    pub(super) fn tick(&mut self) -> Vec<Action<A>> {
        let mut actions = Vec::new();
        if self.has_left() {
            return actions;
        }
        self.now += 1;
        self.follow_up_probes(&mut actions);
        self.follow_up_suspects(&mut actions);
        let live = self.table.live_count();
        if live > 0 && self.now.is_multiple_of(PERIOD) {
            let target = self.table.live_at(self.round.next(live, &mut self.random));
            self.probes.push((target.clone(), self.now));
            actions.push(Action::Ping(target));
        } else if !self.news.is_empty() {
            // News does not wait for the next probe.
            actions.extend(self.some_live(1).into_iter().map(Action::Ping));
        }
        self.reconnect(&mut actions);
        if self.now.is_multiple_of(SYNC) && self.random.usize(..live.max(1)) < 32 {
            self.better_informed = self.some_live(1).pop();
        }
        if let Some(member) = self.better_informed.take() {
            self.synced_at = self.now;
            actions.push(Action::FetchList(member));
        }
        actions
    }

    fn follow_up_probes(&mut self, actions: &mut Vec<Action<A>>) {
        for (target, began) in mem::take(&mut self.probes) {
            let Some(record) = self.table.get(&target).filter(|it| it.is_live()) else { continue };
            if self.now - began == PERIOD {
                let relays = self.some_live(INDIRECT_PINGS + 1).into_iter();
                let relays = relays.filter(|relay| *relay != target).take(INDIRECT_PINGS);
                actions.extend(
                    relays.map(|relay| Action::PingThrough { relay, target: target.clone() }),
                );
            }
            if self.now - began < 2 * PERIOD {
                self.probes.push((target, began));
            } else if record.status == Status::Alive {
                self.set(&target, record.with(Status::Suspect));
                self.spread(target.clone());
                actions.push(Action::Ping(target));
            }
        }
    }

    fn follow_up_suspects(&mut self, actions: &mut Vec<Action<A>>) {
        let now = self.now;
        for (member, _) in Vec::from_iter(self.suspects.extract_if(.., |(_, end)| *end <= now)) {
            if let Some(record) = self.table.get(&member) {
                self.set(&member, record.with(Status::Dead));
            }
        }
        if now.is_multiple_of(PERIOD) {
            let live = self.table.live_count();
            let chosen = self.suspects.iter().filter(|_| self.random.usize(..live) < SUSPECT_PINGS);
            actions.extend(chosen.map(|(member, _)| Action::Ping(member.clone())));
        }
    }

    fn reconnect(&mut self, actions: &mut Vec<Action<A>>) {
        if self.now.is_multiple_of(RECONNECT) {
            for gone in [&mut self.dead, &mut self.left] {
                while let Some((member, _)) = gone.pop_front_if(|it| it.1 + REMEMBERED < self.now) {
                    self.table.set(&member, None);
                }
            }
            // The whole group tries each about once, however large it is.
            let missing = self.dead.len() + self.seeds.len();
            let index = self.random.usize(..missing.max(self.table.live_count() + 1));
            let dead = self.dead.get(index).map(|(member, _)| member);
            let chosen = dead.or_else(|| self.seeds.get(index - self.dead.len()));
            actions.extend(chosen.cloned().map(Action::Ping));
        }
        let count = self.rechecks.len().min(RECHECKS_PER_TICK);
        actions.extend(self.rechecks.drain(..count).map(Action::Ping));
    }

    /// Up to `count` different members.
    fn some_live(&mut self, count: usize) -> Vec<A> {
        let (live, mut round) = (self.table.live_count(), Round::default());
        (0..count.min(live))
            .map(|_| self.table.live_at(round.next(live, &mut self.random)))
            .collect()
    }

    fn update_of(&self, member: A) -> Option<Update<A>> {
        if member == self.own.member {
            return Some(self.own.clone());
        }
        self.table.get(&member).map(|record| Update { member, record })
    }

    /// What a message to `receiver` carries. It always hears what is held against it.
    pub(super) fn gossip_for(&mut self, receiver: &A) -> Gossip<A> {
        let record = self.table.get(receiver);
        let mut updates = [const { None }; UPDATES_PER_MESSAGE];
        let accusation = record.filter(|record| record.status != Status::Alive);
        updates[0] = accusation.map(|record| Update { member: receiver.clone(), record });
        // News is not spent on a member that will probably not hear it.
        let count = if record.is_some() && accusation.is_none() { self.news.len() } else { 0 };
        for place in updates.iter_mut().skip(accusation.is_some().into()).take(count) {
            let Some((member, remaining)) = self.news.pop_front() else { break };
            *place = self.update_of(member.clone());
            if remaining > 1 {
                self.news.push_back((member, remaining - 1));
            }
        }
        Gossip { sender: self.own.clone(), live_count: self.table.live_count() as u32, updates }
    }

    pub(super) fn receive(&mut self, Gossip { sender, live_count, updates }: Gossip<A>) {
        let member = sender.member.clone();
        for update in [sender].into_iter().chain(updates.into_iter().flatten()) {
            self.merge(update, Origin::Gossip);
        }
        let (theirs, ours) = (live_count as usize, self.table.live_count());
        let is_settled = self.now - self.changed_at >= SETTLED;
        if theirs > ours
            && (is_settled || theirs > 2 * ours)
            && self.now - self.synced_at >= SETTLED
        {
            self.better_informed = Some(member);
        }
    }

    /// Takes the answer to a call to `asked`. Returns whether it is from the member of that name.
    pub(super) fn receive_answer(&mut self, asked: &A, gossip: Gossip<A>) -> bool {
        let is_from_asked = gossip.sender.member == *asked;
        self.seeds.retain(|seed| seed != asked);
        self.receive(gossip);
        if is_from_asked {
            self.acknowledge(asked);
        }
        is_from_asked
    }

    pub(super) fn acknowledge(&mut self, member: &A) {
        self.probes.retain(|(target, _)| target != member);
    }

    pub(super) fn merge(&mut self, Update { member, mut record }: Update<A>, origin: Origin) {
        if member == self.own.member {
            if record > self.own.record && !self.has_left() {
                self.own.record.incarnation = record.incarnation.saturating_add(1);
                self.spread(member);
            }
            return;
        }
        match self.table.get(&member) {
            // Or members would hand the dead back and forth, and never forget them.
            None if !record.is_live() && origin != Origin::FirstList => return,
            None if !self.make_room() => return,
            None => {}
            Some(known) => {
                // Nobody dies by hearsay: after a partition, each side holds the other to be dead.
                if known.is_live() && record.status == Status::Dead {
                    record.status = Status::Suspect;
                }
                if record <= known {
                    let is_disputed =
                        known.status == Status::Dead && record.status == Status::Alive;
                    if is_disputed && !self.rechecks.contains(&member) {
                        self.rechecks.push_back(member);
                    }
                    return;
                }
            }
        }
        self.set(&member, record);
        if origin == Origin::Gossip || (origin == Origin::List && record.status == Status::Suspect)
        {
            self.spread(member);
        }
    }

    /// Returns whether the table can take one more member.
    fn make_room(&mut self) -> bool {
        if 1 + self.table.live_count() + self.dead.len() + self.left.len() < MAX_MEMBERS {
            return true;
        }
        let oldest = self.left.pop_front().or_else(|| self.dead.pop_front());
        oldest.map(|(member, _)| self.table.set(&member, None)).is_some()
    }

    fn set(&mut self, member: &A, record: Record) {
        let before = self.table.get(member).map(|record| record.status);
        self.table.set(member, Some(record));
        let is_other = |(other, _): &(A, u64)| other != member;
        match before {
            Some(Status::Suspect) => self.suspects.retain(is_other),
            Some(Status::Dead) => self.dead.retain(is_other),
            Some(Status::Left) => self.left.retain(is_other),
            Some(Status::Alive) | None => {}
        }
        match record.status {
            // A new incarnation is as good as an answer.
            Status::Alive => self.acknowledge(member),
            Status::Suspect => {
                let end = self.now + SUSPICION + 2 * u64::from(self.doublings());
                self.suspects.push((member.clone(), end));
            }
            Status::Dead => self.dead.push_back((member.clone(), self.now)),
            Status::Left => self.left.push_back((member.clone(), self.now)),
        }
        if before != Some(record.status) {
            self.changed_at = self.now;
            self.changes.push((member.clone(), record.status));
        }
    }

    fn spread(&mut self, member: A) {
        self.news.retain(|(other, _)| *other != member);
        self.news.push_front((member, 3 * self.doublings() + 8));
        self.news.truncate(MAX_MEMBERS);
    }

    fn doublings(&self) -> u32 {
        (self.table.live_count() + 1).ilog2()
    }
}
