//! The state of all transfers with one peer, and their round-robin scheduling.

mod calls;
mod messages;

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    mem,
    os::fd::RawFd,
    sync::Arc,
    time::{Duration, Instant},
};

use wd_core::{Error, ErrorKind, Result};

use super::{
    Progress,
    event_loop::WakeUps,
    incoming::Incoming,
    matching::Matching,
    outgoing::{Outgoing, Step},
    queued_link::QueuedLink,
    staging::{Scratch, StagingSlots},
};
use crate::{Connection, Network, Source, wire::Message};

/// The peer's timeout is counted in ticks, so that the time for which we ourselves were stopped does
/// not count against it.
const TICKS: u32 = 8;
/// How long to wait for the peer to close the connection after `Bye`.
const LINGER: Duration = Duration::from_secs(1);
/// How many transfers are advanced between two polls of the link. Each handles at most one chunk.
const TRANSFERS_PER_POLL: usize = 4;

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
    last_offer: u64,
    exposed: HashMap<u64, Source>,
    runnable: RunQueue,
    awaiting_slot: RunQueue,
    deadlines: BTreeSet<(Instant, u64)>,
    deadline_of: HashMap<u64, Instant>,
    /// The failed transfers that wait for the peer to confirm. Their deadline is the end of that
    /// grace period.
    in_grace: HashSet<u64>,
    next_tick: Instant,
    silent_ticks: u32,
    close_deadline: Option<Instant>,
}

/// The resources that all transfers with one peer share.
pub(super) struct TransferContext {
    pub(super) network: Network,
    pub(super) link: QueuedLink,
    pub(super) slots: StagingSlots,
    pub(super) scratch: Scratch,
    pub(super) wake_ups: Arc<WakeUps>,
    /// The transfers whose handles must be notified once the lock is released.
    pub(super) to_notify: Vec<Arc<Progress>>,
    /// Why the connection has ended.
    pub(super) failure: Option<Error>,
    last_tag: u64,
    transfer_of_tag: HashMap<u64, u64>,
}

impl TransferContext {
    /// A tag for the fetches of one chunk of the transfer `id`.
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

/// A queue of ids, each in it once.
#[derive(Default)]
struct RunQueue(VecDeque<u64>, HashSet<u64>);

impl RunQueue {
    fn push(&mut self, id: u64) {
        self.0.extend(self.1.insert(id).then_some(id));
    }

    fn pop(&mut self) -> Option<u64> {
        self.0.pop_front().inspect(|id| _ = self.1.remove(id))
    }
}

impl State {
    pub(super) fn new(network: Network, connection: Connection, wake_ups: Arc<WakeUps>) -> Self {
        let (name, size) = (connection.peer(), network.chunk_size());
        let (scratch, to_notify, failure, last_tag, transfer_of_tag) = Default::default();
        let (outgoing, incoming, matched, matching, pulls, exposed) = Default::default();
        let (runnable, awaiting_slot, deadlines, deadline_of) = Default::default();
        let (link, slots) =
            (QueuedLink::new(connection), StagingSlots::new(network.credits(size) as usize, size));
        Self {
            next_tick: Instant::now() + network.peer_timeout() / TICKS,
            context: TransferContext {
                network,
                link,
                slots,
                scratch,
                wake_ups,
                to_notify,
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
            last_offer: 0,
            exposed,
            runnable,
            awaiting_slot,
            deadlines,
            deadline_of,
            in_grace: HashSet::new(),
            pulled: 0,
            silent_ticks: 0,
            close_deadline: None,
        }
    }

    pub(super) fn failure(&self) -> Option<&Error> {
        self.context.failure.as_ref()
    }

    pub(super) fn has_transfers(&self) -> bool {
        !(self.outgoing.is_empty() && self.matched.is_empty())
    }

    pub(super) fn take_to_notify(&mut self) -> Vec<Arc<Progress>> {
        mem::take(&mut self.context.to_notify)
    }

    pub(super) fn arm(&mut self) -> Option<RawFd> {
        self.context.link.arm()
    }

    pub(super) fn next_timer(&self) -> Instant {
        let others = self
            .deadlines
            .first()
            .map(|&(deadline, _)| deadline)
            .into_iter()
            .chain(self.close_deadline);
        others.fold(self.next_tick, Instant::min)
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
        self.context.wake_ups.take_ids().into_iter().for_each(|id| self.runnable.push(id));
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

    fn run_timers(&mut self, now: Instant) -> Result<()> {
        while let Some(&(_, id)) = self.deadlines.first().filter(|&&(deadline, _)| deadline <= now)
        {
            self.deadlines.pop_first();
            if self.in_grace.contains(&id) {
                self.end_grace(id)?;
            } else {
                self.fail(
                    id,
                    Error::new(ErrorKind::TimedOut, "the transfer did not finish in time"),
                );
            }
        }
        if self.close_deadline.is_some_and(|time| now >= time) {
            return Err(Error::new(ErrorKind::Cancelled, "the connection was closed"));
        }
        if now < self.next_tick {
            return Ok(());
        }
        let timeout = self.context.network.peer_timeout();
        (self.next_tick, self.silent_ticks) = (now + timeout / TICKS, self.silent_ticks + 1);
        if self.silent_ticks > TICKS {
            let message = format!("it has not answered for {timeout:?}");
            return Err(Error::with_message(ErrorKind::Unavailable, message));
        }
        if self.silent_ticks > 1 {
            self.context.link.post(Message::Ping);
            self.context.scratch.clear();
        }
        self.context.link.sweep();
        Ok(())
    }

    /// Gives a transfer one turn, and finishes a receive that is over.
    fn advance(&mut self, id: u64) {
        if let Some(outgoing) = self.outgoing.get_mut(&id) {
            match outgoing.advance(&mut self.context) {
                Step::Worked => self.runnable.push(id),
                Step::NeedsSlot => self.awaiting_slot.push(id),
                Step::Waiting => {}
            }
            if outgoing.has_failed() {
                self.begin_grace(id);
            }
        }
        let Some(incoming) = self.incoming.get_mut(&id) else { return };
        if incoming.advance(&mut self.context) {
            self.runnable.push(id);
        }
        incoming.send_end_if_final(&mut self.context);
        if !incoming.is_finished(&self.context) {
            if incoming.has_failed() {
                self.begin_grace(id);
            }
        } else if let Some(incoming) = self.incoming.remove(&id) {
            self.matching.remove_receive(incoming.key, id);
            self.pulls.remove(&id);
            incoming.offer.inspect(|offer| _ = self.matched.remove(&offer.id));
            self.clear_deadline(id);
            incoming.finish(&mut self.context);
        }
    }

    /// Starts the grace period, which limits how long a failed transfer waits for the peer to
    /// confirm.
    fn begin_grace(&mut self, id: u64) {
        if !self.in_grace.contains(&id) {
            self.clear_deadline(id);
            // Two ticks longer than the peer timeout, so that a silent peer is reported as silent.
            self.set_deadline(id, Some(self.context.network.peer_timeout() / TICKS * (TICKS + 2)));
            self.in_grace.insert(id);
        }
    }

    fn end_grace(&mut self, id: u64) -> Result<()> {
        let stuck = Error::new(ErrorKind::Unavailable, "it does not let a failed transfer end");
        if self.outgoing.get(&id).is_some_and(Outgoing::is_being_read)
            || self.incoming.get(&id).is_some_and(|incoming| incoming.is_fetching(&self.context))
        {
            return Err(stuck);
        }
        self.finish_send(id, Err(stuck));
        Ok(())
    }

    fn finish_send(&mut self, id: u64, outcome: Result<()>) {
        if let Some(outgoing) = self.outgoing.remove(&id) {
            self.pulled -= usize::from(outgoing.is_pulled());
            self.clear_deadline(id);
            outgoing.finish(outcome, &mut self.context);
        }
    }

    fn set_deadline(&mut self, id: u64, timeout: Option<Duration>) {
        if let Some(deadline) = timeout.and_then(|timeout| Instant::now().checked_add(timeout)) {
            self.deadlines.insert((deadline, id));
            self.deadline_of.insert(id, deadline);
        }
    }

    fn clear_deadline(&mut self, id: u64) {
        self.in_grace.remove(&id);
        self.deadline_of
            .remove(&id)
            .inspect(|&deadline| _ = self.deadlines.remove(&(deadline, id)));
    }

    pub(super) fn begin_close(&mut self) {
        self.context.link.post(Message::Bye);
        self.close_deadline = Some(Instant::now() + LINGER);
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
            self.finish_send(id, Err(error.clone()));
        }
        for id in Vec::from_iter(self.incoming.keys().copied()) {
            self.fail(id, error.clone());
        }
    }
}
