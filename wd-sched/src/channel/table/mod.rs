//! Moves a channel's slots from free to backlog, into a ring, to ready and back to free.
//!
//! Slots on `free` are empty, those on `ready` are ready, and all others are filled. A request that
//! came with terms waits in the agenda and not in the backlog.
#![allow(unsafe_code)]

mod dispatch;
mod settle;

use std::{mem, sync::Arc, time::Instant};

use wd_core::{Error, Operation, Request};

use super::{
    Handle, Terms,
    agenda::Agenda,
    delivery::ROUND,
    list::{Item, List},
    slot::{Origin, Slot},
};
use crate::{context::Wait, mailbox::Mailbox, route::Band, session, this_thread};

pub(super) struct Table<O: Operation> {
    depth: usize,
    /// Requests ever accepted.
    accepted: u64,
    free: List<Slot<O>>,
    backlog: List<Slot<O>>,
    ready: List<Slot<O>>,
    /// Made when first needed.
    agenda: Option<Box<Agenda<Item<Slot<O>>>>>,
    /// For the agenda's three lines, and then the backlog.
    waits: [Wait; 4],
    /// The ports that hold any of our requests.
    pub(super) busy_ports: Vec<usize>,
    /// The ports with staged requests.
    staged_ports: Vec<usize>,
    /// By port.
    dealings: Box<[Dealings<O>]>,
    /// By port. Slots point into it.
    origins: Arc<[Origin]>,
    /// By kind of task.
    turns: Box<[usize]>,
    mailbox: Arc<Mailbox<O>>,
    session: Arc<session::Shared<O>>,
}

struct Dealings<O: Operation> {
    /// Requests with a place reserved, waiting to go in together.
    staged: List<Slot<O>>,
    outstanding: usize,
    is_busy: bool,
}

impl<O: Operation> Table<O> {
    /// Slots for `prepared` requests are made now. If that is less than `depth`, the rest are made
    /// as needed, and batches must not be used.
    pub(super) fn new(
        session: Arc<session::Shared<O>>,
        mailbox: Arc<Mailbox<O>>,
        depth: usize,
        prepared: usize,
    ) -> Self {
        let ports = &session.pool.ports;
        let origin = |port: usize| {
            let context = &ports[port].context;
            Origin { port, driver: context.device().driver, context: Some(context.id()) }
        };
        let dealings = |_| Dealings { staged: List::default(), outstanding: 0, is_busy: false };
        let mut free = List::default();
        (0..prepared + ROUND).for_each(|_| free.push_back(Item::new(Slot::new())));
        Self {
            depth,
            accepted: 0,
            free,
            backlog: List::default(),
            ready: List::default(),
            agenda: None,
            waits: Default::default(),
            busy_ports: Vec::with_capacity(ports.len()),
            staged_ports: Vec::with_capacity(ports.len()),
            dealings: ports.iter().map(dealings).collect(),
            origins: (0..ports.len()).map(origin).collect(),
            turns: vec![this_thread::seed(); O::KINDS.len()].into(),
            mailbox,
            session,
        }
    }

    #[inline]
    pub(super) fn in_flight(&self, delivered: u64) -> usize {
        (self.accepted - delivered) as usize
    }

    #[inline]
    pub(super) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Whether any request waits for a place.
    #[inline]
    pub(super) fn has_queued(&self) -> bool {
        !self.backlog.is_empty() || self.agenda.as_ref().is_some_and(|agenda| agenda.has_queued())
    }

    /// Whether a line waits for room that only other channels' requests can make.
    pub(super) fn is_waiting_for_others(&self) -> bool {
        self.has_queued() && (self.busy_ports.is_empty() || self.waits.iter().any(Wait::is_running))
    }

    /// Whether the poller may spend an unknown time on a job.
    pub(super) fn may_help(&mut self) -> bool {
        self.next_deadline().is_none()
    }

    pub(super) fn next_deadline(&mut self) -> Option<Instant> {
        Some(self.agenda.as_mut()?.next_deadline()?.0)
    }

    #[inline]
    fn fill_slot(
        &mut self,
        request: Request<O>,
        delivered: u64,
    ) -> Result<Item<Slot<O>>, Request<O>> {
        if self.in_flight(delivered) == self.depth {
            return Err(request);
        }
        let mut slot = self.free.pop_front().unwrap_or_else(|| Item::new(Slot::new()));
        self.accepted += 1;
        slot.fill(request);
        Ok(slot)
    }

    #[inline(always)]
    pub(super) fn accept(&mut self, request: Request<O>, delivered: u64) -> Result<(), Request<O>> {
        let slot = self.fill_slot(request, delivered)?;
        self.backlog.push_back(slot);
        Ok(())
    }

    pub(super) fn accept_with(
        &mut self,
        request: Request<O>,
        terms: Terms,
        delivered: u64,
    ) -> Result<Handle, Request<O>> {
        let (tag, priority) =
            (request.tag, terms.priority.unwrap_or(self.session.options.priority));
        let mut slot = self.fill_slot(request, delivered)?;
        let handle = self.agenda.get_or_insert_with(|| Box::new(Agenda::new())).add(
            tag,
            priority,
            terms,
            |entry| {
                slot.history.entry = entry;
                slot
            },
        );
        // One that is late already must not start.
        self.expire();
        Ok(handle)
    }

    /// Takes as many from the front of `requests` as there is room for.
    #[inline(never)]
    pub(super) fn accept_batch(&mut self, requests: &mut Vec<Request<O>>, delivered: u64) -> usize {
        let count = requests.len().min(self.depth - self.in_flight(delivered));
        self.accepted += count as u64;
        let (start, left) = (requests.as_mut_ptr(), requests.len() - count);
        let mut next = start;
        // SAFETY: the first `count` requests are each moved out once, and the rest move down over
        // them. Nothing can panic in between. `Vec::drain` would copy each request twice.
        unsafe {
            self.free.move_front(count, &mut self.backlog, |slot| {
                slot.fill_from(next);
                next = next.add(1);
            });
            if left > 0 {
                start.copy_from(start.add(count), left);
            }
            requests.set_len(left);
        }
        count
    }

    #[inline]
    pub(super) fn lend_ready(&mut self) -> List<Slot<O>> {
        mem::take(&mut self.ready)
    }

    /// Takes back the slots that were lent: those now empty, and those still ready.
    #[inline]
    pub(super) fn take_back(&mut self, mut emptied: List<Slot<O>>, mut ready: List<Slot<O>>) {
        // Slots that were just used are the likeliest to be in the cache.
        emptied.append(&mut self.free);
        ready.append(&mut self.ready);
        // Both old lists are empty now.
        mem::forget((mem::replace(&mut self.free, emptied), mem::replace(&mut self.ready, ready)));
    }

    /// Fails the requests that no device has.
    pub(super) fn fail_waiting(&mut self, error: &Error) {
        while let Some(slot) = self.backlog.pop_front() {
            // SAFETY: the slot came from the backlog.
            unsafe { self.fail_unstarted(slot, error.clone()) };
        }
        for handle in self.agenda.as_ref().map(|agenda| agenda.handles()).unwrap_or_default() {
            self.fail_if_waiting(handle, error);
        }
    }
}

#[inline(always)]
fn band_of<'a, O: Operation>(
    session: &'a session::Shared<O>,
    request: &Request<O>,
) -> (usize, &'a Band) {
    let kind = O::kind(request.task);
    (kind, session.async_routes[kind].band(request.src.len()))
}

impl<O: Operation> Drop for Table<O> {
    fn drop(&mut self) {
        // The channel waits for its requests first, so this happens only after a fork or if a
        // driver panicked.
        if self.dealings.iter().any(|dealings| dealings.outstanding > 0) {
            mem::forget((self.mailbox.clone(), self.session.setup.clone()));
        }
    }
}
