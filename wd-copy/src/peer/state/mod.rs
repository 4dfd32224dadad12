//! All transfers with one peer, and whose turn it is.

mod arrivals;
mod calls;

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
    incoming::Incoming,
    matching::Matching,
    outgoing::{Outgoing, Step},
    pump::WakeUps,
    staging::{Scratch, Slots},
    wiring::Wiring,
};
use crate::{Connection, Network, Source, wire::Message};

/// The peer's timeout is counted in ticks, so that the time for which we ourselves were stopped does
/// not count against it.
const TICKS: u32 = 8;
/// How long a goodbye may wait for its answer.
const LINGER: Duration = Duration::from_secs(1);
/// Turns between two looks at the link. Each handles at most one chunk's bytes.
const TURNS: usize = 4;

pub(super) struct State {
    means: Means,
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
    due: Turns,
    short_of_slots: Turns,
    deadlines: BTreeSet<(Instant, u64)>,
    deadline_of: HashMap<u64, Instant>,
    /// The transfers that have failed, and whose deadline is for their end.
    in_grace: HashSet<u64>,
    next_tick: Instant,
    silent_ticks: u32,
    leaves_at: Option<Instant>,
}

/// What a transfer works with.
pub(super) struct Means {
    pub(super) network: Network,
    pub(super) wiring: Wiring,
    pub(super) slots: Slots,
    pub(super) scratch: Scratch,
    pub(super) wake_ups: Arc<WakeUps>,
    /// The transfers whose handles must be told, once the lock is free.
    pub(super) news: Vec<Arc<Progress>>,
    /// Why the connection has ended.
    pub(super) failure: Option<Error>,
    last_tag: u64,
    owners: HashMap<u64, u64>,
}

impl Means {
    /// A tag for the fetches of one chunk of the transfer `id`.
    pub(super) fn new_tag(&mut self, id: u64) -> u64 {
        self.last_tag += 1;
        self.owners.insert(self.last_tag, id);
        self.last_tag
    }

    /// Forgets the tag.
    pub(super) fn owner_of(&mut self, tag: u64) -> Option<u64> {
        self.owners.remove(&tag)
    }
}

/// A queue of ids, each in it once.
#[derive(Default)]
struct Turns(VecDeque<u64>, HashSet<u64>);

impl Turns {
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
        let (scratch, news, failure, last_tag, owners) = Default::default();
        let (outgoing, incoming, matched, matching, pulls, exposed) = Default::default();
        let (due, short_of_slots, deadlines, deadline_of) = Default::default();
        let (wiring, slots) =
            (Wiring::new(connection), Slots::new(network.credits(size) as usize, size));
        Self {
            next_tick: Instant::now() + network.peer_timeout() / TICKS,
            means: Means {
                network,
                wiring,
                slots,
                scratch,
                wake_ups,
                news,
                failure,
                last_tag,
                owners,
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
            due,
            short_of_slots,
            deadlines,
            deadline_of,
            in_grace: HashSet::new(),
            pulled: 0,
            silent_ticks: 0,
            leaves_at: None,
        }
    }

    pub(super) fn failure(&self) -> Option<&Error> {
        self.means.failure.as_ref()
    }

    pub(super) fn has_transfers(&self) -> bool {
        !(self.outgoing.is_empty() && self.matched.is_empty())
    }

    pub(super) fn take_news(&mut self) -> Vec<Arc<Progress>> {
        mem::take(&mut self.means.news)
    }

    pub(super) fn arm(&mut self) -> Option<RawFd> {
        self.means.wiring.arm()
    }

    pub(super) fn next_alarm(&self) -> Instant {
        let others =
            self.deadlines.first().map(|&(deadline, _)| deadline).into_iter().chain(self.leaves_at);
        others.fold(self.next_tick, Instant::min)
    }

    /// Does a bounded amount of work, and returns whether there was any.
    pub(super) fn step(&mut self, now: Instant) -> bool {
        self.try_step(now).unwrap_or_else(|error| {
            self.break_off(&error);
            true
        })
    }

    fn try_step(&mut self, now: Instant) -> Result<bool> {
        let mut worked = self.take_arrivals()?;
        self.keep_time(now)?;
        self.means.wake_ups.take_ids().into_iter().for_each(|id| self.due.push(id));
        // Encrypting several chunks in a row would leave the link idle meanwhile.
        for _ in 0..if self.means.wiring.is_encrypted { 1 } else { TURNS } {
            let has_slot = self.means.slots.available() > 0;
            let first = if has_slot { self.short_of_slots.pop() } else { None };
            let Some(id) = first.or_else(|| self.due.pop()) else { break };
            self.advance(id);
            worked = true;
        }
        Ok(self.means.wiring.flush() || worked)
    }

    pub(super) fn flush(&mut self) {
        self.means.wiring.flush();
    }

    fn keep_time(&mut self, now: Instant) -> Result<()> {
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
        if self.leaves_at.is_some_and(|time| now >= time) {
            return Err(Error::new(ErrorKind::Cancelled, "the connection was closed"));
        }
        if now < self.next_tick {
            return Ok(());
        }
        let timeout = self.means.network.peer_timeout();
        (self.next_tick, self.silent_ticks) = (now + timeout / TICKS, self.silent_ticks + 1);
        if self.silent_ticks > TICKS {
            let message = format!("it has not answered for {timeout:?}");
            return Err(Error::with_message(ErrorKind::Unavailable, message));
        }
        if self.silent_ticks > 1 {
            self.means.wiring.post(Message::Ping);
            self.means.scratch.clear();
        }
        self.means.wiring.sweep();
        Ok(())
    }

    /// Gives a transfer one turn, and finishes a receive that is over.
    fn advance(&mut self, id: u64) {
        if let Some(outgoing) = self.outgoing.get_mut(&id) {
            match outgoing.advance(&mut self.means) {
                Step::Worked => self.due.push(id),
                Step::NeedsSlot => self.short_of_slots.push(id),
                Step::Waiting => {}
            }
            if outgoing.has_failed() {
                self.begin_grace(id);
            }
        }
        let Some(incoming) = self.incoming.get_mut(&id) else { return };
        if incoming.advance(&mut self.means) {
            self.due.push(id);
        }
        incoming.tell_sender(&mut self.means);
        if !incoming.is_over(&self.means) {
            if incoming.has_failed() {
                self.begin_grace(id);
            }
        } else if let Some(incoming) = self.incoming.remove(&id) {
            self.matching.remove_receive(incoming.key, id);
            self.pulls.remove(&id);
            incoming.offer.inspect(|offer| _ = self.matched.remove(&offer.id));
            self.clear_deadline(id);
            incoming.finish(&mut self.means);
        }
    }

    /// A failed transfer waits only so long for its peer.
    fn begin_grace(&mut self, id: u64) {
        if !self.in_grace.contains(&id) {
            self.clear_deadline(id);
            // Two ticks longer, so that a silent peer is reported as that.
            self.set_deadline(id, Some(self.means.network.peer_timeout() / TICKS * (TICKS + 2)));
            self.in_grace.insert(id);
        }
    }

    fn end_grace(&mut self, id: u64) -> Result<()> {
        let stuck = Error::new(ErrorKind::Unavailable, "it does not let a failed transfer end");
        if self.outgoing.get(&id).is_some_and(Outgoing::is_being_read)
            || self.incoming.get(&id).is_some_and(|incoming| incoming.is_written(&self.means))
        {
            return Err(stuck);
        }
        self.finish_send(id, Err(stuck));
        Ok(())
    }

    fn finish_send(&mut self, id: u64, verdict: Result<()>) {
        if let Some(outgoing) = self.outgoing.remove(&id) {
            self.pulled -= usize::from(outgoing.is_pulled());
            self.clear_deadline(id);
            outgoing.finish(verdict, &mut self.means);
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

    pub(super) fn say_goodbye(&mut self) {
        self.means.wiring.post(Message::Bye);
        self.leaves_at = Some(Instant::now() + LINGER);
    }

    /// Ends the connection, and with it every transfer.
    pub(super) fn break_off(&mut self, cause: &Error) {
        if self.means.failure.is_some() {
            return;
        }
        let kind = if cause.kind() == ErrorKind::Cancelled {
            cause.kind()
        } else {
            ErrorKind::Unavailable
        };
        let error = cause.clone().with_kind(kind).about(&self.name);
        log::debug!("{}", error.cause());
        self.means.wiring.break_off();
        self.means.failure = Some(error.clone());
        self.matching = Matching::default();
        for id in Vec::from_iter(self.outgoing.keys().copied()) {
            self.finish_send(id, Err(error.clone()));
        }
        for id in Vec::from_iter(self.incoming.keys().copied()) {
            self.fail(id, error.clone());
        }
    }
}
