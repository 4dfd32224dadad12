//! The state of all transfers with one peer, and whose turn is next.

mod calls;
mod messages;
mod timers;

use std::{
    collections::{HashMap, HashSet, VecDeque},
    mem,
    os::fd::BorrowedFd,
    sync::Arc,
    time::{Duration, Instant},
};

use timers::Timers;
use wd_core::{Error, ErrorKind, Result};
use wd_sched::Priority;

use super::{
    Progress,
    exposed::Exposed,
    incoming::Incoming,
    matching::Matching,
    outgoing::{Outgoing, Step},
    queued_link::QueuedLink,
    sessions::Movers,
    shared::WakeUps,
    staging::{Scratch, StagingSlots},
};
use crate::{
    Connection, Finished, Network,
    wire::{Extent, Message},
};

/// How long to wait for the peer to close the connection after `Bye`.
const LINGER: Duration = Duration::from_secs(1);
/// How many transfers are advanced between two polls of the link.
const TRANSFERS_PER_POLL: usize = 4;

/// A handle to wake once the lock is released, and its transfer's outcome if that has ended.
pub(super) type Notice = (Arc<Progress>, Option<Finished>);

pub(super) struct State {
    context: TransferContext,
    name: String,
    last_id: u64,
    outgoing: HashMap<u64, Outgoing>,
    /// How many of them the peer has pulled.
    pulled: usize,
    incoming: HashMap<u64, Incoming>,
    /// Our ids of matched receives, by the sender's.
    matched: HashMap<u64, u64>,
    matching: Matching,
    /// The pulls that have had no answer.
    pulls: HashSet<u64>,
    /// The first ranges of the peer's next pull.
    early_ranges: Vec<Extent>,
    last_offer: u64,
    exposed: HashMap<u64, Exposed>,
    runnable: RunQueue,
    awaiting_slot: RunQueue,
    timers: Timers,
}

/// The resources that all transfers with one peer share.
pub(super) struct TransferContext {
    pub(super) network: Network,
    pub(super) movers: Movers,
    pub(super) link: QueuedLink,
    pub(super) slots: StagingSlots,
    pub(super) scratch: Scratch,
    pub(super) wake_ups: Arc<WakeUps>,
    pub(super) notices: Vec<Notice>,
    /// Why the connection has ended.
    pub(super) failure: Option<Error>,
    last_tag: u64,
    transfer_of_tag: HashMap<u64, u64>,
}

impl TransferContext {
    /// A tag for the fetches of one chunk of the transfer `id`. It is never 0.
    pub(super) fn new_tag(&mut self, id: u64) -> u64 {
        self.last_tag += 1;
        self.transfer_of_tag.insert(self.last_tag, id);
        self.last_tag
    }

    /// Removes the tag, and returns the id of its transfer.
    pub(super) fn release_tag(&mut self, tag: u64) -> Option<u64> {
        self.transfer_of_tag.remove(&tag)
    }
}

/// A queue of ids, each in it once. Those of high priority get two turns in three.
#[derive(Default)]
struct RunQueue {
    urgent: VecDeque<u64>,
    others: VecDeque<u64>,
    members: HashSet<u64>,
    urgent_in_a_row: u8,
}

impl RunQueue {
    fn push(&mut self, id: u64, priority: Priority) {
        let queue = if priority == Priority::High { &mut self.urgent } else { &mut self.others };
        queue.extend(self.members.insert(id).then_some(id));
    }

    fn pop(&mut self) -> Option<u64> {
        let is_urgent =
            !self.urgent.is_empty() && (self.urgent_in_a_row < 2 || self.others.is_empty());
        self.urgent_in_a_row = if is_urgent { self.urgent_in_a_row.saturating_add(1) } else { 0 };
        let queue = if is_urgent { &mut self.urgent } else { &mut self.others };
        queue.pop_front().inspect(|id| _ = self.members.remove(id))
    }
}

impl State {
    pub(super) fn new(
        network: Network,
        connection: Connection,
        movers: Movers,
        wake_ups: Arc<WakeUps>,
    ) -> Self {
        let (name, size) = (connection.peer(), network.chunk_size());
        let (scratch, notices, failure, last_tag, transfer_of_tag) = Default::default();
        let (outgoing, incoming, matched, matching, pulls, exposed) = Default::default();
        let (runnable, awaiting_slot, early_ranges) = Default::default();
        let (link, slots) =
            (QueuedLink::new(connection), StagingSlots::new(network.credits(size) as usize, size));
        Self {
            timers: Timers::new(network.peer_timeout()),
            context: TransferContext {
                network,
                movers,
                link,
                slots,
                scratch,
                wake_ups,
                notices,
                failure,
                last_tag,
                transfer_of_tag,
            },
            name,
            last_id: 0,
            outgoing,
            incoming,
            matched,
            matching,
            pulls,
            early_ranges,
            last_offer: 0,
            exposed,
            runnable,
            awaiting_slot,
            pulled: 0,
        }
    }

    pub(super) fn failure(&self) -> Option<&Error> {
        self.context.failure.as_ref()
    }

    pub(super) fn has_transfers(&self) -> bool {
        !(self.outgoing.is_empty() && self.matched.is_empty())
    }

    /// Spinning would then take a core from the engine's workers.
    pub(super) fn waits_for_engine(&self) -> bool {
        self.context.movers.is_busy()
    }

    /// Whether the connection has ended, and the engine and the callbacks have given back all memory.
    pub(super) fn is_over(&self) -> bool {
        self.failure().is_some() && self.outgoing.is_empty() && self.incoming.is_empty()
    }

    pub(super) fn take_notices(&mut self) -> Vec<Notice> {
        mem::take(&mut self.context.notices)
    }

    pub(super) fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        self.context.link.arm()
    }

    pub(super) fn next_timer(&self) -> Instant {
        self.timers.next()
    }

    /// Does a bounded amount of work, and returns whether there was any.
    pub(super) fn step(&mut self, now: Instant) -> bool {
        self.try_step(now).unwrap_or_else(|error| {
            self.disconnect(&error);
            true
        })
    }

    fn try_step(&mut self, now: Instant) -> Result<bool> {
        let mut worked = self.poll_link()?;
        self.run_timers(now)?;
        self.context.wake_ups.take_ids().into_iter().for_each(|id| self.schedule(id));
        // Encrypting several chunks in a row would leave the link idle meanwhile.
        for _ in 0..if self.context.link.is_encrypted { 1 } else { TRANSFERS_PER_POLL } {
            let has_slot = self.context.slots.available() > 0;
            let first = if has_slot { self.awaiting_slot.pop() } else { None };
            let Some(id) = first.or_else(|| self.runnable.pop()) else { break };
            self.advance(id);
            worked = true;
        }
        Ok(self.context.link.flush() || worked)
    }

    pub(super) fn flush(&mut self) {
        self.context.link.flush();
    }

    fn schedule(&mut self, id: u64) {
        let priority = self.outgoing.get(&id).map(Outgoing::priority);
        if let Some(priority) = priority.or_else(|| self.incoming.get(&id).map(Incoming::priority))
        {
            self.runnable.push(id, priority);
        }
    }

    /// Gives a transfer one turn, and finishes it if it is over.
    fn advance(&mut self, id: u64) {
        self.advance_send(id);
        self.advance_receive(id);
    }

    fn advance_send(&mut self, id: u64) {
        let Some(outgoing) = self.outgoing.get_mut(&id) else { return };
        match outgoing.advance(&mut self.context) {
            Step::Worked => self.runnable.push(id, outgoing.priority()),
            Step::NeedsSlot => self.awaiting_slot.push(id, outgoing.priority()),
            Step::Waiting => {}
        }
        if outgoing.awaits_confirmation() {
            self.timers.begin_grace(id, self.context.network.peer_timeout());
        } else if outgoing.is_finished()
            && let Some(outgoing) = self.outgoing.remove(&id)
        {
            self.pulled -= usize::from(outgoing.progress.is_none());
            self.timers.clear(id);
            outgoing.finish(&mut self.context);
        }
    }

    fn advance_receive(&mut self, id: u64) {
        let Some(incoming) = self.incoming.get_mut(&id) else { return };
        incoming.advance(&mut self.context);
        incoming.send_end_if_final(&mut self.context);
        if !incoming.is_finished(&self.context) {
            if incoming.failure().is_some() {
                self.timers.begin_grace(id, self.context.network.peer_timeout());
            } else if incoming.in_callback > 0 {
                self.timers.watch_callback(id);
            }
        } else if let Some(incoming) = self.incoming.remove(&id) {
            self.matching.remove_receive(incoming.key, id);
            self.pulls.remove(&id);
            incoming.offer.inspect(|offer| _ = self.matched.remove(&offer.id));
            self.timers.clear(id);
            incoming.finish(&mut self.context);
        }
    }

    fn conclude_send(&mut self, id: u64, outcome: Result<()>) {
        if let Some(outgoing) = self.outgoing.get_mut(&id) {
            outgoing.conclude(outcome, &mut self.context);
            self.advance_send(id);
        }
    }

    pub(super) fn begin_close(&mut self) {
        self.context.link.post(Message::Bye);
        self.timers.close_deadline = Some(Instant::now() + LINGER);
    }

    /// Ends the connection, and with it every transfer.
    pub(super) fn disconnect(&mut self, cause: &Error) {
        if self.context.failure.is_some() {
            return;
        }
        let kind = if cause.kind() == ErrorKind::Cancelled {
            cause.kind()
        } else {
            ErrorKind::Unavailable
        };
        let error = cause.clone().with_kind(kind).about(&self.name);
        log::debug!("{}", error.cause());
        self.context.link.disconnect();
        self.context.failure = Some(error.clone());
        self.matching = Matching::default();
        for id in Vec::from_iter(self.outgoing.keys().copied()) {
            self.conclude_send(id, Err(error.clone()));
        }
        for id in Vec::from_iter(self.incoming.keys().copied()) {
            self.fail(id, error.clone());
        }
    }
}
