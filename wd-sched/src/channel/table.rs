//! Moves a channel's slots from free to backlog, into a ring, to ready and back to free.
//!
//! Slots on `free` are empty, those on `ready` are ready, and all others are filled.
#![allow(unsafe_code)]

use std::{
    mem::{self, ManuallyDrop},
    sync::Arc,
};

use wd_core::{
    Error, ErrorKind, Operation, Request,
    driver::{Call, Job},
};

use super::{
    delivery::ROUND,
    list::{Item, List},
    slot::{NOWHERE, Origin, Slot},
};
use crate::{
    Mode, Session,
    mailbox::{Mailbox, Verdict},
    policy::Placement,
    ring::Errand,
    route::{self, Band, Place},
    session, this_thread,
};

pub(super) struct Table<O: Operation> {
    depth: usize,
    /// Requests ever accepted.
    accepted: u64,
    free: List<Slot<O>>,
    backlog: List<Slot<O>>,
    ready: List<Slot<O>>,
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
    session: Session<O>,
}

struct Dealings<O: Operation> {
    /// Requests with a place reserved, waiting to go in together.
    staged: List<Slot<O>>,
    outstanding: usize,
    is_busy: bool,
}

impl<O: Operation> Table<O> {
    pub(super) fn new(session: Session<O>, mailbox: Arc<Mailbox<O>>, depth: usize) -> Self {
        let ports = &session.0.pool.ports;
        let origin = |port: usize| {
            let context = &ports[port].context;
            Origin { port, engine: context.device().driver, context: Some(context.id()) }
        };
        let dealings = |_| Dealings { staged: List::default(), outstanding: 0, is_busy: false };
        let mut free = List::default();
        (0..depth + ROUND).for_each(|_| free.push_back(Item::new(Slot::new())));
        Self {
            depth,
            accepted: 0,
            free,
            backlog: List::default(),
            ready: List::default(),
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

    #[inline]
    pub(super) fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    #[inline]
    pub(super) fn accept(&mut self, request: Request<O>, delivered: u64) -> Result<(), Request<O>> {
        if self.in_flight(delivered) == self.depth {
            return Err(request);
        }
        let mut slot = self.free.pop_front().expect("there are slots beyond the depth");
        self.accepted += 1;
        slot.fill(request);
        self.backlog.push_back(slot);
        Ok(())
    }

    /// Takes as many from the front of `requests` as there is room for.
    #[inline(never)]
    pub(super) fn accept_batch(&mut self, requests: &mut Vec<Request<O>>, delivered: u64) -> usize {
        let count = requests.len().min(self.depth - self.in_flight(delivered));
        self.accepted += count as u64;
        let (start, left) = (requests.as_mut_ptr(), requests.len() - count);
        let mut next = start;
        // SAFETY: the first `count` requests are each moved out once, and the rest move down over
        // them. Nothing here can panic. `Vec::drain` would copy each request twice.
        unsafe {
            self.free.move_front(count, &mut self.backlog, |slot| {
                slot.fill_from(next);
                next = next.add(1);
            });
            start.copy_from(start.add(count), left);
            requests.set_len(left);
        }
        count
    }

    /// Moves as much of the backlog into rings as they have room for, with one doorbell each.
    #[inline]
    pub(super) fn dispatch(&mut self) {
        while let Some(slot) = self.backlog.front() {
            // SAFETY: slots in the backlog are filled.
            let (_, band) = band_of(&self.session.0, unsafe { slot.request() });
            if !(band.only_port().is_some_and(|port| self.start_run(port)) || self.place_each()) {
                return;
            }
        }
    }

    /// Where there is no choice to make, sends a run of like requests straight to `port`. Returns
    /// whether any went.
    #[inline(never)]
    fn start_run(&mut self, port: usize) -> bool {
        let session = &*self.session.0;
        let Some(first) = self.backlog.front() else { return false };
        // SAFETY: slots in the backlog are filled.
        let (kind, band) = band_of(session, unsafe { first.request() });
        let (context, lengths) = (&session.pool.ports[port].context, band.lengths());
        let places = context.reserve(self.backlog.len());
        let is_alike = move |request: &Request<O>| {
            O::kind(request.task) == kind && lengths.covers(request.src.len())
        };
        let (started, bytes) =
            start(session, &self.mailbox, &self.origins[port], places, &mut self.backlog, is_alike);
        context.adjust_load(started as isize - places as isize, bytes as i64);
        self.dealings[port].note_started(started, port, &mut self.busy_ports);
        started > 0
    }

    /// Asks the policy about each request. Returns whether the backlog is now empty.
    #[inline(never)]
    fn place_each(&mut self) -> bool {
        let session = &*self.session.0;
        let policy = session.engine.0.policy.load();
        let policy = &***policy;
        // A slot leaves the backlog only once the policy has returned, in case it panics.
        while let Some(slot) = self.backlog.front() {
            // SAFETY: slots in the backlog are filled.
            let request = unsafe { slot.request() };
            let ((kind, band), bytes) = (band_of(session, request), request.src.len());
            let turn = &mut self.turns[kind];
            let place = match band.fallback {
                Some(fallback) if slot.history.has_failed => {
                    Place::at(&session.pool, fallback, bytes)
                }
                _ => band.place(policy, &Placement { bytes, mode: Mode::Async, turn: *turn }),
            };
            let Some(mut slot) = self.backlog.pop_front() else { break };
            match place {
                Place::Port(port) => {
                    *turn = turn.wrapping_add(1);
                    let staged = &mut self.dealings[port].staged;
                    if staged.is_empty() {
                        self.staged_ports.push(port);
                    }
                    staged.push_back(slot);
                }
                Place::Busy => {
                    self.backlog.push_front(slot);
                    break;
                }
                Place::Nowhere => {
                    if !slot.history.has_failed {
                        slot.origin = NOWHERE;
                    }
                    let refusal = session.async_routes[kind].refusal(&session.pool, bytes);
                    // SAFETY: the slot came from the backlog.
                    unsafe { slot.finish(Err(refusal)) };
                    self.ready.push_back(slot);
                }
            }
        }
        self.start_staged();
        self.backlog.is_empty()
    }

    #[inline]
    fn start_staged(&mut self) {
        while let Some(port) = self.staged_ports.pop() {
            let dealings = &mut self.dealings[port];
            let count = dealings.staged.len();
            start(
                &self.session.0,
                &self.mailbox,
                &self.origins[port],
                count,
                &mut dealings.staged,
                |_| true,
            );
            dealings.note_started(count, port, &mut self.busy_ports);
        }
    }

    /// Collects verdicts and refills the rings.
    #[inline(never)]
    pub(super) fn advance(&mut self) {
        let Self { session, mailbox, ready, backlog, dealings, busy_ports, .. } = self;
        for &port in &*busy_ports {
            let finished = session.0.pool.ports[port].ring().reap(
                mailbox,
                |list: &mut ManuallyDrop<List<_>>, token, outcome| {
                    // SAFETY: tokens for our mailbox are filled slots, and each comes back once.
                    unsafe {
                        let mut slot = Item::<Slot<O>>::from_token(token);
                        slot.finish(Ok(outcome));
                        list.push_back(slot);
                    }
                },
            );
            let mut finished: List<Slot<O>> = ManuallyDrop::into_inner(finished);
            dealings[port].outstanding -= finished.len();
            ready.append(&mut finished);
        }
        mailbox.collect(|token, verdict| {
            // SAFETY: as above.
            let mut slot = unsafe { Item::<Slot<O>>::from_token(token) };
            // SAFETY: the slot is filled, and ours.
            let (port, is_ready) =
                unsafe { (slot.origin().port, settle(&session.0, &mut slot, verdict)) };
            dealings[port].outstanding -= 1;
            if is_ready {
                ready.push_back(slot);
            } else {
                backlog.push_front(slot);
            }
        });
        if self.has_backlog() || !self.staged_ports.is_empty() {
            self.resume();
        }
        self.busy_ports.retain(|&port| {
            let dealings = &mut self.dealings[port];
            dealings.is_busy = dealings.outstanding > 0;
            dealings.is_busy
        });
    }

    #[cold]
    fn resume(&mut self) {
        // A policy that panicked may have left some.
        self.start_staged();
        let Some(slot) = self.backlog.front() else { return };
        // The rings may be full of results that their owners have not polled.
        // SAFETY: slots in the backlog are filled.
        for &port in band_of(&self.session.0, unsafe { slot.request() }).1.ports() {
            if self.dealings[port].outstanding == 0 {
                let ring = self.session.0.pool.ports[port].ring();
                ring.reap(&self.mailbox, |(), _, _| unreachable!("the ring holds nothing of ours"));
            }
        }
        self.dispatch();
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
        (self.free, self.ready) = (emptied, ready);
    }

    /// Fails the requests that no device has.
    pub(super) fn fail_backlog(&mut self) {
        while let Some(mut slot) = self.backlog.pop_front() {
            // SAFETY: the slot came from the backlog.
            unsafe {
                slot.finish(Err(Error::new(ErrorKind::Unavailable, "the channel is closed")))
            };
            self.ready.push_back(slot);
        }
    }
}

impl<O: Operation> Dealings<O> {
    #[inline]
    fn note_started(&mut self, count: usize, port: usize, busy_ports: &mut Vec<usize>) {
        self.outstanding += count;
        if count > 0 && !mem::replace(&mut self.is_busy, true) {
            busy_ports.push(port);
        }
    }
}

/// Puts the filled slots at the front of `waiting` into `origin`'s ring, while `belongs` agrees and
/// the reserved `places` last. Returns their number and their input bytes.
#[inline(always)]
fn start<O: Operation>(
    session: &session::Shared<O>,
    mailbox: &Arc<Mailbox<O>>,
    origin: &Origin,
    places: usize,
    waiting: &mut List<Slot<O>>,
    belongs: impl Fn(&Request<O>) -> bool,
) -> (usize, u64) {
    let setup = &*session.setup;
    let next = move |waiting: &mut ManuallyDrop<List<Slot<O>>>| {
        // SAFETY: the slots are filled.
        waiting.front().filter(|slot| belongs(unsafe { slot.request() }))?;
        let mut slot = waiting.pop_front()?;
        slot.origin = origin;
        // SAFETY: as above.
        let Request { task, src, dst, .. } = unsafe { slot.request_mut() };
        let job = Job::new(0, Call::new(setup, *task, src, dst.room_mut()));
        Some(Errand { job, token: slot.into_token() })
    };
    let mut rest = ManuallyDrop::new(mem::take(waiting));
    // SAFETY: only the verdict brings a slot back, and `settle` leaks the buffers and the setup if
    // it says that they are held. `Drop` leaks the mailbox and the setup if a verdict is missing.
    let started =
        unsafe { session.pool.ports[origin.port].ring().submit(mailbox, places, &mut rest, next) };
    waiting.append(&mut rest);
    started
}

#[inline(always)]
fn band_of<'a, O: Operation>(
    session: &'a session::Shared<O>,
    request: &Request<O>,
) -> (usize, &'a Band) {
    let kind = O::kind(request.task);
    (kind, session.async_routes[kind].band(request.src.len()))
}

/// Applies a verdict. Returns whether the slot is now ready; if not, it must run again.
///
/// # Safety
/// The slot is filled, and its table alive.
unsafe fn settle<O: Operation>(
    session: &session::Shared<O>,
    slot: &mut Slot<O>,
    verdict: Verdict<O>,
) -> bool {
    // SAFETY: our caller's promise.
    unsafe {
        let device = |port: usize| session.pool.ports[port].device;
        let fallback = band_of(session, slot.request()).1.fallback;
        let has_fallback = fallback.is_some_and(|port| device(port) != device(slot.origin().port));
        match verdict {
            Verdict::Finished(Err(error)) if has_fallback && route::deserves_second_try(&error) => {
            }
            Verdict::Finished(result) => {
                slot.finish(result);
                return true;
            }
            Verdict::Lost { held: false, .. } => {}
            Verdict::Lost { held: true, .. } => {
                slot.surrender_buffers();
                mem::forget(session.setup.clone());
            }
        }
    }
    slot.history.has_failed = true;
    false
}

impl<O: Operation> Drop for Table<O> {
    fn drop(&mut self) {
        // The channel waits for its requests first, so this happens only if a driver panicked.
        if self.free.len() < self.depth + ROUND {
            mem::forget((self.mailbox.clone(), self.session.0.setup.clone()));
        }
    }
}
