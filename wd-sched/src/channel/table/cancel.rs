//! The ways in which a request ends early: it is cancelled, its deadline passes, or its channel closes.

use std::{cmp::Reverse, mem, time::Instant};

use wd_core::{Error, ErrorKind, Operation, Request};

use super::{SlotState, Table, Token, is_unfinished, slot_of};
use crate::{Custody, Handle};

const CLOSED: Error = Error::new(ErrorKind::Cancelled, "the channel is closed");
pub(super) const TIMED_OUT: Error =
    Error::new(ErrorKind::TimedOut, "the request's deadline passed");

impl<O: Operation> Table<O> {
    /// Completes a request now. Returns false if it has completed already.
    pub(in crate::channel) fn cancel(&mut self, handle: Handle) -> bool {
        let error = Error::new(ErrorKind::Cancelled, "the request was cancelled");
        let is_in_time = handle.channel == self.id && is_unfinished(&self.slots, handle.token);
        is_in_time.then(|| self.abort(handle.token, error)).is_some()
    }

    /// Ends every request, so that no device begins one that nobody wants.
    pub(in crate::channel) fn close(&mut self) {
        // Jobs stay staged, with their places reserved, if a policy panics.
        self.submit_staged();
        self.fail_waiting(&CLOSED);
        self.abort_where(|state| matches!(state, SlotState::Running), &CLOSED);
    }

    /// Fails the requests that no device has.
    pub(super) fn fail_waiting(&mut self, error: &Error) {
        self.abort_where(|state| matches!(state, SlotState::Blocked | SlotState::Queued), error);
        self.classes.iter_mut().for_each(|class| class.queued.clear());
    }

    fn abort_where(&mut self, is_meant: fn(&SlotState) -> bool, error: &Error) {
        let slots = self.slots.iter().filter(|(_, slot)| is_meant(&slot.state));
        let mut tokens: Vec<_> = slots.map(|(token, _)| token).collect();
        // The newest first, since a device takes the oldest next.
        tokens.sort_unstable_by_key(|&token| Reverse(token));
        tokens.into_iter().for_each(|token| self.abort(token, error.clone()));
    }

    /// `token` must be unfinished.
    fn abort(&mut self, token: Token, error: Error) {
        let most_queued = most_entries(self.slots.len());
        let slot = slot_of(&mut self.slots, token);
        let class = &mut self.classes[slot.priority as usize];
        match (&slot.state, slot.queue) {
            (SlotState::Running, Some(queue)) => {
                class.running -= 1;
                if self.session.pool.queues[queue].withdraw(&self.mailbox, token) {
                    slot.queue.take_if(|_| slot.attempts == 0);
                    self.leave_queue(queue, 1);
                } else {
                    let Request { src, dst, .. } = &mut slot.request;
                    self.withheld.insert(token, (queue, mem::take(src), mem::take(dst)));
                    slot.custody = Custody::Withheld;
                }
            }
            _ if class.queued.len() > most_queued => {
                class.queued.retain(|&token| is_unfinished(&self.slots, token));
            }
            _ => {}
        }
        self.finish(token, Err(error));
    }

    /// Only this request can time out here. Others may have finished without having been reaped.
    pub(super) fn add_deadline(&mut self, token: Token, deadline: Instant) {
        if !is_unfinished(&self.slots, token) {
            return;
        }
        if deadline <= Instant::now() {
            return self.abort(token, TIMED_OUT);
        }
        if self.deadlines.len() > most_entries(self.slots.len()) {
            self.deadlines.retain(|&Reverse((_, token))| is_unfinished(&self.slots, token));
        }
        self.deadlines.push(Reverse((deadline, token)));
    }

    /// The earliest deadline of a request that has not completed.
    #[inline]
    pub(in crate::channel) fn next_deadline(&mut self) -> Option<Instant> {
        loop {
            let &Reverse((deadline, token)) = self.deadlines.peek()?;
            if is_unfinished(&self.slots, token) {
                return Some(deadline);
            }
            self.deadlines.pop();
        }
    }

    /// Moves the requests whose deadline has passed to `overdue`.
    #[inline]
    pub(super) fn find_overdue(&mut self) {
        while self.next_deadline().is_some_and(|deadline| deadline <= Instant::now())
            && let Some(Reverse((_, token))) = self.deadlines.pop()
        {
            self.overdue.insert(token);
        }
    }

    /// Ends the overdue requests that still have no result.
    #[inline]
    pub(super) fn expire(&mut self) {
        while !self.overdue.is_empty()
            && let Some(token) = self.overdue.pop_first()
        {
            if is_unfinished(&self.slots, token) {
                self.abort(token, TIMED_OUT);
            }
        }
    }
}

/// Entries for requests that have ended are skipped when their turn comes. A list that grows longer
/// than this is swept, so that they take no more memory than the others.
pub(super) fn most_entries(in_flight: usize) -> usize {
    2 * in_flight + 16
}
