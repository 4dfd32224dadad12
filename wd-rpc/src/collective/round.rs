//! One parent's part in a call: it asks its children, watches them, and adopts their orphans.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        mpsc::{Receiver, Sender},
    },
    time::{Duration, Instant},
};

use wd_copy::{Peer, Region};
use wd_core::{Error, ErrorKind, Result};

use super::{
    feeds::Feeds,
    tally::Tally,
    tree::{Branch, Branches},
    wire::{Failure, Header, Layout, Order, Place, Report},
};
use crate::{CallId, Context, Endpoint, Message, Procedure, faults, handlers::VERSIONS};

const LONGEST_PATIENCE: Duration = Duration::from_secs(2);
const SHORTEST_PATIENCE: Duration = Duration::from_millis(5);

pub(super) enum Event<O> {
    Connected(Branch, Result<Peer>),
    Answered(Branch, Result<Report<O>>),
    Probed(Branch, Result<()>),
    /// More of the payload.
    Chunk(Arc<Region>),
    /// Of the relay's own handler.
    Output(Result<O>),
    /// The payload will not come, or the caller has given up.
    Broken(Error),
}

pub(super) struct Plan<O> {
    pub(super) context: Context,
    pub(super) procedure: Procedure<Order, Report<O>>,
    pub(super) combine: fn(O, O) -> O,
    pub(super) header: Header,
    pub(super) places: Vec<Place>,
    /// Whether the first place is this node's own.
    pub(super) is_relay: bool,
    /// When this parent must report.
    pub(super) deadline: Instant,
    /// When the caller has its result, at the latest.
    pub(super) expiry: Instant,
    pub(super) events: Sender<Event<O>>,
}

struct Round<O> {
    plan: Plan<O>,
    branches: Branches,
    tally: Tally<O>,
    feeds: Feeds,
    calls: BTreeMap<Branch, CallId>,
    /// When to ask which silent relay whether it is alive.
    probes: BTreeSet<(Instant, Branch)>,
}

impl<O: Message + Send> Plan<O> {
    /// Waits until every place is accounted for, or the deadline.
    pub(super) fn run(self, events: &Receiver<Event<O>>) -> Result<Report<O>> {
        let spans = self.places.iter().map(|place| place.span).collect();
        let (branches, children) = Branches::new(spans, self.is_relay.into());
        let (tally, feeds) = (Tally::new(self.combine), Feeds::new(self.header.payload_len));
        let (calls, probes) = Default::default();
        let mut round = Round { plan: self, branches, tally, feeds, calls, probes };
        children.into_iter().for_each(|child| round.begin(child));
        let ended = round.listen(events);
        for &id in round.calls.values() {
            round.plan.context.cancel(id);
        }
        ended.map(|()| round.tally.into_report())
    }
}

impl<O: Message + Send> Round<O> {
    fn listen(&mut self, events: &Receiver<Event<O>>) -> Result<()> {
        let mut awaits_output = self.plan.is_relay;
        while (awaits_output || !self.branches.open().is_empty()) && !self.time_left().is_zero() {
            let wake = self.probe_silent_relays().min(self.plan.deadline);
            let event = events.recv_timeout(wake.saturating_duration_since(Instant::now()));
            match event {
                Ok(Event::Connected(branch, Ok(peer))) => self.ask(branch, Some(&peer)),
                Ok(Event::Answered(branch, Ok(report))) => {
                    if self.settle(branch) {
                        self.tally.add(branch.places(), report);
                    }
                }
                Ok(Event::Probed(branch, Ok(()))) => self.watch(branch),
                // A relay that drains refuses probes, and still answers. A link that has failed
                // fails the request too.
                Ok(Event::Probed(branch, Err(error))) if error.kind() == ErrorKind::Unreachable => {
                    self.watch(branch)
                }
                Ok(
                    Event::Connected(branch, Err(error))
                    | Event::Answered(branch, Err(error))
                    | Event::Probed(branch, Err(error)),
                ) => self.lose(branch, &error),
                Ok(Event::Chunk(chunk)) => self.feeds.push(chunk),
                Ok(Event::Output(output)) => {
                    awaits_output = false;
                    let failures = output.as_ref().err().map(|error| (0, error.into()));
                    let failures = failures.into_iter().collect();
                    self.tally.add(0..1, Report { aggregate: output.ok(), failures });
                }
                // The time is over, and a failed reply could not say so.
                Ok(Event::Broken(error)) if error.kind() == ErrorKind::TimedOut => {
                    self.tally.fail(0..1, &Failure::from(&error));
                    break;
                }
                Ok(Event::Broken(error)) => return Err(error),
                Err(_) => {}
            }
        }
        let late = |cause| Failure::from(&Error::new(ErrorKind::TimedOut, cause));
        if awaits_output {
            self.tally.fail(0..1, &late("its handler did not finish in time"));
        }
        for branch in self.branches.open() {
            let silent = Failure { is_dead: true, ..late("it did not answer in time") };
            self.tally.fail(branch.head..branch.head + 1, &silent);
            self.tally.fail(branch.places(), &late("its relay did not answer in time"));
        }
        Ok(())
    }

    fn time_left(&self) -> Duration {
        self.plan.deadline.saturating_duration_since(Instant::now())
    }

    fn endpoint(&self, branch: Branch) -> Result<Endpoint> {
        let place = &self.plan.places[branch.head];
        Ok(Endpoint::new(&place.uri)?.with_tag(place.tag))
    }

    fn tell(&self, event: Event<O>) {
        // The round holds the other end.
        let _ = self.plan.events.send(event);
    }

    fn begin(&mut self, branch: Branch) {
        self.watch(branch);
        if self.plan.header.payload_len.is_none() {
            return self.ask(branch, None);
        }
        let (context, events) = (self.plan.context.clone(), self.plan.events.clone());
        let deadline = self.plan.deadline;
        let started = self.endpoint(branch).and_then(|endpoint| {
            self.plan.context.common().collectives.connectors.run(move || {
                if Instant::now() < deadline {
                    let _ = events.send(Event::Connected(branch, context.peer(&endpoint)));
                }
            })
        });
        started.unwrap_or_else(|error| self.tell(Event::Connected(branch, Err(error))));
    }

    fn ask(&mut self, branch: Branch, peer: Option<&Peer>) {
        if !self.branches.open().contains(&branch) {
            return;
        }
        let Plan { context, procedure, header, places, expiry, events, .. } = &self.plan;
        let payload = peer.map(|peer| {
            let handle = context.common().peers.new_handle();
            self.feeds.open(branch, peer, handle.key);
            handle
        });
        let milliseconds = expiry.saturating_duration_since(Instant::now()).as_millis() as u32 + 1;
        let (header, places) = (header.clone(), places[branch.places()].to_vec());
        let order = Order { layout: Layout::First, header, milliseconds, payload, places };
        let events = events.clone();
        let asked = self.endpoint(branch).and_then(|endpoint| {
            if faults::FORWARD.fires().is_some() {
                return Err(Error::new(ErrorKind::Unreachable, "an injected fault"));
            }
            let request = context.request(&endpoint, *procedure, &order).timeout(self.time_left());
            request.then(move |report| drop(events.send(Event::Answered(branch, report))))
        });
        match asked {
            Ok(id) => drop(self.calls.insert(branch, id)),
            Err(error) => self.tell(Event::Answered(branch, Err(error))),
        }
    }

    /// A hung relay costs this twice: in silence, and in a probe. A branch has at most `levels` of
    /// them in a row, so half of the time is left for the handlers.
    fn patience(&self, branch: Branch) -> Duration {
        let levels = branch.len.ilog2() + 1;
        (self.time_left() / (4 * levels)).clamp(SHORTEST_PATIENCE, LONGEST_PATIENCE)
    }

    fn watch(&mut self, branch: Branch) {
        if branch.len > 1 {
            self.probes.insert((Instant::now() + self.patience(branch), branch));
        }
    }

    /// Returns when it is due again.
    fn probe_silent_relays(&mut self) -> Instant {
        while let Some(&(due, branch)) = self.probes.first() {
            if due > Instant::now() {
                return due;
            }
            self.probes.pop_first();
            if self.branches.open().contains(&branch) {
                let (context, events) = (&self.plan.context, self.plan.events.clone());
                let sent = self.endpoint(branch).and_then(|endpoint| {
                    let probe = context.request(&endpoint, VERSIONS, &0);
                    probe.timeout(self.patience(branch)).then(move |answer| {
                        let _ = events.send(Event::Probed(branch, answer.map(drop)));
                    })
                });
                sent.err()
                    .into_iter()
                    .for_each(|error| self.tell(Event::Probed(branch, Err(error))));
            }
        }
        self.plan.deadline
    }

    fn settle(&mut self, branch: Branch) -> bool {
        self.feeds.close(branch);
        self.calls.remove(&branch).map(|id| self.plan.context.cancel(id));
        self.branches.settle(branch)
    }

    fn lose(&mut self, branch: Branch, error: &Error) {
        if !self.settle(branch) {
            return;
        }
        let (rank, orphans) = (self.plan.places[branch.head].rank, branch.len - 1);
        log::info!(target: "corpc", "going round rank {rank}, with {orphans} below it: {error}");
        // It may only be slow, or short of room for its subtree's messages.
        let may_be_alive =
            orphans > 0 && matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::Limit);
        if !may_be_alive {
            let is_dead = matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::Unreachable);
            self.tally.fail(branch.head..branch.head + 1, &Failure { is_dead, ..error.into() });
        }
        for adopted in self.branches.adopt(branch, may_be_alive) {
            self.begin(adopted);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::Node;

    #[test]
    fn a_payload_that_comes_too_late_times_its_member_out() {
        let (node, (events, heard)) = (Node::builder().build().unwrap(), mpsc::channel());
        events.send(Event::Broken(Error::new(ErrorKind::TimedOut, "the payload"))).unwrap();
        let deadline = Instant::now() + Duration::from_secs(60);
        let plan = Plan::<u8> {
            context: node.context(0),
            procedure: Procedure::new(1, 1, 0),
            combine: u8::max,
            header: Header { id: 1, group: None, input: Vec::new(), payload_len: Some(1) },
            places: vec![Place { rank: 0, uri: String::new(), tag: 0, span: 1 }],
            is_relay: true,
            deadline,
            expiry: deadline,
            events,
        };
        let failures = plan.run(&heard).unwrap().failures;
        let kinds = Vec::from_iter(failures.iter().map(|(place, it)| (*place, it.code)));
        assert_eq!(kinds, [(0, ErrorKind::TimedOut.code())]);
    }
}
