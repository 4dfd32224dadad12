//! From rings back to ready, and the ways in which a request ends early.

use std::{
    mem::{self, ManuallyDrop},
    time::Instant,
};

use wd_core::{Buffer, Error, ErrorKind, Operation, Request, driver::Call};

use super::{Table, band_of};
use crate::{
    Custody, Handle, Priority,
    channel::{
        SlotCheck,
        agenda::Stage,
        list::{Item, List},
        slot::{NO_ENTRY, NOWHERE, Slot},
    },
    mailbox::Verdict,
    retry::{Attempt, Sequel},
};

impl<O: Operation> Table<O> {
    /// Collects verdicts and refills the rings.
    #[inline(never)]
    pub(in crate::channel) fn advance(&mut self) {
        if self.session.birthplace.is_an_ancestor() {
            return;
        }
        let mut index = 0;
        while let Some(&port) = self.busy_ports.get(index) {
            let gather = |list: &mut ManuallyDrop<List<Slot<O>>>, token, outcome| {
                // SAFETY: tokens for our mailbox are filled slots, and each comes back once. The
                // ring has checked the outcome.
                unsafe {
                    let mut slot = Item::<Slot<O>>::from_token(token);
                    slot.succeed(outcome);
                    list.push_back(slot);
                }
            };
            let mut finished = self.session.pool.ports[port].ring().reap(&self.mailbox, gather);
            let dealings = &mut self.dealings[port];
            dealings.outstanding -= finished.len();
            self.ready.append(&mut finished);
            if dealings.outstanding == 0 {
                dealings.is_busy = false;
                self.busy_ports.swap_remove(index);
            } else {
                index += 1;
            }
        }
        if self.mailbox.has_letters()
            || !self.backlog.is_empty()
            || self.agenda.is_some()
            || !self.staged_ports.is_empty()
        {
            self.catch_up();
        }
    }

    #[inline(never)]
    fn catch_up(&mut self) {
        // A policy that panicked may have left some.
        self.start_staged();
        self.make_room();
        while let Some((token, verdict)) = self.mailbox.take() {
            // SAFETY: tokens for our mailbox are filled slots, and each comes back once.
            unsafe { self.settle(Item::from_token(token), verdict) };
        }
        self.expire();
        self.busy_ports.retain(|&port| {
            let dealings = &mut self.dealings[port];
            dealings.is_busy = dealings.outstanding > 0;
            dealings.is_busy
        });
        if self.has_queued() {
            self.dispatch();
        }
    }

    /// The rings that requests wait for may be full of results that their owners have not polled.
    fn make_room(&mut self) {
        let clear_for = |slot: &Slot<O>| {
            // SAFETY: slots in a line are filled.
            let (_, band) = band_of(&self.session, unsafe { slot.request() });
            for &port in band.ports().iter().chain(&band.fallback) {
                let (outstanding, port) =
                    (self.dealings[port].outstanding, &self.session.pool.ports[port]);
                if outstanding == 0 && port.context.in_flight() > 0 {
                    port.ring().reap(&self.mailbox, |(), _, _| {
                        unreachable!("the ring holds nothing of ours")
                    });
                }
            }
        };
        self.backlog.front().into_iter().for_each(clear_for);
        for priority in [Priority::High, Priority::Normal, Priority::Background] {
            if let Some(slot) = self.agenda.as_mut().and_then(|agenda| agenda.front(priority)) {
                clear_for(slot);
            }
        }
    }

    /// Makes a slot ready, sends it to be checked, or sends it round again.
    ///
    /// # Safety
    /// The slot is filled, and ours.
    unsafe fn settle(&mut self, mut slot: Item<Slot<O>>, verdict: Verdict<O>) {
        // SAFETY: our caller's promise.
        let (port, entry, number) =
            (unsafe { slot.origin() }.port, slot.history.entry, slot.history.attempts);
        let is_disowned = entry != NO_ENTRY
            && self.agenda.as_ref().is_some_and(|agenda| agenda.is_disowned(entry));
        if let Verdict::Finished(Ok(outcome)) = verdict
            && !is_disowned
            && self.session.is_due_for_check(port)
        {
            // It stays outstanding at its port, since another verdict will come by mail.
            let (session, mailbox) = (self.session.clone(), self.mailbox.clone());
            // SAFETY: our caller's promise, and the device has reported the job.
            let check = unsafe { SlotCheck::new(slot, port, outcome, session, mailbox) };
            return self.session.pool.checks.push(check, &self.session.engine.0.workers);
        }
        self.dealings[port].outstanding -= 1;
        if let Verdict::Lost { held: true, .. } = verdict {
            // SAFETY: our caller's promise.
            unsafe { self.surrender(&mut slot, port) };
        }
        let mut agenda = self.agenda.as_mut().filter(|_| entry != NO_ENTRY);
        if let Some(agenda) = agenda.as_mut().filter(|_| is_disowned) {
            agenda.remove(entry);
            if matches!(verdict, Verdict::Rejected) {
                self.session.reject(port);
            }
            // SAFETY: our caller's promise. Another slot has taken its place, so it is freed.
            unsafe { slot.discard_request() };
            return List::default().push_back(slot);
        }
        // SAFETY: our caller's promise.
        let request = unsafe { slot.request_mut() };
        let (_, band) = band_of(&self.session, request);
        let call =
            Call::new(&*self.session.setup, request.task, &request.src, request.dst.room_mut());
        match (self.session.judge(Attempt { band, port, number }, call, verdict), agenda) {
            (Sequel::Done(result), agenda) => {
                agenda.map(|agenda| agenda.remove(entry));
                // SAFETY: our caller's promise.
                unsafe { slot.finish(result) };
                self.ready.push_back(slot);
            }
            (Sequel::Again, agenda) => {
                slot.history.attempts += 1;
                match agenda {
                    Some(agenda) => agenda.requeue(entry, slot),
                    None => self.backlog.push_front(slot),
                }
            }
        }
    }

    /// Leaves what a request has lent to the device at `port`, for ever.
    ///
    /// # Safety
    /// The slot is filled, and ours.
    #[cold]
    unsafe fn surrender(&self, slot: &mut Slot<O>, port: usize) {
        mem::forget(self.session.setup.clone());
        // SAFETY: our caller's promise.
        let src = &unsafe { slot.request_mut() }.src;
        self.session.pool.ports[port].ring().add_quarantined((src.capacity() - src.len()) as u64);
        // SAFETY: our caller's promise.
        unsafe { slot.surrender_buffers() };
    }

    /// Fails a request that is in no ring.
    ///
    /// # Safety
    /// The slot is filled.
    pub(super) unsafe fn fail_unstarted(&mut self, mut slot: Item<Slot<O>>, error: Error) {
        if let Some(agenda) = self.agenda.as_mut().filter(|_| slot.history.entry != NO_ENTRY) {
            agenda.remove(mem::replace(&mut slot.history.entry, NO_ENTRY));
        }
        if slot.history.attempts == 0 {
            slot.origin = NOWHERE;
        }
        // SAFETY: our caller's promise.
        unsafe { slot.finish(Err(error)) };
        self.ready.push_back(slot);
    }

    /// Returns whether the request was still waiting.
    pub(super) fn fail_if_waiting(&mut self, handle: Handle, error: &Error) -> bool {
        let Some(agenda) = &mut self.agenda else { return false };
        if !matches!(agenda.find(handle), Some((_, Stage::Held(_) | Stage::Queued(_)))) {
            return false;
        }
        let mut slot = agenda.remove(handle.index).expect("a waiting request has its slot");
        slot.history.entry = NO_ENTRY;
        // SAFETY: slots in the agenda are filled.
        unsafe { self.fail_unstarted(slot, error.clone()) };
        true
    }

    /// Completes a request now, with `error`. Returns false if it has completed already.
    pub(in crate::channel) fn abort(&mut self, handle: Handle, error: Error) -> bool {
        if self.fail_if_waiting(handle, &error) {
            return true;
        }
        let Some(agenda) = &mut self.agenda else { return false };
        let Some((tag, &Stage::Running { port, token })) = agenda.find(handle) else {
            return false;
        };
        if self.dealings[port].staged.is_empty()
            && self.session.pool.ports[port].ring().withdraw(&self.mailbox, token)
        {
            self.dealings[port].outstanding -= 1;
            // SAFETY: the token is a filled slot's, and the ring has given it up.
            unsafe { self.fail_unstarted(Item::from_token(token), error) };
            return true;
        }
        // The device keeps the slot and its buffers, so a new slot carries the completion.
        agenda.disown(handle.index);
        let mut slot = Item::new(Slot::new());
        slot.fill(Request::new(O::KINDS[0], Buffer::default(), Buffer::default()).tag(tag));
        (slot.origin, slot.history.custody) = (&self.origins[port], Custody::Withheld);
        // SAFETY: the slot was just filled.
        unsafe { slot.finish(Err(error)) };
        self.ready.push_back(slot);
        true
    }

    /// Aborts the requests whose deadline has passed.
    pub(super) fn expire(&mut self) {
        while let Some((deadline, handle)) =
            self.agenda.as_mut().and_then(|agenda| agenda.next_deadline())
            && deadline <= Instant::now()
            && self.abort(handle, Error::new(ErrorKind::TimedOut, "the request's deadline passed"))
        {
        }
    }
}
