//! Everything that happens to a peer's transfers because time has passed.

use std::{
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};

use wd_core::{Error, ErrorKind, Result};

use super::State;
use crate::{Finished, peer::outgoing::Outgoing, wire::Message};

/// The peer's timeout is counted in ticks, so that the time for which we ourselves were stopped does
/// not count against it.
const TICKS: u32 = 8;
/// How long a transfer that has timed out may take to get its memory back, before its caller is told
/// without it. A live peer confirms much sooner.
const PATIENCE: Duration = Duration::from_millis(100);
/// How long chunks wait for a thread of the program to run their callback.
const STALL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Alarm {
    Timeout,
    /// Tells the caller of a timeout, though the memory is not back.
    Report,
    /// A failed transfer has waited too long for the peer to confirm.
    Grace,
    Stall,
}

pub(super) struct Timers {
    due: BTreeSet<(Instant, u64, Alarm)>,
    by_transfer: HashMap<(u64, Alarm), Instant>,
    next_tick: Instant,
    pub(super) silent_ticks: u32,
    pub(super) close_deadline: Option<Instant>,
}

impl Timers {
    pub(super) fn new(peer_timeout: Duration) -> Self {
        let (due, by_transfer, silent_ticks, close_deadline) = Default::default();
        Self {
            due,
            by_transfer,
            next_tick: Instant::now() + peer_timeout / TICKS,
            silent_ticks,
            close_deadline,
        }
    }

    /// Does nothing if that alarm is set already.
    pub(super) fn set(&mut self, id: u64, alarm: Alarm, after: Duration) {
        if !self.by_transfer.contains_key(&(id, alarm))
            && let Some(when) = Instant::now().checked_add(after)
        {
            self.due.insert((when, id, alarm));
            self.by_transfer.insert((id, alarm), when);
        }
    }

    pub(super) fn watch_callback(&mut self, id: u64) {
        self.set(id, Alarm::Stall, STALL);
    }

    /// Two ticks longer than the peer timeout, so that a silent peer is reported as silent.
    pub(super) fn begin_grace(&mut self, id: u64, peer_timeout: Duration) {
        self.set(id, Alarm::Grace, peer_timeout / TICKS * (TICKS + 2));
    }

    pub(super) fn clear(&mut self, id: u64) {
        for alarm in [Alarm::Timeout, Alarm::Report, Alarm::Grace, Alarm::Stall] {
            self.by_transfer
                .remove(&(id, alarm))
                .inspect(|&when| _ = self.due.remove(&(when, id, alarm)));
        }
    }

    fn pop_due(&mut self, now: Instant) -> Option<(u64, Alarm)> {
        self.due.first().filter(|&&(when, ..)| when <= now)?;
        let (_, id, alarm) = self.due.pop_first()?;
        self.by_transfer.remove(&(id, alarm));
        Some((id, alarm))
    }

    pub(super) fn next(&self) -> Instant {
        let others =
            self.due.first().map(|&(when, ..)| when).into_iter().chain(self.close_deadline);
        others.fold(self.next_tick, Instant::min)
    }
}

impl State {
    pub(super) fn run_timers(&mut self, now: Instant) -> Result<()> {
        while let Some((id, alarm)) = self.timers.pop_due(now) {
            match alarm {
                Alarm::Timeout => {
                    self.timers.set(id, Alarm::Report, PATIENCE);
                    self.fail(
                        id,
                        Error::new(ErrorKind::TimedOut, "the transfer did not finish in time"),
                    );
                }
                Alarm::Report => self.report_without_memory(id),
                Alarm::Grace => self.end_grace(id)?,
                Alarm::Stall => self.check_callback(id),
            }
        }
        if self.timers.close_deadline.take_if(|time| now >= *time).is_some() {
            return Err(Error::new(ErrorKind::Cancelled, "the connection was closed"));
        }
        if now < self.timers.next_tick {
            return Ok(());
        }
        let timeout = self.context.network.peer_timeout();
        self.timers.next_tick = now + timeout / TICKS;
        self.timers.silent_ticks += u32::from(self.failure().is_none());
        if self.timers.silent_ticks > TICKS && self.failure().is_none() {
            let message = format!("it has not answered for {timeout:?}");
            return Err(Error::with_message(ErrorKind::Unavailable, message));
        }
        if self.timers.silent_ticks > 1 {
            self.context.link.post(Message::Ping);
            self.context.scratch.clear();
        }
        self.context.link.sweep();
        Ok(())
    }

    /// Ends the caller's handle, and lets the transfer go on under another, which will give the memory.
    fn report_without_memory(&mut self, id: u64) {
        let (progress, failure) = match (self.outgoing.get_mut(&id), self.incoming.get_mut(&id)) {
            // The last callback may yet succeed, and the sender would then believe that.
            (_, Some(incoming)) if incoming.in_callback > 0 => {
                return self.timers.set(id, Alarm::Report, PATIENCE);
            }
            (_, Some(incoming)) => {
                let failure = incoming.failure().cloned();
                (Some(&mut incoming.progress), failure)
            }
            (Some(outgoing), _) => {
                let failure = outgoing.failure().cloned();
                (outgoing.progress.as_mut(), failure)
            }
            _ => return,
        };
        if let (Some(progress), Some(failure)) = (progress, failure) {
            let (successor, outcome) =
                (progress.successor(), Finished::new(Err(failure), Vec::new()));
            self.context.notices.push((std::mem::replace(progress, successor), Some(outcome)));
        }
    }

    fn end_grace(&mut self, id: u64) -> Result<()> {
        let stuck = Error::new(ErrorKind::Unavailable, "it does not let a failed transfer end");
        if self.outgoing.get(&id).is_some_and(Outgoing::is_being_read)
            || self.incoming.get(&id).is_some_and(|incoming| incoming.is_on_link(&self.context))
        {
            return Err(stuck);
        }
        self.conclude_send(id, Err(stuck));
        Ok(())
    }

    fn check_callback(&mut self, id: u64) {
        if let Some(incoming) = self.incoming.get(&id).filter(|incoming| incoming.in_callback > 0) {
            if incoming.progress.give_to_workers_if_stalled() {
                self.context.notices.push((incoming.progress.clone(), None));
            }
            self.timers.watch_callback(id);
        }
    }
}
