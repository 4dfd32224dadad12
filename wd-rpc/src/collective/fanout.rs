//! One parent's part in a collective call: it sends requests to its children, probes slow relays,
//! and takes over the children of a relay that fails.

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
    aggregator::Aggregator,
    feeds::Feeds,
    tree::{Branch, Branches},
    wire::{Failure, Header, Layout, RelayRequest, Report, TreeNode},
};
use crate::{CallId, Context, Endpoint, Message, Procedure, faults, handlers::VERSIONS};

const MAX_PROBE_INTERVAL: Duration = Duration::from_secs(2);
const MIN_PROBE_INTERVAL: Duration = Duration::from_millis(5);

pub(super) enum Event<O> {
    Connected(Branch, Result<Peer>),
    Answered(Branch, Result<Report<O>>),
    Probed(Branch, Result<()>),
    /// More of the payload.
    Chunk(Arc<Region>),
    /// The result of the relay's own handler.
    Output(Result<O>),
    /// The payload will not come, or the caller has given up.
    Aborted(Error),
}

pub(super) struct FanoutPlan<O> {
    pub(super) context: Context,
    pub(super) procedure: Procedure<RelayRequest, Report<O>>,
    pub(super) combine: fn(O, O) -> O,
    pub(super) header: Header,
    pub(super) nodes: Vec<TreeNode>,
    /// Whether the first entry of `nodes` is this node itself.
    pub(super) is_relay: bool,
    /// When this parent must report.
    pub(super) deadline: Instant,
    /// When the caller has its result, at the latest.
    pub(super) expiry: Instant,
    pub(super) events: Sender<Event<O>>,
}

struct Fanout<O> {
    plan: FanoutPlan<O>,
    branches: Branches,
    aggregator: Aggregator<O>,
    feeds: Feeds,
    calls: BTreeMap<Branch, CallId>,
    /// When to probe each relay that has not answered, to see whether it is alive.
    probes: BTreeSet<(Instant, Branch)>,
}

impl<O: Message + Send> FanoutPlan<O> {
    /// Runs until every node has answered or failed, or until the deadline.
    pub(super) fn run(self, events: &Receiver<Event<O>>) -> Result<Report<O>> {
        let spans = self.nodes.iter().map(|node| node.span).collect();
        let (branches, children) = Branches::new(spans, self.is_relay.into());
        let (aggregator, feeds) =
            (Aggregator::new(self.combine), Feeds::new(self.header.payload_len));
        let (calls, probes) = Default::default();
        let mut fanout = Fanout { plan: self, branches, aggregator, feeds, calls, probes };
        children.into_iter().for_each(|child| fanout.start_branch(child));
        let ended = fanout.run_event_loop(events);
        for &id in fanout.calls.values() {
            fanout.plan.context.cancel(id);
        }
        ended.map(|()| fanout.aggregator.into_report())
    }
}

impl<O: Message + Send> Fanout<O> {
    fn run_event_loop(&mut self, events: &Receiver<Event<O>>) -> Result<()> {
        let mut awaits_output = self.plan.is_relay;
        while (awaits_output || !self.branches.open().is_empty()) && !self.time_left().is_zero() {
            let wake = self.probe_silent_relays().min(self.plan.deadline);
            let event = events.recv_timeout(wake.saturating_duration_since(Instant::now()));
            match event {
                Ok(Event::Connected(branch, Ok(peer))) => self.send_request(branch, Some(&peer)),
                Ok(Event::Answered(branch, Ok(report))) => {
                    if self.close_branch(branch) {
                        self.aggregator.add(branch.indexes(), report);
                    }
                }
                Ok(Event::Probed(branch, Ok(()))) => self.schedule_probe(branch),
                // A draining relay refuses probes but still answers the request. If the link has
                // really failed, the request fails too, so keep waiting.
                Ok(Event::Probed(branch, Err(error))) if error.kind() == ErrorKind::Unreachable => {
                    self.schedule_probe(branch)
                }
                Ok(
                    Event::Connected(branch, Err(error))
                    | Event::Answered(branch, Err(error))
                    | Event::Probed(branch, Err(error)),
                ) => self.fail_branch(branch, &error),
                Ok(Event::Chunk(chunk)) => self.feeds.push(chunk),
                Ok(Event::Output(output)) => {
                    awaits_output = false;
                    let failures = output.as_ref().err().map(|error| (0, error.into()));
                    let failures = failures.into_iter().collect();
                    self.aggregator.add(0..1, Report { aggregate: output.ok(), failures });
                }
                // Report the timeout as this member's failure. Failing the whole reply would not
                // tell the parent which member was late.
                Ok(Event::Aborted(error)) if error.kind() == ErrorKind::TimedOut => {
                    self.aggregator.fail(0..1, &Failure::from(&error));
                    break;
                }
                Ok(Event::Aborted(error)) => return Err(error),
                Err(_) => {}
            }
        }
        let late = |cause| Failure::from(&Error::new(ErrorKind::TimedOut, cause));
        if awaits_output {
            self.aggregator.fail(0..1, &late("its handler did not finish in time"));
        }
        for branch in self.branches.open() {
            let silent = Failure { is_dead: true, ..late("it did not answer in time") };
            self.aggregator.fail(branch.head..branch.head + 1, &silent);
            self.aggregator.fail(branch.indexes(), &late("its relay did not answer in time"));
        }
        Ok(())
    }

    fn time_left(&self) -> Duration {
        self.plan.deadline.saturating_duration_since(Instant::now())
    }

    fn endpoint(&self, branch: Branch) -> Result<Endpoint> {
        let node = &self.plan.nodes[branch.head];
        Ok(Endpoint::new(&node.uri)?.with_tag(node.tag))
    }

    fn post_event(&self, event: Event<O>) {
        // This cannot fail, because the receiver lives as long as `self`.
        let _ = self.plan.events.send(event);
    }

    fn start_branch(&mut self, branch: Branch) {
        self.schedule_probe(branch);
        if self.plan.header.payload_len.is_none() {
            return self.send_request(branch, None);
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
        started.unwrap_or_else(|error| self.post_event(Event::Connected(branch, Err(error))));
    }

    fn send_request(&mut self, branch: Branch, peer: Option<&Peer>) {
        if !self.branches.open().contains(&branch) {
            return;
        }
        let FanoutPlan { context, procedure, header, nodes, expiry, events, .. } = &self.plan;
        let payload = peer.map(|peer| {
            let handle = context.common().peers.new_handle();
            self.feeds.open(branch, peer, handle.key);
            handle
        });
        let milliseconds = expiry.saturating_duration_since(Instant::now()).as_millis() as u32 + 1;
        let (header, nodes) = (header.clone(), nodes[branch.indexes()].to_vec());
        let request = RelayRequest { layout: Layout::First, header, milliseconds, payload, nodes };
        let events = events.clone();
        let sent = self.endpoint(branch).and_then(|endpoint| {
            if faults::FORWARD.fires().is_some() {
                return Err(Error::new(ErrorKind::Unreachable, "an injected fault"));
            }
            let call = context.request(&endpoint, *procedure, &request).timeout(self.time_left());
            call.then(move |report| drop(events.send(Event::Answered(branch, report))))
        });
        match sent {
            Ok(id) => drop(self.calls.insert(branch, id)),
            Err(error) => self.post_event(Event::Answered(branch, Err(error))),
        }
    }

    /// How long to wait before probing a relay, and then for the probe's answer. A hung relay thus
    /// costs twice this. A branch has at most `levels` relays in a chain, so half of the time is
    /// left for the handlers.
    fn probe_interval(&self, branch: Branch) -> Duration {
        let levels = branch.len.ilog2() + 1;
        (self.time_left() / (4 * levels)).clamp(MIN_PROBE_INTERVAL, MAX_PROBE_INTERVAL)
    }

    fn schedule_probe(&mut self, branch: Branch) {
        if branch.len > 1 {
            self.probes.insert((Instant::now() + self.probe_interval(branch), branch));
        }
    }

    /// Sends the probes that are due, and returns when the next one is.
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
                    probe.timeout(self.probe_interval(branch)).then(move |answer| {
                        let _ = events.send(Event::Probed(branch, answer.map(drop)));
                    })
                });
                sent.err()
                    .into_iter()
                    .for_each(|error| self.post_event(Event::Probed(branch, Err(error))));
            }
        }
        self.plan.deadline
    }

    fn close_branch(&mut self, branch: Branch) -> bool {
        self.feeds.close(branch);
        self.calls.remove(&branch).map(|id| self.plan.context.cancel(id));
        self.branches.close(branch)
    }

    fn fail_branch(&mut self, branch: Branch, error: &Error) {
        if !self.close_branch(branch) {
            return;
        }
        let (rank, orphans) = (self.plan.nodes[branch.head].rank, branch.len - 1);
        log::info!(target: "corpc", "going round rank {rank}, with {orphans} below it: {error}");
        // The relay may only be slow, or its subtree's messages may be over its limits.
        let may_be_alive =
            orphans > 0 && matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::Limit);
        if !may_be_alive {
            let is_dead = matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::Unreachable);
            self.aggregator
                .fail(branch.head..branch.head + 1, &Failure { is_dead, ..error.into() });
        }
        for adopted in self.branches.adopt(branch, may_be_alive) {
            self.start_branch(adopted);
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
        let (node, (events, event_receiver)) = (Node::builder().build().unwrap(), mpsc::channel());
        events.send(Event::Aborted(Error::new(ErrorKind::TimedOut, "the payload"))).unwrap();
        let deadline = Instant::now() + Duration::from_secs(60);
        let plan = FanoutPlan::<u8> {
            context: node.context(0),
            procedure: Procedure::new(1, 1, 0),
            combine: u8::max,
            header: Header { id: 1, group: None, input: Vec::new(), payload_len: Some(1) },
            nodes: vec![TreeNode { rank: 0, uri: String::new(), tag: 0, span: 1 }],
            is_relay: true,
            deadline,
            expiry: deadline,
            events,
        };
        let failures = plan.run(&event_receiver).unwrap().failures;
        let kinds = Vec::from_iter(failures.iter().map(|(index, it)| (*index, it.code)));
        assert_eq!(kinds, [(0, ErrorKind::TimedOut.code())]);
    }
}
